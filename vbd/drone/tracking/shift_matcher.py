"""The paper's motion model: one shift for the whole frame, from phase correlation."""

from collections.abc import Callable, Sequence

import numpy as np

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.drone.boxes import Boxes, ComplexPoints, compute_areas, compute_pairwise_intersections
from vbd.drone.camera.distortion import Lens
from vbd.drone.camera.pinhole import complex_to_xy, xy_to_complex
from vbd.drone.odometry.frame_processing import SampledFrames
from vbd.drone.tracking.tubes import get_latest_detections


class ShiftMatcher:
    """A `Matcher` that subtracts the cumulative shift from each box, and links boxes at an IoU of at least 0.5."""

    max_cost: float = 0.5

    def __init__(
        self, boxes: Boxes, sampled_frames: SampledFrames, size_wh: tuple[int, int], lens: Lens | None = None
    ) -> None:
        offset_xy = complex_to_xy(np.concatenate([[0], np.cumsum(sampled_frames.phase_shift_px[:-1])]))
        self.lens = lens
        self.offset_xyxy = np.tile(offset_xy, 2)
        self.areas = compute_areas(boxes.xyxy)
        self.sample_indices: IntArray = np.searchsorted(sampled_frames.frame, boxes.frame)
        undistorted_xyxy = _transform_box_centers(boxes.xyxy, lens.undistort_points) if lens else boxes.xyxy
        self.stabilized_xyxy = undistorted_xyxy - self.offset_xyxy[self.sample_indices]

        # A box intersects the frame while offset > -(x2, y2) and -offset > (x1, y1) - size_wh.
        signed_offsets = np.hstack([offset_xy, -offset_xy])
        lower_bounds = np.hstack([-self.stabilized_xyxy[:, 2:], self.stabilized_xyxy[:, :2] - size_wh])
        sample_count = len(sampled_frames)
        self.exit_indices = _find_first_crossing(signed_offsets, lower_bounds, self.sample_indices + 1)
        reversed_exits = _find_first_crossing(signed_offsets[::-1], lower_bounds, sample_count - self.sample_indices)
        self.entry_indices = sample_count - reversed_exits

    def compute_cost(
        self, first_indices: IntArray, last_indices: IntArray, indices: IntArray, sample_index: int
    ) -> FloatArray:
        """Return 1 - IoU of the stabilized boxes."""
        intersection = compute_pairwise_intersections(self.stabilized_xyxy[last_indices], self.stabilized_xyxy[indices])
        union = self.areas[last_indices, None] + (self.areas[indices] + 1e-9) - intersection
        cost: FloatArray = 1 - intersection / union
        return cost

    def is_expired(self, last_indices: IntArray, sample_index: int) -> BoolArray:
        return self.exit_indices[last_indices] <= sample_index

    def count_visible_frames(self, tubes: Sequence[IntArray]) -> IntArray:
        first_indices = [indices[0] for indices in tubes]
        last_indices = [indices[-1] for indices in tubes]
        counts: IntArray = self.exit_indices[last_indices] - self.entry_indices[first_indices]
        return counts

    def project_tube(self, indices: IntArray) -> tuple[IntArray, FloatArray, BoolArray]:
        sample_indices = np.arange(self.entry_indices[indices[0]], self.exit_indices[indices[-1]])
        latest_indices = get_latest_detections(indices, self.sample_indices[indices], sample_indices)
        xyxy: FloatArray = self.stabilized_xyxy[latest_indices] + self.offset_xyxy[sample_indices]
        if self.lens:
            xyxy = _transform_box_centers(xyxy, self.lens.distort_points)
        return sample_indices, xyxy, np.zeros(len(sample_indices), bool)


def _transform_box_centers(xyxy: FloatArray, transform: Callable[[ComplexPoints], ComplexPoints]) -> FloatArray:
    centers = xy_to_complex(xyxy[:, :2] + xyxy[:, 2:]) / 2
    return xyxy + np.tile(complex_to_xy(transform(centers) - centers), 2)


def _find_first_crossing(series: FloatArray, lower_bounds: FloatArray, start_indices: IntArray) -> IntArray:
    """Return, per query q, the first i >= `start_indices[q]` where any of `series[i] <= lower_bounds[q]`, or else N.

    `series` has shape (N, C) and `lower_bounds` (Q, C). The search is binary lifting over a range-minimum table, in
    O((N + Q) log N): from the longest range down, a query skips each range whose minimum is above its bounds.
    """
    range_minima = _build_sparse_table(series)
    indices = start_indices
    for level in reversed(range(len(range_minima))):
        can_skip = (range_minima[level][indices] > lower_bounds).all(axis=1)
        indices = indices + (can_skip.astype(int) << level)
    return indices


def _build_sparse_table(series: FloatArray) -> list[FloatArray]:
    """Return the sparse table for range-minimum queries: `table[k][i] = series[i : i + 2**k].min(axis=0)`.

    A sentinel row of -inf follows `series`, so a range that passes the end has a minimum of -inf and is never skipped.
    """
    table = [np.vstack([series, np.full((1, series.shape[1]), -np.inf)])]
    range_length = 1
    while range_length < len(series):
        table.append(np.minimum(table[-1], np.roll(table[-1], -range_length, axis=0)))
        range_length *= 2
    return table
