"""Verdicts and visits from returned lists."""

import pytest

from tests.helpers.sites import make_site, merge_directory, offset_to_lon_lat
from vbd.drone.fieldwork.site_record import Visit
from vbd.drone.fieldwork.site_registry import SITE_REGISTRY_FILE, SiteRegistry
from vbd.errors import InvalidFileError

REVIEW_HEADER = "id,label,lon,lat,verdict\n"
VISIT_HEADER = "ID,Date of the visit,Note,Outcome\n"


@pytest.fixture
def merge_texts(tmp_directory):
    """Return a function that merges CSV texts into a registry of two tires and a candidate, and stores the result."""
    records = [make_site(0), make_site(0, 20), make_site(0, 40, origin="candidate")]
    _, registry = SiteRegistry().register_records(records)
    (tmp_directory / SITE_REGISTRY_FILE).write_text(registry.model_dump_json())

    def merge(*texts):
        paths = [tmp_directory / f"copy {index}.csv" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, "utf-8")
        result = merge_directory(tmp_directory, *paths)
        (tmp_directory / SITE_REGISTRY_FILE).write_text(result.registry.model_dump_json())
        return result.registry.list_records(), result.conflicts

    return merge


def format_missed_row(east_m, label="tire"):
    return ",{},{},{},\n".format(label, *offset_to_lon_lat(east_m, 0))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("Confirmed ", ("confirmed", "tire", None, True)),
        ("rejeitado", ("rejected", "tire", None, False)),
        ("covered", ("covered", "tire", 0, True)),
        ("Water Tank+open", ("watertank+open", "watertank", 1, True)),
        ("caixa d'água tampado", ("watertank+covered", "watertank", 0, True)),
        ("pool", ("pool", "pool", None, True)),
    ],
)
def test_verdict_cell_sets_class_and_state(merge_texts, cell, expected):
    (site, *_), _ = merge_texts(f"{REVIEW_HEADER}1,tire,,,{cell}\n")
    assert (site.verdict_text, site.label, site.open, site.is_site) == expected


def test_blank_verdict_changes_nothing_and_unreviewed_withdraws(merge_texts):
    merge_texts(f"{REVIEW_HEADER}1,tire,,,rejected\n3,tire,,,confirmed\n")
    records, _ = merge_texts(f"{REVIEW_HEADER}1,tire,,,\n3,tire,,,\n")
    assert [record.is_site for record in records] == [False, True, True]
    records, _ = merge_texts(f"{REVIEW_HEADER}1,tire,,,unreviewed\n3,tire,,,unreviewed\n")
    assert [record.is_site for record in records] == [True, True, False]


def test_missed_sites_are_added_once_or_confirm_a_candidate(merge_texts):
    text = REVIEW_HEADER + format_missed_row(22) + format_missed_row(42) + format_missed_row(70, "pool")
    for _ in range(2):
        records, _ = merge_texts(text)
        assert [(record.id, record.origin, record.label) for record in records if record.verdict] == [
            (3, "candidate", "tire"),
            (4, "added", "tire"),
            (5, "added", "pool"),
        ]


def test_contradictory_verdicts_keep_the_site_and_are_listed(merge_texts):
    for _ in range(2):
        (site, *_), conflicts = merge_texts(f"{REVIEW_HEADER}1,,,,rejected\n", f"{REVIEW_HEADER}1,,,,open\n")
        assert site.verdict_text == "open"
        assert [(item.site_id, item.value, item.kept_value) for item in conflicts] == [
            (1, "rejected", "open"),
            (1, "open", "open"),
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{REVIEW_HEADER}1,tire,,,confirmd", "row 2 has the verdict 'confirmd'; expected confirmed"),
        (f"{REVIEW_HEADER}9,tire,,,rejected", "ID 9, which is no site"),
        (f"{REVIEW_HEADER}1,tire,-47.07,-22.9,rejected", "ID 1, which is no site"),
        (f"{REVIEW_HEADER},tire,-22.9,-47.06,", "row 2 adds a site .* over 10 km"),
        (f"{REVIEW_HEADER},tire,,,confirmed", "row 2 has no id"),
        (f"{VISIT_HEADER}1,03/04/2027,,treated", "row 2 .* ambiguous"),
        (f"{VISIT_HEADER}1,soon,,treated", "row 2 has the date 'soon'"),
    ],
)
def test_uninterpretable_entry_is_rejected(merge_texts, text, message):
    with pytest.raises(InvalidFileError, match=message):
        merge_texts(text)


def test_translated_outcome_and_date_are_normalized(merge_texts):
    records, _ = merge_texts("ID;Data da visita;Observação;Resultado\n1;03/04/2027;cão;Tratado\n2;;;falso\n")
    assert records[0].visit == Visit("treated", "2027-04-03", "cão")
    assert records[1].is_rejected


def test_latest_dated_outcome_wins_and_earlier_larvae_count(merge_texts):
    (site, *_), conflicts = merge_texts(
        f"{VISIT_HEADER}1,2027-03-09,,treated", f"{VISIT_HEADER}1,2027-03-02,lid,larvae"
    )
    assert site.visit == Visit("treated", "2027-03-09", "lid")
    assert site.has_larvae
    assert [item.value for item in conflicts] == ["treated", "larvae"]


def test_undated_conflict_stays_pending_until_one_outcome_is_repeated(merge_texts):
    texts = f"{VISIT_HEADER}1,,,treated", f"{VISIT_HEADER}1,,,refused"
    for _ in range(2):
        (site, *_), conflicts = merge_texts(*texts)
        assert site.visit.outcome == "treated; refused"
        assert site.is_pending
        assert len(conflicts) == 2
    (site, *_), conflicts = merge_texts(texts[0])
    assert not site.is_pending
    assert not conflicts


def test_older_copy_does_not_revert_a_later_outcome(merge_texts):
    first_day = f"{VISIT_HEADER}1,,dog,closed"
    merge_texts(first_day)
    (site, *_), _ = merge_texts(f"{VISIT_HEADER}1,,dog,treated")
    assert site.visit == Visit("treated", note="dog")
    assert merge_texts(first_day) == ([site, *merge_texts()[0][1:]], [])


def test_copy_that_contradicts_a_resolved_outcome_is_a_conflict(merge_texts):
    merge_texts(f"{VISIT_HEADER}1,,,removed")
    (site, *_), conflicts = merge_texts(f"{VISIT_HEADER}1,,,larvae")
    assert site.visit.outcome == "removed; larvae"
    assert [(item.value, bool(item.file)) for item in conflicts] == [("removed", False), ("larvae", True)]
