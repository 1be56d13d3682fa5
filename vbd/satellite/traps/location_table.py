"""A table of positions and dates: what trap tables and the input of `predict` have in common."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from upath import UPath

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.errors import InvalidFileError, Skipped
from vbd.io.spreadsheets import read_table
from vbd.io.tables import Table
from vbd.satellite.traps.column_detection import describe_header, find_column, has_position, suggest_column
from vbd.satellite.traps.darwin_core import read_event_archive
from vbd.satellite.traps.date_parsing import DateOrder, parse_dates
from vbd.satellite.traps.position_parsing import Axis, find_swapped_positions, has_negative_hemisphere, parse_angle
from vbd.satellite.traps.value_parsing import normalize_cell, parse_number
from vbd.satellite.utm_grid import MAX_LATITUDE_DEG

_MAX_UNCERTAINTY_M = 2000
_MAX_REASON_LENGTH = 200
_DATE_PART_ROLES = ("year", "month", "day")
_MID_MONTH_DAY = "15"
_FULL_DATE_PATTERN = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}")
_DATE_SAMPLE_ROW_COUNT = 20


@dataclass(frozen=True)
class TableFormat:
    """The user's settings for a table: column names by role, and the date order."""

    column_overrides: Mapping[str, str] = field(default_factory=dict)
    date_order: DateOrder | None = None


class LocationTable:
    """The non-empty rows of a table, each with a position and a date or with the reason why it was rejected.

    Attributes:
        row_numbers: The row number of each row, as a spreadsheet shows it.
        lon, lat: Degrees, or NaN where unknown.
        day_ordinal: Date ordinals, or 0 where unknown.
        is_misaligned: Marks the rejected rows whose date is in a later column, as after an unquoted decimal comma.
        rejection_reasons: The reason for each rejected row, by index.
        column_by_role: The name of each column that has been read, by role.
    """

    def __init__(self, path: UPath, table_format: TableFormat, *, has_dates: bool = True) -> None:
        self.path = path
        self.table_format = table_format
        table = _read_position_table(path, table_format.column_overrides)
        self.header = [name.strip() for name in table.header]
        self._row_labels = table.row_labels
        rows_by_number = {
            number: row
            for number, row in enumerate(table.rows, table.first_row)
            if any(map(str.strip, row)) and row != table.header
        }
        if not rows_by_number:
            raise InvalidFileError(path, "has no rows under its header")
        self.row_numbers = list(rows_by_number)
        self.rows = list(rows_by_number.values())
        self.column_by_role: dict[str, str] = {}
        self.rejection_reasons: dict[int, str] = {}
        self._notes: list[str] = []
        for role in table_format.column_overrides:
            self.find_column(role)  # Raises for a missing column, even if this role is never read.

        column_count = len(self.header)
        has_extra_cells = np.array(
            [len(row) > column_count and any(map(str.strip, row[column_count:])) for row in self.rows]
        )
        self.reject_rows(has_extra_cells, lambda _: "has more cells than the header; is a decimal comma not quoted?")
        self.is_misaligned = np.zeros(len(self.rows), bool)
        self.lon, self.lat = self._parse_positions()
        self.day_ordinal = self._parse_day_ordinals() if has_dates else np.zeros(len(self.rows), int)
        if table_format.date_order and not has_dates:
            self._notes.append(f"--date-order {table_format.date_order} has no effect: this command reads no dates")

    def find_column(self, role: str) -> int | None:
        """Return the index of the column of `role`. Raises `InvalidFileError` if ambiguous, or named and missing."""
        try:
            return find_column(self.header, role, self.table_format.column_overrides)
        except ValueError as error:
            raise InvalidFileError(self.path, str(error)) from error

    def read_column(self, role: str, index: int | None = None) -> list[str] | None:
        """Return the cells of the column of `role`, or of the column `index` in that role, and record the choice."""
        if index is None:
            index = self.find_column(role)
        if index is None:
            return None
        self.column_by_role[role] = self.header[index]
        return self.read_cells(index)

    def read_cells(self, index: int) -> list[str]:
        """Return the normalized cells of the column `index`."""
        return [normalize_cell(row[index]) if index < len(row) else "" for row in self.rows]

    def reject_rows(self, mask: BoolArray, get_reason: Callable[[int], str]) -> None:
        """Record a rejection reason for each row in `mask`. A row keeps its first reason."""
        for index in np.flatnonzero(mask).tolist():
            if index not in self.rejection_reasons:
                self.rejection_reasons[index] = get_reason(index)[:_MAX_REASON_LENGTH]

    def get_row_label(self, index: int) -> str:
        return self._row_labels.get(self.row_numbers[index], f"row {self.row_numbers[index]}")

    def build_skipped(self, index: int, reason: str) -> Skipped:
        return Skipped(f"{self.path.name}, {self.get_row_label(index)}", reason)

    def list_skipped(self) -> list[Skipped]:
        return [self.build_skipped(index, reason) for index, reason in sorted(self.rejection_reasons.items())]

    def list_notes(self) -> list[str]:
        """Report corrected dates, and each setting that had no effect on the columns read so far."""
        return self._notes + [
            f"--column {role}={name} has no effect: the role {role} is not read from this table"
            for role, name in self.table_format.column_overrides.items()
            if role not in self.column_by_role
        ]

    def get_valid_indices(self) -> IntArray:
        return np.array([index for index in range(len(self.rows)) if index not in self.rejection_reasons], int)

    def _parse_angles(self, axis: Axis) -> tuple[list[str], FloatArray]:
        cells = self.read_column(axis)
        if cells is None:
            raise InvalidFileError(self.path, f"has no {axis} column; {suggest_column(self.header, axis)}")
        is_negative = has_negative_hemisphere(self.column_by_role[axis], axis)
        return cells, np.array([parse_angle(cell, axis, is_negative) for cell in cells])

    def _parse_positions(self) -> tuple[FloatArray, FloatArray]:
        lat_cells, lat = self._parse_angles("latitude")
        lon_cells, lon = self._parse_angles("longitude")
        is_numeric = np.isfinite(lon) & np.isfinite(lat) & ((lon != 0) | (lat != 0))
        is_valid = is_numeric & (abs(lon) <= 180) & (abs(lat) <= MAX_LATITUDE_DEG)
        if is_valid.sum() < is_numeric.sum() / 2:
            example = np.flatnonzero(is_numeric & ~is_valid)[0]
            prefix = f"has latitude {lat[example]:.10g} and longitude {lon[example]:.10g}"
            if abs(lat[example]) <= 180 and abs(lon[example]) <= 90:
                raise InvalidFileError(self.path, f"{prefix}; the two columns look swapped")
            raise InvalidFileError(
                self.path, f"{prefix}, which look like projected coordinates; convert them to WGS 84 degrees"
            )
        self.reject_rows(
            ~is_valid, lambda index: f"has no position in degrees ({lat_cells[index]!r}, {lon_cells[index]!r})"
        )

        is_swapped = np.zeros(len(self.rows), bool)
        is_swapped[is_valid] = find_swapped_positions(lon[is_valid], lat[is_valid])
        self.reject_rows(
            is_swapped,
            lambda index: (
                f"has latitude {lat[index]:g} and longitude {lon[index]:g}, far from the other rows; "
                "the two look swapped"
            ),
        )
        if cells := self.read_column("uncertainty"):
            is_imprecise = np.array([parse_number(cell) > _MAX_UNCERTAINTY_M for cell in cells])
            self.reject_rows(is_imprecise, lambda index: f"has a position that is uncertain by {cells[index]} m")
        # A swapped row stays rejected. Its corrected position identifies the visit that it belongs to.
        lon, lat = np.where(is_swapped, [lat, lon], [lon, lat])
        return np.where(is_valid, lon, np.nan), np.where(is_valid, lat, np.nan)

    def _should_read_date_parts(self) -> bool:
        """Choose between a date column and year, month and day columns. Those that --column names take precedence."""
        named_roles = self.table_format.column_overrides.keys()
        prefers_parts = "date" not in named_roles and not named_roles.isdisjoint(_DATE_PART_ROLES)
        if not prefers_parts and self.find_column("date") is not None:
            return False
        missing_roles = [role for role in _DATE_PART_ROLES if self.find_column(role) is None]
        if missing_roles == ["day"] and not self._has_full_dates():
            self._notes.append(f"the table has no day of the month, so each row is dated the {_MID_MONTH_DAY}th")
            return True
        if missing_roles and self.find_column("date") is None:
            raise InvalidFileError(
                self.path,
                f"has no date column, and no {' or '.join(missing_roles)} column to build one from; "
                f"{suggest_column(self.header, 'date')}",
            )
        return not missing_roles

    def _has_full_dates(self) -> bool:
        """Return whether some column has dates, which year and month alone would approximate needlessly."""
        cells = (cell.strip() for row in self.rows[:_DATE_SAMPLE_ROW_COUNT] for cell in row)
        return self.find_column("date") is not None or any(map(_FULL_DATE_PATTERN.match, cells))

    def _parse_day_ordinals(self) -> IntArray:
        order = self.table_format.date_order
        has_parts = self._should_read_date_parts()
        if has_parts:
            parts = [self.read_column(role) or [_MID_MONTH_DAY] * len(self.rows) for role in _DATE_PART_ROLES]
            cells = ["-".join(part.removesuffix(".0") for part in row) for row in zip(*parts, strict=True)]
        else:
            cells = self.read_column("date") or []
        try:
            parsed = parse_dates(cells, self.row_numbers, "ymd" if has_parts else order)
        except ValueError as error:
            raise InvalidFileError(self.path, str(error)) from error
        if not has_parts:
            self._notes += parsed.notes
        elif order:
            self._notes.append(f"--date-order {order} has no effect: year, month and day are separate columns")
        day_ordinals = np.array([value.toordinal() if value else 0 for value in parsed.dates])
        self.reject_rows(day_ordinals == 0, lambda index: f"has no complete date ({cells[index]!r})")
        if not has_parts and not day_ordinals.all():
            self._recover_misaligned_dates(cells, day_ordinals)
        return day_ordinals

    def _recover_misaligned_dates(self, cells: list[str], day_ordinals: IntArray) -> None:
        """Fill in `day_ordinals` for rejected rows whose date is up to two cells to the right, to find their visits."""
        days_by_cell = {cell: day for cell, day in zip(cells, day_ordinals.tolist(), strict=True) if day}
        start = (self.find_column("date") or 0) + 1
        for index in np.flatnonzero(day_ordinals == 0).tolist():
            for cell in map(normalize_cell, self.rows[index][start : start + 2]):
                if cell in days_by_cell:
                    day_ordinals[index] = days_by_cell[cell]
                    self.is_misaligned[index] = True
                    break


def format_row_name(file_name: str, row_number: int) -> str:
    return f"{file_name}, row {row_number}"


def _read_position_table(path: UPath, column_overrides: Mapping[str, str]) -> Table:
    """Read the table whose header has a latitude and a longitude. Otherwise raise, listing the likeliest header."""
    candidates: list[list[str]] = []

    def is_header(cells: list[str]) -> bool:
        candidates.append(cells)
        return has_position(cells, column_overrides)

    table = read_table(path, is_header, read_event_archive)
    if table and is_header(table.header):
        return table
    header = max(candidates, key=lambda cells: sum(any(map(str.isalpha, cell)) for cell in cells), default=[])
    header = table.header if table else [cell.strip().strip('"') for cell in header]
    try:
        for role in column_overrides:
            find_column(header, role, column_overrides)
    except ValueError as error:
        raise InvalidFileError(path, str(error)) from error
    raise InvalidFileError(
        path,
        "has no latitude and longitude columns; name them with --column latitude=NAME and longitude=NAME; "
        f"{describe_header(header)}",
    )
