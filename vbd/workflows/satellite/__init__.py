"""The `vbd satellite` commands."""
