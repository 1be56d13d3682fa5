"""The contents of a report's map, in meters east and south, or in pixels if it is not georeferenced."""

import zlib
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely

from vbd.arrays import IntArray
from vbd.geo.map_layers import ImageLayer, LocalMercator, SvgShape
from vbd.geo.zones import Zone
from vbd.report.data_uri import to_data_uri


class Marker(NamedTuple):
    """A point on the map, with `label` beside it. `radius` is its position error in map units.

    `key` links it to a table row. A marker with an empty key is smaller, and cannot be selected.
    """

    key: str
    x: float
    y: float
    color: str
    radius: float = 0
    label: str = ""


class AreaLabel(NamedTuple):
    """The name of an area, centered on a point inside it."""

    text: str
    x: float
    y: float


class LegendEntry(NamedTuple):
    """An entry of the legend. For a `ramp`, `color` is a comma-separated list of colors."""

    text: str
    kind: Literal["dot", "area", "ramp", "covered", "flight", "zone", "route"]
    color: str = ""


class CellField(NamedTuple):
    """A value that a click on the first layer shows. `indices` has an index into `texts` for each of its pixels."""

    title: str
    texts: Sequence[str]
    indices: IntArray

    def to_json(self) -> dict[str, Any]:
        height, width = self.indices.shape
        compressed = zlib.compress(self.indices.astype("<u2").tobytes())
        return {
            "title": self.title,
            "texts": self.texts,
            "width": width,
            "height": height,
            "indices": b64encode(compressed).decode(),
        }


@dataclass(frozen=True)
class MapView:
    """The elements of a map. `projection` is None if the coordinates are pixels.

    The map opens on the markers if `is_fitted_to_markers`, and else on the layers and the markers.
    """

    projection: LocalMercator | None
    layers: Sequence[ImageLayer]
    shapes: Sequence[SvgShape]
    markers: Sequence[Marker]
    legend: Sequence[LegendEntry]
    area_labels: Sequence[AreaLabel] = ()
    cell_fields: Sequence[CellField] = ()
    is_fitted_to_markers: bool = False

    def to_json(self) -> dict[str, Any]:
        return {
            "world": list(map(float, self.projection.world_extent_text.split())) if self.projection else None,
            "layers": [layer._asdict() | {"image": to_data_uri(layer.image)} for layer in self.layers],
            "shapes": self.shapes,
            "markers": self.markers,
            "areaLabels": self.area_labels,
            "cellFields": [cell_field.to_json() for cell_field in self.cell_fields],
            "isFittedToMarkers": self.is_fitted_to_markers,
        }


def get_zone_key(index: int) -> str:
    return f"zone{index}"


def outline_zones(zones: Sequence[Zone], projection: LocalMercator) -> tuple[list[SvgShape], list[AreaLabel]]:
    """Return the outline of each zone, with the key `get_zone_key(index)`, and its name."""
    paths = projection.build_svg_paths([zone.shape for zone in zones])
    shapes = [SvgShape("zone", path, get_zone_key(index)) for index, path in enumerate(paths)]
    inner_points = shapely.get_coordinates(shapely.point_on_surface(np.array([zone.shape for zone in zones], object)))
    positions = projection(inner_points).round(1).tolist()
    return shapes, [AreaLabel(zone.name, x, y) for zone, (x, y) in zip(zones, positions, strict=True)]
