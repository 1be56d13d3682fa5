"""The fine-tuning loss. A verdict supervises only its own box, and the old network is the target everywhere else.

So ground that nobody checked is not taught as background, and classes without verdicts are not forgotten.
"""

import torch
from torch import Tensor, nn
from torchvision.ops import box_iou

from vbd.drone.detection.faster_rcnn import FasterRCNNWithAttributes, jitter_boxes
from vbd.drone.detection.proposal_loss import AnchorPredictions, match_anchors
from vbd.drone.training.train_step import Batch

_JITTERED_BOX_COUNT = 6
_PROPOSAL_COUNT = 10
_MIN_SAME_OBJECT_IOU = 0.5
_MAX_OTHER_OBJECT_IOU = 0.2
_ANCHORS_PER_OBJECT = 4


def compute_verdict_loss(
    network: FasterRCNNWithAttributes, old_network: FasterRCNNWithAttributes, batch: Batch
) -> Tensor:
    """Return the loss of crops that have one reviewed box each. Its label is -1 if it shows none of the classes."""
    pixels = torch.from_numpy(batch.pixels_nhwc)
    images, features = network.extract_features(pixels)
    boxes = images.tensors.new_tensor([boxes.xyxy[0].tolist() for boxes in batch.boxes], dtype=torch.float32)
    labels = boxes.new_tensor([boxes.label[0] for boxes in batch.boxes], dtype=torch.int64)
    features = {name: level.float() for name, level in features.items()}
    with torch.no_grad():
        old_features = {name: level.float() for name, level in old_network.extract_features(pixels)[1].items()}
        old_predictions = old_network.predict_anchors(images, old_features)
        proposals = [
            torch.cat([(box + jitter_boxes(box[None], _JITTERED_BOX_COUNT)) / 2, top_proposals[:_PROPOSAL_COUNT]])
            for box, top_proposals in zip(boxes, old_network.select_top_proposals(images, old_predictions), strict=True)
        ]
        old_roi_features = old_network.extract_roi_features(old_features, proposals)
        old_logits, old_deltas = old_network.roi_heads.box_predictor(old_roi_features)
    anchor_loss = _compute_anchor_loss(network.predict_anchors(images, features), old_predictions, boxes, labels)

    roi_features = network.extract_roi_features(features, proposals)
    logits, deltas = network.roi_heads.box_predictor(roi_features)
    iou = torch.cat([box_iou(box[None], others)[0] for box, others in zip(boxes, proposals, strict=True)])
    proposal_labels = labels.repeat_interleave(labels.new_tensor([len(boxes) for boxes in proposals]))
    # A box that partly overlaps a confirmed object is a poor detection, which the old network already judges.
    is_reviewed = iou >= torch.where(proposal_labels < 0, _MAX_OTHER_OBJECT_IOU, _MIN_SAME_OBJECT_IOU)
    verdict_targets = nn.functional.one_hot(proposal_labels + 1, logits.shape[1]).float()
    targets = torch.where(is_reviewed[:, None], verdict_targets, old_logits.softmax(1))
    loss = anchor_loss + nn.functional.cross_entropy(logits, targets) + nn.functional.smooth_l1_loss(deltas, old_deltas)
    if network.state_head and old_network.state_head:
        old_attributes = old_network.state_head(old_roi_features).sigmoid()
        loss = loss + nn.functional.binary_cross_entropy_with_logits(network.state_head(roi_features), old_attributes)
    return loss


def _compute_anchor_loss(
    predictions: AnchorPredictions, old_predictions: AnchorPredictions, boxes: Tensor, labels: Tensor
) -> Tensor:
    targets = old_predictions.logits.sigmoid()
    for image_targets, box, label in zip(targets, boxes, labels.tolist(), strict=True):
        _, is_positive, is_negative = match_anchors(predictions.anchors, box[None])
        image_targets[is_positive if label >= 0 else ~is_negative] = 0
        if label >= 0:
            # The standard network has one objectness for all classes.
            image_targets[is_positive, min(label, targets.shape[2] - 1)] = 1
    objectness_loss = nn.functional.binary_cross_entropy_with_logits(predictions.logits, targets, reduction="sum")
    delta_losses = nn.functional.smooth_l1_loss(predictions.deltas, old_predictions.deltas, beta=0.1, reduction="none")
    regression_loss = (delta_losses * targets.amax(2, keepdim=True)).sum()
    return (objectness_loss + regression_loss) / (_ANCHORS_PER_OBJECT * len(boxes))
