"""Reports and plots of the satellite pipeline."""
