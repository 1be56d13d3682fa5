"""Dates, positions, archives and settings of trap tables."""

import io
import zipfile
from datetime import date, datetime, timedelta

import pytest
from openpyxl import Workbook

from tests.helpers.trap_tables import get_labels, get_skipped_rows, read_table, write_table
from vbd.errors import InputError
from vbd.satellite.traps.column_detection import parse_column_overrides
from vbd.satellite.traps.location_table import LocationTable, TableFormat
from vbd.workflows import inspect

SIMPLE_TABLE = "Sito,Lat,Lon,Data,Conteggio,Note\nA,41,9,2022-08-20,3,\n"


def build_date_table(cells):
    return "lat;lon;date;count\n" + "".join(f"41;9.{index};{cell};1\n" for index, cell in enumerate(cells))


def get_dates(traps):
    return [date.fromordinal(day) for day in traps.catches.day_ordinal]


def build_half_converted_workbook(dates, order):
    """Type `dates` in `order` into a spreadsheet that assumes the other order."""
    workbook = Workbook()
    workbook.active.append(["lat", "lon", "date", "count"])
    for value in dates:
        text = value.strftime("%d/%m/%Y" if order == "dmy" else "%m/%d/%Y")
        workbook.active.append([41, 9, datetime(value.year, value.day, value.month) if value.day <= 12 else text, 1])
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(("order", "week_count"), [("dmy", 4), ("mdy", 12), ("dmy", 104)])
def test_half_converted_dates_are_refused_until_date_order_restores_them(tmp_directory, order, week_count):
    expected = [date(2021, 7, 2) + timedelta(weeks=week) for week in range(week_count)]
    workbook = build_half_converted_workbook(expected, order)
    with pytest.raises(
        InputError, match=rf"row 2 has 2021-02-07, whose day and month look swapped.*--date-order {order}"
    ):
        read_table(tmp_directory, workbook)
    traps = read_table(tmp_directory, workbook, date_order=order)
    assert get_dates(traps) == expected
    assert "2021-02-07 is read as 2021-07-02" in traps.notes[0]


@pytest.mark.parametrize("order", [None, "dmy"])
def test_consistent_mixed_date_formats_are_not_swapped(tmp_directory, order):
    traps = read_table(tmp_directory, build_date_table(["2021-07-02", "16/07/2021", "2021-08-03"]), date_order=order)
    assert get_dates(traps) == [date(2021, 7, 2), date(2021, 7, 16), date(2021, 8, 3)]
    assert traps.notes == []


@pytest.mark.parametrize(
    "cell",
    [
        "2021-07-30 TO 2021-08-02",
        "2021-07-30,2021-08-02",
        "2021-07-30/31",
        "2021-07-30T18:00/2021-07-31T06:00",
        "30/07/2021 - 02/08/2021",
        "30.07.2021 al 02.08.2021",
    ],
)
def test_period_is_dated_by_its_start(tmp_directory, cell):
    assert get_dates(read_table(tmp_directory, build_date_table([cell]))) == [date(2021, 7, 30)]


@pytest.mark.parametrize("cell", ["0221-07-30", "2201-07-30", "6-7 June 2021", "June 6-7, 2021", "2021-07"])
def test_invalid_date_is_skipped(tmp_directory, cell):
    assert get_skipped_rows(read_table(tmp_directory, build_date_table(["30/07/2021", cell]))) == [3]


@pytest.mark.parametrize("first_cell", ["09/07/2021", "19/07/2021"])
def test_one_month_first_date_does_not_decide_the_order(tmp_directory, first_cell):
    table = build_date_table([first_cell, "02/08/2021", "07/23/2021", "05/08/2021"])
    with pytest.raises(InputError, match=r"row 4 \('07/23/2021'\) is mdy.*--date-order"):
        read_table(tmp_directory, table)
    traps = read_table(tmp_directory, table, date_order="dmy")
    assert get_dates(traps)[1:] == [date(2021, 8, 2), date(2021, 8, 5)]
    assert get_skipped_rows(traps) == [4]


def test_several_decisive_dates_decide_the_order(tmp_directory):
    traps = read_table(
        tmp_directory, build_date_table(["07/02/2021", "07/09/2021", "07/16/2021", "07/23/2021", "08/06/2021"])
    )
    assert get_dates(traps)[0] == date(2021, 7, 2)


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("lat;lon", "41 30 36 N;9 15 00 E", (41.51, 9.25)),
        ("lat;lon", "S41 30.600;W9 15,000", (-41.51, -9.25)),
        ("lat;lon", "41°30\u00b436\u00b4\u00b4N;9º15\u00b4 O", (41.51, -9.25)),
        ("lat;lon", "-41:30:36;9 15", (-41.51, 9.25)),
        ("Latitude (°S);Longitude (°W)", "8.05;34.9", (-8.05, -34.9)),
        ("Latitude (ºS);Longitude Oeste", "-8.05;34 54 00", (-8.05, -34.9)),
        ("lat_S;lon_E", "0.5 N;34.9", (0.5, 34.9)),
        ("Latitude (N/S);Longitude (E/W)", "8.05;34.9", (8.05, 34.9)),
        ("Latitude (d m s);Longitude (W.G.S. 84)", "8 03 00;34.9", (8.05, 34.9)),
    ],
)
def test_angles_and_hemispheres(tmp_directory, header, cells, expected):
    catches = read_table(tmp_directory, f"{header};date;count\n{cells};2022-08-20;1\n").catches
    assert (catches.lat[0], catches.lon[0]) == pytest.approx(expected)


@pytest.mark.parametrize("cells", ["9.1;41.2", "9 06 E;41 12 N", "41 75 00;9", "41.5 30;9"])
def test_swapped_or_invalid_position_is_skipped(tmp_directory, cells):
    table = f"site;lat;lon;date;count\nA;41;9;2022-08-20;1\nB;{cells};2022-08-20;1\nC;41.3;9.2;2022-08-20;0\n"
    traps = read_table(tmp_directory, table)
    assert get_labels(traps) == {"A": True, "C": False}
    assert get_skipped_rows(traps) == [3]


def test_distant_site_is_kept(tmp_directory):
    positions = ["41,9", "41.1,9.1", "41.2,9.2", "14.7,-17.4", "-25.7,28.2"]
    traps = read_table(
        tmp_directory, "lat,lon,date,count\n" + "".join(f"{cells},2022-08-20,1\n" for cells in positions)
    )
    assert traps.catches.lat.tolist() == [41, 41.1, 41.2, 14.7, -25.7]


def test_table_of_positions_without_dates_has_the_same_checks(tmp_directory):
    path = write_table(tmp_directory, "Lat S,Lon W,when\n8,35,x\n8.1,35,x\n35,8.2,x\n")
    table = LocationTable(path, TableFormat({"date": "when"}, "dmy"), has_dates=False)
    assert table.lat[table.get_valid_indices()].tolist() == [-8, -8.1]
    assert [entry.input for entry in table.list_skipped()] == ["traps.csv, row 4"]
    assert [note.partition(" has no effect")[0] for note in table.list_notes()] == [
        "--date-order dmy",
        "--column date=when",
    ]


def build_event_archive(occurrences):
    def describe_file(tag, row_type, name, terms):
        fields = "".join(
            f'<field index="{index}" term="http://rs.tdwg.org/dwc/terms/{term}"/>'
            for index, term in enumerate(terms.split(), 1)
        )
        return (
            f'<{tag} rowType="http://rs.tdwg.org/dwc/terms/{row_type}" fieldsTerminatedBy="\\t" fieldsEnclosedBy="" '
            f'ignoreHeaderLines="1"><files><location>{name}</location></files>'
            f'<{"id" if tag == "core" else "coreid"} index="0"/>{fields}</{tag}>'
        )

    core = describe_file(
        "core", "Event", "event.txt", "parentEventID locationID decimalLatitude decimalLongitude eventDate"
    )
    extension = describe_file("extension", "Occurrence", "occurrence.txt", "scientificName individualCount")
    events = [
        "header",
        "farm\t\tA\t41\t9\t2022",
        "e1\tfarm\t\t\t\t2022-08-20",
        'e2\t\t"B\t41.1\t9.1\t2022-08-21',
        "e3\t\tC\t41.2\t9.2\t2022-08-22",
    ]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("meta.xml", f'<archive xmlns="http://rs.tdwg.org/dwc/text/">{core}{extension}</archive>')
        archive.writestr("event.txt", "\n".join(events))
        if occurrences:
            archive.writestr("occurrence.txt", "\n".join(["header", *occurrences]))
    return buffer.getvalue()


def test_event_core_archive_is_joined(tmp_directory):
    occurrences = ["e2\tAedes aegypti\t0", "e1\tCulex pipiens\t2", "e1\tAedes aegypti\t5", "e9\tAedes aegypti\t1"]
    traps = read_table(tmp_directory, build_event_archive(occurrences), "Aedes aegypti")
    assert get_labels(traps) == {'"B': False, "A": True}
    assert get_dates(traps) == [date(2022, 8, 21), date(2022, 8, 20)]
    assert traps.catches.lat.tolist() == [41.1, 41]
    assert [entry.input for entry in traps.skipped] == ["traps.csv, row 5", "traps.csv, event.txt, row 5"]


def test_archive_with_a_missing_file_is_refused(tmp_directory):
    with pytest.raises(InputError, match=r"has no file 'occurrence\.txt'"):
        read_table(tmp_directory, build_event_archive([]))


def test_inspect_reports_columns_by_role(tmp_directory):
    assert inspect(str(write_table(tmp_directory, SIMPLE_TABLE)))["columns"] == {
        "site": "Sito",
        "latitude": "Lat",
        "longitude": "Lon",
        "date": "Data",
        "count": "Conteggio",
    }


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"date_order": "dmy"}, "--date-order dmy has no effect"),
        ({"column": "year=Note"}, "--column year=Note has no effect"),
        ({"species": "Aedes aegypti", "column": "count=Conteggio"}, "--species Aedes aegypti selects no row or column"),
        ({"offset": 0}, "--offset has no effect"),
    ],
)
def test_setting_without_effect_is_reported(tmp_directory, settings, expected):
    (note,) = inspect(str(write_table(tmp_directory, SIMPLE_TABLE)), **settings)["notes"]
    assert note.startswith(expected)


def test_named_date_parts_override_a_detected_date_column(tmp_directory):
    table = "lat,lon,entry date,yr,month,day,count\n41,9,2023-01-15,2022,8,20,1\n"
    assert get_dates(read_table(tmp_directory, table, column_overrides={"year": "yr"})) == [date(2022, 8, 20)]


def test_role_named_twice_is_refused():
    with pytest.raises(InputError, match="both 'males' and 'females'"):
        parse_column_overrides(["count=males", "count=females"])


@pytest.mark.parametrize(
    ("header", "column_overrides", "message"),
    [
        ("north;east;date;count", {}, "has no latitude and longitude columns"),
        ("north;east;date;count", {"latitude": "nord", "longitude": "east"}, "has no column 'nord'"),
        ("lat;lon;when;count", {}, "has no date column"),
        ("lat;lon;date;midges", {}, "has no count or presence column"),
        ("lat;lon;date;count", {"month": "mese"}, "has no column 'mese'"),
    ],
)
def test_missing_column_message_lists_the_header(tmp_directory, header, column_overrides, message):
    listing = ", ".join(map(repr, header.split(";")))
    with pytest.raises(InputError, match=f"{message}.*its columns are {listing}$"):
        read_table(tmp_directory, f"Survey, 2022\n{header}\n41,5;9,5;2022-08-20;1\n", column_overrides=column_overrides)


def test_unclosed_quote_is_refused(tmp_directory):
    with pytest.raises(InputError, match="row 3 has an unclosed quotation mark"):
        read_table(tmp_directory, f'{SIMPLE_TABLE}B,41,9,2022-08-20,0,"stable\nC,41,9,2022-08-20,2,\n')
