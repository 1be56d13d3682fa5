"""The object detector: network, weights, model card and tiled inference."""
