"""Cross-validation of the satellite network on Ray Train."""
