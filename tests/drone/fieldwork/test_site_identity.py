"""Site ids and outcomes stay with their objects across rescans of simulated flights with exact geometry."""

import csv
from dataclasses import dataclass, replace

import numpy as np
import pytest
from upath import UPath

from tests.helpers.flights import LOCAL_PROJECTION, build_leg, simulate_survey
from tests.helpers.sites import merge_directory
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.detection.resolution import WorkingResolution
from vbd.drone.fieldwork.change_detection import SearchEvidence
from vbd.drone.fieldwork.change_table import compare_sites
from vbd.drone.fieldwork.site_assignment import register_sites
from vbd.drone.fieldwork.site_record import Visit
from vbd.drone.fieldwork.site_registry import SITE_REGISTRY_FILE
from vbd.drone.geolocation.site_clustering import cluster_sites
from vbd.drone.geolocation.survey import Survey

CARD = DroneCard.model_construct(
    classes=["tank"], working_resolution=WorkingResolution(0.03, None, None), tau=0.8, mu=0.6
)
STREET = [complex(east, north) for north in range(20, 150, 18) for east in (-14, 9 + north % 5, 11 + north % 5)]


@dataclass(frozen=True)
class Flight:
    name: str
    survey: Survey
    tubes: list
    object_indices: dict
    """By tube."""


def simulate_flight(name, positions, gps_offset=0j, *, hidden=(), span=(0, 170j), score=0.9, seed=0, drift_m=0.0):
    """The GPS error circles around `gps_offset` with the radius `drift_m`, once in 20 s."""
    objects = [(position, 2) for index, position in enumerate(positions) if index not in hidden]
    poses = build_leg(*span, 0)
    drift = drift_m * np.exp(2j * np.pi * (np.arange(len(poses)) + seed) / 20)
    survey = simulate_survey(poses, objects, gps_offset=gps_offset + drift, seed=seed)
    survey = replace(survey, boxes=replace(survey.boxes, score=np.full(len(survey.boxes), score)))
    tubes = survey.build_tubes(0.5, 0.5, "parallax")
    true_positions = [complex(*LOCAL_PROJECTION(tube.position.lon, tube.position.lat)) - gps_offset for tube in tubes]
    indices = [int(np.argmin(abs(np.array(positions) - position))) for position in true_positions]
    return Flight(name, survey, tubes, dict(zip(tubes, indices, strict=True)))


def rescan(directory, flights):
    """Return the rows, whose `center_x_px` is the index of the object shown, and the outcomes without a site."""
    sites = cluster_sites([tube for flight in flights for tube in flight.tubes], 2.5)
    input_keys = {flight.survey: flight.name for flight in flights}
    sites_by_id, rows, registry = register_sites(merge_directory(directory).registry, sites, ["tank"], input_keys)
    directory.mkdir(exist_ok=True)
    (directory / SITE_REGISTRY_FILE).write_text(registry.model_dump_json())
    unmatched_rows = registry.list_unmatched_outcomes()
    save_outcomes(directory, {row.id: row.visit.outcome for row in rows + unmatched_rows})
    object_indices = {key: index for flight in flights for key, index in flight.object_indices.items()}
    rows = [replace(row, center_x_px=object_indices[sites_by_id[row.id].tubes[0]]) for row in rows]
    return rows, unmatched_rows


def get_object_index(row):
    return row.center_x_px


def save_outcomes(directory, outcomes):
    with (directory / "visits.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("ID", "Outcome"), *outcomes.items()])


def enter_outcomes(directory, rows):
    """Enter, for each row without an outcome, the object that its photo shows. Return the outcomes by id."""
    outcomes = {row.id: row.visit.outcome or f"object {get_object_index(row)}" for row in rows}
    save_outcomes(directory, outcomes)
    return outcomes


def compare_scans(earlier_rows, earlier_flights, later_rows, later_flights):
    evidence = [
        SearchEvidence.from_surveys({flight.survey: flight.tubes for flight in flights}, CARD, "parallax")
        for flights in (earlier_flights, later_flights)
    ]
    return compare_sites(earlier_rows, later_rows, *evidence)[0]


@pytest.mark.parametrize("keeps_first_flight", [True, False])
@pytest.mark.parametrize("gps_offset", [2, 4, -4j])
def test_adding_flight_preserves_ids_and_outcomes(tmp_directory, gps_offset, keeps_first_flight):
    first = simulate_flight("first", STREET)
    second = simulate_flight("second", STREET, gps_offset, seed=1)
    earlier_rows, _ = rescan(tmp_directory, [first])
    enter_outcomes(tmp_directory, earlier_rows)
    rows, unmatched_rows = rescan(tmp_directory, [first, second] if keeps_first_flight else [second])
    assert {get_object_index(row): row.id for row in rows} == {get_object_index(row): row.id for row in earlier_rows}
    assert [row.visit.outcome for row in rows] == [f"object {get_object_index(row)}" for row in rows]
    assert unmatched_rows == []


def test_ambiguous_outcomes_stay_unmatched_until_first_flight_is_rescanned(tmp_directory):
    tanks = [80j + 2 * index for index in range(4)]
    first = simulate_flight("first", tanks, hidden=[3])
    second = simulate_flight("second", tanks, -2, hidden=[0], seed=1)
    outcomes = enter_outcomes(tmp_directory, rescan(tmp_directory, [first])[0])
    rows, unmatched_rows = rescan(tmp_directory, [second])
    assert [(row.id, row.visit.outcome) for row in rows] == [(4, ""), (5, ""), (6, "")]
    assert {row.id: row.visit.outcome for row in unmatched_rows} == outcomes
    rows, _ = rescan(tmp_directory, [first, second])
    assert {row.id: f"object {get_object_index(row)}" for row in rows if row.visit.outcome} == outcomes


def test_outcome_is_not_assigned_to_adjacent_flight(tmp_directory):
    tanks = [20j, 41j, 5 + 60j, 78j, 4 + 86j, 110j, 130j - 6]
    south = simulate_flight("south", tanks, hidden=[4, 5, 6], span=(0, 90j))
    north = simulate_flight("north", tanks, hidden=[0, 1, 2, 3], span=(70j, 170j), seed=1)
    enter_outcomes(tmp_directory, rescan(tmp_directory, [south])[0])
    rows, unmatched_rows = rescan(tmp_directory, [north])
    assert [row.visit.outcome for row in rows] == [""] * 3
    assert len(unmatched_rows) == 4


def test_outcomes_without_telemetry_persist_after_directory_rename(tmp_directory):
    def build_flight_in(directory_name):
        survey = simulate_survey(build_leg(0, 170j, 0), [(position, 2) for position in STREET[:6]])
        video = replace(survey.footage.source, path=UPath(f"/{directory_name}/a.mp4"))
        survey = replace(survey, footage=replace(survey.footage, source=video, telemetry=None))
        tubes = survey.build_tubes(0.5, 0.5, "parallax")
        return Flight(directory_name, survey, tubes, {tube: index for index, tube in enumerate(tubes)})

    outcomes = enter_outcomes(tmp_directory, rescan(tmp_directory, [build_flight_in("card")])[0])
    rows, _ = rescan(tmp_directory, [build_flight_in("january")])
    assert [row.lon for row in rows] == [None] * 6
    assert {row.id: row.visit.outcome for row in rows} == outcomes


@pytest.mark.parametrize(
    ("earlier_options", "expected"),
    [({"hidden": range(24)}, "new"), ({"score": 0.3}, "unconfirmed"), ({"span": (900j, 990j)}, "unconfirmed")],
    ids=["absent", "below tau", "not flown"],
)
def test_new_site_requires_evidence_of_earlier_absence(tmp_directory, earlier_options, expected):
    earlier = simulate_flight("earlier", STREET, **earlier_options)
    later = simulate_flight("later", STREET, 1, seed=1)
    rows = compare_scans([], [earlier], rescan(tmp_directory, [later])[0], [later])
    assert [row.change for row in rows] == [expected] * len(STREET)


def test_comparison_assigns_no_outcome_to_ambiguous_match(tmp_directory):
    tanks = [80j + 2 * index for index in range(4)]
    earlier = simulate_flight("earlier", tanks, hidden=[3])
    later = simulate_flight("later", tanks, -2, hidden=[0], seed=1)
    enter_outcomes(tmp_directory / "earlier", rescan(tmp_directory / "earlier", [earlier])[0])
    rows = compare_scans(
        rescan(tmp_directory / "earlier", [earlier])[0], [earlier], rescan(tmp_directory, [later])[0], [later]
    )
    assert [row.change for row in rows] == ["unconfirmed"] * 6
    assert [row.earlier_outcome for row in rows] == [f"object {get_object_index(row)}" for row in rows[:3]] + [None] * 3


def generate_flights(rng, flight_count=6):
    """Houses with one to three tanks 2 m apart. Each flight is up to 6 m off, drifts by up to 1 m, and misses 15%."""
    tanks = []
    for north in range(15, 160, 14):
        for east in (-12, 12):
            position = complex(east, north) + complex(*rng.uniform(-4, 4, 2))
            step = 2 * rng.choice([1, 1, np.exp(1j * rng.uniform(0, np.pi))])
            tanks += [position + index * step for index in range(rng.integers(0, 4))]
    return [
        simulate_flight(
            str(index),
            tanks,
            rng.choice([0, rng.uniform(0, 6)], p=[0.2, 0.8]) * np.exp(2j * np.pi * rng.random()),
            hidden=np.flatnonzero(rng.random(len(tanks)) < 0.15),
            span=[(0, 170j), (0, 170j), (0, 90j), (80j, 170j)][rng.integers(4)],
            seed=rng.integers(1 << 30),
            drift_m=rng.uniform(0, 0.5),
        )
        for index in range(flight_count)
    ]


def simulate_rescans(directory, seed, scan_count=6):
    """Return the counts of outcomes on their object, on another one, and listed although their object is a site."""
    rng = np.random.default_rng(seed)
    flights = generate_flights(rng)
    counts = np.zeros(3, int)
    outcomes = {}
    previous = None
    for index in range(scan_count):
        selected = [flights[i] for i in rng.choice(len(flights), rng.integers(1, 4), replace=False)]
        rows, unmatched_rows = rescan(directory, selected)
        assert {row.id: row.visit.outcome for row in rows + unmatched_rows if row.visit.outcome} == outcomes
        attached = [(row.visit.outcome, get_object_index(row)) for row in rows if row.visit.outcome]
        unattached_texts = {f"object {get_object_index(row)}" for row in rows} - {text for text, _ in attached}
        counts[2] += len(unattached_texts & set(outcomes.values()))
        if previous:
            changes = compare_scans(*previous, rescan(directory / f"later {index}", selected)[0], selected)
            attached += [(row.earlier_outcome, get_object_index(row)) for row in changes if row.earlier_outcome]
        is_correct = [text == f"object {object_index}" for text, object_index in attached]
        counts[:2] += sum(is_correct), len(is_correct) - sum(is_correct)
        outcomes |= enter_outcomes(directory, rows)
        previous = [replace(row, visit=Visit(outcomes[row.id])) for row in rows], selected
    return counts


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_rescans_never_assign_outcome_to_wrong_object(tmp_directory, seed):
    correct_count, wrong_count, unmatched_count = simulate_rescans(tmp_directory, seed)
    assert wrong_count == 0
    assert unmatched_count < 0.15 * correct_count
