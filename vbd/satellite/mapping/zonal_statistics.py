"""Statistics of a risk map for each zone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from vbd.arrays import BoolArray, FloatArray
from vbd.geo.geodesy import compute_hectares
from vbd.geo.zones import Zone
from vbd.satellite.mapping.risk_map import RiskMap
from vbd.satellite.mapping.tiling import rasterize_geometry
from vbd.satellite.utm_grid import UtmGrid

STATISTIC_NAMES = ("mean_probability", "share_above_threshold", "share_not_seen", "share_unlike_training", "change")
ZONE_COLUMNS = (
    "zone",
    "date",
    "rank",
    *STATISTIC_NAMES,
    "compared_with",
    "km2",
    "share_without_imagery",
    "mean_expected_count",
)
_ESTIMATE_COLUMNS = ("rank", "mean_probability", "share_above_threshold", "change", "mean_expected_count")
_MIN_COVERAGE = 0.5
"""A mean over a smaller fraction of a zone depends mostly on the position of the clouds, so it is omitted."""
_MARGIN_DEG = 1
"""A separate part of a zone farther from the area's bounding box, such as an overseas territory, is ignored."""

ZoneRows = list[dict[str, Any]]


@dataclass(frozen=True)
class _ZoneCells:
    """The cells of the part of a zone within `_MARGIN_DEG` of the area. `near_fraction` is that part's fraction."""

    grid: UtmGrid
    mask: BoolArray
    near_fraction: float
    area_km2: float


class ZonalStatistics:
    """The zones that overlap an area, rasterized on its map's grid. Ground outside the area counts as not seen."""

    def __init__(self, zones: Sequence[Zone], area: BaseGeometry, map_grid: UtmGrid) -> None:
        self.zones = [zone for zone in zones if area.intersects(zone.shape) and not area.touches(zone.shape)]
        search_region = area.envelope.buffer(_MARGIN_DEG, join_style="mitre")
        self._zone_cells = [_rasterize_zone(zone.shape, search_region, map_grid) for zone in self.zones]

    def compute_rows(self, risk_map: RiskMap, previous_map: RiskMap | None, threshold: float) -> ZoneRows:
        """Return a row of `ZONE_COLUMNS` for each of `zones`. The estimates cover only in-distribution cells."""
        inlier_layer = risk_map.in_distribution_probability
        previous_inlier_layer = (previous_map or risk_map).in_distribution_probability
        without_imagery_layer = np.where(risk_map.without_imagery_mask, 1.0, np.nan)
        count_layer = risk_map.get_layer("expected_count")
        inlier_count_layer = np.where(np.isnan(inlier_layer), np.nan, np.nan if count_layer is None else count_layer)
        rows: ZoneRows = []
        for zone, cells in zip(self.zones, self._zone_cells, strict=True):
            probability = risk_map.reindex_layer(cells.grid, risk_map.probability)[cells.mask]
            inlier_probability = risk_map.reindex_layer(cells.grid, inlier_layer)[cells.mask]
            without_imagery = risk_map.reindex_layer(cells.grid, without_imagery_layer)[cells.mask]
            inlier_count = risk_map.reindex_layer(cells.grid, inlier_count_layer)[cells.mask]
            valid_fraction = _get_coverage(probability, cells)
            inlier_fraction = _get_coverage(inlier_probability, cells)
            mean_change = None
            if previous_map:
                previous_probability = previous_map.reindex_layer(cells.grid, previous_inlier_layer)[cells.mask]
                mean_change = _compute_mean(np.subtract(inlier_probability, previous_probability), cells)
            rows.append(
                {
                    "zone": zone.name,
                    "date": str(risk_map.day),
                    "rank": None,
                    "mean_probability": _compute_mean(inlier_probability, cells),
                    "share_above_threshold": _compute_mean(np.heaviside(inlier_probability - threshold, 1), cells),
                    "share_not_seen": round(1 - valid_fraction, 4),
                    "share_unlike_training": round(valid_fraction - inlier_fraction, 4),
                    "change": mean_change,
                    "compared_with": str(previous_map.day) if previous_map else None,
                    "km2": cells.area_km2,
                    "share_without_imagery": round(_get_coverage(without_imagery, cells), 4),
                    "mean_expected_count": _compute_mean(inlier_count, cells),
                }
            )
        scored_rows = [row for row in rows if row["mean_probability"] is not None]
        for rank, row in enumerate(sorted(scored_rows, key=lambda row: -row["mean_probability"]), 1):
            row["rank"] = rank
        return rows


def remove_estimates(rows: ZoneRows) -> ZoneRows:
    """Return `rows` for a withheld map: with their coverage, and with None for the model's estimates."""
    return [row | dict.fromkeys(_ESTIMATE_COLUMNS) for row in rows]


def _rasterize_zone(geometry: BaseGeometry, search_region: BaseGeometry, map_grid: UtmGrid) -> _ZoneCells:
    parts = shapely.get_parts(geometry)
    geometry = shapely.union_all(parts[shapely.intersects(parts, search_region)])
    clipped = geometry if search_region.contains(geometry) else geometry.intersection(search_region)
    grid, mask = rasterize_geometry(clipped, map_grid.zone, map_grid.pixel_m)
    zone_hectares = compute_hectares(geometry)
    return _ZoneCells(grid, mask, compute_hectares(clipped) / zone_hectares, round(zone_hectares / 100, 4))


def _get_coverage(values: FloatArray, cells: _ZoneCells) -> float:
    """Return the fraction of the zone that has a finite value."""
    return float(np.isfinite(values).mean()) * cells.near_fraction


def _compute_mean(values: FloatArray, cells: _ZoneCells) -> float | None:
    return round(float(np.nanmean(values)), 4) if _get_coverage(values, cells) >= _MIN_COVERAGE else None
