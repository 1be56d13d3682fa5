"""The compact network's proposal loss, over every anchor and separately for each class.

torchvision samples a few anchors at random, and almost all of those are plain ground. Over every anchor, the few that
resemble an object dominate the gradient.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.ops import box_iou

_MIN_POSITIVE_IOU = 0.5
_MAX_NEGATIVE_IOU = 0.3
_MIN_FRACTION_OF_BEST_IOU = 0.9
"""An object that reaches `_MIN_POSITIVE_IOU` with no anchor gets those that are nearly its best."""


class AnchorPredictions(NamedTuple):
    """The first stage's output: `logits` is (images, anchors, classes), and `deltas` is (images, anchors, 4).

    `level_counts` has the number of `anchors` in each level of the feature pyramid.
    """

    anchors: Tensor
    logits: Tensor
    deltas: Tensor
    level_counts: list[int]


def match_anchors(anchors: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return, for each anchor, the index of its nearest box, whether it is positive, and whether it is negative."""
    if not len(boxes):
        is_positive = anchors.new_zeros(len(anchors), dtype=torch.bool)
        return is_positive.long(), is_positive, ~is_positive
    iou = box_iou(boxes, anchors)
    min_iou = (_MIN_FRACTION_OF_BEST_IOU * iou.amax(1)).clamp(1e-6, _MIN_POSITIVE_IOU)
    best_iou, box_indices = iou.max(0)
    is_positive = best_iou >= min_iou[box_indices]
    return box_indices, is_positive, ~is_positive & (best_iou < _MAX_NEGATIVE_IOU)


def compute_proposal_loss(
    predictions: AnchorPredictions,
    targets: Sequence[dict[str, Tensor]],
    encode_boxes: Callable[[Tensor, Tensor], Tensor],
) -> Tensor:
    """Return the objectness and regression losses of a batch, per positive anchor.

    Ground is background only for the classes that its dataset labels, but an object is a negative of every other class.
    """
    anchors, logits, deltas, _ = predictions
    objectness_targets = torch.zeros_like(logits)
    weights = torch.zeros_like(logits)
    predicted_deltas = []
    expected_deltas = []
    for index, target in enumerate(targets):
        box_indices, is_positive, is_negative = match_anchors(anchors, target["boxes"])
        positives = is_positive.nonzero()[:, 0]
        box_indices = box_indices[positives]
        objectness_targets[index, positives, target["labels"][box_indices] - 1] = 1
        weights[index] = is_positive[:, None] | (is_negative[:, None] & ~target["unlabelled"])
        predicted_deltas.append(deltas[index, positives])
        expected_deltas.append(encode_boxes(target["boxes"][box_indices], anchors[positives]))
    objectness_loss = nn.functional.binary_cross_entropy_with_logits(
        logits, objectness_targets, weights, reduction="sum"
    )
    expected = torch.cat(expected_deltas)
    regression_loss = nn.functional.smooth_l1_loss(torch.cat(predicted_deltas), expected, beta=1 / 9, reduction="sum")
    # A batch with few objects must not get a much larger gradient than the others.
    return (objectness_loss + regression_loss) / max(len(expected), 4 * len(targets))
