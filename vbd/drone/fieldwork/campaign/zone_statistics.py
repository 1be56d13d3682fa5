"""The zone of each site, the statistics of the flown zones, and the riskiest zones that were not flown."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from vbd.arrays import FloatArray
from vbd.drone.fieldwork.campaign.risk import RiskSampler
from vbd.drone.fieldwork.campaign.totals import ZoneStatistics
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.geo.geodesy import compute_hectares
from vbd.geo.zones import Zone
from vbd.io.tables import rows_to_csv

ZONE_COLUMNS = ("zone", "hectares", "hectares_flown", "sites", "sites_per_hectare")
_MAX_NEXT_FLIGHT_COUNT = 50
_MAX_FLOWN_FRACTION = 0.5
_RISK_SAMPLES_PER_SIDE = 6


@dataclass(frozen=True)
class UnflownZone:
    """`shape` is the part of the zone that was not flown, and `risk` is the mean over it."""

    name: str
    shape: BaseGeometry
    hectares: float
    risk: float


def find_zone_names(sites: Sequence[SiteRecord], zones: Sequence[Zone]) -> list[str]:
    """Return the name of the first zone that intersects each site, or an empty name if none does."""
    points = np.asarray(shapely.points(np.array([(site.lon, site.lat) for site in sites], float).reshape(-1, 2)))
    points[[site.lon is None for site in sites]] = None
    shapes = np.array([zone.shape for zone in zones], object)
    zone_indices, site_indices = shapely.STRtree(points).query(shapes, "intersects")
    first_zone_indices = np.full(len(sites), len(zones))
    np.minimum.at(first_zone_indices, site_indices, zone_indices)
    names = [*(zone.name for zone in zones), ""]
    return [names[index] for index in first_zone_indices.tolist()]


def compute_zone_statistics(
    sites: Sequence[SiteRecord], zones: Sequence[Zone], coverage: BaseGeometry
) -> list[tuple[Zone, ZoneStatistics]]:
    """Return the zones that were flown or have a site. Sites that are gone or were not flown are not counted."""
    counts = Counter(site.zone for site in _select_counted(sites))
    shapely.prepare(coverage)
    results = []
    for zone in zones:
        if not (counts[zone.name] or coverage.intersects(zone.shape)):
            continue
        zone_ha = compute_hectares(zone.shape)
        flown_ha = zone_ha if coverage.contains(zone.shape) else compute_hectares(zone.shape & coverage)
        site_count = counts[zone.name]
        if site_count or round(flown_ha, 2):
            density = _compute_density(site_count, flown_ha)
            results.append(
                (zone, ZoneStatistics(zone.name, round(zone_ha, 2), round(flown_ha, 2), site_count, density))
            )
    return results


def compute_outside_statistics(
    sites: Sequence[SiteRecord], zones: Sequence[Zone], coverage: BaseGeometry
) -> list[ZoneStatistics]:
    """Return one row with an empty `zone` for the sites that are in no zone, or no row if there are none.

    Sites without a position count in `site_count`, but not in `sites_per_hectare`.
    """
    outside_sites = [site for site in _select_counted(sites) if not site.zone]
    if not zones or not outside_sites:
        return []
    zoned_area = shapely.union_all([zone.shape for zone in zones if coverage.intersects(zone.shape)])
    flown_ha = compute_hectares(coverage - zoned_area)
    density = _compute_density(sum(site.lon is not None for site in outside_sites), flown_ha)
    return [ZoneStatistics("", None, round(flown_ha, 2), len(outside_sites), density)]


def encode_zones_csv(rows: Sequence[ZoneStatistics]) -> bytes:
    return rows_to_csv([ZONE_COLUMNS, *map(astuple, rows)])


def rank_unflown_zones(zones: Sequence[Zone], coverage: BaseGeometry, sample_risk: RiskSampler) -> list[UnflownZone]:
    """Return the zones that are at most half flown and have a positive risk, riskiest first."""
    shapely.prepare(coverage)
    shapes = {}
    for zone in zones:
        shape = zone.shape - coverage if coverage.intersects(zone.shape) else zone.shape
        if shape.area >= (1 - _MAX_FLOWN_FRACTION) * zone.shape.area:
            shapes[zone.name] = shape
    if not shapes:
        return []
    samples = list(map(_sample_shape, shapes.values()))
    risks = np.split(sample_risk(np.concatenate(samples)), np.cumsum(list(map(len, samples)))[:-1])
    risk_by_name = {
        name: float(np.nanmean(values)) for name, values in zip(shapes, risks, strict=True) if (values > 0).any()
    }
    names = sorted(risk_by_name, key=lambda name: -risk_by_name[name])[:_MAX_NEXT_FLIGHT_COUNT]
    return [
        UnflownZone(name, shapes[name], round(compute_hectares(shapes[name]), 2), risk_by_name[name]) for name in names
    ]


def _sample_shape(shape: BaseGeometry) -> FloatArray:
    """Return the points of a regular grid that are inside `shape`, or else one interior point."""
    west, south, east, north = shape.bounds
    fractions = (np.arange(_RISK_SAMPLES_PER_SIDE) + 0.5) / _RISK_SAMPLES_PER_SIDE
    lon, lat = (
        grid.ravel() for grid in np.meshgrid(west + fractions * (east - west), south + fractions * (north - south))
    )
    points = np.column_stack([lon, lat])[shapely.contains_xy(shape, lon, lat)]
    return points if len(points) else shapely.get_coordinates(shape.representative_point())


def _select_counted(sites: Sequence[SiteRecord]) -> list[SiteRecord]:
    return [site for site in sites if site.change not in ("gone", "not_flown")]


def _compute_density(site_count: int, flown_ha: float) -> float | None:
    return round(site_count / flown_ha, 2) if flown_ha >= 0.01 else None
