"""A row is part of a positive catch, part of an absence, or listed as skipped."""

import random
import re
import tracemalloc

import pytest

from tests.helpers.trap_tables import get_labels, get_skipped_rows, read_table
from vbd.errors import InputError
from vbd.satellite.traps.taxon_matching import match_taxon_names

HEADER = "site,lat,lon,date,species,count\n"
POSITIVE_ROW = "Z,41.5,9.5,2022-08-20,Culicoides imicola,3\n"


@pytest.mark.parametrize("species", ["Culicoides imicola", "imicola"])
@pytest.mark.parametrize(
    "column",
    ["imicola", "n_imicola", "N. imicola", "No. of imicola", "imicola_count", "C_imicola", "CulicoidesImicola"],
)
def test_species_selects_its_column(tmp_directory, column, species):
    rows = "A,41,9,2022-08-20,80,0,80\nB,41.1,9,2022-08-20,9,2,7\nC,41.2,9,2022-08-20,5,,5\n"
    traps = read_table(tmp_directory, f"site,lat,lon,date,total,{column},non-imicola\n{rows}", species)
    assert get_labels(traps) == {"A": False, "B": True}
    assert get_skipped_rows(traps) == [4]
    assert traps.column_by_role["count"] == column


@pytest.mark.parametrize(
    ("columns", "species", "message"),
    [
        ("count,notes", "Aedes aegypti", r"none for Aedes aegypti.*--column count=NAME.*'count', 'notes'"),
        ("total,obsoletus", "Culicoides imicola", "none for Culicoides imicola"),
        ("imicola males,imicola females", "Culicoides imicola", "'imicola males' and 'imicola females'"),
        ("count,total", "蚊", "expected a scientific name"),
    ],
)
def test_species_that_selects_no_single_column_is_refused(tmp_directory, columns, species, message):
    with pytest.raises(InputError, match=message):
        read_table(tmp_directory, f"lat,lon,date,{columns}\n41,9,2022-08-20,4,0\n", species)


def test_named_presence_column_overrides_a_detected_total(tmp_directory):
    table = "site,lat,lon,date,total,vector\nA,41,9,2022-08-20,80,no\nB,41,9.1,2022-08-20,80,\n"
    traps = read_table(tmp_directory, table, column_overrides={"presence": "vector"})
    assert get_labels(traps) == {"A": False}
    assert get_skipped_rows(traps) == [3]


@pytest.mark.parametrize(
    "rejected_row",
    [
        "A,41,9,2022-08-20,Culicoides imicola,2,500",
        "A,41,5,9,2022-08-20,Culicoides imicola,2",
        "A,,,2022-08-20,Culicoides imicola,2",
        "A,41,9,August,Culicoides imicola,2",
        "A,9,41,2022-08-20,Culicoides imicola,2",
        "A,,,2022-08-20,Culicoides sp.,2",
        ",,,,Culicoides imicola,2",
    ],
    ids=["extra_cell", "misaligned", "no_position", "no_date", "swapped", "bare_genus", "merged_cells"],
)
def test_visit_with_a_rejected_vector_row_is_skipped(tmp_directory, rejected_row):
    rows = f"A,41,9,2022-08-20,Culicoides pulicaris,5\n{rejected_row}\nB,41.2,9,2022-08-20,Culicoides pulicaris,5\n"
    traps = read_table(tmp_directory, HEADER + rows + POSITIVE_ROW, "Culicoides imicola")
    assert get_labels(traps) == {"B": False, "Z": True}
    assert get_skipped_rows(traps) == [2, 3]
    assert "row 3" in traps.skipped[0].reason


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("A,41,9,2022-08-20,C. pulicaris,5\nA,41,9,2022-08-20,C. obsoletus,2,500\n", False),
        ("A,41,9,2022-08-20,C. pulicaris,5\nA,,,2022-08-27,C. imicola,2\n", False),
        ("A,41,9,2022-08-20,C. imicola,0\nA,41,9,August,C. imicola,2\n", False),
        ("A,41,9,2022-08-20,C. imicola,1\nA,41,9,2022-08-20,C. imicola,2,500\n", True),
    ],
    ids=["other_species", "other_date", "explicit_zero", "positive"],
)
def test_unrelated_rejected_row_leaves_the_label(tmp_directory, rows, expected):
    traps = read_table(tmp_directory, HEADER + rows + POSITIVE_ROW, "Culicoides imicola")
    assert get_labels(traps) == {"A": expected, "Z": True}
    assert get_skipped_rows(traps) == [3]


@pytest.mark.parametrize("species", ["Culex quinquefasciatus", "quinquefasciatus", "Culex pipiens quinquefasciatus"])
def test_subspecies_is_the_vector_and_its_bare_genus_is_unknown(tmp_directory, species):
    names = ["Culex pipiens quinquefasciatus", "Cx. quinquefasciatus Say, 1823", "Culex spp.", "Aedes sp."]
    rows = "".join(
        f"{site},41,9,2022-08-20,{name!r},7\n".replace("'", '"') for site, name in zip("ABCD", names, strict=True)
    )
    traps = read_table(tmp_directory, HEADER + rows, species)
    assert get_labels(traps) == {"A": True, "B": True, "D": False}
    assert get_skipped_rows(traps) == [4]


def test_epithet_of_two_genera_is_refused(tmp_directory):
    rows = "A,41,9,2022-08-20,Aedes punctor,1\nB,41,9,2022-08-20,Anopheles punctor,1\n"
    with pytest.raises(InputError, match="--species with its genus"):
        read_table(tmp_directory, HEADER + rows, "punctor")


@pytest.mark.parametrize(
    ("record", "vector", "expected"),
    [
        ("imicola", "Culicoides imicola", "same"),
        ("Culicoides Avaritia imicola", "Culicoides imicola", "same"),
        ("Total C. imicola", "Culicoides imicola", "same"),
        ("Oc. caspius", "Aedes caspius", "same"),
        ("Culex pipiens f. molestus", "Culex pipiens", "same"),
        ("CULEX PIPIENS LINNAEUS, 1758", "Culex pipiens Linnaeus", "same"),
        ("Xenopsylla cheopis", "Xenopsylla", "same"),
        ("obsoletus", "Culicoides imicola", "other"),
        ("Culex pipiens pipiens", "Culex pipiens molestus", "other"),
        ("Tipula paludosa", "Culex pipiens", "other"),
        ("Anopheles", "Culex pipiens", "other"),
        ("Culex pipiens", "Culex pipiens molestus", "unsure"),
        ("Culex pipiens (complex)", "Culex pipiens", "unsure"),
        ("Culex pipiens x molestus", "Culex molestus", "unsure"),
        ("Avaritia", "Culicoides imicola", "unsure"),
        ("Other Culicoides", "Culicoides imicola", "unsure"),
        ("Culex unidentified", "Culex pipiens", "unsure"),
        ("Culex females", "Culex pipiens", "unsure"),
        ("Aedes/Culex", "Culex pipiens", "unsure"),
        ("Ae. albo", "Aedes albopictus", "unsure"),
        ("zanzara tigre", "Aedes albopictus", "unsure"),
        ("trap failed", "Aedes albopictus", "unsure"),
        ("not identified", "Aedes albopictus", "unsure"),
        ("N/A", "Aedes albopictus", "unsure"),
        ("Culicidae", "Aedes", "unsure"),
    ],
)
def test_only_a_scientific_name_that_excludes_the_vector_is_other(record, vector, expected):
    assert match_taxon_names(record, vector) == expected


def test_trap_that_did_not_run_is_skipped(tmp_directory):
    rows = "".join(f"{site},41,9,2022-08-20,0,{nights}\n" for site, nights in zip("ABCD", [2, 0, "", 0.5], strict=True))
    traps = read_table(tmp_directory, f"site,lat,lon,date,count,Trap nights\n{rows}")
    assert get_labels(traps) == {"A": False, "C": False, "D": False}
    assert get_skipped_rows(traps) == [3]
    assert "did not run" in traps.skipped[0].reason


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        (["Total Culicoides,12"], None),
        (["Totale,12", "Culicoides pulicaris,5"], None),
        (["Total Culicoides,12", "Culicoides pulicaris,5", "Culicoides obsoletus,7"], False),
        (["Total Culicoides,12", "Culicoides imicola,0"], False),
        (["Total Culicoides,0"], False),
    ],
)
def test_total_is_an_absence_only_if_it_excludes_the_vector(tmp_directory, records, expected):
    rows = "".join(f"A,41,9,2022-08-20,{record}\n" for record in records)
    traps = read_table(tmp_directory, HEADER + rows + POSITIVE_ROW, "Culicoides imicola")
    assert get_labels(traps).get("A") == expected
    assert get_skipped_rows(traps) == ([2] if expected is None else [])


@pytest.mark.parametrize(
    ("role", "cell", "expected"),
    [
        *(("presence", cell, None) for cell in ("S/I", "s.i.", "P?", "N/A", "n?", "+/-", "2", "9")),
        *(("presence", cell, True) for cell in ("Sí", "pos.", "P", "+", "1.0")),
        *(("presence", cell, False) for cell in ("Não", "neg.", "A", "0")),
        ("count", "~0", None),
        ("count", ">0", True),
    ],
)
def test_unknown_markers_are_skipped(tmp_directory, role, cell, expected):
    traps = read_table(tmp_directory, f"site;lat;lon;date;{role}\nA;41;9;2022-08-20;{cell}\nB;41;9;2022-08-20;0\n")
    assert get_labels(traps).get("A") == expected
    assert get_skipped_rows(traps) == ([2] if expected is None else [])


def test_long_cell_does_not_multiply_memory(tmp_directory):
    long_name = "x" * 30_000
    sites = [f"{long_name}1", f"{long_name}2", *range(2000)]
    table = "site,region,lat,lon,date,count\n" + "".join(f"{site},{site},41,9,2022-08-20,1\n" for site in sites)
    tracemalloc.start()
    try:
        traps = read_table(tmp_directory, table)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(set(traps.catches.site)) == len(sites)
    assert peak_bytes < 20 << 20  # One full-width array would take 240 MB.


def generate_row(generator):
    """Return a row's visit, whether it records a caught vector, and its text, which may be damaged."""
    site = generator.randrange(4)
    day = generator.randrange(20, 23)
    name = generator.choice(["Aedes aegypti", "Aedes vexans", "Culex pipiens", "Aedes sp.", "Total", ""])
    count = generator.choice(["0", "0", "4", "4", "", "NA"])
    cells = [f"T{site}", f"41.{site}", "9", f"2022-08-{day}", name, count, generator.choice("1110")]
    damage = generator.randrange(14)
    if damage == 0:
        cells[1] = ""
    elif damage == 1:
        cells[1] = f"41,{site}"
    elif damage == 2:
        cells.append("200")
    return (site, day), name == "Aedes aegypti" and count == "4", ",".join(cells)


@pytest.mark.parametrize("seed", range(40))
def test_every_row_is_in_one_catch_or_listed_once(tmp_directory, seed):
    generator = random.Random(seed)
    rows = [((9, 20), True, "T9,41.9,9,2022-08-20,Aedes aegypti,4,1"), *(generate_row(generator) for _ in range(30))]
    table = "site,lat,lon,date,species,count,nights\n" + "\n".join(text for _, _, text in rows)
    traps = read_table(tmp_directory, table, "Aedes aegypti")

    listed_rows = get_skipped_rows(traps)
    for entry in traps.skipped:
        listed_rows += map(int, re.findall(r"\d+", entry.reason.partition("skipped with it")[2]))
    catch_rows = [number for numbers in traps.source_rows for number in numbers]
    assert sorted(listed_rows + catch_rows) == list(range(2, len(rows) + 2))

    positive_visits = {visit for visit, is_vector_caught, _ in rows if is_vector_caught}
    for numbers, is_present in zip(traps.source_rows, traps.catches.is_present, strict=True):
        (visit,) = {rows[number - 2][0] for number in numbers}
        assert is_present == (visit in positive_visits)
