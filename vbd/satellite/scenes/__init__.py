"""Finding, reading and compositing Sentinel-2 scenes. Every provider's format is converted to a `Product`."""
