"""Output files of scans and training runs."""
