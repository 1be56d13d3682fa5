"""The `vbd drone` commands."""
