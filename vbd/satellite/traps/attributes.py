"""The columns of a table that describe a catch without labeling it: effort, trap type, fold and covariates."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from vbd.arrays import FloatArray, IntArray
from vbd.satellite.traps.location_table import LocationTable
from vbd.satellite.traps.value_parsing import is_missing_value

TextArray = NDArray[np.object_]
MAX_CATEGORY_COUNT = 50
_MAX_NAME_LENGTH = 100
_NUMBER_LIKE_PATTERN = re.compile(r"[-+]?[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+|%|(?<= )[^\d ]{1,3})?")
"""Includes thousands separators and units, so that such a column is refused instead of read as categories."""
_ATTRIBUTE_ROLES = ("effort", "trap_type", "fold")
_LABEL_ROLES = ("count", "presence", "species")


@dataclass(frozen=True)
class Attributes:
    """Text columns, with "" for a missing value. `by_role` has the attribute roles, and `by_name` every column."""

    by_role: Mapping[str, TextArray] = field(default_factory=dict)
    by_name: Mapping[str, TextArray] = field(default_factory=dict)

    def __getitem__(self, indices: object) -> "Attributes":
        by_role, by_name = (
            {name: column[indices] for name, column in columns.items()}  # type: ignore[call-overload]
            for columns in (self.by_role, self.by_name)
        )
        return Attributes(by_role, by_name)


@dataclass(frozen=True)
class Locations:
    """The positions and dates to predict at."""

    lon: FloatArray
    lat: FloatArray
    day_ordinal: IntArray
    attributes: Attributes = field(default_factory=Attributes)

    def __len__(self) -> int:
        return len(self.lon)

    def __getitem__(self, rows: slice) -> "Locations":
        return Locations(self.lon[rows], self.lat[rows], self.day_ordinal[rows], self.attributes[rows])

    @classmethod
    def from_table(cls, table: LocationTable) -> "Locations":
        """Return the valid rows of `table`."""
        indices = table.get_valid_indices()
        attributes = read_attributes(table, indices[:, None].tolist())
        return cls(table.lon[indices], table.lat[indices], table.day_ordinal[indices], attributes)


def read_attributes(table: LocationTable, row_groups: Sequence[Sequence[int]]) -> Attributes:
    """Return an entry for each group of row indices: the first value that one of its rows has.

    The labels' columns are omitted, and so is free text, which cannot be a covariate and may be personal.
    """

    def select_values(cells: list[str]) -> TextArray:
        values = {cell: "" if is_missing_value(cell) else shorten_name(cell) for cell in set(cells)}
        selected = [values[cells[group[0]]] for group in row_groups]
        for position, group in enumerate(row_groups):
            if len(group) > 1 and not selected[position]:
                selected[position] = next(filter(None, (values[cells[index]] for index in group)), "")
        return np.array(selected, object)

    by_role = {role: select_values(cells) for role in _ATTRIBUTE_ROLES if (cells := table.read_column(role))}
    label_names = {table.column_by_role.get(role) for role in _LABEL_ROLES}
    by_name = {
        name: select_values(table.read_cells(index))
        for index, name in enumerate(table.header)
        if name and name not in label_names and table.header.count(name) == 1
    }
    return Attributes(by_role, {name: column for name, column in by_name.items() if not _is_free_text(column)})


def is_mostly_numeric(values: set[str]) -> bool:
    """Return whether numbers are the majority of the distinct, non-missing `values`. They need not be valid."""
    return 2 * sum(bool(_NUMBER_LIKE_PATTERN.fullmatch(value)) for value in values) > len(values)


def shorten_name(name: str) -> str:
    """Bound the length, since each element of a string array is as wide as the longest. A hash keeps names unique."""
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    suffix = f"~{sha256(name.encode()).hexdigest()[:12]}"
    return name[: _MAX_NAME_LENGTH - len(suffix)] + suffix


def _is_free_text(column: TextArray) -> bool:
    values = set(column) - {""}
    return len(values) > MAX_CATEGORY_COUNT and not is_mostly_numeric(values)
