"""Transformations between coordinate reference systems."""

from functools import lru_cache

from pyproj import Transformer

LONLAT_CRS = "EPSG:4326"


@lru_cache(256)
def get_transformer(source_crs: str, target_crs: str) -> Transformer:
    """Return a cached transformer with the axis order (x, y), or (longitude, latitude)."""
    return Transformer.from_crs(source_crs, target_crs, always_xy=True)
