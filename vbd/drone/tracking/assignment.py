"""One-to-one assignment of rows to columns: greedy and optimal."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from vbd.arrays import FloatArray, IntArray


def match_greedily(row_indices: IntArray, column_indices: IntArray, costs: FloatArray) -> dict[int, int]:
    """Return the column of each matched row, assigning the candidate pairs in order of increasing cost."""
    pairs: dict[int, int] = {}
    assigned_columns = set()
    for _, row, column in sorted(zip(costs.tolist(), row_indices.tolist(), column_indices.tolist(), strict=True)):
        if row not in pairs and column not in assigned_columns:
            pairs[row] = column
            assigned_columns.add(column)
    return pairs


def solve_linear_assignment(cost_matrix: FloatArray, max_cost: float) -> tuple[IntArray, IntArray]:
    """Return the rows and columns of the minimum-cost assignment, in which an unmatched pair costs `max_cost`."""
    rows, columns = linear_sum_assignment(np.minimum(cost_matrix, max_cost + 1e-9))
    is_matched = cost_matrix[rows, columns] <= max_cost
    return rows[is_matched], columns[is_matched]
