"""Geodesy, coordinate reference systems, and readers of rasters and vector files."""
