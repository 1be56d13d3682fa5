"""Translation-only registration of two point sets, since GPS error shifts a whole pass or survey at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from vbd.arrays import ArrayTable, FloatArray, IntArray
from vbd.geo.geodesy import lonlat_to_ecef

RADIUS_95_SIGMAS = 2.45
"""The radius that holds 95% of a circular normal error, in standard deviations."""
GATE_SIGMAS = 3.5
"""The largest residual of a matching pair, in standard deviations."""
_MAX_CANDIDATE_OFFSETS = 500


@dataclass(frozen=True)
class EcefPoints(ArrayTable):
    """Objects in Earth-centered, Earth-fixed meters, each with its class key and standard deviation."""

    label: NDArray[np.str_]
    xyz: FloatArray
    error_m: FloatArray

    @classmethod
    def from_rows(cls, rows: Sequence[Any]) -> Self:
        """Build from rows of label, longitude, latitude and 95% radius in meters."""
        labels = np.array([row[0] for row in rows], str)
        values = np.array([row[1:] for row in rows], float).reshape(-1, 3)
        return cls(labels, lonlat_to_ecef(values[:, :2]), values[:, 2] / RADIUS_95_SIGMAS)

    def find_pairs(
        self, other_points: "EcefPoints", max_distance_m: float, *, same_class: bool = True
    ) -> tuple[IntArray, IntArray, FloatArray]:
        """Return the index in `self`, the index in `other_points` and the distance of each pair, in index order."""
        pairs = KDTree(self.xyz).sparse_distance_matrix(KDTree(other_points.xyz), max_distance_m, output_type="ndarray")
        if same_class:
            pairs = pairs[self.label[pairs["i"]] == other_points.label[pairs["j"]]]
        pairs = np.sort(pairs, order=["i", "j"])
        return pairs["i"], pairs["j"], pairs["v"]


def estimate_offset(
    displacements: FloatArray, owner_indices: IntArray, variance: FloatArray, offset_variance: float
) -> FloatArray:
    """Return the candidate of `score_offsets` that maximizes `sum(gains) - |offset|² / offset_variance`."""
    offsets, gains = score_offsets(displacements, owner_indices, variance)
    return np.asarray(offsets[np.argmax(gains.sum(axis=1) - (offsets**2).sum(axis=1) / offset_variance)])


def score_offsets(
    displacements: FloatArray, owner_indices: IntArray, variance: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the candidate offsets, zero first, and their gains with shape (offsets, distinct owners).

    `displacements` has shape (pairs, 3), and the shortest are the candidates. `owner_indices` gives each pair's object,
    whose gain is `GATE_SIGMAS**2` minus the squared normalized residual of its best pair, and at least 0.
    """
    shortest_indices = np.argsort((displacements**2).sum(axis=1), kind="stable")[:_MAX_CANDIDATE_OFFSETS]
    offsets = np.vstack([np.zeros(3), displacements[shortest_indices]])
    squared_residual = ((displacements - offsets[:, None]) ** 2).sum(axis=2) / variance
    order = np.argsort(owner_indices, kind="stable")
    starts = np.unique(owner_indices[order], return_index=True)[1]
    return offsets, np.maximum.reduceat((GATE_SIGMAS**2 - squared_residual).clip(0)[:, order], starts, 1)
