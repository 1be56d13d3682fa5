"""Labeling visits. A visit is the rows of one site, position, day and trap type."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from vbd.satellite.traps.location_table import LocationTable
from vbd.satellite.traps.records import TrapRecords
from vbd.satellite.traps.value_parsing import parse_number


class _VisitKey(NamedTuple):
    """A rejected row may lack any field: `site` is then empty, `position` None and `day_ordinal` 0."""

    site: str
    position: tuple[float, float] | None
    day_ordinal: int


@dataclass(frozen=True, slots=True)
class VisitLabel:
    """`is_inferred` marks an absence that follows from rows of other species, with no zero for the vector."""

    is_present: bool
    is_inferred: bool = False


@dataclass(frozen=True, slots=True)
class UnlabeledVisit:
    """A visit with no label. `reason` describes the row `index`."""

    index: int
    reason: str


_POSITIVE = VisitLabel(is_present=True)
_ABSENT = VisitLabel(is_present=False)
_INFERRED_ABSENT = VisitLabel(is_present=False, is_inferred=True)


def label_visits(
    table: LocationTable, records: TrapRecords, sites: list[str], trap_types: list[str]
) -> Iterator[tuple[list[int], VisitLabel | UnlabeledVisit]]:
    """Yield each visit's row indices and label. Every row that `table` has not rejected is in exactly one visit."""
    keys = [
        _VisitKey(site, None if math.isnan(lon) else (lon, lat), day)
        for site, lon, lat, day in zip(
            sites, table.lon.tolist(), table.lat.tolist(), table.day_ordinal.tolist(), strict=True
        )
    ]
    visits = defaultdict(list)
    for index in table.get_valid_indices().tolist():
        visits[keys[index]].append(index)
    rejected_rows = _index_rejected_rows(table, records, keys)
    trap_visits = [(key, group) for key, indices in visits.items() for group in _split_by_trap(indices, trap_types)]
    for key, indices in trap_visits:
        label = _label_rows(records, indices)
        if rejected_rows and isinstance(label, VisitLabel) and not label.is_present:
            rejected_index = _find_rejected_row(rejected_rows, key, label)
            if rejected_index is not None:
                rejected_label = table.get_row_label(rejected_index)
                label = UnlabeledVisit(
                    indices[0], f"is not an absence: the skipped {rejected_label} may be this visit's vector"
                )
        yield indices, label


def _split_by_trap(indices: list[int], trap_types: list[str]) -> list[list[int]]:
    """Group rows by trap type. A row with no type could belong to any trap, so then all rows are one group."""
    indices_by_type = defaultdict(list)
    for index in indices:
        indices_by_type[trap_types[index]].append(index)
    return [indices] if "" in indices_by_type else list(indices_by_type.values())


def _label_rows(records: TrapRecords, indices: list[int]) -> VisitLabel | UnlabeledVisit:
    """Label one visit. An absence requires that no row could be the vector."""
    is_caught = records.is_caught
    vector_indices = [index for index in indices if records.taxon_matches[index] == "same"]
    if any(is_caught[index] for index in vector_indices):
        return _POSITIVE
    for index in vector_indices:
        if is_caught[index] is None:
            cells = dict.fromkeys(filter(None, (records.count_cells[index], records.presence_cells[index])))
            listing = " and ".join(repr(cell[:30]) for cell in cells) or "a blank"
            return UnlabeledVisit(index, f"has {listing} for its catch; only 0 or no is an absence")
    for index in indices:
        if records.taxon_matches[index] != "unsure" or is_caught[index] is False:
            continue
        name = records.names[index][:100] or "no species"
        if not records.is_total[index]:
            return UnlabeledVisit(index, f"lists {name!r}, which may or may not be the vector")
        if not vector_indices and not _is_total_itemized(records, indices, index):
            return UnlabeledVisit(index, f"lists {name!r}, a total that may or may not include the vector")
    if all(is_caught[index] is None for index in indices):
        return UnlabeledVisit(indices[0], "has no count for any species")
    return _ABSENT if vector_indices else _INFERRED_ABSENT


def _is_total_itemized(records: TrapRecords, indices: list[int], total_index: int) -> bool:
    """Return whether the visit's rows of other species add up to its total."""
    counts = [parse_number(records.count_cells[index]) for index in indices if records.taxon_matches[index] == "other"]
    return sum(counts) == parse_number(records.count_cells[total_index])


def _index_rejected_rows(table: LocationTable, records: TrapRecords, keys: list[_VisitKey]) -> dict[_VisitKey, int]:
    """Return the rejected rows that may record the vector, by the known fields of their visit."""
    rejected_rows: dict[_VisitKey, int] = {}
    previous_key = None
    for index, key in enumerate(keys if table.rejection_reasons else []):
        is_misaligned = table.is_misaligned[index]
        if is_misaligned and key.site:
            key = key._replace(position=None)
        if key.site or key.position:
            previous_key = key
        elif previous_key and not key.day_ordinal and records.names[index] and not records.is_total[index]:
            key = previous_key  # Merged cells leave the site, position and date on a visit's first row only.
        if index in table.rejection_reasons:
            match = records.taxon_matches[index]
            may_be_caught = match == "unsure" and records.is_caught[index] is not False
            if is_misaligned or match == "same" or may_be_caught:
                rejected_rows.setdefault(key, index)
    return rejected_rows


def _find_rejected_row(rejected_rows: dict[_VisitKey, int], key: _VisitKey, label: VisitLabel) -> int | None:
    """Return a rejected row that shares the visit's site or position, and contradicts none of its fields.

    A row with no date could belong to any visit of its site. It invalidates only those with no row for the vector.
    """
    days = (key.day_ordinal, 0) if label.is_inferred else (key.day_ordinal,)
    for day in days:
        for site, position in ((key.site, key.position), (key.site, None), ("", key.position)):
            if site or position:
                index = rejected_rows.get(_VisitKey(site, position, day))
                if index is not None:
                    return index
    return None
