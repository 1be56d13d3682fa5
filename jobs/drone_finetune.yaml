# Any flag of `vbd drone finetune --help` is a key here. On a cluster of several nodes, every path must be s3://.
scans:
  - s3://my-bucket/scans/january
out: s3://my-bucket/models/tanks-reviewed

# The name in the MLflow registry.
name: tanks
