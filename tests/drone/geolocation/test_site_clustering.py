from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.flights import build_leg, build_round_trip, compute_errors_m, compute_sites, simulate_survey
from vbd.drone.geolocation.site_clustering import cluster_sites
from vbd.geo import geodesy

# All are visible in both passes. The first two are adjacent on one roof.
TANKS = [(12 + 30j, 6), (13.5 + 30j, 6), (4 + 55j, 0), (20 + 80j, 9), (8 + 105j, 3), (16 + 130j, 5)]


def fill_with_nan(column):
    return column * np.nan


def round_to_four_decimals(column):
    return column.round(4)


LOGS = {
    "exact": ({}, 0.3),
    "no yaw": ({"yaw_deg": fill_with_nan}, 0.3),
    "yaw wrong by half a turn": ({"yaw_deg": lambda yaw: yaw + 180}, 0.3),
    "yaw that never changes": ({"yaw_deg": np.zeros_like}, 0.3),
    "no height": ({"height_above_takeoff_m": fill_with_nan}, 0.4),
    "took off from a roof": ({"height_above_takeoff_m": lambda height: height - 12}, 0.4),
    "another lens": ({"focal_mm": lambda focal: focal * 1.2}, 0.4),
    "four decimals, no yaw": (
        {"yaw_deg": fill_with_nan, "lon": round_to_four_decimals, "lat": round_to_four_decimals},
        4,
    ),
}


@pytest.mark.parametrize("name", LOGS)
def test_each_tank_is_one_site_within_error_bound(name):
    log, max_error_m = LOGS[name]
    sites = compute_sites(simulate_survey(build_round_trip(), TANKS, log=log))
    assert len(sites) == len(TANKS)
    assert all(sum(len(tube.frames) for tube in site.tubes) >= 6 for site in sites)
    assert compute_errors_m(sites, TANKS).max() < max_error_m
    assert (compute_errors_m(sites, TANKS) < [site.error_m for site in sites]).all()


def test_coarse_log_widens_error_radius():
    exact, coarse = (
        compute_sites(simulate_survey(build_round_trip(), TANKS, log=LOGS[name][0]))[0]
        for name in ("exact", "four decimals, no yaw")
    )
    assert exact.error_m < 3.5 < coarse.error_m


def test_flights_merge_when_gps_offset_exceeds_tank_spacing():
    sites = compute_sites(
        simulate_survey(build_leg(0, 160j, 0), TANKS),
        simulate_survey(build_leg(24, 24 + 160j, 0), TANKS, seed=1, gps_offset=1.6 + 1j),
    )
    assert [len(site.tubes) for site in sites] == [2] * len(TANKS)
    first_pair = [sorted(tube.position.lon for tube in site.tubes) for site in sites[:2]]
    assert np.diff(first_pair[0]) == pytest.approx(np.diff(first_pair[1]), rel=0.2)


def test_object_split_between_two_files_is_one_site():
    poses = build_leg(0, 160j, 0)
    sites = compute_sites(simulate_survey(poses[:14], TANKS), simulate_survey(poses[14:], TANKS, seed=1))
    assert len(sites) == len(TANKS)
    assert sorted(len(site.tubes) for site in sites)[-1] == 2


def test_hover_rotation_and_climb_create_no_duplicates():
    rotation_poses = [(80j, yaw) for yaw in range(0, 721, 30)]
    poses = [
        *build_leg(30j, 30j, 0, 8),
        *build_leg(30j, 80j, 0),
        *build_leg(80j, 80j, 0, 20),
        *rotation_poses,
        *build_leg(80j, 160j, 0),
    ]
    heights = np.minimum(np.arange(len(poses)) * 4 + 14, 40)
    sites = compute_sites(simulate_survey(poses, TANKS, height_m=heights, miss_rate=0.05))
    assert len(sites) == len(TANKS)
    assert compute_errors_m(sites, TANKS).max() < 1


def test_tilted_camera_is_projected_with_pitch():
    sites = compute_sites(simulate_survey(build_leg(-40j, 160j, 0), TANKS, pitch_deg=-55))
    assert len(sites) == len(TANKS)
    assert compute_errors_m(sites, TANKS).max() < 0.5


def test_frames_near_horizon_have_no_position():
    survey = simulate_survey(build_leg(-60j, -60j, 0, 5), TANKS, pitch_deg=-15)
    assert {site.lon for site in compute_sites(survey)} == {None}
    assert survey.compute_coverage().is_empty


def test_hover_without_heading_is_within_error_radius():
    [site] = compute_sites(
        simulate_survey(build_leg(80j, 80j, 70, 10), [(10 + 84j, 0)], log={"yaw_deg": fill_with_nan})
    )
    assert compute_errors_m([site], [(10 + 84j, 0)])[0] < site.error_m


def test_sites_without_log_have_no_position():
    survey = simulate_survey(build_leg(0, 160j, 0), TANKS)
    sites = compute_sites(replace(survey, footage=replace(survey.footage, telemetry=None)))
    assert [(site.lon, site.error_m) for site in sites] == [(None, None)] * len(TANKS)


def test_boxes_supply_motion_over_textureless_ground():
    survey = simulate_survey(build_leg(0, 160j, 0), TANKS)
    sampled_frames = replace(
        survey.sampled_frames,
        translation=fill_with_nan(survey.sampled_frames.translation),
        rotation_scale=fill_with_nan(survey.sampled_frames.rotation_scale),
    )
    sites = compute_sites(replace(survey, sampled_frames=sampled_frames))
    assert len(sites) == len(TANKS)
    assert compute_errors_m(sites, TANKS).max() < 0.5


def test_coverage_is_swath_along_track():
    hectares = geodesy.compute_hectares(simulate_survey(build_leg(0, 160j, 0), []).compute_coverage())
    assert hectares == pytest.approx(60 * (160 + 33.75) / 10_000, rel=0.03)


def test_single_frame_survey_yields_sites():
    assert len(compute_sites(simulate_survey([(30j, 0)], TANKS))) == 2


@settings(max_examples=15)
@given(st.floats(0, 360), st.integers(0, 99))
def test_sites_are_invariant_to_flight_bearing(bearing_deg, seed):
    rotation = np.exp(-1j * np.radians(bearing_deg))
    poses = [(position * rotation, yaw + bearing_deg) for position, yaw in build_round_trip()]
    tanks = [(position * rotation, height) for position, height in TANKS]
    sites = compute_sites(simulate_survey(poses, tanks, seed=seed, log={"yaw_deg": fill_with_nan}))
    assert len(sites) == len(TANKS)
    assert compute_errors_m(sites, tanks).max() < 0.5


def test_object_whose_class_changes_during_a_pass_is_one_site_of_its_main_class():
    survey = simulate_survey(build_leg(0, 60j, 0, frame_count=31), [(4 + 30j, 3)])
    labels = (np.arange(len(survey.boxes)) >= len(survey.boxes) // 3).astype(int)
    tubes = replace(survey, boxes=replace(survey.boxes, label=labels)).build_tubes(0.5, 0.1, "parallax")
    assert len(tubes) == 2
    assert [site.label for site in cluster_sites(tubes, gps_error_m=2.5)] == [1]


def test_adjacent_objects_of_different_classes_are_two_sites():
    survey = simulate_survey(build_leg(0, 60j, 0, frame_count=31), [(4 + 30j, 3), (4.8 + 30j, 3)])
    labels = np.arange(len(survey.boxes)) % 2
    assert {site.label for site in compute_sites(replace(survey, boxes=replace(survey.boxes, label=labels)))} == {0, 1}
