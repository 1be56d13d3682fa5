"""The entries of a returned review or visit list, and the conflicts between lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from vbd.drone.fieldwork.site_record import Verdict, Visit
from vbd.io.tables import rows_to_csv

CONFLICTS_FILE = "conflicts.csv"


@dataclass(frozen=True, kw_only=True)
class ListEntry:
    """One row. Without a `site_id`, it adds a missed site of the class `label`.

    `visit` is None if the list has no outcome column. `verdict` is None if the row has none, and `unreviewed` to
    withdraw one. A verdict with an empty label confirms the predicted class. The position is NaN if it is missing.
    """

    row_number: int
    site_id: int | None
    lon: float
    lat: float
    label: str = ""
    verdict: Verdict | Literal["unreviewed"] | None = None
    visit: Visit | None = None


@dataclass(frozen=True)
class ReturnedList:
    """The entries of the file `name`.

    `is_current` is set for a file that vbd wrote with the stored entries and that a user then edited in place, so that
    every difference is an edit. Any other file may be older than the stored entries.
    """

    name: str
    entries: Sequence[ListEntry]
    is_current: bool = False


@dataclass(frozen=True)
class Conflict:
    """One of the contradictory values of a site. `file` is empty for the stored value."""

    site_id: int
    column: Literal["outcome", "verdict"]
    file: str
    value: str
    kept_value: str
    date: str = ""
    note: str = ""


def encode_conflicts_csv(conflicts: Sequence[Conflict]) -> bytes:
    rows = [
        (item.site_id, item.column, item.file, item.value, item.date, item.note, item.kept_value) for item in conflicts
    ]
    return rows_to_csv([("id", "column", "file", "value", "date", "note", "kept"), *rows])
