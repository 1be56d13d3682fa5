# Any flag of `vbd drone review --help` is a key here. Zones, parcels, teams and language keep the scan's values.
scan: s3://my-bucket/scans/centro
files:
  - s3://my-bucket/returned/centro/review.csv
  - s3://my-bucket/returned/centro/team-01.xlsx
  - s3://my-bucket/returned/centro/team-02.gpkg
