"""Detector training: labeled samples, cross-validation splits, augmentation, the training step and validation."""
