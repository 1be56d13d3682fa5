"""Slow checks of accuracy and speed. Run each from the project's root as `python -m benchmarks.NAME`."""

from vbd.runtime.environment import prepare_environment

prepare_environment()
