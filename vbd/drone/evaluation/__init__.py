"""Evaluation against ground truth at the frame, mosaic, tube and site levels, and threshold tuning."""
