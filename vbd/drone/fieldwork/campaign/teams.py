"""Divide stops among teams by recursive bisection: compact areas of whole blocks, with even loads."""

import math
from dataclasses import dataclass

import numpy as np

from vbd.arrays import FloatArray, IntArray

MAX_LOAD_RATIO = 1.1
_DIRECTION_COUNT = 24


def partition_stops(xy: FloatArray, loads: IntArray, block_indices: IntArray, team_count: int) -> IntArray:
    """Return the team of each stop, from 1. `xy` is (N, 2) in meters, and `loads` are the stops' numbers of sites.

    The highest team load is at most `MAX_LOAD_RATIO` times the lowest, unless single stops are too large for that.
    A block is split only where no cut between blocks meets that limit. With fewer stops than teams, some get none.
    """
    teams = np.zeros(len(xy), int)
    team_count = min(team_count, len(xy))
    if not team_count:
        return teams
    mean_load = int(loads.sum()) / team_count
    min_load = min(math.ceil(mean_load / math.sqrt(MAX_LOAD_RATIO)), math.floor(mean_load))
    max_load = max(math.floor(MAX_LOAD_RATIO * min_load), math.ceil(mean_load))
    bisector = _Bisector(xy, loads, block_indices, min_load, max_load)
    for team, indices in enumerate(bisector.divide_stops(np.arange(len(xy)), team_count), 1):
        teams[indices] = team
    return teams


@dataclass(frozen=True)
class _Bisector:
    xy: FloatArray
    loads: IntArray
    block_indices: IntArray
    min_load: int
    max_load: int

    def divide_stops(self, indices: IntArray, team_count: int) -> list[IntArray]:
        """Return the stops of each of `team_count` teams."""
        if team_count == 1:
            return [indices]
        first_count = team_count // 2
        angles_rad = np.linspace(0, 2 * np.pi, _DIRECTION_COUNT, endpoint=False)
        cuts = [self._find_cut(indices, angle_rad, first_count, team_count - first_count) for angle_rad in angles_rad]
        _, first, second = min(cuts, key=lambda cut: cut[0])
        return [*self.divide_stops(first, first_count), *self.divide_stops(second, team_count - first_count)]

    def _find_cut(
        self, indices: IntArray, angle_rad: float, first_count: int, second_count: int
    ) -> tuple[tuple[float, bool, float], IntArray, IntArray]:
        """Sweep the blocks in one direction, and return the cost and the two sides of the best cut.

        The cost is the load beyond the limits, whether a block is split, and the inertia of the two sides.
        """
        offsets_m = self.xy[indices] @ (math.cos(angle_rad), math.sin(angle_rad))
        _, blocks = np.unique(self.block_indices[indices], return_inverse=True)
        block_offsets_m = np.bincount(blocks, offsets_m) / np.bincount(blocks)
        order = indices[np.lexsort([offsets_m, blocks, block_offsets_m[blocks]])]
        sizes = np.arange(first_count, len(order) - second_count + 1)
        first_loads = np.cumsum(self.loads[order])[sizes - 1]

        total_load = int(self.loads[order].sum())
        target_load = total_load * first_count / (first_count + second_count)
        lowest = max(first_count * self.min_load, total_load - second_count * self.max_load)
        highest = min(first_count * self.max_load, total_load - second_count * self.min_load)
        # A cut uses only part of the tolerance, so that the later cuts can also keep blocks whole.
        fraction = 1 / math.sqrt(first_count + second_count - 1)
        lowest = math.floor(target_load - fraction * max(target_load - lowest, 0) + 1e-9)
        highest = math.ceil(target_load + fraction * max(highest - target_load, 0) - 1e-9)
        excess_loads = np.maximum(lowest - first_loads, first_loads - highest).clip(0)
        splits_block = self.block_indices[order[sizes - 1]] == self.block_indices[order[sizes]]
        best = np.lexsort([abs(first_loads - target_load), splits_block, excess_loads])[0]
        first, second = np.split(order, [sizes[best]])
        inertia = sum(float(values[side].var()) * len(side) for side in (first, second) for values in self.xy.T)
        return (float(excess_loads[best]), bool(splits_block[best]), inertia), first, second
