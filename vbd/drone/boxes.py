"""The table of bounding boxes that all pipeline stages share, and box geometry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vbd.arrays import ArrayTable, FloatArray, IntArray

ComplexPoints = NDArray[np.complexfloating[Any, Any]]
"""2D points as x + iy, so that rotation and scaling are one multiplication."""
RgbImage = NDArray[np.uint8]
ATTRIBUTE_NAMES = ("open", "holds_water")
_NESTED_AREA_FRACTION = 0.7
SAME_OBJECT_IOU = 0.5
"""Boxes of different classes that overlap this much are one object. A bucket inside a pool overlaps it far less."""


@dataclass(frozen=True)
class Boxes(ArrayTable):
    """Detections or annotations, one row per box.

    `xyxy` has shape (N, 4), with integer coordinates on pixel corners. `label` indexes the model's classes.
    `attributes` has the probability of each of `ATTRIBUTE_NAMES`, or NaN.
    """

    xyxy: FloatArray
    label: IntArray
    score: FloatArray
    frame: IntArray
    attributes: FloatArray

    @classmethod
    def from_xyxy(
        cls, xyxy: Any = (), label: Any = 0, score: Any = 1.0, frame: Any = 0, attributes: Any = None
    ) -> Self:
        """Build a table from box corners. The other arguments are broadcast to the number of boxes."""
        corners = np.asarray(xyxy, np.float32).reshape(-1, 4)
        count = len(corners)
        return cls(
            corners,
            np.full(count, label, np.int64),
            np.full(count, score, np.float32),
            np.full(count, frame, np.int64),
            np.full((count, len(ATTRIBUTE_NAMES)), np.array(attributes, float) if count else np.nan, np.float32),
        )

    @classmethod
    def from_images(cls, boxes_per_image: Sequence[Self]) -> Self:
        """Concatenate the boxes of several images, with the index of each image as its `frame`."""
        return cls.concatenate(
            [replace(boxes, frame=np.full(len(boxes), index)) for index, boxes in enumerate(boxes_per_image)]
        )

    @property
    def centers_xy(self) -> FloatArray:
        return (self.xyxy[:, :2] + self.xyxy[:, 2:]) / 2

    @property
    def sizes_wh(self) -> FloatArray:
        return self.xyxy[:, 2:] - self.xyxy[:, :2]

    def resize(self, from_wh: Sequence[float], to_wh: Sequence[float]) -> Self:
        """Scale the boxes from an image of size `from_wh` to one of size `to_wh`."""
        return replace(self, xyxy=(self.xyxy * np.tile(np.divide(to_wh, from_wh), 2)).astype(np.float32))


def compute_areas(xyxy: FloatArray) -> FloatArray:
    """Return the area of each box, or 0 if its corners are reversed."""
    sides = np.maximum(xyxy[..., 2:] - xyxy[..., :2], 0)
    result: FloatArray = sides[..., 0] * sides[..., 1]
    return result


def compute_intersections(a_xyxy: FloatArray, b_xyxy: FloatArray) -> FloatArray:
    """Return the intersection areas of corresponding boxes, with broadcasting."""
    sides = np.maximum(np.minimum(a_xyxy[..., 2:], b_xyxy[..., 2:]) - np.maximum(a_xyxy[..., :2], b_xyxy[..., :2]), 0)
    result: FloatArray = sides[..., 0] * sides[..., 1]
    return result


def compute_pairwise_intersections(a_xyxy: FloatArray, b_xyxy: FloatArray) -> FloatArray:
    """Return the (N, M) intersection areas of N and M boxes."""
    return compute_intersections(a_xyxy[:, None], b_xyxy[None])


def compute_iou(a_xyxy: FloatArray, b_xyxy: FloatArray) -> FloatArray:
    """Return the intersection over union of corresponding boxes, with broadcasting."""
    intersections = compute_intersections(a_xyxy, b_xyxy)
    return intersections / np.maximum(compute_areas(a_xyxy) + compute_areas(b_xyxy) - intersections, 1e-9)


def compute_pairwise_iou(a_xyxy: FloatArray, b_xyxy: FloatArray) -> FloatArray:
    """Return the (N, M) intersection over union of N and M boxes."""
    return compute_iou(a_xyxy[:, None], b_xyxy[None])


def suppress_nested_boxes(boxes: Boxes, *, across_classes: bool = False) -> Boxes:
    """Drop each box that contains, or lies inside, a higher-scoring box of its class.

    Non-maximum suppression keeps such pairs, because their IoU is low. With `across_classes`, an object also keeps only
    its best class. The result is sorted by descending score.
    """
    boxes = boxes[np.argsort(-boxes.score, kind="stable")]
    areas = np.maximum(compute_areas(boxes.xyxy), 1e-9)
    overlap_fractions = compute_pairwise_intersections(boxes.xyxy, boxes.xyxy) / np.minimum.outer(areas, areas)
    is_nested = (overlap_fractions > _NESTED_AREA_FRACTION) & (boxes.label[:, None] == boxes.label)
    if across_classes:
        is_nested |= compute_pairwise_iou(boxes.xyxy, boxes.xyxy) >= SAME_OBJECT_IOU
    is_nested = np.triu(is_nested, 1)
    keep_mask = np.ones(len(boxes), bool)
    for index in np.flatnonzero(is_nested.any(axis=1)):
        if keep_mask[index]:
            keep_mask &= ~is_nested[index]
    return boxes[keep_mask]
