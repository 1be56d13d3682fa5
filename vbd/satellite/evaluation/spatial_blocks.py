"""The square spatial blocks that `--folds blocks` holds out."""

import numpy as np

from vbd.arrays import FloatArray, IntArray

_KM_PER_DEGREE = 111.2
_MAX_BLOCK_KM = 5000
_MIN_WINDOWS_PER_SIDE = 2
"""In a smaller block, most windows overlap the next block, whose sites are then excluded from training."""
_TARGET_BLOCK_COUNT = 20
"""Enough for five folds to balance their labels."""
_MIN_POSITIONS_PER_BLOCK = 3
_CANDIDATE_COUNT = 150


def assign_blocks(lon: FloatArray, lat: FloatArray, block_km: float) -> IntArray:
    """Return the block of each position. The occupied blocks are numbered from 0."""
    rows = np.floor(lat * _KM_PER_DEGREE / block_km)
    columns = np.floor(lon * _KM_PER_DEGREE * np.cos(np.radians((rows + 0.5) * block_km / _KM_PER_DEGREE)) / block_km)
    block_keys = [f"{row} {column}" for row, column in zip(rows, columns, strict=True)]
    return np.unique(block_keys, return_inverse=True)[1]


def select_block_km(lon: FloatArray, lat: FloatArray, window_m: float, fold_count: int) -> float:
    """Return the largest side, to two significant digits, that gives the target number of occupied blocks.

    The target is 20, or a third of the distinct positions if that is less, and at least `fold_count`. If no side
    reaches it, the result is the minimum side of two windows. The result does not depend on the labels.
    """
    positions = np.unique(np.column_stack([lon, lat]), axis=0)
    target_count = max(min(_TARGET_BLOCK_COUNT, len(positions) // _MIN_POSITIONS_PER_BLOCK), fold_count)
    target_count = min(target_count, len(positions))
    sides_km = np.geomspace(_MAX_BLOCK_KM, _MIN_WINDOWS_PER_SIDE * window_m / 1000, _CANDIDATE_COUNT)
    candidates = [float(f"{side_km:.2g}") for side_km in sides_km]
    for block_km in candidates:
        if assign_blocks(positions[:, 0], positions[:, 1], block_km).max() + 1 >= target_count:
            return block_km
    return candidates[-1]
