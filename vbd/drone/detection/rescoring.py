"""Scoring a detection again with a second network, which was fine-tuned on a user's verdicts.

That network has seen only the first one's candidates, and reports many false objects on other ground. So it judges
those candidates, and adds none.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from vbd.arrays import FloatArray
from vbd.drone.boxes import Boxes, RgbImage, compute_pairwise_iou

CONTEXT_PX = 64
"""The ground around a box that the second network sees."""
_MIN_SAME_OBJECT_IOU = 0.3
_UNDETECTED_SCORE = 0.025


@dataclass(frozen=True)
class Rescorer:
    """Replaces the scores of the detections of `labels`."""

    detect: Callable[[RgbImage], Boxes]
    labels: Collection[int]

    def __call__(self, image: RgbImage, boxes: Boxes) -> Boxes:
        scores = boxes.score.copy()
        for index in np.flatnonzero(np.isin(boxes.label, list(self.labels))):
            scores[index] = score_box(self.detect, image, boxes.xyxy[index], boxes.label[index])
        return replace(boxes, score=scores)


def score_box(detect: Callable[[RgbImage], Boxes], image: RgbImage, xyxy: FloatArray, label: int) -> float:
    """Return the highest score with which `detect` finds an object of class `label` at `xyxy`."""
    left, top = np.maximum(xyxy[:2] - CONTEXT_PX, 0).astype(int)
    right, bottom = (xyxy[2:] + CONTEXT_PX).astype(int)
    detections = detect(image[top:bottom, left:right])
    iou = compute_pairwise_iou((xyxy - [left, top, left, top])[None], detections.xyxy)[0]
    is_match = (iou >= _MIN_SAME_OBJECT_IOU) & (detections.label == label)
    return float(detections.score[is_match].max(initial=_UNDETECTED_SCORE))
