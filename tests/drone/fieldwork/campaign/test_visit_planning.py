from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from vbd.drone.fieldwork.campaign.routing import plan_route
from vbd.drone.fieldwork.campaign.teams import partition_stops
from vbd.drone.fieldwork.campaign.totals import ZoneStatistics
from vbd.drone.fieldwork.campaign.visit_planning import PlanningConfig, plan_visits
from vbd.drone.fieldwork.campaign.zone_statistics import compute_outside_statistics, compute_zone_statistics
from vbd.drone.fieldwork.site_record import SiteRecord, Verdict, Visit
from vbd.geo.zones import Zone

ZONES = [Zone("West", shapely.box(0, 0, 0.001, 0.001)), Zone("East", shapely.box(0.001, 0, 0.002, 0.001))]


def make_site(site_id, lon, label="tire", **fields):
    return SiteRecord(id=site_id, predicted_label=label, lon=lon, lat=lon and 0.0005, **fields)


def list_ids_by_rank(sites, **config):
    return [site.id for site in sorted(plan_visits(sites, PlanningConfig(**config)), key=lambda site: site.rank)]


def test_visits_are_ordered_by_zone_priority_and_distance():
    sites = [
        make_site(1, 0.0015),
        make_site(2, 0.0009, "Water Tank", predicted_open=0.1),
        make_site(3, 0.0008),
        make_site(4, None, "Caixa d'água"),
        make_site(5, 0.0001, "Water Tank", predicted_open=0.9),
        make_site(6, 0.0002, "pool"),
        make_site(7, 0.005, "boat", holds_water=0.7),
        make_site(8, 0.0005, "bucket"),
    ]
    visits = plan_visits(sites, PlanningConfig(zones=ZONES, codes={"water_tank": "A1"}))
    assert [(visit.zone, visit.stop, visit.id, visit.priority, visit.code) for visit in visits] == [
        ("West", 1, 5, 1, "A1"),
        ("West", 2, 6, 2, "C"),
        ("West", 3, 8, 2, "B"),
        ("West", 4, 3, 2, "D1"),
        ("West", 5, 2, 3, "A1"),
        ("East", 1, 1, 2, "D1"),
        ("", 1, 7, 1, ""),
        ("", 2, 4, 2, "A1/A2"),
    ]
    (_, west), (_, east) = compute_zone_statistics(visits, ZONES, shapely.box(0, 0, 0.001, 0.0005))
    assert west == ZoneStatistics("West", 1.23, 0.62, 5, 8.12)
    assert (east.hectares_flown, east.sites_per_hectare) == (0, None)


def test_rank_follows_larvae_then_state_then_class():
    sites = [
        make_site(1, 0.0001, "watertank", verdict=Verdict("watertank", is_open=False)),
        make_site(2, 0.0002, "pool"),
        make_site(3, 0.0003, "watertank"),
        make_site(4, 0.0004, "pool", holds_water=0.9),
        make_site(5, 0.0005, "bottle", had_earlier_larvae=True),
    ]
    assert list_ids_by_rank(sites) == [5, 4, 3, 2, 1]
    assert list_ids_by_rank(sites, class_weights={"Pool": 5}) == [4, 2, 5, 3, 1]


def test_risk_orders_equal_sites_and_their_zones():
    sites = [make_site(1, 0.0002), make_site(2, 0.0017), make_site(3, 0.0012)]
    config = {"zones": ZONES, "sample_risk": lambda lon_lat: 1000 * lon_lat[:, 0]}
    assert list_ids_by_rank(sites, **config) == [2, 3, 1]
    assert [site.zone for site in plan_visits(sites, PlanningConfig(**config))] == ["East", "East", "West"]


def test_kept_teams_survive_outcomes_and_take_added_sites():
    sites = plan_visits([make_site(index, index / 1e4) for index in range(1, 11)], PlanningConfig(team_count=2))
    team_by_id = {site.id: site.team for site in sites}
    later_sites = [replace(site, visit=Visit("treated" if site.id < 4 else "")) for site in sites]
    visits = plan_visits([*later_sites, make_site(11, 0.0011)], PlanningConfig(team_count=2, keep_teams=True))
    assert {site.id: site.team for site in visits} == team_by_id | {11: team_by_id[10]}
    assert {site.id for site in visits if site.stop is None} == {1, 2, 3}


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(2, 12))
def test_team_loads_are_even_and_most_blocks_stay_whole(seed, team_count):
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, 1200, (900, 2))
    loads = rng.choice([1, 2, 3], len(xy), p=[0.8, 0.15, 0.05])
    blocks = (xy // 100).astype(int) @ (1, 100)
    teams = partition_stops(xy, loads, blocks, team_count)
    team_loads = np.bincount(teams, loads)[1:]
    teams_by_block = defaultdict(set)
    for block, team in zip(blocks, teams, strict=True):
        teams_by_block[block].add(team)
    assert len(team_loads) == team_count
    assert team_loads.max() <= 1.1 * team_loads.min()
    assert sum(len(block_teams) > 1 for block_teams in teams_by_block.values()) <= 1


@pytest.mark.parametrize(("stop_count", "expected_loads"), [(30, [10, 10, 10]), (2, [1, 1]), (0, [])])
def test_single_block_is_split_among_teams(stop_count, expected_loads):
    xy = np.random.default_rng(0).uniform(0, 100, (stop_count, 2))
    teams = partition_stops(xy, np.ones(stop_count, int), np.zeros(stop_count, int), 3)
    assert list(Counter(teams.tolist()).values()) == expected_loads


@given(st.lists(st.floats(0, 500), max_size=30))
def test_route_of_collinear_points_is_optimal(distances):
    xyz = np.outer(distances, [0.6, 0.8, 0])
    order = plan_route(xyz)
    assert sorted(order) == list(range(len(distances)))
    assert abs(np.diff(np.array(distances)[order])).sum() == pytest.approx(np.ptp(distances or [0]), abs=1e-3)


def test_route_of_random_points_is_near_optimal():
    xyz = np.random.default_rng(0).uniform(0, 1000, (1500, 3)) * [1, 1, 0]
    order = plan_route(xyz)
    optimal_length = 0.7124 * np.sqrt(len(xyz)) * 1000  # Beardwood, Halton and Hammersley's limit for random points.
    assert len(set(order)) == len(xyz)
    assert np.linalg.norm(np.diff(xyz[order], axis=0), axis=1).sum() < 1.2 * optimal_length


def test_route_finishes_a_block_before_entering_the_next():
    xyz = np.array([(x, y, 0) for y in (0, 8) for x in range(0, 100, 20)], float)
    blocks = np.repeat([0, 1], 5)
    assert np.count_nonzero(np.diff(blocks[plan_route(xyz, block_indices=blocks)])) == 1


def test_sites_outside_zones_get_separate_row():
    coverage = shapely.box(0, 0, 0.003, 0.001)
    sites = [make_site(1, 0.0005), make_site(2, 0.0025), make_site(3, 0.0026), make_site(4, None)]
    visits = plan_visits(sites, PlanningConfig(zones=ZONES))
    assert compute_outside_statistics(visits, ZONES, coverage) == [ZoneStatistics("", None, 1.23, 3, 1.62)]
    assert compute_outside_statistics(visits[:1], ZONES, coverage) == []
