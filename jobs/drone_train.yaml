# Any flag of `vbd drone train --help` is a key here. On a cluster of several nodes, every path must be s3://.
data:
  - s3://my-bucket/labelled/train
test:
  - s3://my-bucket/labelled/test
out: s3://my-bucket/models/tanks

recipe: standard
# The name in the MLflow registry.
name: tanks
# Metres per pixel of files with no georeference or logged height. PATH=METRES sets it for one dataset.
# gsd:
#   - 0.02
#   - s3://my-bucket/labelled/train/chips=0.09
