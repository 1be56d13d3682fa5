from dataclasses import replace

import pytest

from tests.helpers.sites import make_site, merge_directory
from vbd.drone.fieldwork.site_identity import Observation
from vbd.drone.fieldwork.site_record import Visit
from vbd.drone.fieldwork.site_registry import SITE_REGISTRY_FILE, SiteRegistry
from vbd.errors import InvalidFileError

FORMAT_1 = """{"format_version": 1, "highest": 9, "written": {"visits.csv": "0"}, "sites": [
    {"id": 4, "label": "tire", "lon": -47.06, "lat": -22.9, "view": "", "listed": true, "outcome": "emptied"}]}"""


def build_row(view_hash, east_m=0.0, outcome="", **fields):
    row = make_site(0, east_m, visit=Visit(outcome), **fields)
    return replace(row, observations=(Observation("video", view_hash, row.lon, row.lat),))


def list_ids(rows):
    return [row.id for row in rows]


def write_results(directory, registry, **visit_lists):
    (directory / SITE_REGISTRY_FILE).write_text(registry.model_dump_json())
    for suffix, text in visit_lists.items():
        (directory / f"visits.{suffix}").write_text(text)


def test_absent_site_keeps_its_id_reserved():
    first_row = build_row("a")
    second_row = build_row("b", 50)
    unlocated_row = build_row("c", lon=None, lat=None)
    _, registry = SiteRegistry().register_records([first_row, second_row, unlocated_row])
    rows, registry = registry.register_records([build_row("d", 50, label="pool"), unlocated_row, build_row("e", 0.8)])
    assert list_ids(rows) == [4, 3, 1]
    assert list_ids(registry.register_records([second_row, build_row("f", 99), first_row])[0]) == [2, 5, 1]


def test_distant_site_with_same_view_hash_gets_new_id():
    _, registry = SiteRegistry().register_records([build_row("a")])
    assert list_ids(registry.register_records([build_row("a", 900)])[0]) == [2]


def test_format_1_registry_loads_and_merges_outcomes(tmp_directory):
    (tmp_directory / SITE_REGISTRY_FILE).write_text(FORMAT_1)
    rows, _ = merge_directory(tmp_directory).registry.register_records([build_row("a"), build_row("b", 50)])
    assert [(row.id, row.visit.outcome) for row in rows] == [(4, "emptied"), (10, "")]
    (tmp_directory / "visits.csv").write_text("ID,Outcome\n4,removed\n")
    (tmp_directory / "team 2.csv").write_text("ID;Resultado\n4;emptied\n4.0;'=ok\n")
    registry = merge_directory(tmp_directory, tmp_directory / "team 2.csv").registry
    assert registry.sites[0].outcome == "removed; emptied; =ok"


@pytest.mark.parametrize(
    ("saved_list", "expected"),
    [
        ("ID,Outcome\n4,removed\n", "removed"),
        ("ID,Outcome\n4,\n", ""),
        ("ID,Outcome\n", "emptied"),
        ("ID,Outcome,Resultado\n4,removed,\n", "removed"),
        ("ID,Outcome,Resultado,ID\n4,emptied,tampada,\n", "emptied; tampada"),
    ],
    ids=["changed", "cleared", "row deleted", "blank column added", "columns added"],
)
def test_saved_visit_list_updates_outcome(tmp_directory, saved_list, expected):
    write_results(tmp_directory, SiteRegistry.model_validate_json(FORMAT_1), csv=saved_list)
    assert merge_directory(tmp_directory).registry.sites[0].outcome == expected


def test_empty_cell_in_copy_does_not_clear_outcome(tmp_directory):
    (tmp_directory / SITE_REGISTRY_FILE).write_text(FORMAT_1)
    (tmp_directory / "team 2.csv").write_text("ID,Outcome\n4,\n")
    assert merge_directory(tmp_directory, tmp_directory / "team 2.csv").registry.sites[0].outcome == "emptied"


def test_outcome_can_revert_to_previous_text(tmp_directory):
    write_results(tmp_directory, SiteRegistry.model_validate_json(FORMAT_1), csv="ID,Outcome\n4,removed\n")
    _, registry = merge_directory(tmp_directory).registry.register_records([build_row("a")])
    write_results(tmp_directory, registry, csv="ID,Outcome\n4,emptied\n")
    assert merge_directory(tmp_directory).registry.sites[0].outcome == "emptied"


@pytest.mark.parametrize(
    ("entered", "upstream", "expected"),
    [("old", "new", "new"), ("old", "", ""), ("mine", "old", "mine"), ("mine", "new", "mine; new"), ("", "old", "")],
)
def test_comparison_merges_inherited_outcome_with_local_edits(tmp_directory, entered, upstream, expected):
    _, registry = SiteRegistry().register_records([build_row("a", outcome="old")])
    write_results(tmp_directory, registry, csv=f"ID,Outcome\n1,{entered}\n")
    rows, _ = merge_directory(tmp_directory).registry.register_records([build_row("a", outcome=upstream)])
    assert rows[0].visit.outcome == expected


@pytest.mark.parametrize("is_found_again", [True, False])
def test_outcome_stays_with_site_when_its_id_becomes_reserved(tmp_directory, is_found_again):
    _, registry = SiteRegistry().register_records([build_row("a")], max_reserved_id=1)
    write_results(tmp_directory, registry, csv="ID,Outcome\n2,treated\n")
    later_rows = [replace(build_row("b", 20), id=2), *([build_row("a")] if is_found_again else [])]
    rows, registry = merge_directory(tmp_directory).registry.register_records(later_rows, max_reserved_id=2)
    assert [(row.id, row.visit.outcome) for row in rows + registry.list_unmatched_outcomes()] == [
        (2, ""),
        (3, "treated"),
    ]


@pytest.mark.parametrize("row", ["5,,,ok", "4,-22.95,-47.06,ok"])
def test_visit_list_of_another_survey_is_rejected(tmp_directory, row):
    (tmp_directory / SITE_REGISTRY_FILE).write_text(FORMAT_1)
    (tmp_directory / "visits.csv").write_text(f"ID,Latitude,Longitude,Outcome\n{row}\n")
    with pytest.raises(InvalidFileError, match="no site of this survey"):
        merge_directory(tmp_directory)


def test_newer_registry_format_is_rejected(tmp_directory):
    (tmp_directory / SITE_REGISTRY_FILE).write_text('{"format_version": 2}')
    with pytest.raises(InvalidFileError, match="upgrade vbd"):
        merge_directory(tmp_directory)
