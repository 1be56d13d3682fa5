"""The user's covariates: table columns and rasters, and the features that they give."""
