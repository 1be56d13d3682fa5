"""The job lifecycle, MLflow and progress reporting, shared by both pipelines."""
