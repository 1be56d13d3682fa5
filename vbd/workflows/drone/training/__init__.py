"""The stages of `vbd drone train`: planning, resampling, cross-validation and evaluation."""
