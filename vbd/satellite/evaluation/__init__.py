"""Cross-validation splits, metrics and baselines for satellite models."""
