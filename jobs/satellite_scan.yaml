# Any flag of `vbd satellite scan --help` is a key here. A schedule runs this file unchanged, after every pass.
area: s3://my-bucket/boundaries/regions.geojson
zones: s3://my-bucket/boundaries/regions.geojson
date: latest
scenes: earth-search
model: models:/imicola@champion
out: s3://my-bucket/maps/imicola

# Earlier catches inform the map, and new traps are suggested away from these.
traps: s3://my-bucket/traps/catches.csv

# Every raster that the model was trained with.
covariate:
  - elevation=s3://my-bucket/covariates/elevation.tif
  - temperature=s3://my-bucket/covariates/temperature/
