"""From a trap table's rows to catches: one per position, day and trap type, with the vector present or absent."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Self

import numpy as np
from upath import UPath

from vbd.arrays import ArrayTable, BoolArray, FloatArray, IntArray, StrArray
from vbd.errors import InvalidFileError, Skipped, build_no_input_error
from vbd.satellite.traps.attributes import Attributes, Locations, read_attributes, shorten_name
from vbd.satellite.traps.counting import VisitCounter
from vbd.satellite.traps.location_table import LocationTable, TableFormat
from vbd.satellite.traps.records import read_records
from vbd.satellite.traps.visit_labeling import UnlabeledVisit, VisitLabel, label_visits

INFERRED_ABSENCES_CAVEAT = "absences are visits that caught only other species; traps that caught nothing are unknown"


@dataclass(frozen=True)
class Catches(ArrayTable):
    """Parallel arrays with an entry per catch. `row_number` is the catch's first row in the source table.

    `count` is NaN where it is unknown, and None if the table has no counts.
    """

    row_number: IntArray
    site: StrArray
    region: StrArray
    lon: FloatArray
    lat: FloatArray
    day_ordinal: IntArray
    is_present: BoolArray
    count: FloatArray | None = None
    attributes: Attributes = field(default_factory=Attributes)

    def __getitem__(self, indices: IntArray | BoolArray | slice | list[int]) -> Self:
        return replace(super().__getitem__(indices), attributes=self.attributes[indices])

    @property
    def locations(self) -> Locations:
        return Locations(self.lon, self.lat, self.day_ordinal, self.attributes)

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a dictionary per catch, with the column names of vbd's output tables."""
        columns = self.site, self.region, self.lat, self.lon, self.day_ordinal, self.is_present
        return [
            {"site": site, "region": region, "latitude": lat, "longitude": lon}
            | {"date": date.fromordinal(day), "present": int(present)}
            for site, region, lat, lon, day, present in zip(*(column.tolist() for column in columns), strict=True)
        ]


@dataclass(frozen=True)
class TrapTable:
    """A trap table. Each of its non-empty rows is in `source_rows` or is named in `skipped`.

    Attributes:
        source_rows: The row numbers that each catch was built from.
        column_by_role: The name of the column that was read, by role.
        caveats: Limits of the labels, which belong on the card of a model trained on them.
        notes: Corrected values, and settings that had no effect.
    """

    catches: Catches
    skipped: list[Skipped]
    caveats: list[str]
    notes: list[str]
    column_by_role: dict[str, str]
    source_rows: list[list[int]]


def read_traps(path: UPath, table_format: TableFormat, species: str | None, min_count: int = 1) -> TrapTable:
    """Read the catches of the vector `species`, which is present in those with at least `min_count` specimens.

    Raises `InputError` if the table is ambiguous or has no catch.
    """
    table = LocationTable(path, table_format)
    records = read_records(table, species)
    if min_count > 1 and "count" not in table.column_by_role:
        raise InvalidFileError(path, f"has no count column, which --min-count {min_count} needs")
    sites, regions, trap_types = (
        table.read_column(role) or [""] * len(table.rows) for role in ("site", "region", "trap_type")
    )

    counter = VisitCounter(table, records)
    reasons = dict(table.rejection_reasons)
    labels: list[VisitLabel] = []
    counts = []
    visits = []
    for indices, label in label_visits(table, records, sites, [name.casefold() for name in trap_types]):
        count = 0.0
        if isinstance(label, VisitLabel) and label.is_present:
            lower_bound, count = counter.count_specimens(indices)
            if min_count > 1 and lower_bound < min_count:
                reason = f"has no exact count to compare with --min-count {min_count}"
                label = UnlabeledVisit(indices[0], reason) if np.isnan(count) else VisitLabel(is_present=False)
        if isinstance(label, UnlabeledVisit):
            reasons[label.index] = _describe_unlabeled_visit(table, indices, label)
        else:
            labels.append(label)
            counts.append(count)
            visits.append(indices)
    skipped = [table.build_skipped(index, reason) for index, reason in sorted(reasons.items())]
    if not labels:
        raise build_no_input_error("catch", skipped)

    first_indices = [indices[0] for indices in visits]
    site_names = [sites[index] or f"{table.lat[index]:.5f} {table.lon[index]:.5f}" for index in first_indices]
    catches = Catches(
        row_number=np.array(table.row_numbers)[first_indices],
        site=np.array([shorten_name(name) for name in site_names]),
        region=np.array([shorten_name(regions[index]) for index in first_indices]),
        lon=table.lon[first_indices],
        lat=table.lat[first_indices],
        day_ordinal=table.day_ordinal[first_indices],
        is_present=np.array([label.is_present for label in labels]),
        count=np.array(counts) if "count" in table.column_by_role else None,
        attributes=read_attributes(table, visits),
    )
    caveats = [INFERRED_ABSENCES_CAVEAT] if any(label.is_inferred for label in labels) else []
    notes = table.list_notes() + records.notes
    if counter.duplicate_count and catches.count is not None:
        notes.append(f"{counter.duplicate_count} rows repeat another in every column, and are counted once")
    source_rows = [[table.row_numbers[index] for index in indices] for indices in visits]
    return TrapTable(catches, skipped, caveats, notes, table.column_by_role, source_rows)


def _describe_unlabeled_visit(table: LocationTable, indices: list[int], label: UnlabeledVisit) -> str:
    other_rows = [table.get_row_label(index) for index in indices if index != label.index]
    return f"{label.reason}; skipped with it: {', '.join(other_rows)}" if other_rows else label.reason
