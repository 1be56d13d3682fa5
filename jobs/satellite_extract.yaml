# Any flag of `vbd satellite extract --help` is a key here. On a cluster of several nodes, every path must be s3://.
traps: s3://my-bucket/traps/catches.csv
# With none, the dataset has no imagery and keeps the years before Sentinel-2.
scenes: earth-search
out: s3://my-bucket/datasets/imicola

recipe: standard
# The vector, in a table of several species.
# species: Culicoides imicola
# The number of specimens that counts as present.
# min_count: 5
# Columns that vbd does not know by name.
# column: [count=Midges, region=Province]
