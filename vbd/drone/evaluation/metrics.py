"""Matching of predictions to ground truth, average precision and counts, as the drone paper defines them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from vbd.arrays import ArrayTable, BoolArray, FloatArray, IntArray
from vbd.drone.boxes import Boxes, compute_areas, compute_intersections, compute_iou
from vbd.drone.tracking.assignment import match_greedily, solve_linear_assignment
from vbd.geo.geodesy import lonlat_to_ecef

MIN_IOU = 0.5
MAX_MATCH_DISTANCE_M = 3.0
UNMATCHED_COST = 1e6
"""Large enough that an assignment maximizes the number of pairs before it minimizes their distance."""


@dataclass(frozen=True)
class TubeBoxes(ArrayTable):
    """The boxes of several tubes. A tube has at most one box per frame."""

    xyxy: FloatArray
    frame: IntArray
    tube_index: IntArray


def match_boxes(predictions: Boxes, ground_truth: Boxes, min_iou: float = MIN_IOU) -> IntArray:
    """Return the index of each prediction's ground-truth box, or -1, by the PASCAL VOC rule.

    A prediction's only candidate is the box of its class and frame with the highest IoU. Of the predictions with the
    same candidate, the one with the highest score is matched.
    """
    rows, columns = _find_same_frame_pairs(predictions.frame, ground_truth.frame)
    iou = compute_iou(predictions.xyxy[rows], ground_truth.xyxy[columns])
    pairs = np.flatnonzero((iou >= min_iou) & (predictions.label[rows] == ground_truth.label[columns]))
    pairs = pairs[np.lexsort((-iou[pairs], rows[pairs], -predictions.score[rows[pairs]]))]
    candidate_pairs = pairs[np.sort(np.unique(rows[pairs], return_index=True)[1])]
    matched_pairs = candidate_pairs[np.unique(columns[candidate_pairs], return_index=True)[1]]
    match_indices = np.full(len(predictions), -1)
    match_indices[rows[matched_pairs]] = columns[matched_pairs]
    return match_indices


def compute_tube_iou(predictions: TubeBoxes, ground_truth: TubeBoxes) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the predicted tube, the ground-truth tube and the STT-IoU of each intersecting pair.

    The spatio-temporal tube IoU is Σ intersection / Σ union of the two tubes' boxes, summed over frames.
    """
    rows, columns = _find_same_frame_pairs(predictions.frame, ground_truth.frame)
    predicted_volumes = np.bincount(predictions.tube_index, compute_areas(predictions.xyxy), minlength=1)
    ground_truth_volumes = np.bincount(ground_truth.tube_index, compute_areas(ground_truth.xyxy), minlength=1)
    box_intersections = compute_intersections(predictions.xyxy[rows], ground_truth.xyxy[columns]).astype(float)
    intersection = sparse.coo_array(
        (box_intersections, (predictions.tube_index[rows], ground_truth.tube_index[columns])),
        shape=(len(predicted_volumes), len(ground_truth_volumes)),
    )
    intersection.eliminate_zeros()
    intersection.sum_duplicates()
    union = predicted_volumes[intersection.row] + ground_truth_volumes[intersection.col] - intersection.data
    return intersection.row, intersection.col, intersection.data / union


def match_tubes(
    prediction_indices: IntArray, ground_truth_indices: IntArray, tube_iou: FloatArray, prediction_count: int
) -> IntArray:
    """Return each predicted tube's ground-truth tube, or -1, matching same-class pairs by decreasing STT-IoU."""
    is_candidate = tube_iou >= MIN_IOU
    pairs = match_greedily(
        prediction_indices[is_candidate], ground_truth_indices[is_candidate], -tube_iou[is_candidate]
    )
    return np.array([pairs.get(index, -1) for index in range(prediction_count)], int)


def match_positions(
    predicted_lon_lat: FloatArray, ground_truth_lon_lat: FloatArray, max_distance_m: float = MAX_MATCH_DISTANCE_M
) -> tuple[IntArray, IntArray, FloatArray]:
    """Match positions one to one. Returns the predicted indices, the ground-truth indices and distances in meters."""
    distances_m = cdist(lonlat_to_ecef(predicted_lon_lat), lonlat_to_ecef(ground_truth_lon_lat))
    is_near = distances_m <= max_distance_m
    rows = np.flatnonzero(is_near.any(axis=1))
    columns = np.flatnonzero(is_near.any(axis=0))
    cost_matrix = np.where(is_near, distances_m, np.inf)[np.ix_(rows, columns)]
    matched_rows, matched_columns = solve_linear_assignment(cost_matrix, UNMATCHED_COST)
    rows = rows[matched_rows]
    columns = columns[matched_columns]
    return rows, columns, distances_m[rows, columns]


def compute_precision_envelope(is_true_positive: BoolArray) -> FloatArray:
    """Return the interpolated precision at each rank: the maximum at that recall or a higher one."""
    precision = np.cumsum(is_true_positive) / np.arange(1, len(is_true_positive) + 1)
    return np.maximum.accumulate(precision[::-1])[::-1]


def compute_average_precision(is_true_positive: BoolArray, ground_truth_count: int) -> float:
    """Return the all-point interpolated AP of ranked predictions: the area under the precision envelope."""
    return float(compute_precision_envelope(is_true_positive)[is_true_positive].sum() / max(ground_truth_count, 1))


def compute_detection_metrics(true_positives: int, prediction_count: int, ground_truth_count: int) -> dict[str, float]:
    """Return the counts, precision, recall and F1. A ratio with a zero denominator is 0, never NaN."""
    return {
        "tp": true_positives,
        "fp": prediction_count - true_positives,
        "fn": ground_truth_count - true_positives,
        "precision": true_positives / max(prediction_count, 1),
        "recall": true_positives / max(ground_truth_count, 1),
        "f1": 2 * true_positives / max(prediction_count + ground_truth_count, 1),
    }


def _find_same_frame_pairs(frames_a: IntArray, frames_b: IntArray) -> tuple[IntArray, IntArray]:
    """Return all index pairs (i, j) with `frames_a[i] == frames_b[j]`, by a sort-merge join."""
    order = np.argsort(frames_b, kind="stable")
    starts, stops = (np.searchsorted(frames_b[order], frames_a, side) for side in ("left", "right"))
    rows = np.repeat(np.arange(len(frames_a)), stops - starts)
    return rows, order[np.arange(len(rows)) - np.searchsorted(rows, rows) + starts[rows]]
