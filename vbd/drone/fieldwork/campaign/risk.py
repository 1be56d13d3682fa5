"""The risk of disease at a position, from a raster or from a layer of cases."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree
from upath import UPath

from vbd.arrays import FloatArray
from vbd.drone.media.orthophoto import RASTER_SUFFIXES
from vbd.errors import InvalidFileError
from vbd.geo.geodesy import lonlat_to_ecef
from vbd.geo.point_sampling import PointSampler
from vbd.geo.polygon_files import LonLatLayer, read_lonlat_layer
from vbd.geo.rasters import read_raster
from vbd.io.tables import normalize_column_name

RiskSampler = Callable[[FloatArray], FloatArray]
"""Returns the risk at (N, 2) longitudes and latitudes, or NaN where it is unknown."""

_CASE_RADIUS_M = 300.0
_RISK_FIELD_PATTERN = re.compile(
    r"meanprobability|probability|ris[ckq].*|riesgo|inciden.*|(n|num)?(cases|casos|casi|cas)"
)


def read_risk(path: UPath, field: str | None = None) -> RiskSampler:
    """Read the first band of a raster, polygons with a numeric `field`, or points of cases weighted by `field`.

    By default, `field` is detected from its name. Raises `InvalidFileError`.
    """
    if path.suffix.lower() in RASTER_SUFFIXES:
        if not read_raster(str(path), lambda raster: raster.crs):
            raise InvalidFileError(path, "does not state its CRS; give --risk a georeferenced raster")
        return partial(_sample_raster, path)
    layer = read_lonlat_layer(path, use_points=True)
    is_present = shapely.is_geometry(layer.shapes) & ~shapely.is_empty(layer.shapes)
    shapes = layer.shapes[is_present]
    has_polygons = bool((shapely.get_dimensions(shapes) == 2).any())
    values = _read_values(path, layer, field, is_required=has_polygons)[is_present]
    if has_polygons:
        return partial(_sample_polygons, shapes, values)
    case_lon_lat, case_indices = shapely.get_coordinates(shapes, return_index=True)
    return partial(_compute_case_density, KDTree(lonlat_to_ecef(case_lon_lat)), np.nan_to_num(values[case_indices]))


def _read_values(path: UPath, layer: LonLatLayer, field: str | None, is_required: bool) -> FloatArray:
    numeric_fields = [name for name, values in layer.columns.items() if values.dtype.kind in "iuf"]
    field = field or next(
        (name for name in numeric_fields if _RISK_FIELD_PATTERN.fullmatch(normalize_column_name(name))), None
    )
    if field is None and not is_required:
        return np.ones(len(layer.shapes))
    if field is None or field not in numeric_fields:
        raise InvalidFileError(
            path, f"needs --risk-field to name one of its numeric fields; it has {', '.join(numeric_fields) or 'none'}"
        )
    return layer.columns[field].astype(float)


def _sample_raster(path: UPath, lon_lat: FloatArray) -> FloatArray:
    return read_raster(str(path), partial(PointSampler(*lon_lat.T).read_bands, path, [1])).ravel()


def _sample_polygons(shapes: NDArray[np.object_], values: FloatArray, lon_lat: FloatArray) -> FloatArray:
    """Return the highest value among the polygons that contain each position."""
    shape_indices, point_indices = shapely.STRtree(np.asarray(shapely.points(lon_lat))).query(shapes, "intersects")
    risks = np.full(len(lon_lat), np.nan)
    np.fmax.at(risks, point_indices, values[shape_indices])
    return risks


def _compute_case_density(case_tree: KDTree, weights: FloatArray, lon_lat: FloatArray) -> FloatArray:
    """Return the sum of the case weights times the quartic kernel (1 - (d / `_CASE_RADIUS_M`)²)²."""
    pairs = KDTree(lonlat_to_ecef(lon_lat)).sparse_distance_matrix(case_tree, _CASE_RADIUS_M, output_type="ndarray")
    kernel = (1 - (pairs["v"] / _CASE_RADIUS_M) ** 2) ** 2
    return np.bincount(pairs["i"], kernel * weights[pairs["j"]], len(lon_lat)).astype(float)
