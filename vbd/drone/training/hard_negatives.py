"""Background positions that have the colors of the labeled objects.

In a large image almost all ground is easy to reject, so crops at random positions seldom show an awning or a blue car.
These positions are resampled so that color alone does not tell them from the objects.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.drone.training.example import Example

_CELL_PX = 4
_LEVEL_COUNT = 12
"""Histogram bins for each color channel."""
_MAX_IMAGE_COUNT = 1500
_MAX_CELL_COUNT = 8_000_000
_POSITION_COUNT = 20_000
_MAX_LIKELIHOOD_RATIO = 300
"""Otherwise a few cells of a rare color, which are often unlabeled objects, would be most of the positions."""


@dataclass(frozen=True)
class HardNegatives:
    """Positions as (N, 2) pixel coordinates, each with the index of its example."""

    example_indices: IntArray
    positions_xy: FloatArray


def find_hard_negatives(examples: Sequence[Example]) -> list[HardNegatives]:
    """Return positions for each class that has objects, from the examples that label it."""
    rng = np.random.default_rng(0)
    indices = np.sort(rng.permutation(len(examples))[:_MAX_IMAGE_COUNT])
    object_counts = np.zeros((len(examples[0].unlabeled_mask), _LEVEL_COUNT**3))
    columns = []
    for index in indices:
        example = examples[index]
        color_bins = _decode_color_bins(example.jpeg)
        is_background = _resize_mask(example, color_bins.shape)
        for xyxy, label in zip(example.boxes.xyxy / _CELL_PX, example.boxes.label, strict=True):
            is_background[_slice_box(xyxy, 0.75)] = False
            np.add.at(
                object_counts[label], color_bins[_slice_box(xyxy, 0.25)], 1 / max(np.prod(xyxy[2:] - xyxy[:2]), 1)
            )
        cells = np.flatnonzero(is_background)
        if len(cells) > _MAX_CELL_COUNT // len(indices):
            cells = rng.choice(cells, _MAX_CELL_COUNT // len(indices))
        y, x = np.divmod(cells, color_bins.shape[1])
        columns.append(np.array([np.full(len(cells), index), x, y, color_bins[y, x]], np.int32))
    example_indices, x, y, background_bins = np.concatenate(columns, axis=1)
    background_counts = np.maximum(np.bincount(background_bins, minlength=_LEVEL_COUNT**3), 1)
    is_labeled = ~np.array([example.unlabeled_mask for example in examples])

    negatives_by_class = []
    for label, counts in enumerate(object_counts):
        ratios = (counts / max(counts.sum(), 1e-9)) / (background_counts / background_counts.sum())
        weights = np.minimum(ratios, _MAX_LIKELIHOOD_RATIO)[background_bins] * is_labeled[example_indices, label]
        if weights.any():
            selected = rng.choice(len(weights), _POSITION_COUNT, p=weights / weights.sum())
            positions_xy = (np.column_stack([x[selected], y[selected]]) + 0.5) * _CELL_PX
            negatives_by_class.append(HardNegatives(example_indices[selected], positions_xy))
    return negatives_by_class


def _decode_color_bins(jpeg: bytes) -> IntArray:
    """Return the histogram bin of each cell's mean color."""
    cells = np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_REDUCED_COLOR_4), np.int32)
    levels = cells * _LEVEL_COUNT // 256
    return np.asarray((levels[..., 0] * _LEVEL_COUNT + levels[..., 1]) * _LEVEL_COUNT + levels[..., 2])


def _resize_mask(example: Example, shape: tuple[int, ...]) -> BoolArray:
    if example.valid_mask is None:
        return np.ones(shape, bool)
    return cv2.resize(example.valid_mask.astype(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST) > 0


def _slice_box(xyxy: FloatArray, radius: float) -> tuple[slice, slice]:
    """Return the rows and columns within `radius` times the box's size of its center."""
    center = (xyxy[:2] + xyxy[2:]) / 2
    extent = (xyxy[2:] - xyxy[:2]) * radius
    left, top = np.maximum(center - extent, 0).astype(int)
    right, bottom = (center + extent).astype(int) + 1
    return slice(top, bottom), slice(left, right)
