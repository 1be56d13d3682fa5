# Any flag of `vbd satellite evaluate --help` is a key here.
dataset: s3://my-bucket/datasets/imicola-this-year
model: models:/imicola@challenger
out: s3://my-bucket/evaluations/imicola

# Every raster that the model was trained with.
covariate:
  - elevation=s3://my-bucket/covariates/elevation.tif
  - temperature=s3://my-bucket/covariates/temperature/
