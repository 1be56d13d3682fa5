"""Comparing an old and a fine-tuned model on held-out verdicts, and calibrating the better one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vbd.arrays import BoolArray, IntArray
from vbd.drone.boxes import Boxes, RgbImage
from vbd.drone.detection.model_card import EVALUATION_LEVELS, DroneCard, Threshold
from vbd.drone.detection.rescoring import score_box
from vbd.drone.detection.score_calibration import ScoreCalibration, calibrate_scores
from vbd.drone.evaluation.calibration_fitting import fit_score_calibrations
from vbd.drone.evaluation.metrics import compute_average_precision, compute_detection_metrics
from vbd.drone.media.images import decode_jpeg
from vbd.drone.training.example import Example

CALIBRATED_TAU = 0.4
"""With calibrated scores, F1 is highest at half of that F1 (Lipton et al. 2014), and a good detector's is about 0.8."""


@dataclass(frozen=True)
class VerdictScores:
    """A model's raw score for each reviewed box as its predicted class, and whether the reviewer confirmed that."""

    detections: Boxes
    is_correct: BoolArray

    @classmethod
    def concatenate(cls, parts: Sequence["VerdictScores"]) -> "VerdictScores":
        return cls(
            Boxes.concatenate([part.detections for part in parts]), np.concatenate([part.is_correct for part in parts])
        )

    def fit_calibrations(self, card: DroneCard) -> dict[str, ScoreCalibration]:
        """Fit only the intercepts. Reviewed sites have scores near τ, a range that is too narrow to give a slope."""
        slopes = dict.fromkeys(card.classes, 1.0) | {name: old.slope for name, old in card.score_calibration.items()}
        return fit_score_calibrations(self.detections, self.is_correct, card.classes, slopes)

    def compute_metrics(self, card: DroneCard) -> dict[str, float]:
        """Return the average precision over all classes, and the counts at the thresholds of `card`."""
        scores = calibrate_scores(self.detections, card.calibration_by_label).score
        is_accepted = scores >= card.get_thresholds("frame").tau[self.detections.label]
        object_count = int(self.is_correct.sum())
        ranked_outcomes = self.is_correct[np.argsort(-scores, kind="stable")]
        counts = int((is_accepted & self.is_correct).sum()), int(is_accepted.sum()), object_count
        return {"ap": compute_average_precision(ranked_outcomes, object_count), **compute_detection_metrics(*counts)}


def score_verdicts(
    detect: Callable[[RgbImage], Boxes], examples: Sequence[Example], predicted_labels: Sequence[int]
) -> VerdictScores:
    """Score each example's box as the class that its scan predicted."""
    boxes = Boxes.concatenate([Boxes.from_xyxy(), *(example.boxes for example in examples)])
    scores = [
        score_box(detect, decode_jpeg(example.jpeg), example.boxes.xyxy[0], label)
        for example, label in zip(examples, predicted_labels, strict=True)
    ]
    return VerdictScores(Boxes.from_xyxy(boxes.xyxy, predicted_labels, scores), boxes.label == predicted_labels)


def recalibrate_card(card: DroneCard, scores: VerdictScores) -> DroneCard:
    """Return `card` with a new calibration and τ for each class that has enough verdicts of both kinds."""
    calibrations = scores.fit_calibrations(card)
    thresholds = {level: dict(card.thresholds.get(level, {})) for level in EVALUATION_LEVELS}
    for name in calibrations:
        for level, by_class in thresholds.items():
            if level == "frame" or name in by_class:
                by_class[name] = Threshold(tau=CALIBRATED_TAU, mu=by_class[name].mu if name in by_class else None)
    return card.model_copy(
        update={
            "score_calibration": card.score_calibration | calibrations,
            "thresholds": {level: by_class for level, by_class in thresholds.items() if by_class},
        }
    )


def split_verdicts(labels: IntArray, positions: Sequence[tuple[float, str]]) -> IntArray:
    """Return fold 0 or 1 for each verdict: the first or the second half of its label, in the order of `positions`."""
    folds = np.zeros(len(labels), int)
    for label in np.unique(labels):
        indices = sorted(np.flatnonzero(labels == label).tolist(), key=positions.__getitem__)
        folds[indices[len(indices) // 2 :]] = 1
    return folds
