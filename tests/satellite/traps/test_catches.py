import io
import zipfile
from contextlib import suppress
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from upath import UPath

from tests.helpers.trap_tables import read_table
from vbd.errors import InputError
from vbd.satellite.traps.catches import read_traps
from vbd.satellite.traps.location_table import TableFormat
from vbd.satellite.traps.taxon_matching import match_taxon_names

CLEAN_TABLE = (
    "site,latitude,longitude,date,count\nSão João,-22.9,-47.05,2018-06-21,1200\nCittà,43.25,11.5,2018-07-03,0\n"
)


def build_workbook():
    workbook = Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("Catture")
    for row in (["Piano 2018"], [], ["Azienda", "Latitudine", "Longitudine", "Data", "Conteggio"]):
        sheet.append(row)
    sheet.append(["São João", -22.9, -47.05, datetime(2018, 6, 21), 1200])
    sheet.append(["Città", "43,25", 11.5, 43284, 0])
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def build_archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("meta.xml", "")
        archive.writestr("occurrence.txt", CLEAN_TABLE)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "Catture 2018\r\n\r\nSito;Latitudine (WGS84);Longitudine (WGS84);Data cattura;N. esemplari\r\n"
        "São João;-22,9;-47,05;21/06/2018;1.200\r\n;;;;\r\nCittà;43,25;11,5;03/07/2018;0\r\n".encode("cp1252"),
        "LOCAL\tLAT\tLON\tDATA\tPRESENÇA\nSão João\t-22.9\t-47.05\t21 de junho de 2018\tSim\n"
        "Città\t43.25\t11.5\t3-jul-18\tNão\n".encode("utf-16"),
        "Trampa,Latitud,Longitud,Fecha,Presencia\nSão João,22°54'S,47°03'00\"O,6/21/2018 8:30,sí\n"
        "Città,43.25 N,11.5 E,7/3/2018 9:00,no".encode("utf-8-sig"),
        "Piège|Latitude|Longitude|Année|Mois|Jour|Effectif\rSão João|\u221222.9|-47.05|2018|6|21|>100\r"
        "Città|43.25|11.5|2018|7|3|0,0",
        build_workbook(),
        build_archive(),
    ],
    ids=["italian", "portuguese", "spanish", "french", "xlsx", "zip"],
)
def test_localized_table_equals_clean_table(tmp_directory, content):
    traps = read_table(tmp_directory, content)
    assert not traps.skipped
    assert traps.catches.to_rows() == read_table(tmp_directory, CLEAN_TABLE).catches.to_rows()
    assert traps.catches.to_rows()[0] == {
        "site": "São João",
        "region": "",
        "latitude": -22.9,
        "longitude": -47.05,
        "date": date(2018, 6, 21),
        "present": 1,
    }


def test_only_zero_is_absence(tmp_directory):
    rows = "".join(f"43,11,2018-06-0{day},{count}\n" for day, count in enumerate(["0", "", "NA", "-1", "3"], 1))
    traps = read_table(
        tmp_directory, f"lat,lon,date,count\n{rows}0,0,2018-06-09,1\n43,11,June,1\n43,5,11,5,2018-06-09,1"
    )
    assert traps.catches.is_present.tolist() == [False, True]
    assert [entry.input for entry in traps.skipped] == [f"traps.csv, row {row}" for row in (3, 4, 5, 7, 8, 9)]


def test_visit_is_absence_only_if_all_species_exclude_vector(tmp_directory):
    visits = [
        ["Culex pipiens Linnaeus, 1758", "Culex sp"],
        ["Aedes vexans", "Anopheles sp"],
        ["Culex pipiens s.l."],
        ["Aedes vexans", "Culex"],
        [""],
    ]
    rows = "".join(
        f"51\t4\t2007-05-0{day}/2007-05-13\t{name}\n" for day, names in enumerate(visits, 1) for name in names
    )
    table = f"decimalLatitude\tdecimalLongitude\teventDate\tscientificName\n{rows}"
    traps = read_table(tmp_directory, table, "Cx. pipiens")
    assert traps.catches.is_present.tolist() == [True, False]
    assert len(traps.skipped) == 3
    assert "caught nothing are unknown" in traps.caveats[0]
    with pytest.raises(InputError, match="--species"):
        read_table(tmp_directory, table)
    with pytest.raises(InputError, match="no record of Culex modestus"):
        read_table(tmp_directory, table, "Culex modestus")


@pytest.mark.parametrize(
    ("record", "vector", "expected"),
    [
        ("C. imicola", "Culicoides imicola", "same"),
        ("Culicoides (Avaritia) imicola Kieffer, 1913", "culicoides imicola", "same"),
        ("Stegomyia albopicta", "Aedes albopictus", "same"),
        ("Ochlerotatus detritus s.s.", "Aedes detritus", "same"),
        ("Culex torrentium", "Culex pipiens s.l.", "same"),
        ("Aedes vexans", "Aedes", "same"),
        ("Culex torrentium", "Culex pipiens", "other"),
        ("Obsoletus complex", "Culicoides imicola", "other"),
        ("Obsoletus complex", "Culicoides scoticus", "unsure"),
        ("Culex pipiens/torrentium", "Culex torrentium", "unsure"),
        ("Culex cf. pipiens", "Culex pipiens", "unsure"),
        ("Culex pipens", "Culex pipiens", "unsure"),
        ("Culicidae", "Culex pipiens", "unsure"),
    ],
)
def test_match_taxon_names(record, vector, expected):
    assert match_taxon_names(record, vector) == expected


def test_column_overrides_combine_with_species_column(tmp_directory):
    table = "N,E,when,C. imicola,C. newsteadi\n43,11,03/04/2018,0,7\n"
    format_options = {"column_overrides": {"latitude": "N", "longitude": "E", "date": "when"}, "date_order": "mdy"}
    (catch,) = read_table(tmp_directory, table, "Culicoides newsteadi", **format_options).catches.to_rows()
    assert (catch["date"], catch["present"]) == (date(2018, 3, 4), 1)


def test_missing_species_column_does_not_fall_back_to_total(tmp_directory):
    table = "lat,lon,date,C. imicola,total\n43,11,2018-04-23,0,7\n"
    with pytest.raises(InputError, match="none for Culicoides obsoletus"):
        read_table(tmp_directory, table, "Culicoides obsoletus")
    traps = read_table(tmp_directory, table, "Culicoides obsoletus", column_overrides={"count": "total"})
    assert traps.catches.is_present.tolist() == [True]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("lat,lon,date,count\n43,11,03/04/2018,1\n43,11,05/06/2018,1", "--date-order"),
        ("lat,lon,date,count\n43,11,23/04/2018,1\n43,11,04/23/2018,1", "--date-order"),
        ("lat,lon,date,count\n151.2,-33.9,2018-06-01,1", "swapped"),
        ("y,x,date,count\n4790000,745000,2018-06-01,1", "projected"),
        ("lat,lon,start date,end date,count\n43,11,2018-06-01,2018-06-02,1", "--column date=NAME"),
        ("lat,lon,date,numero\n43,11,2018-06-01,1", "--column count=numero"),
        ("a,b\n1,2", "--column latitude"),
        ("lat,lon,date,count\n", "no rows"),
        (build_workbook()[:900], "damaged"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_ambiguous_or_invalid_table_raises(tmp_directory, table, message):
    with pytest.raises(InputError, match=message):
        read_table(tmp_directory, table)


@given(
    st.lists(st.tuples(st.integers(0, len(CLEAN_TABLE)), st.text("0123456789,;-./\"'\n°NSe\0", max_size=4)), max_size=4)
)
def test_corrupted_table_gives_catches_or_input_error(tmp_path_factory, edits):
    text = CLEAN_TABLE
    for index, inserted in edits:
        text = text[:index] + inserted + text[index + 1 :]
    with suppress(InputError):
        assert (abs(read_table(UPath(tmp_path_factory.getbasetemp()), text).catches.lat) <= 90).all()


def test_real_darwin_core_table(real_satellite):
    traps = read_traps(real_satellite / "traps/modirisk_occurrence.txt", TableFormat(), "Culex pipiens")
    assert (len(traps.catches), traps.catches.is_present.sum()) == (780, 709)
    assert any("Culex pipiens s.l." in entry.reason for entry in traps.skipped)
