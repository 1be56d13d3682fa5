"""Spatio-temporal tubes: the detections of one object, linked across frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.drone.boxes import Boxes
from vbd.drone.tracking.assignment import solve_linear_assignment


@dataclass(frozen=True)
class Tube:
    """The detections of one object. `indices` are rows of the video's detections, in frame order.

    The paper's l is `len(indices)`, its m is `visible_frame_count`, and `consistency` is l / m.
    """

    indices: IntArray
    label: int
    score: float
    visible_frame_count: int

    @property
    def consistency(self) -> float:
        return len(self.indices) / self.visible_frame_count


class Matcher(Protocol):
    """A motion model for the boxes of one video.

    `sample_indices` holds the sampled frame of each detection. A tube in progress is identified by the indices of its
    first and last detections.
    """

    max_cost: float
    sample_indices: IntArray

    def compute_cost(
        self, first_indices: IntArray, last_indices: IntArray, indices: IntArray, sample_index: int
    ) -> FloatArray:
        """Return the (tubes, detections) cost matrix of one sampled frame. Pairs above `max_cost` are not linked."""

    def is_expired(self, last_indices: IntArray, sample_index: int) -> BoolArray:
        """Return whether each tube can no longer be extended, at `sample_index` or later."""

    def count_visible_frames(self, tubes: Sequence[IntArray]) -> IntArray:
        """Count the sampled frames that show each tube's location, whether or not the object was detected."""

    def project_tube(self, indices: IntArray) -> tuple[IntArray, FloatArray, BoolArray]:
        """Project a tube into the sampled frames from its entry to its exit.

        Returns the sample indices, an xyxy box for each, and whether the object was out of view since the previous one.
        """


def link_detections(boxes: Boxes, matcher: Matcher, tau: FloatArray | float, mu: FloatArray | float) -> list[Tube]:
    """Link the detections that reach the confidence `tau`, and keep the tubes that reach the consistency `mu`.

    Detections are in frame order, and either threshold may be one per class.
    """
    confident_indices = np.flatnonzero(boxes.score >= get_class_thresholds(tau, boxes.label))
    if not len(confident_indices):
        return []
    tube_ids = _assign_to_tubes(confident_indices, boxes.label, matcher)[confident_indices]
    first_indices, tube_indices, lengths = np.unique(tube_ids, return_inverse=True, return_counts=True)
    members = np.split(confident_indices[np.argsort(tube_indices, kind="stable")], np.cumsum(lengths)[:-1])
    visible_counts = np.maximum(matcher.count_visible_frames(members), lengths)
    labels = boxes.label[first_indices]
    scores = np.bincount(tube_indices, boxes.score[confident_indices]) / lengths
    is_consistent = lengths / visible_counts >= get_class_thresholds(mu, labels)
    return [
        Tube(members[index], int(labels[index]), float(scores[index]), int(visible_counts[index]))
        for index in np.flatnonzero(is_consistent).tolist()
    ]


def get_class_thresholds(threshold: FloatArray | float, labels: IntArray) -> FloatArray | float:
    """Return the threshold of each label, given one per class or one for all."""
    return threshold[labels] if isinstance(threshold, np.ndarray) else threshold


def extend_interval(is_inside: BoolArray, first_index: int, last_index: int) -> slice:
    """Extend the closed interval [`first_index`, `last_index`] in both directions while `is_inside` holds."""
    outside_before = np.flatnonzero(~is_inside[:first_index])
    outside_after = np.flatnonzero(~is_inside[last_index + 1 :])
    start = outside_before[-1] + 1 if len(outside_before) else 0
    stop = last_index + 1 + outside_after[0] if len(outside_after) else len(is_inside)
    return slice(start, stop)


def get_latest_detections(indices: IntArray, detected_sample_indices: IntArray, sample_indices: IntArray) -> IntArray:
    """Return, for each of `sample_indices`, the tube's last detection at or before it, or else its first."""
    return indices[np.maximum(np.searchsorted(detected_sample_indices, sample_indices, side="right") - 1, 0)]


def _assign_to_tubes(confident_indices: IntArray, labels: IntArray, matcher: Matcher) -> IntArray:
    """Return the tube ID of each detection, which is the index of its tube's first detection.

    Each frame's detections are matched to the active tubes. A tube stays active through misses until it expires.
    """
    tube_ids = np.arange(len(labels))
    first_indices = confident_indices[:0]
    last_indices = confident_indices[:0]
    sample_indices, starts = np.unique(matcher.sample_indices[confident_indices], return_index=True)
    for sample_index, indices in zip(sample_indices.tolist(), np.split(confident_indices, starts[1:]), strict=True):
        is_active = ~matcher.is_expired(last_indices, sample_index)
        first_indices = first_indices[is_active]
        last_indices = last_indices[is_active]
        unmatched_indices = indices
        if len(last_indices):
            cost_matrix = matcher.compute_cost(first_indices, last_indices, indices, sample_index)
            cost_matrix[labels[last_indices, None] != labels[indices]] = np.inf
            rows, columns = solve_linear_assignment(cost_matrix, matcher.max_cost)
            matched_indices = indices[columns]
            last_indices[rows] = matched_indices
            tube_ids[matched_indices] = first_indices[rows]
            if len(matched_indices) == len(indices):
                continue
            unmatched_indices = indices[tube_ids[indices] == indices]
        first_indices = np.concatenate([first_indices, unmatched_indices])
        last_indices = np.concatenate([last_indices, unmatched_indices])
    return tube_ids
