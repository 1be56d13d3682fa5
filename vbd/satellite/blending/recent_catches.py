"""Features from earlier catches: in a row's own cell, and in its nearest neighbors in space and in climate.

They are one step of message passing on a graph of cells, whose edges join each row to the cells sampled recently.
Only catches dated before a row contribute to it.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np
from scipy.spatial import KDTree

from vbd.arrays import ArrayTable, FloatArray, IntArray
from vbd.geo.geodesy import lonlat_to_ecef

RECENT_DAYS = 35
"""A cell is a neighbor only for this long after a catch."""
NO_PARTITION = -1
_HALF_LIVES_DAYS = np.array([10.0, 365.0])
_NEIGHBOR_COUNT = 8
_DISTANCE_OFFSET_KM = 1.0
_CLIMATE_DISTANCE_OFFSET = 0.5
_OWN_MEANS = slice(0, 6)
_SPATIAL_MEANS = slice(6, 10)
_CLIMATE_MEANS = slice(10, 12)
_OWN_AGE = 12
_NEIGHBOR_DISTANCE = 13
IS_INCREASING = [True] * 12 + [False] * 2
"""For each feature, whether it is a mean of catches, which cannot lower the risk."""


@dataclass(frozen=True)
class Nodes(ArrayTable):
    """Rows at cell centers. `climate` has the shape (rows, dimensions), and may have no dimension.

    A query row ignores the catches that have its `partition`, unless that is `NO_PARTITION`.
    """

    lon: FloatArray
    lat: FloatArray
    day_ordinal: IntArray
    climate: FloatArray
    partition: IntArray


class _CellStates:
    """Exponentially weighted sums of each cell's outcomes. The last axis has the weight, then the two outcomes."""

    def __init__(self, cell_count: int, climate_dimension_count: int) -> None:
        self.sums = np.zeros((cell_count, len(_HALF_LIVES_DAYS), 3))
        self.monthly_sums = np.zeros((cell_count, 12, 3))
        self.last_day = np.zeros(cell_count, int)
        self.climate = np.zeros((cell_count, climate_dimension_count))
        self.partition = np.zeros(cell_count, int)

    def add_catches(self, day: int, cells: IntArray, catches: Nodes, outcomes: FloatArray) -> None:
        distinct_cells = np.unique(cells)
        self.sums[distinct_cells] *= _compute_decay(day - self.last_day[distinct_cells])[..., None]
        values = np.column_stack([np.ones(len(cells)), outcomes])
        np.add.at(self.sums, cells, values[:, None])
        np.add.at(self.monthly_sums[:, date.fromordinal(day).month - 1], cells, values)
        self.last_day[cells] = day
        self.climate[cells] = catches.climate
        self.partition[cells] = catches.partition

    def get_own_means(self, day: int, cells: IntArray) -> FloatArray:
        """Return the outcomes' means for each half-life and for this calendar month, of shape (cells, 6)."""
        sums = np.hstack([self.sums[cells], self.monthly_sums[cells, date.fromordinal(day).month - 1, None]])
        return _divide_by_weight(sums)

    def average_neighbors(self, day: int, cells: IntArray, weights: FloatArray) -> FloatArray:
        """Return the means, of shape (rows, 4), over `cells` and `weights` of shape (rows, neighbors)."""
        sums = self.sums[cells]
        recency = _compute_decay(day - self.last_day[cells])
        return _divide_by_weight((sums / sums[..., :1] * (weights[..., None] * recency)[..., None]).sum(axis=1))


def compute_recent_features(queries: Nodes, catches: Nodes, outcomes: FloatArray) -> FloatArray:
    """Return the features of `queries`, with NaN where no earlier catch informs one.

    `outcomes`, of shape (catches, 2), has each catch's presence and log abundance.
    """
    positions = np.concatenate([catches.lon + 1j * catches.lat, queries.lon + 1j * queries.lat])
    cell_positions, cell_index = np.unique(positions, return_inverse=True)
    catch_cells, query_cells = np.split(cell_index, [len(catches)])
    cell_xyz_km = lonlat_to_ecef(np.column_stack([cell_positions.real, cell_positions.imag])) / 1000
    states = _CellStates(len(cell_positions), catches.climate.shape[1])
    features = np.full((len(queries), len(IS_INCREASING)), np.nan, np.float32)
    pending_catches = _group_rows(catches.day_ordinal)[::-1]
    for day, day_rows in _group_rows(queries.day_ordinal):
        while pending_catches and pending_catches[-1][0] < day:
            catch_day, rows = pending_catches.pop()
            states.add_catches(catch_day, catch_cells[rows], catches[rows], outcomes[rows])
        recent_cells = np.flatnonzero(states.last_day >= day - RECENT_DAYS)
        for partition, partition_rows in _group_rows(queries.partition[day_rows]):
            rows = day_rows[partition_rows]
            cells = query_cells[rows]
            if partition == NO_PARTITION:
                last_days = states.last_day[cells]
                features[rows, _OWN_MEANS] = states.get_own_means(day, cells)
                features[rows, _OWN_AGE] = np.where(last_days > 0, day - last_days, np.nan)
            candidates = recent_cells
            if partition != NO_PARTITION:
                candidates = recent_cells[states.partition[recent_cells] != partition]
            if not len(candidates):
                continue
            neighbors, distance_km = _find_neighbors(candidates, cell_xyz_km[candidates], cells, cell_xyz_km[cells])
            weights = 1 / (distance_km + _DISTANCE_OFFSET_KM)
            features[rows, _SPATIAL_MEANS] = states.average_neighbors(day, neighbors, weights)
            features[rows, _NEIGHBOR_DISTANCE] = np.nan_to_num(distance_km.min(axis=1), posinf=np.nan).round()
            if queries.climate.shape[1]:
                neighbors, distance = _find_neighbors(
                    candidates, states.climate[candidates], cells, queries.climate[rows]
                )
                weights = 1 / (distance + _CLIMATE_DISTANCE_OFFSET)
                features[rows, _CLIMATE_MEANS] = states.average_neighbors(day, neighbors, weights)[:, :2]
    return features


def _find_neighbors(
    candidates: IntArray, candidate_points: FloatArray, cells: IntArray, points: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Return the nearest `candidates` of each point, and their distances. That to its own cell is infinite."""
    ranks = list(range(1, min(_NEIGHBOR_COUNT, len(candidates)) + 1))
    distances, indices = KDTree(candidate_points).query(points, ranks)
    neighbors = candidates[np.asarray(indices)]
    return neighbors, np.where(neighbors == cells[:, None], np.inf, distances)


def _group_rows(keys: IntArray) -> list[tuple[int, IntArray]]:
    """Return each distinct key, in ascending order, with its row indices."""
    order = np.argsort(keys, kind="stable")
    distinct_keys, starts = np.unique(keys[order], return_index=True)
    return list(zip(distinct_keys.tolist(), np.split(order, starts)[1:], strict=True))


def _compute_decay(age_days: IntArray) -> FloatArray:
    return np.asarray(0.5 ** (age_days[..., None] / _HALF_LIVES_DAYS))


def _divide_by_weight(sums: FloatArray) -> FloatArray:
    """Convert sums of shape (rows, scales, 3) to means of shape (rows, 2 * scales), with NaN for no weight."""
    weights = np.where(sums[..., :1] > 0, sums[..., :1], np.nan)
    return np.asarray(sums[..., 1:] / weights).reshape(len(sums), -1)
