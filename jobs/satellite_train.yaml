# Any flag of `vbd satellite train --help` is a key here. The recipe is the dataset's.
dataset: s3://my-bucket/datasets/imicola
out: s3://my-bucket/models/imicola

# The name in the MLflow registry.
name: imicola

# Blocks are sized from the sites unless block_km is given.
folds: blocks

# NAME is a column of the trap table. NAME=PATH is a raster: a file, a directory of dated files, or a cube.
covariate:
  - elevation=s3://my-bucket/covariates/elevation.tif
  - temperature=s3://my-bucket/covariates/temperature/
