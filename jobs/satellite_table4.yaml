# The paper's Table IV on your data, as table.csv: all bands, with each way of joining five images.
# Run it with satellite_compare.py, on a dataset extracted with `--recipe paper`; add `--level L1C` for all 13 bands.
dataset: s3://my-bucket/datasets/imicola-paper
out: s3://my-bucket/tables/4

recipe: paper
inputs: [all]
heads: [single, mean, attention, conv]
weights: [imagenet]
# The paper's folds share farms. Use blocks to learn how well a model does at new ones.
folds: paper
