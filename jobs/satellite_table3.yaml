# The paper's Table III on your data, as table.csv: one image, each input, without and with ImageNet.
# Run it with satellite_compare.py, on a dataset extracted with `--recipe paper`; add `--level L1C` for all 13 bands.
dataset: s3://my-bucket/datasets/imicola-paper
out: s3://my-bucket/tables/3

recipe: paper
inputs: [rgb, indices, b4-b8a-b11, all]
heads: [single]
weights: [random, imagenet]
# The paper's folds share farms. Use blocks to learn how well a model does at new ones.
folds: paper
