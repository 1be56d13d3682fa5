"""Detection, selection and description of input files."""
