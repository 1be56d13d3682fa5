"""The number of specimens of the vector in each visit."""

import math

from vbd.satellite.traps.location_table import LocationTable
from vbd.satellite.traps.records import TrapRecords
from vbd.satellite.traps.value_parsing import parse_exact_counts


class VisitCounter:
    """Sums a visit's rows of the vector, such as one per sex. `duplicate_count` counts the repeated rows it omits."""

    def __init__(self, table: LocationTable, records: TrapRecords) -> None:
        self.duplicate_count = 0
        self._rows = table.rows
        self._records = records
        self._values = parse_exact_counts(records.count_cells)

    def count_specimens(self, indices: list[int]) -> tuple[float, float]:
        """Return a lower bound on the count of a positive visit, and its count, which is NaN if a row is inexact."""
        records = self._records
        vector_indices = [
            index
            for index in indices
            if records.taxon_matches[index] == "same" and records.is_caught[index] is not False
        ]
        distinct_indices = {tuple(self._rows[index]): index for index in vector_indices}.values()
        self.duplicate_count += len(vector_indices) - len(distinct_indices)
        counts = [self._values[records.count_cells[index]] for index in distinct_indices]
        return sum(count for count in counts if not math.isnan(count)), sum(counts)
