"""Printing the result of each command. A command's `print_*` function returns its exit code."""
