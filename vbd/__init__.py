"""Maps of disease vectors and their breeding sites. The Python API is `vbd.workflows`."""

__version__ = "0.1.0"
