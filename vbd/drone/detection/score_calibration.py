"""The map from a network's scores to the probability that a detection is correct."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from vbd.arrays import FloatArray
from vbd.drone.boxes import Boxes

_EPSILON = 1e-4


@dataclass(frozen=True)
class ScoreCalibration:
    """The Platt scaling of one class."""

    slope: float
    intercept: float

    def __call__(self, scores: FloatArray) -> FloatArray:
        return np.asarray(1 / (1 + np.exp(-self.slope * compute_logits(scores) - self.intercept)))


def compute_logits(scores: FloatArray) -> FloatArray:
    clipped = scores.astype(float).clip(_EPSILON, 1 - _EPSILON)
    return np.asarray(np.log(clipped / (1 - clipped)))


def calibrate_scores(boxes: Boxes, calibration_by_label: Mapping[int, ScoreCalibration]) -> Boxes:
    """Return `boxes` with calibrated scores. Other labels keep theirs."""
    scores = boxes.score.copy()
    for label, calibration in calibration_by_label.items():
        scores[boxes.label == label] = calibration(scores[boxes.label == label])
    return replace(boxes, score=scores)
