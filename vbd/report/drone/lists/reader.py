"""Read the verdicts and outcomes of a completed list, in any format and language that vbd writes."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Literal

from upath import UPath

from vbd.drone.annotations.structures import normalize_class_name
from vbd.drone.fieldwork.review.list_entries import ListEntry
from vbd.drone.fieldwork.site_record import OUTCOME_SEPARATOR, REJECTED, Verdict, Visit, join_texts
from vbd.errors import InvalidFileError
from vbd.geo.point_tables import is_point_file, read_point_table
from vbd.io.spreadsheets import read_table
from vbd.io.tables import Table, normalize_column_name, unescape_cell
from vbd.report.drone import site_labels
from vbd.report.drone.lists.geopackage import SITES_LAYER
from vbd.report.translations import LANGUAGES, Translator
from vbd.satellite.traps.date_parsing import parse_dates

_FIELDS = ("id", "outcome", "visit_date", "note", "verdict", "label", "lon", "lat")
_VERDICT_SEPARATOR_PATTERN = re.compile(r"[\s+,;:/]+")

_Row = dict[str, str]
"""The non-empty cells of a row, by field."""


def read_entries(path: UPath, classes: Sequence[str] = ()) -> list[ListEntry]:
    """Read a visit list or a review as CSV, XLSX, GeoPackage, KML or KMZ. `classes` are the labels that it may name.

    Raises `InvalidFileError` if the header is missing, or a row has an entry that cannot be interpreted.
    """
    table = read_point_table(path, SITES_LAYER, _FIELDS) if is_point_file(path) else read_table(path, _is_header)
    if table is None or not _is_header(table.header):
        raise InvalidFileError(
            path, "has no header with ID and Outcome, or id and verdict; keep those columns as vbd wrote them"
        )
    fields = [_get_field(heading) for heading in table.header]
    parser = _RowParser(classes, has_visits="outcome" in fields, adds_sites="verdict" in fields or is_point_file(path))
    try:
        rows = _collect_rows(table, fields)
        dates = _parse_visit_dates(rows, is_english="outcome" in map(normalize_column_name, table.header))
        entries = [parser.parse_row(number, row, dates.get(number, "")) for number, row in rows.items()]
    except ValueError as error:
        raise InvalidFileError(path, str(error)) from error
    return [entry for entry in entries if entry]


class _RowParser:
    """Raises `ValueError`, naming the row, for a cell that cannot be interpreted."""

    def __init__(self, classes: Sequence[str], has_visits: bool, adds_sites: bool) -> None:
        self.classes = classes
        self.has_visits = has_visits
        self.adds_sites = adds_sites
        translated = {
            normalize_class_name(Translator(language).translate_class(label)): label
            for label in reversed(classes)
            for language in LANGUAGES
        }
        self.label_by_name = translated | {normalize_class_name(label): label for label in classes}

    def parse_row(self, number: int, row: _Row, visit_date: str) -> ListEntry | None:
        """Return None for a row that is no site, such as a total or a signature."""
        site_id = _parse_number(row.get("id", ""))
        lon = _parse_number(row.get("lon", ""))
        lat = _parse_number(row.get("lat", ""))
        visit = (
            Visit(_parse_outcome(row.get("outcome", "")), visit_date, row.get("note", "")) if self.has_visits else None
        )
        if site_id.is_integer():
            verdict = self._parse_verdict(number, row) if "verdict" in row else None
            return ListEntry(row_number=number, site_id=int(site_id), lon=lon, lat=lat, verdict=verdict, visit=visit)
        if self.adds_sites and "id" not in row and row.keys() & {"lon", "lat", "verdict"}:
            verdict = self._parse_verdict(number, {"verdict": "confirmed"} | row)
            if verdict == "unreviewed" or verdict.label is None:
                return None
            if not (verdict.label and abs(lon) <= 180 and abs(lat) <= 90):
                raise ValueError(
                    f"row {number} has no id, so it adds a site; give its lon and lat in degrees, and as its label one "
                    f"of {', '.join(self.classes)}"
                )
            position = {"lon": round(lon, 7), "lat": round(lat, 7)}
            return ListEntry(
                row_number=number, site_id=None, **position, label=verdict.label, verdict=verdict, visit=visit
            )
        if row.keys() & {"outcome", "verdict"}:
            raise ValueError(f"row {number} has an outcome or a verdict, but no integer as its ID")
        return None

    def _parse_verdict(self, number: int, row: _Row) -> Verdict | Literal["unreviewed"]:
        """A verdict that names no class confirms the class in `label`, which is the one that the reviewer saw."""
        words = _get_verdict_words()
        text = row["verdict"]
        *other_parts, last_part = _VERDICT_SEPARATOR_PATTERN.split(text)
        is_open = {"open": True, "covered": False}.get(words.get(normalize_column_name(last_part), ""))
        name = text if is_open is None else " ".join(other_parts) or "confirmed"
        word = words.get(normalize_column_name(name))
        if word == "confirmed":
            return Verdict(self.label_by_name.get(normalize_class_name(row.get("label", "")), ""), is_open)
        if word == "rejected":
            return REJECTED
        if word == "unreviewed":
            return "unreviewed"
        if label := self.label_by_name.get(normalize_class_name(name)):
            return Verdict(label, is_open)
        raise ValueError(
            f"row {number} has the verdict {text[:40]!r}; expected confirmed, rejected, open, covered, unreviewed, or "
            f"one of the classes {', '.join(self.classes)}"
        )


def _collect_rows(table: Table, fields: Sequence[str | None]) -> dict[int, _Row]:
    """Return the rows by number. Repeated outcome and note columns are joined, and of others the first is used."""
    rows = {}
    for number, cells in enumerate(table.rows, table.first_row):
        if any(cell.strip() for cell in cells[len(fields) :]):
            raise ValueError(f"row {number} has more cells than the header; put a text with commas in quotation marks")
        row: _Row = {}
        for field, cell in zip(fields, cells, strict=False):
            text = unescape_cell(cell.strip()) if field else ""
            if text and field in ("outcome", "note"):
                row[field] = join_texts(row.get(field, ""), text)
            elif text and field:
                row.setdefault(field, text)
        if not _get_field(row.get("id", "")):  # Lists that were pasted together repeat the header.
            rows[number] = row
    return rows


def _parse_visit_dates(rows: Mapping[int, _Row], is_english: bool) -> dict[int, str]:
    """Return ISO 8601 dates by row number. In every language but English, the day precedes the month."""
    cells = {number: row["visit_date"] for number, row in rows.items() if "visit_date" in row}
    try:
        dates = parse_dates(list(cells.values()), list(cells), None if is_english else "dmy").dates
    except ValueError as error:
        number, cell = next((item for item in cells.items() if not re.match(r"\d{4}-", item[1])), min(cells.items()))
        raise ValueError(
            f"row {number} has the date {cell[:40]!r}, whose day and month are ambiguous; write dates as YYYY-MM-DD"
        ) from error
    for (number, cell), day in zip(cells.items(), dates, strict=True):
        if day is None:
            raise ValueError(f"row {number} has the date {cell[:40]!r}; write it as YYYY-MM-DD, or leave it empty")
    return {number: str(day) for number, day in zip(cells, dates, strict=True)}


def _parse_outcome(text: str) -> str:
    """Replace each entry of the pick list, in any language, with its code."""
    codes = _get_outcome_codes()
    return OUTCOME_SEPARATOR.join(codes.get(normalize_class_name(part), part) for part in text.split(OUTCOME_SEPARATOR))


def _parse_number(cell: str) -> float:
    with suppress(ValueError):
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    return math.nan


def _is_header(cells: Sequence[str]) -> bool:
    fields = set(map(_get_field, cells))
    return "id" in fields and bool(fields & {"outcome", "verdict"})


def _get_field(heading: str) -> str | None:
    return _get_fields_by_heading().get(normalize_column_name(heading))


@cache
def _get_fields_by_heading() -> dict[str, str]:
    localized_headings = [site_labels.get_headings(Translator(language)) for language in LANGUAGES]
    return {
        normalize_column_name(heading): field
        for headings in localized_headings
        for field in _FIELDS
        for heading in (field, headings.get(field, field))
    }


@cache
def _get_outcome_codes() -> dict[str, str]:
    names = (site_labels.get_outcome_names(Translator(language)) for language in LANGUAGES)
    return {normalize_class_name(name): code for name_by_code in names for code, name in name_by_code.items()}


@cache
def _get_verdict_words() -> dict[str, str]:
    """Return the English word of each verdict by its normalized name in any language."""
    words: dict[str, str] = {}
    for translator in map(Translator, LANGUAGES):
        names = {
            "confirmed": translator("confirmed"),
            "rejected": translator("rejected"),
            "open": translator("open"),
            "covered": translator("covered"),
            "unreviewed": translator("unreviewed"),
        }
        words |= {normalize_column_name(name): word for word, name in names.items()}
    return words
