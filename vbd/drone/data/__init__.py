"""Labeled datasets: their samples, their images at the working resolution, and their splits."""
