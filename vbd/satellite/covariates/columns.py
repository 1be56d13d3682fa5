"""Covariates from the text columns of a table."""

from collections import Counter

import numpy as np

from vbd.arrays import FloatArray
from vbd.errors import InputError
from vbd.io.tables import normalize_column_name
from vbd.satellite.covariates.schema import Covariate
from vbd.satellite.traps.attributes import Attributes, TextArray, is_mostly_numeric
from vbd.satellite.traps.value_parsing import GROUPED_INTEGER_PATTERN, parse_number


def find_column(attributes: Attributes, name: str) -> TextArray | None:
    """Return the column `name`, or else the only one that differs from it in case, accents or punctuation."""
    if name in attributes.by_name:
        return attributes.by_name[name]
    key = normalize_column_name(name)
    matches = [column for other, column in attributes.by_name.items() if key and normalize_column_name(other) == key]
    return matches[0] if len(matches) == 1 else None


def list_categories(column: TextArray) -> tuple[str, ...]:
    """Return the distinct values in lower case, the most frequent first."""
    return tuple(name for name, _ in Counter(cell.casefold() for cell in column if cell).most_common())


def describe_column(name: str, column: TextArray) -> Covariate:
    """Return a numeric covariate if most of the values are numbers, and otherwise a categorical one."""
    return Covariate(name=name, categories=() if is_mostly_numeric(set(column) - {""}) else list_categories(column))


def encode_categories(column: TextArray, categories: tuple[str, ...]) -> FloatArray:
    """Return one-hot rows, which are NaN for a missing value or one that is not among `categories`."""
    index_by_name = {name: index for index, name in enumerate(categories)}
    indices = np.array([index_by_name.get(cell.casefold(), -1) for cell in column], int)
    return np.where(indices[:, None] < 0, np.nan, indices[:, None] == np.arange(len(categories)))


def encode_column(column: TextArray, covariate: Covariate) -> FloatArray:
    """Return the features, of shape (rows, features). Raises `InputError` if a numeric column has other text."""
    if covariate.categories:
        return encode_categories(column, covariate.categories)
    values = {cell: parse_number(cell) for cell in dict.fromkeys(column)}
    if text := next((cell for cell, value in values.items() if cell and np.isnan(value)), None):
        raise InputError(
            f"the covariate {covariate.name} is numeric, but has {text!r}; write a plain number, or leave it blank"
        )
    with_comma, with_point = (next((cell for cell in values if mark in cell), None) for mark in ",.")
    if with_comma and with_point:
        raise InputError(
            f"the covariate {covariate.name} has both {with_comma!r} and {with_point!r}; use one decimal mark, "
            "and no thousands separator"
        )
    marked_cells = [cell for cell in values if "," in cell or "." in cell]
    has_hundreds = any(value >= 100 and cell.isdigit() for cell, value in values.items())
    if marked_cells and has_hundreds and all(map(GROUPED_INTEGER_PATTERN.fullmatch, marked_cells)):
        raise InputError(f"the covariate {covariate.name} has {marked_cells[0]!r}; remove its thousands separators")
    return np.array([values[cell] for cell in column], float)[:, None]
