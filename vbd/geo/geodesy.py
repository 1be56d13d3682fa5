"""Geodesic areas, antimeridian handling, and Earth-centered, Earth-fixed (ECEF) coordinates on WGS 84.

ECEF is one Cartesian frame in meters that is valid anywhere on Earth.
"""

from functools import cache

import numpy as np
import shapely
from pyproj import Geod, Transformer
from shapely.affinity import translate
from shapely.geometry.base import BaseGeometry

from vbd.arrays import FloatArray

METERS_PER_DEGREE = 111_320
DEGREES_PER_M = 1 / METERS_PER_DEGREE
"""Degrees of latitude per meter."""


def compute_hectares(shape: BaseGeometry) -> float:
    """Return the geodesic area of a shape in longitude and latitude. Points and lines contribute nothing."""
    polygons = [part for part in shapely.get_parts(shapely.orient_polygons(shape)) if part.area]
    return float(sum(Geod(ellps="WGS84").geometry_area_perimeter(part)[0] for part in polygons)) / 10_000


def unwrap_longitudes(lon_lat: FloatArray, reference_lon: float) -> FloatArray:
    """Shift longitudes by whole turns to within 180° of `reference_lon`. Coordinates are on the last axis."""
    unwrapped = np.array(lon_lat, float)
    unwrapped[..., 0] -= 360 * np.round((unwrapped[..., 0] - reference_lon) / 360)
    return unwrapped


def split_at_antimeridian(shape: BaseGeometry) -> BaseGeometry:
    """Cut a polygonal shape with unwrapped longitudes into parts within ±180°, as RFC 7946 recommends."""
    west, _, east, _ = shape.bounds
    if shape.is_empty or (west >= -180 and east <= 180):
        return shape
    world = shapely.box(-180, -90, 180, 90)
    parts = shapely.get_parts([translate(shape, offset) & world for offset in (-360, 0, 360)])
    return shapely.MultiPolygon([part for part in parts if part.area])


def lonlat_to_ecef(lon_lat: FloatArray) -> FloatArray:
    """Convert (N, 2) degrees on the ellipsoid to (N, 3) ECEF meters."""
    lon, lat = np.asarray(lon_lat, float).reshape(-1, 2).T
    return np.column_stack(_get_ecef_transformer().transform(lon, lat, np.zeros(len(lon))))


def ecef_to_lonlat(xyz: FloatArray) -> FloatArray:
    """Convert (N, 3) ECEF meters to (N, 2) degrees, discarding the height."""
    return np.column_stack(_get_ecef_transformer().transform(xyz[:, 0], xyz[:, 1], xyz[:, 2], direction="INVERSE")[:2])


@cache
def _get_ecef_transformer() -> Transformer:
    return Transformer.from_crs("EPSG:4979", "EPSG:4978", always_xy=True)
