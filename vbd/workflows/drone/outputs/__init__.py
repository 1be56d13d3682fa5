"""The output files of the `vbd drone` commands."""
