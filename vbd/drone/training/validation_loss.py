"""The validation losses that select a fold's best step."""

from dataclasses import replace

import torch

from vbd.drone.boxes import suppress_nested_boxes
from vbd.drone.detection.batch_inference import detect_batch
from vbd.drone.detection.faster_rcnn import FasterRCNNWithAttributes
from vbd.drone.evaluation.metrics import match_boxes
from vbd.drone.training.train_step import Batch, compute_batch_loss


@torch.no_grad()
def compute_detection_loss(network: FasterRCNNWithAttributes, batch: Batch, use_joint_score: bool) -> float:
    """Return the Brier score per image: (1 - score)² for each object, and score² for each false positive.

    The training loss is not comparable between steps: it is computed on the network's own proposals, and rises as they
    improve.
    """
    network.eval()
    loss = 0.0
    batch_boxes = detect_batch(
        network, [network.normalize_images(torch.from_numpy(batch.pixels_nhwc))], use_joint_score
    )
    for boxes, ground_truth, unlabeled_mask in zip(batch_boxes, batch.boxes, batch.unlabeled_masks, strict=True):
        detections = suppress_nested_boxes(boxes[~unlabeled_mask[boxes.label]])
        is_true_positive = match_boxes(detections, replace(ground_truth, frame=0 * ground_truth.frame)) >= 0
        loss += float(((is_true_positive - detections.score) ** 2).sum() + len(ground_truth) - is_true_positive.sum())
    return loss / len(batch.boxes)


@torch.no_grad()
def compute_training_loss(network: FasterRCNNWithAttributes, batch: Batch) -> float:
    """Return the training loss, the paper's criterion, without updating the batch normalization statistics."""
    for layer in network.train().modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eval()
    return float(compute_batch_loss(network, batch))
