"""Parsers for numbers, counts and presence values, as people type them."""

import math
import re
from collections.abc import Sequence
from unicodedata import normalize

_PRESENT_PATTERN = re.compile(
    r"\+|true|t|yes|y|present|presence|positive|pos|p|si|s|sim|oui|vero|vrai|verdadei?ro|presente|positiv[oa]|positif"
)
_ABSENT_PATTERN = re.compile(
    "false|f|no|n|absent|absence|a|negative|neg|nao|non|falso|faux|assente|ausente|negativ[oa]|negatif"
)
_POSITIVE_COUNT_PATTERN = re.compile(r"> *\d+|[≥~] *[1-9]\d*|[1-9]\d*\+|[1-9]\d{0,2}([ .,']\d{3})+([.,]\d+)?")
GROUPED_INTEGER_PATTERN = re.compile(r"[1-9]\d{0,2}([ .,']\d{3})+")
_EFFORT_PATTERN = re.compile(r"([\d.,]+) *(?:(?:trap[- ]?)?(?:night|day)s?|nott[ei]|noites?|noches?|nuits?)?", re.I)
_MISSING_PATTERN = re.compile(r"|-+|\?|#?n/?[ad]|nan|null|-9999([.,]0*)?", re.IGNORECASE)
_PUNCTUATION_TABLE = str.maketrans("\u2212\u2013\u2018\u2019\u2032\u00b4\u201c\u201d\u2033\u02da", "--''''\"\"\"°")


def normalize_cell(cell: str) -> str:
    """Strip spaces and a spreadsheet's text prefix, and convert digits, minus signs and quotes to ASCII."""
    if not cell.isascii():
        cell = normalize("NFKC", cell.translate(_PUNCTUATION_TABLE))
    return cell.strip().removeprefix("'")


def strip_accents(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", normalize("NFKD", text))


def parse_number(cell: str) -> float:
    """Parse a number with a decimal point or comma. Return NaN unless it is finite."""
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


def parse_count(cell: str) -> bool | None:
    """Return whether the count is above zero, or None for a blank, `NA`, -1 or any other missing value."""
    if _POSITIVE_COUNT_PATTERN.fullmatch(cell):
        return True
    value = parse_number(cell)
    return value > 0 if value >= 0 else None


def parse_exact_counts(cells: Sequence[str]) -> dict[str, float]:
    """Return the value of each distinct cell of a count column, or NaN if it is inexact, as `>100` is.

    `1,234` and `1.234` are thousands, unless another cell shows that the column has fractions.
    """
    values = {cell: parse_number(cell) for cell in set(cells)}
    grouped_cells = set(filter(GROUPED_INTEGER_PATTERN.fullmatch, values))
    if not any(value % 1 > 0 for cell, value in values.items() if cell not in grouped_cells):
        values |= {cell: float(re.sub(r"\D", "", cell)) for cell in grouped_cells}
    return {cell: value if value >= 0 else math.nan for cell, value in values.items()}


def parse_effort(cell: str) -> float:
    """Parse a positive number, optionally followed by nights or days. Return NaN for anything else."""
    match = _EFFORT_PATTERN.fullmatch(cell)
    value = parse_number(match[1]) if match else math.nan
    return value if value > 0 else math.nan


def is_missing_value(cell: str) -> bool:
    """Return whether `cell` is blank or a marker such as `NA`, `#N/A` or -9999."""
    return bool(_MISSING_PATTERN.fullmatch(cell))


def parse_presence(cell: str) -> bool | None:
    """Parse yes or no, 1 or 0. Punctuation is significant: `S/I` (no information) is not `si`, and `P?` is not `P`."""
    word = strip_accents(cell).lower().rstrip(".!")
    value = parse_number(cell)
    if _PRESENT_PATTERN.fullmatch(word) or value == 1:
        return True
    if _ABSENT_PATTERN.fullmatch(word) or value == 0:
        return False
    return None
