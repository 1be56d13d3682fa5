# Any flag of `vbd drone tune --help` is a key here. On a cluster of several nodes, every path must be s3://.
trained: s3://my-bucket/models/tanks
out: s3://my-bucket/models/tanks-recall

# Take the best F1 among the thresholds that find 95% of the held-out objects.
min_recall: 0.95
