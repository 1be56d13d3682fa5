"""A fork server that starts Ray's workers with the libraries already imported."""
