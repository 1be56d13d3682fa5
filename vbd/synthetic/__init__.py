"""Synthetic data with known ground truth, for the demo and the tests: drone flights and Sentinel-2 scenes."""
