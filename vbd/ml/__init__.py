"""Devices, optimization and model files, shared by the drone and satellite pipelines."""
