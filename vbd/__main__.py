"""The entry point of `python -m vbd`."""

from vbd.cli import main

main()
