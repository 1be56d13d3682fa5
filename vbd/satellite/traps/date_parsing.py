"""Parsing of a date column. The order of day and month is inferred once, from all of its values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from vbd.io.tables import normalize_column_name

DateOrder = Literal["dmy", "mdy", "ymd"]
_MONTH_PREFIXES = (
    "jan gen ene",
    "feb fev",
    "mar",
    "apr abr avr",
    "may mag mai",
    "jun giu juin",
    "jul lug juil",
    "aug ago aou",
    "sep set",
    "oct ott out",
    "nov",
    "dec dic dez",
)
_TIME_PATTERN = re.compile(r"[T ,]+\d{1,2}:\d\d.*$")
_PERIOD_PATTERN = re.compile(
    r"(?P<start>\d{1,4}([-/.])\d\d?\2\d{1,4}) *(?:[/,;]|-+|to|al?|au|at[eé]|hasta) *\d[-/.\d]*", re.IGNORECASE
)
_DAY_RANGE_PATTERN = re.compile(r"[^\W\d_]{3,}\.? \d\d? ?- ?\d\d?[, ]")
_EXCEL_EPOCH = date(1899, 12, 30)
_VALID_YEARS = range(1900, 2100)
_MAX_DATE_LENGTH = 100
_MAX_AMBIGUOUS_ROWS_PER_DECISIVE_ROW = 3
_MIN_CONCLUSIVE_DATE_COUNT = 5
"""By chance, five dates all have a day up to 12 and five others all have a later day in under 0.1% of tables."""


@dataclass(frozen=True)
class ParsedDates:
    """`dates` has None for each cell that is not a date. `notes` reports an unused order, or corrected dates."""

    dates: list[date | None]
    notes: list[str]


def parse_dates(cells: Sequence[str], row_numbers: Sequence[int], order: DateOrder | None) -> ParsedDates:
    """Parse a column. Raises `ValueError`, naming a row, if `order` is None and the dates do not determine it."""
    parsed_cells = {cell: _parse_cell(cell) for cell in dict.fromkeys(cells)}
    unordered = {cell: value for cell, value in parsed_cells.items() if isinstance(value, tuple)}
    absolute_dates = {cell: value for cell, value in parsed_cells.items() if isinstance(value, date)}
    selected_order = order or _infer_order(cells, row_numbers, unordered)
    text_dates = _apply_order(unordered, selected_order)
    notes = []
    if order and not unordered:
        notes.append(f"--date-order {order} has no effect: no date has an ambiguous order")

    swapped_dates = _find_swapped_dates(absolute_dates, set(text_dates.values()))
    if swapped_dates:
        example = next(iter(swapped_dates))
        if order is None:
            raise ValueError(
                f"row {row_numbers[cells.index(example)]} has {absolute_dates[example]}, whose day and month look "
                f"swapped: a spreadsheet converted only the dates with a day up to 12, and left "
                f"{next(iter(text_dates))!r} as text; give --date-order {selected_order} to read it as "
                f"{swapped_dates[example]}, or write all dates as YYYY-MM-DD"
            )
        notes.append(
            f"--date-order {order} restored the day and month of {sum(cell in swapped_dates for cell in cells)} dates "
            f"that a spreadsheet had swapped: {absolute_dates[example]} is read as {swapped_dates[example]}"
        )
    dates = absolute_dates | swapped_dates | text_dates
    return ParsedDates([dates.get(cell) for cell in cells], notes)


def _infer_order(
    cells: Sequence[str], row_numbers: Sequence[int], unordered: Mapping[str, tuple[int, ...]]
) -> DateOrder:
    """Infer the order from the decisive rows, which are valid in only one order.

    They must agree, and be too many to be typing errors, since they decide how every ambiguous row is read.
    """
    day_first = _apply_order(unordered, "dmy")
    month_first = _apply_order(unordered, "mdy")
    decisive: dict[DateOrder, list[int]] = {"dmy": [], "mdy": []}
    ambiguous = []
    for index, cell in enumerate(cells):
        if (cell in day_first) != (cell in month_first):
            decisive["dmy" if cell in day_first else "mdy"].append(index)
        elif day_first.get(cell) != month_first.get(cell):
            ambiguous.append(index)

    def describe_row(index: int) -> str:
        return f"row {row_numbers[index]} ({cells[index]!r})"

    order, other_order = sorted(decisive, key=lambda candidate: -len(decisive[candidate]))
    min_decisive_count = max(min(2, len(ambiguous)), len(ambiguous) / _MAX_AMBIGUOUS_ROWS_PER_DECISIVE_ROW)
    if decisive[other_order]:
        cause = f"{describe_row(decisive[other_order][0])} is {other_order}, but {describe_row(decisive[order][0])} "
        cause += f"is {order}"
    elif len(decisive[order]) >= min_decisive_count:
        return order
    elif decisive[order]:
        cause = f"{describe_row(decisive[order][0])} is {order}, but {len(ambiguous)} of {len(cells)} rows, "
        cause += f"such as {describe_row(ambiguous[0])}, are valid in either order"
    else:
        cause = f"{describe_row(ambiguous[0])} is valid in either order"
    raise ValueError(f"has dates whose order is not clear: {cause}; give --date-order dmy or mdy")


def _find_swapped_dates(absolute_dates: Mapping[str, date], text_dates: set[date]) -> dict[str, date]:
    """Return the corrected date of each cell that a spreadsheet with the other date order appears to have converted.

    Such a spreadsheet converts exactly the dates whose day is at most 12, and leaves the others as text. A short
    column can show that pattern by chance, so there the correction must also halve their distance to the others.
    """
    converted = {cell: value for cell, value in absolute_dates.items() if not _parse_month_name(cell)}
    if not text_dates or any(value.day <= 12 for value in text_dates):
        return {}
    if any(value.day > 12 for value in converted.values()):
        return {}
    corrected = {
        cell: date(value.year, value.day, value.month) for cell, value in converted.items() if value.day != value.month
    }
    if min(len(set(corrected.values())), len(text_dates)) >= _MIN_CONCLUSIVE_DATE_COUNT:
        return corrected

    def compute_distance_days(value: date) -> int:
        return min(abs((value - text_date).days) for text_date in text_dates)

    distance_days = sum(compute_distance_days(converted[cell]) for cell in corrected)
    corrected_distance_days = sum(map(compute_distance_days, corrected.values()))
    return corrected if 2 * corrected_distance_days < distance_days else {}


def _apply_order(unordered: Mapping[str, tuple[int, ...]], order: DateOrder) -> dict[str, date]:
    """Return the date of each cell that is valid in `order`."""
    dates = {cell: _build_date(numbers, order) for cell, numbers in unordered.items()}
    return {cell: value for cell, value in dates.items() if value}


def _parse_cell(cell: str) -> date | tuple[int, ...] | None:
    """Return a date, or three numbers whose order is unknown. A period is represented by its start."""
    if len(cell) > _MAX_DATE_LENGTH:
        return None
    cell = _TIME_PATTERN.sub("", cell)
    if period := _PERIOD_PATTERN.fullmatch(cell):
        cell = period["start"]
    if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", cell):
        return _EXCEL_EPOCH + timedelta(int(cell[:5]))
    if re.fullmatch(r"(19|20)\d{6}", cell):
        return _build_date((int(cell[:4]), int(cell[4:6]), int(cell[6:])), "ymd")
    digits = re.findall(r"[0-9]+", cell)
    if any(len(group) > 4 for group in digits):
        return None
    numbers = tuple(map(int, digits))
    if len(numbers) == 2 and (month := _parse_month_name(cell)):
        day, year = numbers[::-1] if len(digits[0]) == 4 else numbers
        return _build_date((day, month, year), "dmy")
    # In `6-7 June 2023` and `June 6-7, 2023`, the three numbers are not a day, a month and a year.
    if len(numbers) != 3 or _parse_month_name(cell[cell.index(digits[0]) :]) or _DAY_RANGE_PATTERN.search(cell):
        return None
    return _build_date(numbers, "ymd") if len(digits[0]) == 4 else numbers


def _parse_month_name(cell: str) -> int | None:
    """Return the month of the last word that names one, since a weekday such as `martedì` comes first."""
    words = [normalize_column_name(word) for word in re.findall(r"[^\W\d_]+", cell)]
    months = [
        month
        for word in words
        for month, prefixes in enumerate(_MONTH_PREFIXES, 1)
        if word.startswith(tuple(prefixes.split()))
    ]
    return months[-1] if months else None


def _build_date(numbers: tuple[int, ...], order: DateOrder) -> date | None:
    year, month, day = (numbers[order.index(letter)] for letter in "ymd")
    if year < 100:
        year += 2000 if year < 70 else 1900
    try:
        return date(year, month, day) if year in _VALID_YEARS else None
    except ValueError:
        return None
