"""Assign each site its zone, parcel, priority, team and stop."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial import KDTree

from vbd.arrays import FloatArray, IntArray
from vbd.drone.fieldwork.campaign.container_classes import get_container_class
from vbd.drone.fieldwork.campaign.parcels import ParcelLayer, ParcelMatch
from vbd.drone.fieldwork.campaign.priority import get_priority, rank_sites
from vbd.drone.fieldwork.campaign.risk import RiskSampler
from vbd.drone.fieldwork.campaign.routing import plan_route
from vbd.drone.fieldwork.campaign.teams import partition_stops
from vbd.drone.fieldwork.campaign.totals import TeamTotals, compute_totals
from vbd.drone.fieldwork.campaign.zone_statistics import find_zone_names
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.geo.geodesy import lonlat_to_ecef
from vbd.geo.map_layers import LocalMercator
from vbd.geo.zones import Zone
from vbd.parallel import map_in_processes

Stop = list[SiteRecord]
"""The pending sites of one parcel, or one site that has no parcel."""


@dataclass(frozen=True, kw_only=True)
class PlanningConfig:
    """`codes` and `class_weights` override the defaults by class name.

    With `keep_teams`, sites keep their stored teams, and each other site joins the team of the nearest one.
    """

    zones: Sequence[Zone] = ()
    parcels: ParcelLayer | None = None
    sample_risk: RiskSampler | None = None
    codes: Mapping[str, str] = field(default_factory=dict)
    class_weights: Mapping[str, float] = field(default_factory=dict)
    team_count: int | None = None
    keep_teams: bool = False


def plan_visits(sites: Sequence[SiteRecord], config: PlanningConfig) -> list[SiteRecord]:
    """Return the pending sites in visiting order, followed by the resolved and then the gone ones.

    Each team has one route. Without teams, each zone has a route through priority 1, then 2, then 3, and the sites
    outside every zone come last.
    """
    sites = locate_sites(sites, config)
    present_sites = [site for site in sites if site.change != "gone"]
    classes = {
        label: get_container_class(label, config.codes, config.class_weights)
        for label in {site.label for site in sites}
    }
    ranks = rank_sites(present_sites, [classes[site.label].weight for site in present_sites])
    rank_by_id = {site.id: rank for site, rank in zip(present_sites, ranks.tolist(), strict=True)}
    stops = _group_into_stops([site for site in present_sites if site.is_pending])
    routes = _plan_team_routes(stops, config) if config.team_count else _plan_zone_routes(stops, config.zones)

    def complete_site(site: SiteRecord, team: int | None, stop_number: int | None) -> SiteRecord:
        priority = None if site.change == "gone" else get_priority(site)
        code = classes[site.label].code
        return replace(site, code=code, priority=priority, rank=rank_by_id.get(site.id), team=team, stop=stop_number)

    planned_sites = [
        complete_site(site, team, stop_number)
        for team, route in routes
        for stop_number, stop in enumerate(route, 1)
        for site in stop
    ]
    team_by_parcel = {site.parcel: site.team for site in planned_sites if site.parcel}
    for site in sorted((site for site in sites if not site.is_pending), key=lambda site: site.change == "gone"):
        team = team_by_parcel.get(site.parcel, site.team) if config.team_count else None
        planned_sites.append(complete_site(site, team, None))
    return planned_sites


def locate_sites(sites: Sequence[SiteRecord], config: PlanningConfig) -> list[SiteRecord]:
    """Return the sites with their zone, parcel and risk. The sites of one parcel have one zone."""
    indices = [index for index, site in enumerate(sites) if site.lon is not None]
    lon_lat = np.array([(sites[index].lon, sites[index].lat) for index in indices], float).reshape(-1, 2)
    matches = {}
    if config.parcels:
        error_m = np.array([sites[index].error_m or 0.0 for index in indices])
        matches = dict(zip(indices, config.parcels.match_positions(lon_lat, error_m), strict=True))
    risks = {}
    if config.sample_risk and indices:
        values = zip(indices, config.sample_risk(lon_lat).tolist(), strict=True)
        risks = {index: float(f"{value:.4g}") for index, value in values if not np.isnan(value)}
    zones = find_zone_names(sites, config.zones)
    zone_by_parcel = {match.parcel: zones[index] for index, match in matches.items() if match.parcel and zones[index]}
    located_sites = []
    for index, site in enumerate(sites):
        match = matches.get(index) or ParcelMatch()
        located_site = replace(
            site,
            zone=zone_by_parcel.get(match.parcel, zones[index]),
            parcel=match.parcel,
            address=match.address,
            nearby_parcels=match.nearby_parcels,
            risk=risks.get(index),
        )
        located_sites.append(located_site)
    return located_sites


def group_by_team(sites: Sequence[SiteRecord]) -> dict[int, list[SiteRecord]]:
    """Return the sites of each team, in the order of the team numbers."""
    sites_by_team = defaultdict(list)
    for site in sites:
        if site.team:
            sites_by_team[site.team].append(site)
    return dict(sorted(sites_by_team.items()))


def summarize_team(team: int, sites: Sequence[SiteRecord]) -> TeamTotals:
    """`sites` are the team's, in visiting order."""
    stops = _group_into_stops([site for site in sites if site.is_pending])
    lon_lat = _compute_stop_positions(stops)
    xyz = lonlat_to_ecef(lon_lat[~np.isnan(lon_lat[:, 0])])
    route_km = round(float(np.linalg.norm(np.diff(xyz, axis=0), axis=1).sum()) / 1000, 2)
    zones = tuple(dict.fromkeys(site.zone for site in sites if site.zone))
    return TeamTotals(team, zones, len(stops), route_km, compute_totals(sites))


def _group_into_stops(sites: Sequence[SiteRecord]) -> list[Stop]:
    stops: defaultdict[str | int, Stop] = defaultdict(list)
    for index, site in enumerate(sites):
        stops[site.parcel or index].append(site)
    return list(stops.values())


def _compute_stop_positions(stops: Sequence[Stop]) -> FloatArray:
    """Return the (N, 2) longitude and latitude of each stop's first site, or NaN."""
    return np.array([(stop[0].lon, stop[0].lat) for stop in stops], float).reshape(-1, 2)


def _plan_zone_routes(stops: Sequence[Stop], zones: Sequence[Zone]) -> list[tuple[int | None, list[Stop]]]:
    """Return a route per zone, in the order of decreasing risk and then of `zones`."""
    stops_by_zone = defaultdict(list)
    for stop in stops:
        stops_by_zone[stop[0].zone].append(stop)
    names = [zone.name for zone in zones if zone.name in stops_by_zone]
    names.sort(key=lambda name: -max(site.risk or 0 for stop in stops_by_zone[name] for site in stop))
    routes: list[tuple[int | None, list[Stop]]] = []
    for name in (*names, ""):
        stops_by_priority = defaultdict(list)
        for stop in stops_by_zone[name]:
            stops_by_priority[min(map(get_priority, stop))].append(stop)
        route: list[Stop] = []
        for _, priority_stops in sorted(stops_by_priority.items()):
            previous_stop = next((stop for stop in reversed(route) if stop[0].lon is not None), None)
            route += _apply_order(priority_stops, plan_route(*_build_routing_problem(priority_stops, previous_stop)))
        routes.append((None, route))
    return routes


def _plan_team_routes(stops: Sequence[Stop], config: PlanningConfig) -> list[tuple[int | None, list[Stop]]]:
    if not stops:
        return []
    xy = _project_stops(stops)
    teams = np.array([next((site.team for site in stop if site.team), 0) for stop in stops])
    has_team = teams > 0
    if config.keep_teams and has_team.any():
        teams[~has_team] = teams[has_team][KDTree(xy[has_team]).query(xy[~has_team])[1]]
    else:
        teams = partition_stops(xy, np.array(list(map(len, stops))), _index_blocks(stops), config.team_count or 1)
    stops_by_team = {
        team: [stops[index] for index in np.flatnonzero(teams == team).tolist()] for team in np.unique(teams).tolist()
    }
    orders = map_in_processes(plan_route, map(_build_routing_problem, stops_by_team.values()), len(stops))
    return [
        (team, _apply_order(team_stops, order))
        for (team, team_stops), order in zip(stops_by_team.items(), orders, strict=True)
    ]


def _project_stops(stops: Sequence[Stop]) -> FloatArray:
    """Return (N, 2) local meters. A stop without a position is placed at the origin, which is the first other stop."""
    lon_lat = _compute_stop_positions(stops)
    is_located = ~np.isnan(lon_lat[:, 0])
    xy = np.zeros_like(lon_lat)
    if is_located.any():
        xy[is_located] = LocalMercator.from_center(*lon_lat[is_located][0])(lon_lat[is_located])
    return xy


def _index_blocks(stops: Sequence[Stop]) -> IntArray:
    """Return an index per zone. Each stop outside every zone is a block of its own."""
    index_by_block: dict[str | int, int] = {}
    return np.array([index_by_block.setdefault(stop[0].zone or index, index) for index, stop in enumerate(stops)], int)


def _build_routing_problem(
    stops: Sequence[Stop], previous_stop: Stop | None = None
) -> tuple[FloatArray, FloatArray | None, IntArray]:
    """Return the arguments of `plan_route` for the `stops` that have a position, starting from `previous_stop`."""
    located_stops = [stop for stop in stops if stop[0].lon is not None]
    start = lonlat_to_ecef(_compute_stop_positions([previous_stop]))[0] if previous_stop else None
    return lonlat_to_ecef(_compute_stop_positions(located_stops)), start, _index_blocks(located_stops)


def _apply_order(stops: Sequence[Stop], order: IntArray) -> list[Stop]:
    """Return the `stops` that have a position in `order`, followed by the others."""
    located_stops = [stop for stop in stops if stop[0].lon is not None]
    return [*(located_stops[index] for index in order), *(stop for stop in stops if stop[0].lon is None)]
