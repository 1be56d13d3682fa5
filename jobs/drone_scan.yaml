# Any flag of `vbd drone scan --help` is a key here. On a cluster of several nodes, every path must be s3://.
inputs:
  - s3://my-bucket/flights/centro
out: s3://my-bucket/scans/centro

# The summary records the exact version that the alias pointed to.
model: models:/tanks@champion

# For the report and the visit list.
zones: s3://my-bucket/areas/blocks.geojson
language: pt
parcels: s3://my-bucket/areas/parcels.gpkg
teams: 5
title: Dengue campaign, first round
place: Centro
