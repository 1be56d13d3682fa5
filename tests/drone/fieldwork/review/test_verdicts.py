"""The review order, and verdicts across rescans and comparisons."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import shapely

from tests.helpers.sites import make_site, offset_to_lon_lat
from vbd.drone.fieldwork.change_detection import SearchEvidence
from vbd.drone.fieldwork.change_table import compare_sites
from vbd.drone.fieldwork.review.review_table import order_for_review
from vbd.drone.fieldwork.site_identity import Observation
from vbd.drone.fieldwork.site_record import REJECTED, Verdict, Visit
from vbd.drone.fieldwork.site_registry import SiteRegistry
from vbd.drone.geolocation.point_alignment import EcefPoints

COVERAGE = shapely.box(*offset_to_lon_lat(-50, -50), *offset_to_lon_lat(500, 500))
EVIDENCE = SearchEvidence(["pool", "watertank"], COVERAGE, [COVERAGE], np.ones(1), EcefPoints.from_rows([]))
POSITIONS_M = np.random.default_rng(0).uniform(0, 400, (12, 2)).tolist()


def detect_pool(index, shift_m=0.0, label="pool", input_key="january", **fields):
    """Return an unregistered 8 m box at `POSITIONS_M[index]`, in an orthophoto of 0.1 m pixels."""
    east_m, north_m = np.add(POSITIONS_M[index], (shift_m, 0)).tolist()
    box = (10 * east_m - 40, 10 * north_m - 40, 10 * east_m + 40, 10 * north_m + 40)
    site = make_site(0, east_m, north_m, label, source=f"/{input_key}.tif", frame=None, box_xyxy=box, **fields)
    return replace(site, observations=(Observation(input_key, f"{input_key}{label}{box}", site.lon, site.lat),))


def register_with_verdicts(records, verdicts):
    _, registry = SiteRegistry().register_records(records)
    for site in registry.sites:
        site.verdict = verdicts.get(site.id)
    return registry


def test_first_rows_are_uncertain_and_span_classes_and_scores():
    rng = np.random.default_rng(0)
    labels = rng.choice(["pool", "watertank"], 1000, p=[0.95, 0.05])
    scores = 0.05 + 0.95 * rng.beta(0.4, 0.6, 1000)
    records = [make_site(index, label=labels[index], score=scores[index]) for index in range(1000)]
    records[0] = replace(records[0], score=0.6, verdict=REJECTED)
    ordered = order_for_review(records, {"pool": 0.6, "watertank": 0.6})
    first_scores = np.array([record.score for record in ordered[:50]])
    assert sorted(record.id for record in ordered) == list(range(1000))
    assert abs(first_scores[0] - 0.6) < 0.02
    assert (abs(first_scores - 0.6) < 0.1).sum() >= 25
    assert np.histogram(first_scores, 5, (0.05, 1))[0].min() >= 3
    assert Counter(record.label for record in ordered[:50])["watertank"] >= 8
    assert ordered[-1].id == 0


def test_verdicts_hold_under_another_model():
    verdicts = {1: REJECTED, 2: Verdict("watertank"), 3: Verdict("pool"), 4: Verdict("pool"), 5: REJECTED}
    registry = register_with_verdicts(list(map(detect_pool, range(5))), verdicts)
    rescanned = [
        detect_pool(0, 2, "watertank"),
        detect_pool(1, 1.5),
        detect_pool(2, 1.5, origin="candidate"),
    ]
    records, registry = registry.register_records(rescanned, scanned_inputs={"january"})
    assert [(record.id, record.label) for record in records if record.is_site] == [
        (2, "watertank"),
        (3, "pool"),
        (4, "pool"),
    ]
    records, _ = registry.register_records([detect_pool(4, 2)], scanned_inputs={"another flight"})
    assert [(record.id, record.is_rejected) for record in records] == [(5, True)]


def test_candidate_keeps_its_id_when_it_passes_the_threshold():
    _, registry = SiteRegistry().register_records([detect_pool(0), detect_pool(1, origin="candidate")])
    records, _ = registry.register_records([detect_pool(1), detect_pool(0, origin="candidate")])
    assert [(record.id, record.is_site) for record in records] == [(2, True), (1, False)]


@pytest.mark.parametrize(
    ("earlier_fields", "later_fields", "expected"),
    [
        ({}, None, [("gone", "pool")]),
        ({"verdict": REJECTED}, None, []),
        ({"visit": Visit("false")}, None, []),
        ({"verdict": REJECTED}, {}, []),
        ({"visit": Visit("false")}, {"shift_m": 4.5}, []),
        ({"verdict": REJECTED, "origin": "candidate"}, {}, []),
        ({}, {"verdict": REJECTED}, []),
        ({"verdict": Verdict("pool")}, {"verdict": REJECTED}, [("unconfirmed", "pool")]),
        ({"verdict": REJECTED}, {"verdict": Verdict("pool")}, [("unconfirmed", "pool")]),
        ({"verdict": Verdict("watertank")}, {}, [("remains", "watertank")]),
        ({"verdict": Verdict("watertank")}, {"label": "watertank"}, [("remains", "watertank")]),
        ({"verdict": Verdict("pool"), "origin": "added"}, None, [("unconfirmed", "pool")]),
        ({"origin": "candidate"}, None, []),
    ],
)
def test_comparison_respects_verdicts(earlier_fields, later_fields, expected):
    """The later survey is 3 m off, and has the eleven other pools."""
    earlier = [*map(detect_pool, range(1, 12)), detect_pool(0, **earlier_fields)]
    later = [detect_pool(index, 3, input_key="march") for index in range(1, 12)]
    if later_fields is not None:
        later.append(detect_pool(0, **{"shift_m": 3, "input_key": "march"} | later_fields))
    earlier, later = (SiteRegistry().register_records(records)[0] for records in (earlier, later))
    records, _ = compare_sites(earlier, later, EVIDENCE, EVIDENCE)
    assert [record.change for record in records[:11]] == ["remains"] * 11
    assert [(record.change, record.label) for record in records[11:] if record.is_site] == expected
