# Any flag of `vbd satellite predict --help` is a key here.
sites: s3://my-bucket/farms.csv
scenes: earth-search
model: models:/imicola@champion
out: s3://my-bucket/predictions/farms

# Every raster that the model was trained with.
covariate:
  - elevation=s3://my-bucket/covariates/elevation.tif
  - temperature=s3://my-bucket/covariates/temperature/

# The catches so far.
traps: s3://my-bucket/traps/catches.csv
