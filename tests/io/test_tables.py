"""CSV escaping, delimiter detection and unclosed quotation marks."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vbd.drone.evaluation.frame_mosaic import read_mosaic_frames
from vbd.drone.telemetry.csv_logs import parse_csv_log
from vbd.errors import InvalidFileError
from vbd.io.tables import parse_delimited_table, to_csv
from vbd.report.drone.lists.reader import read_entries


def parse_rows(text):
    return parse_delimited_table(text, lambda header: header[0] == "id").rows


@given(st.text(" \t=+-@a1,\"\né'"))
def test_csv_escapes_formulas_and_preserves_numbers(text):
    data = to_csv(["text", "number"], [{"text": text, "number": -1.5}])
    _, (cell, number) = csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""))
    assert cell in (text, f"'{text}")
    assert number == "-1.5"
    if cell.lstrip().startswith(tuple("=+-@")):
        assert cell.startswith("-")
        assert float(cell.replace(",", ".")) < 0


@pytest.mark.parametrize(
    "rows",
    [
        '1,x,"big barn\n2,y,\n3,z,\n',
        '1,x,"big barn\n2,y,"small barn\n3,z,\n',
        '1,x,"big barn\n2,y,\n3,z,pipe of 12"\n',
        '1,x,"big barn\n' + "2,y,\n" * 30_000,
    ],
    ids=["until_end_of_file", "opened_twice", "closed_in_later_row", "over_field_size_limit"],
)
def test_unclosed_quote_is_rejected_with_row_number(rows):
    with pytest.raises(ValueError, match=r"row 4 .*unclosed quotation mark"):
        parse_rows(f'Title\nid,name,notes\n0,w,"two\nlines"\n{rows}')


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('"wet, cold\n\nfan broken, fixed"', "wet, cold\n\nfan broken, fixed"),
        ('"big" barn', "big barn"),
        ('12"', '12"'),
    ],
)
def test_quotes_that_merge_no_rows_are_accepted(cell, expected):
    assert parse_rows(f"id,name,notes\n1,x,{cell}\n2,y,\n") == [["1", "x", expected], ["2", "y", ""]]


def test_most_frequent_delimiter_is_tried_first():
    table = parse_delimited_table("lat, deg;lon, deg;n;site\n1;2;3;A\n", lambda header: len(header) > 1)
    assert table.header == ["lat, deg", "lon, deg", "n", "site"]


@pytest.mark.parametrize(
    ("read_file", "text"),
    [
        (read_entries, 'ID,Outcome\n1,"covered\n2,emptied\n'),
        (read_mosaic_frames, 'video,frame,notes\na.mp4,1,"blurred\na.mp4,9,\n'),
    ],
)
def test_drone_tables_reject_unclosed_quote(tmp_directory, read_file, text):
    (tmp_directory / "table.csv").write_text(text)
    with pytest.raises(InvalidFileError, match="row 2 has an unclosed quotation mark"):
        read_file(tmp_directory / "table.csv")


def test_flight_log_rejects_unclosed_quote():
    with pytest.raises(ValueError, match="row 2 has an unclosed quotation mark"):
        parse_csv_log('latitude,longitude,time(millisecond),message\n47.5,8.25,0,"low battery\n47.6,8.25,1000,\n')
