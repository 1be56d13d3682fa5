"""Fitting the score calibration of each class to held-out detections."""

from collections.abc import Mapping, Sequence

from vbd.arrays import BoolArray
from vbd.drone.boxes import Boxes
from vbd.drone.detection.score_calibration import ScoreCalibration, compute_logits
from vbd.ml.platt_scaling import fit_platt_scaling

MIN_OUTCOME_COUNT = 5


def fit_score_calibrations(
    detections: Boxes, is_correct: BoolArray, classes: Sequence[str], fixed_slopes: Mapping[str, float] | None = None
) -> dict[str, ScoreCalibration]:
    """Return a calibration for each class that has enough correct and incorrect `detections`, with raw scores."""
    calibrations = {}
    for label, name in enumerate(classes):
        outcomes = is_correct[detections.label == label]
        if min(outcomes.sum(), (~outcomes).sum()) >= MIN_OUTCOME_COUNT:
            logits = compute_logits(detections.score[detections.label == label])
            calibrations[name] = ScoreCalibration(*fit_platt_scaling(logits, outcomes, (fixed_slopes or {}).get(name)))
    return calibrations
