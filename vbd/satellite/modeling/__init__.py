"""The satellite network, its training step, its calibration and inference."""
