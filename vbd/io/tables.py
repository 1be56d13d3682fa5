"""Parsing of delimited text, and serialization to spreadsheet-safe CSV and to GeoJSON."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from unicodedata import normalize

from vbd.io.limits import MAX_COLUMNS, MAX_ROWS, MAX_TITLE_ROWS


@dataclass(frozen=True)
class Table:
    """A table of text cells.

    `first_row` is the row number that a spreadsheet shows for `rows[0]`. `row_labels` names, by row number, the rows
    that were appended from another file of an archive.
    """

    header: list[str]
    rows: list[list[str]]
    first_row: int
    row_labels: Mapping[int, str] = field(default_factory=dict)


def normalize_column_name(name: str) -> str:
    """Return `name` in lowercase, without accents, spaces or punctuation."""
    return re.sub(r"[^a-z0-9]", "", normalize("NFKD", name).lower())


def parse_delimited_table(
    text: str, is_header: Callable[[list[str]], bool], *, use_tab_quoting: bool = True
) -> Table | None:
    """Parse the table that starts at the first line that some delimiter splits into a header.

    Return None if there is no such line. Raises `ValueError` if the text is malformed or exceeds the row limit.
    """
    lines = split_lines(text)
    for start, line in enumerate(lines[:MAX_TITLE_ROWS]):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            if is_header(line.split(delimiter, MAX_COLUMNS)[:MAX_COLUMNS]):
                quote = '"' if use_tab_quoting or delimiter != "\t" else None
                header, *rows = parse_records(lines[start:], delimiter, quote, first_row=start + 1)
                return Table(header, rows, start + 2)
    return None


def split_lines(text: str) -> list[str]:
    """Split `text` at any line ending. Raises `ValueError` if it exceeds the row limit."""
    lines = list(islice(io.StringIO(text, newline=None), 2 * MAX_ROWS))  # Some programs leave every other line empty.
    if len(lines) == 2 * MAX_ROWS:
        raise ValueError(f"is over the limit of {MAX_ROWS:,} rows; split it")
    return lines


def parse_records(lines: Sequence[str], delimiter: str, quote: str | None, first_row: int = 1) -> list[list[str]]:
    """Parse CSV lines, of which the first has the row number `first_row`.

    Raises `ValueError`, with the row number, if an unclosed quotation mark would merge later rows into one cell.
    """
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    records: list[list[str]] = []
    start = 0
    try:
        for record in reader:
            if reader.line_num > start + 1:
                column_count = len(records[0] if records else record)
                if _has_unclosed_quote(lines[start : reader.line_num], delimiter, quote, column_count):
                    raise ValueError(
                        f"row {first_row + len(records)} has an unclosed quotation mark, "
                        "which merges the following rows into one cell; close or remove it"
                    )
            records.append(record)
            start = reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"row {first_row + len(records)} is not well-formed ({error}); check it for an unclosed quotation mark"
        ) from error
    return records


def to_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """Serialize a header and the `columns` of each row with `rows_to_csv`."""
    return rows_to_csv([columns, *([row[column] for column in columns] for row in rows)])


def rows_to_csv(rows: Iterable[Sequence[object]]) -> bytes:
    """Serialize `rows` as UTF-8 with the byte order mark that Excel needs.

    Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe.
    """
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_escape_cell, row) for row in rows)
    return buffer.getvalue().encode("utf-8-sig")


def to_geojson(features: Sequence[tuple[object, Mapping[str, object]]]) -> bytes:
    """Serialize `(geometry, properties)` pairs as a FeatureCollection. Raises `ValueError` for NaN or infinity."""
    objects = [{"type": "Feature", "geometry": geometry, "properties": properties} for geometry, properties in features]
    return json.dumps({"type": "FeatureCollection", "features": objects}, ensure_ascii=False, allow_nan=False).encode()


def unescape_cell(cell: str) -> str:
    """Remove the apostrophe that `rows_to_csv` adds."""
    return cell[1:] if _escape_cell(cell[1:]) == cell else cell


def _has_unclosed_quote(lines: Sequence[str], delimiter: str, quote: str | None, column_count: int) -> bool:
    """Distinguish rows merged by an unmatched quotation mark from one record that has a multiline cell."""
    lines = [line.rstrip(" \n") for line in lines if line.strip()]
    if len(lines) <= 1:
        return False
    try:
        next(csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    # A second unmatched mark makes the record well-formed, but its first and last lines are still complete rows.
    return min(lines[0].count(delimiter), lines[-1].count(delimiter)) >= max(column_count - 1, 1)


def _escape_cell(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula and not re.fullmatch(r"-\d+([.,]\d+)?", str(cell)) else cell
