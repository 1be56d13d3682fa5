"""The projection and the layers of the SVG maps in reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import shapely
from affine import Affine
from shapely.geometry.base import BaseGeometry

from vbd.arrays import FloatArray
from vbd.geo.crs import LONLAT_CRS, get_transformer

MERCATOR_CRS = "EPSG:3857"
_HALF_WORLD_M = 20_037_508.34
"""Half of the side of Web Mercator's square extent."""
_SIMPLIFICATION_DIVISOR = 20_000
"""The simplification tolerance of an outline is its length divided by this value."""


@dataclass(frozen=True)
class LocalMercator:
    """Web Mercator, as in online maps, translated and scaled to true meters at the center of the map.

    The x axis points east and the y axis south, as in SVG.
    """

    origin: tuple[float, float]
    scale: float

    @classmethod
    def from_center(cls, lon: float, lat: float) -> Self:
        return cls(get_transformer(LONLAT_CRS, MERCATOR_CRS).transform(lon, lat), float(np.cos(np.radians(lat))))

    @property
    def mercator_to_local(self) -> Affine:
        return Affine.scale(self.scale, -self.scale) @ Affine.translation(-self.origin[0], -self.origin[1])

    @property
    def world_extent_text(self) -> str:
        """The west edge, north edge and side length of the world in local coordinates, separated by spaces."""
        west, north = self.mercator_to_local @ (-_HALF_WORLD_M, _HALF_WORLD_M)
        return f"{west:.2f} {north:.2f} {2 * _HALF_WORLD_M * self.scale:.2f}"

    def __call__(self, lon_lat: FloatArray) -> FloatArray:
        """Project (..., 2) longitudes and latitudes to local coordinates."""
        x, y = get_transformer(LONLAT_CRS, MERCATOR_CRS).transform(lon_lat[..., 0], lon_lat[..., 1])
        # The modulo wraps offsets across the antimeridian.
        east = (x - self.origin[0] + _HALF_WORLD_M) % (2 * _HALF_WORLD_M) - _HALF_WORLD_M
        return np.asarray(np.stack([east, self.origin[1] - y], axis=-1) * self.scale)

    def build_svg_paths(self, shapes: Sequence[BaseGeometry]) -> list[str]:
        """Project and simplify `shapes`, and return the rings and lines of each as an SVG path."""
        projected = shapely.transform(np.array(shapes, object), lambda lon_lat: np.asarray(self(lon_lat), np.float64))
        simplified = shapely.simplify(projected, shapely.length(projected) / _SIMPLIFICATION_DIVISOR)
        parts, shape_indices = shapely.get_parts(simplified, return_index=True)
        rings, ring_part_indices = shapely.get_rings(parts, return_index=True)
        is_line = shapely.get_type_id(parts) == shapely.GeometryType.LINESTRING
        owner_indices = [*shape_indices[ring_part_indices], *shape_indices[is_line]]
        subpaths: list[list[str]] = [[] for _ in shapes]
        for index, line in zip(owner_indices, [*rings, *parts[is_line]], strict=True):
            subpaths[index].append("M" + " ".join(map(str, shapely.get_coordinates(line).round(1).ravel().tolist())))
        return list(map("".join, subpaths))


class ImageLayer(NamedTuple):
    """An encoded image and its extent in local coordinates. `is_pixelated` disables smoothing, for grids of cells."""

    image: bytes
    x: float
    y: float
    width: float
    height: float
    is_pixelated: bool = False


class SvgShape(NamedTuple):
    """An SVG path. `kind` is its CSS class, and `key` links it to a table row."""

    kind: str
    path: str
    key: str = ""
