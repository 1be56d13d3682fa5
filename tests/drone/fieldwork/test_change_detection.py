from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.flights import LOCAL_PROJECTION, build_leg, simulate_survey
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.detection.resolution import WorkingResolution
from vbd.drone.fieldwork.change_detection import SearchEvidence, detect_changes
from vbd.drone.geolocation.point_alignment import EcefPoints
from vbd.drone.geolocation.site_clustering import cluster_sites

CARD = DroneCard.model_construct(
    classes=["tank"], working_resolution=WorkingResolution(0.03, None, None), tau=0.8, mu=0.6
)
STREET = [(complex(east, north), 2) for north in range(20, 150, 18) for east in (-14, 9 + north % 5, 11.5 + north % 5)]
FULL_LEG = build_leg(0, 170j, 0)


def classify_objects(objects, later_survey, card=CARD):
    """Return the change of each object at its true position, and the number of unmatched later sites."""
    tubes = later_survey.build_tubes(0.5, 0.5, "parallax")
    before = EcefPoints.from_rows(
        [("tank", *LOCAL_PROJECTION(position.real, position.imag, inverse=True), 2.9) for position, _ in objects]
    )
    after = EcefPoints.from_rows([("tank", site.lon, site.lat, site.error_m) for site in cluster_sites(tubes, 2.5)])
    changes, pairs, _ = detect_changes(
        before, after, SearchEvidence.from_surveys({later_survey: tubes}, card, "parallax")
    )
    return changes, len(after) - len(pairs)


@settings(max_examples=15)
@given(st.floats(0, 6), st.floats(0, 6.3), st.sets(st.integers(0, len(STREET) - 1), max_size=6))
def test_removals_are_detected_when_gps_offset_exceeds_object_spacing(offset_m, angle, removed):
    later_objects = [scene_object for index, scene_object in enumerate(STREET) if index not in removed] + [
        (-3 + 80j, 0)
    ]
    changes, new_count = classify_objects(
        STREET, simulate_survey(FULL_LEG, later_objects, gps_offset=offset_m * np.exp(1j * angle))
    )
    assert changes == ["gone" if index in removed else "remains" for index in range(len(STREET))]
    assert new_count == 1


def test_uncovered_area_is_not_flown_and_coverage_edge_is_unconfirmed():
    objects = [(30j, 0), (72j, 0), (120j, 0), (29 + 30j, 0)]
    changes, _ = classify_objects(objects, simulate_survey(build_leg(0, 64j, 0), []))
    assert changes == ["gone", "unconfirmed", "not_flown", "unconfirmed"]


def test_low_confidence_detection_is_not_a_removal():
    later_survey = simulate_survey(FULL_LEG, STREET)
    is_low_confidence = later_survey.boxes.centers_xy[:, 0] < 1500
    later_survey = replace(
        later_survey, boxes=replace(later_survey.boxes, score=np.where(is_low_confidence, 0.21, 0.9))
    )
    assert classify_objects(STREET, later_survey)[0] == [
        "unconfirmed" if position.real < 0 else "remains" for position, _ in STREET
    ]


@pytest.mark.parametrize(
    ("height_m", "card"),
    [(200, CARD), (40, CARD.model_copy(update={"classes": ["tire"]}))],
    ids=["too high", "other class"],
)
def test_coarse_gsd_or_missing_class_leaves_sites_unconfirmed(height_m, card):
    assert set(classify_objects(STREET, simulate_survey(FULL_LEG, [], height_m=height_m), card)[0]) == {"unconfirmed"}


def test_isolated_site_matches_despite_gps_offset():
    assert classify_objects([(80j, 2)], simulate_survey(FULL_LEG, [(80j, 2)], gps_offset=5)) == (["remains"], 0)
    assert classify_objects([], simulate_survey(FULL_LEG, [(80j, 2)])) == ([], 1)
