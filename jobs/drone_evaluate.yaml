# Any flag of `vbd drone evaluate --help` is a key here.
scan: s3://my-bucket/scans/centro
truth:
  - s3://my-bucket/labelled/centro
out: s3://my-bucket/evaluations/centro
