"""Areas and zones: polygons from a file or a bounding box, in any CRS."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS
from pyproj.exceptions import ProjError
from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry
from upath import UPath

from vbd.errors import InputError, InvalidFileError
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.geo.polygon_files import read_polygon_layer
from vbd.io.tables import normalize_column_name

_NUMBER_PATTERN = r"\s*(-?\d+(?:\.\d*)?)\s*"
_BBOX_PATTERN = re.compile(rf"{_NUMBER_PATTERN},{_NUMBER_PATTERN},{_NUMBER_PATTERN},{_NUMBER_PATTERN}(?:@(.+))?")
_NAME_FIELD_PATTERN = re.compile(r"name|nome|nombre|^nom|^nm|^den")
_EDGE_SEGMENT_COUNT = 200
"""Segments per perimeter before reprojection, since a straight edge in one CRS is a curve in another."""
_MIN_PROJECTED_SEGMENT_LENGTH = 100.0
"""In meters or feet. An edge of this length bends by under a millimeter, so a city block keeps few vertices."""


@dataclass(frozen=True)
class Zone:
    """A named area. `shape` is in longitude and latitude."""

    name: str
    shape: BaseGeometry


def parse_bbox(text: str) -> BaseGeometry | None:
    """Parse `WEST,SOUTH,EAST,NORTH`, in degrees or with a suffix such as `@EPSG:32633`, to longitude and latitude.

    Return None if `text` has another syntax. Raises `InputError` if the bounds or the CRS are invalid.
    """
    match = _BBOX_PATTERN.fullmatch(text)
    if not match:
        return None
    west, south, east, north = map(float, match.groups()[:4])
    if west >= east or south >= north:
        raise InputError(
            f"--area is {text!r}; a box is WEST,SOUTH,EAST,NORTH, with west below east and south below north"
        )
    try:
        return _reproject_to_lonlat(shapely.box(west, south, east, north), match[5] or LONLAT_CRS)
    except (ValueError, ProjError) as error:
        raise InputError(f"--area {text}: {error}") from error


def read_zones(path: UPath, name_field: str | None = None) -> list[Zone]:
    """Read the polygons of a vector file as zones, repairing invalid ones. Raises `InvalidFileError`.

    Polygons with the same value of `name_field` form one zone. Without `name_field`, each feature is a zone.
    """
    try:
        layer = read_polygon_layer(path)
        if not layer.crs:
            raise ValueError("does not state its CRS; a shapefile needs its .prj")
        names = _resolve_zone_names(layer.columns, name_field, len(layer.shapes))
        parts_by_name: dict[str, list[BaseGeometry]] = {}
        for name, shape in zip(names, layer.shapes, strict=True):
            if shape is None:
                raise ValueError(f"has a missing or damaged shape for {name!r}; repair or remove that feature")
            valid_shape = shapely.make_valid(shape, method="structure", keep_collapsed=False)
            if valid_shape.area:
                parts_by_name.setdefault(name, []).append(_reproject_to_lonlat(valid_shape, layer.crs))
    except (ValueError, ProjError) as error:
        raise InvalidFileError(path, str(error)) from error
    except ShapelyError as error:
        raise InvalidFileError(path, f"has an invalid polygon ({error})") from error
    if not parts_by_name:
        raise InvalidFileError(path, "holds no polygon")
    return [Zone(name, shapely.union_all(zone_parts)) for name, zone_parts in parts_by_name.items()]


def reproject_geometry(
    shape: BaseGeometry, source_crs: str, target_crs: str, min_segment_length: float = 0.0
) -> BaseGeometry:
    """Densify, reproject and repair `shape`. Raises `ValueError` if a point has no position in `target_crs`.

    `min_segment_length` is in the units of `source_crs`.
    """
    densified = shape.segmentize(max(shape.length / _EDGE_SEGMENT_COUNT, min_segment_length))
    transformer = get_transformer(source_crs, target_crs)

    def transform_points(points: NDArray[np.float64]) -> NDArray[np.float64]:
        transformed = np.column_stack(transformer.transform(points[:, 0], points[:, 1]))
        if not np.isfinite(transformed).all():
            raise ValueError("has coordinates beyond the range of its CRS")
        return transformed

    return shapely.make_valid(shapely.transform(densified, transform_points))


def _resolve_zone_names(columns: dict[str, Any], name_field: str | None, feature_count: int) -> list[str]:
    """Return the zone name of each feature.

    Without `name_field`, a text or integer field is selected: preferably one whose name matches `_NAME_FIELD_PATTERN`,
    then the one with most distinct values. Duplicates then get their feature number.
    """
    texts = {
        field: [str("zone" if value is None or value == "" else value) for value in values.tolist()]
        for field, values in columns.items()
    }
    if name_field:
        if name_field not in texts:
            raise ValueError(f"has no field {name_field!r}, which --zone-name names; it has {', '.join(texts)}")
        return texts[name_field]
    fields = [field for field, values in columns.items() if values.dtype.kind in "Oi"]
    ranked_fields = sorted(
        fields,
        key=lambda field: (not _NAME_FIELD_PATTERN.search(normalize_column_name(field)), -len(set(texts[field]))),
    )
    names = texts[ranked_fields[0]] if ranked_fields else ["zone"] * feature_count
    _, inverse, counts = np.unique(names, return_inverse=True, return_counts=True)
    return [name if counts[inverse[index]] == 1 else f"{name} ({index + 1})" for index, name in enumerate(names)]


def _reproject_to_lonlat(shape: BaseGeometry, crs: str) -> BaseGeometry:
    if not _is_lonlat(crs):
        shape = reproject_geometry(shape, crs, LONLAT_CRS, _MIN_PROJECTED_SEGMENT_LENGTH if _is_projected(crs) else 0)
    west, south, east, north = shape.bounds
    if not (-180 <= west <= east <= 180 and -90 <= south <= north <= 90):
        raise ValueError("has coordinates that are not degrees, and states no CRS that they fit")
    return shape


@cache
def _is_lonlat(crs: str) -> bool:
    return CRS(crs) == CRS(LONLAT_CRS)


@cache
def _is_projected(crs: str) -> bool:
    return CRS(crs).is_projected
