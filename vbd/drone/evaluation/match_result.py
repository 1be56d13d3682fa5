"""Predictions matched to ground truth, from which the metrics and errors of every level are computed."""

from dataclasses import dataclass, replace

import numpy as np

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.drone.boxes import ATTRIBUTE_NAMES, Boxes
from vbd.drone.evaluation.metrics import compute_average_precision, compute_detection_metrics, match_boxes

Metrics = dict[str, float]


@dataclass(frozen=True)
class MatchResult:
    """Predictions and ground truth of any level. A tube or a site is represented by its best box.

    `match_indices` holds each prediction's row of `ground_truth`, or -1. The score of a ground-truth box measures how
    easy the object is to detect.
    """

    predictions: Boxes
    ground_truth: Boxes
    match_indices: IntArray
    prediction_video_index: IntArray
    ground_truth_video_index: IntArray

    @classmethod
    def from_match_indices(cls, predictions: Boxes, ground_truth: Boxes, match_indices: IntArray) -> "MatchResult":
        return cls(
            predictions, ground_truth, match_indices, np.zeros(len(predictions), int), np.zeros(len(ground_truth), int)
        )

    @classmethod
    def from_frame_boxes(cls, predictions: Boxes, ground_truth: Boxes) -> "MatchResult":
        """Match boxes by IoU within each frame. The score of a ground-truth box becomes its shorter side."""
        return cls.from_match_indices(
            predictions,
            replace(ground_truth, score=ground_truth.sizes_wh.min(axis=1)),
            match_boxes(predictions, ground_truth),
        )

    @classmethod
    def concatenate(cls, matches_by_video: dict[int, "MatchResult"]) -> "MatchResult":
        parts = list(matches_by_video.values())
        offsets = np.cumsum([0, *(len(part.ground_truth) for part in parts)])
        match_indices = [
            np.where(part.match_indices < 0, -1, part.match_indices + offset)
            for part, offset in zip(parts, offsets, strict=False)
        ]
        return cls(
            Boxes.concatenate([part.predictions for part in parts]),
            Boxes.concatenate([part.ground_truth for part in parts]),
            np.concatenate(match_indices),
            np.repeat(list(matches_by_video), [len(part.predictions) for part in parts]),
            np.repeat(list(matches_by_video), [len(part.ground_truth) for part in parts]),
        )

    def select_subset(self, prediction_mask: BoolArray, ground_truth_mask: BoolArray) -> "MatchResult":
        """Keep the masked ground truth and its matched predictions. `prediction_mask` applies to unmatched ones."""
        # The appended elements are those that a match index of -1 selects.
        is_match_selected = np.append(ground_truth_mask, False)[self.match_indices]
        new_indices = np.append(np.cumsum(ground_truth_mask) - 1, -1)
        keep_mask = np.where(self.match_indices < 0, prediction_mask, is_match_selected)
        return MatchResult(
            self.predictions[keep_mask],
            self.ground_truth[ground_truth_mask],
            new_indices[self.match_indices[keep_mask]],
            self.prediction_video_index[keep_mask],
            self.ground_truth_video_index[ground_truth_mask],
        )

    def compute_metrics(self, label: int, tau: float = 0.0) -> Metrics:
        """Return the metrics of one class. AP ranks all predictions, and the others use those that reach `tau`."""
        ranked_indices = self._rank_predictions(label)
        positives = ranked_indices[self.predictions.score[ranked_indices] >= tau]
        true_positives = positives[self.match_indices[positives] >= 0]
        ground_truth_count = int((self.ground_truth.label == label).sum())
        metrics = {
            "ap50": compute_average_precision(self.match_indices[ranked_indices] >= 0, ground_truth_count),
            **compute_detection_metrics(len(true_positives), len(positives), ground_truth_count),
        }
        return metrics | self._compute_attribute_metrics(true_positives)

    def compute_precision_recall_curve(self, label: int) -> tuple[FloatArray, FloatArray]:
        """Return recall and precision, in that order, at each prediction by decreasing score."""
        true_positive_counts = np.cumsum(self.match_indices[self._rank_predictions(label)] >= 0)
        recall = true_positive_counts / max((self.ground_truth.label == label).sum(), 1)
        precision = true_positive_counts / np.arange(1, len(true_positive_counts) + 1)
        return recall, precision

    def _rank_predictions(self, label: int) -> IntArray:
        indices = np.flatnonzero(self.predictions.label == label)
        return indices[np.argsort(-self.predictions.score[indices], kind="stable")]

    def _compute_attribute_metrics(self, true_positives: IntArray) -> Metrics:
        """Return the F1 of each attribute, over the true positives for which it is both predicted and labeled."""
        metrics = {}
        for name, probabilities, targets in zip(
            ATTRIBUTE_NAMES,
            self.predictions.attributes[true_positives].T,
            self.ground_truth.attributes[self.match_indices[true_positives]].T,
            strict=True,
        ):
            is_known = np.isfinite(probabilities + targets)
            is_predicted = probabilities[is_known] >= 0.5
            is_true = targets[is_known] >= 0.5
            if is_true.any():
                counts = (int((is_predicted & is_true).sum()), int(is_predicted.sum()), int(is_true.sum()))
                metrics[f"{name}_f1"] = compute_detection_metrics(*counts)["f1"]
        return metrics


def has_ground_truth(metrics: Metrics) -> bool:
    return metrics["tp"] + metrics["fn"] > 0
