"""Faster R-CNN inference on a batch of images.

torchvision selects proposals and detections image by image, and waits for the device several times for each. Here the
boxes of all images are rows of one table, so the number of waits does not depend on the batch size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import batched_nms

from vbd.drone.boxes import Boxes
from vbd.drone.detection.faster_rcnn import MIN_SCORE, FasterRCNNWithAttributes

_MIN_DETECTION_SIDE_PX = 0.01


class _Candidates(NamedTuple):
    """The boxes of a batch. NMS compares only those of one image and one `group`, which is a level or a class."""

    xyxy: Tensor
    score: Tensor
    image_index: Tensor
    group: Tensor

    def select_rows(self, indices: Tensor) -> "_Candidates":
        return _Candidates(*(column[indices] for column in self))


@torch.inference_mode()
def detect_batch(network: FasterRCNNWithAttributes, inputs: Sequence[ImageList], use_joint_score: bool) -> list[Boxes]:
    """Return the detections of each image, with 0-based labels.

    `inputs` are results of `network.normalize_images` that have one padded size. With `use_joint_score`, the scores
    include the objectness of the proposals.
    """
    tensors = torch.cat([entry.tensors for entry in inputs]) if len(inputs) > 1 else inputs[0].tensors
    images = ImageList(tensors, [size for entry in inputs for size in entry.image_sizes])
    limits_xyxy = torch.tensor(images.image_sizes).flip(1).repeat(1, 2).to(tensors.device, torch.float32)
    features = network.run_backbone(images)

    proposals = _generate_proposals(network, images, features, limits_xyxy)
    roi_features = network.extract_roi_features(features, _split_by_image(proposals, len(tensors)))
    logits, deltas = network.roi_heads.box_predictor(roi_features)
    network.device.check_finite(logits)
    if use_joint_score:
        logits = combine_with_objectness(logits, proposals.score)
    detections = _select_detections(network, proposals, logits.softmax(1)[:, 1:], deltas, limits_xyxy)

    columns = [detections.xyxy, detections.score, detections.image_index, detections.group]
    if network.attribute_count:
        roi_features = network.extract_roi_features(features, _split_by_image(detections, len(tensors)))
        columns.append(network.compute_attribute_logits(roi_features, detections.group + 1).sigmoid())
    table = torch.column_stack(columns).cpu().numpy()
    attributes = table[:, 7:] if network.attribute_count else None
    boxes = Boxes.from_xyxy(table[:, :4], table[:, 6].astype(np.int64), table[:, 4], attributes=attributes)
    return [boxes[table[:, 5] == index] for index in range(len(tensors))]


def combine_with_objectness(logits: Tensor, objectness: Tensor) -> Tensor:
    """Return log probabilities whose foreground probability is the geometric mean of both stages' probabilities.

    With little training data, the two stages make different errors.
    """
    foreground_probability = ((1 - logits.softmax(1)[:, :1]) * objectness[:, None]).sqrt()
    return torch.cat([1 - foreground_probability, foreground_probability * logits[:, 1:].softmax(1)], 1).log()


def _generate_proposals(
    network: FasterRCNNWithAttributes, images: ImageList, features: dict[str, Tensor], limits_xyxy: Tensor
) -> _Candidates:
    """Return the proposals with an objectness of at least `MIN_SCORE`, sorted by image. Only those are decoded."""
    rpn = network.rpn
    predictions = network.predict_anchors(images, features)
    network.device.check_finite(predictions.logits)
    objectness = predictions.logits.amax(2).sigmoid()
    image_index, anchor_index = torch.where(objectness >= MIN_SCORE)
    level = torch.bucketize(anchor_index, anchor_index.new_tensor(predictions.level_counts).cumsum(0), right=True)
    xyxy = rpn.box_coder.decode_single(predictions.deltas[image_index, anchor_index], predictions.anchors[anchor_index])
    score = objectness[image_index, anchor_index]
    proposals = _Candidates(xyxy, score, image_index, level).select_rows(score.argsort(descending=True, stable=True))
    level_count = len(predictions.level_counts)
    level_ids = proposals.image_index * level_count + proposals.group
    proposals = proposals.select_rows(_select_first_rows(level_ids, rpn.pre_nms_top_n()))
    return _suppress_boxes(proposals, limits_xyxy, rpn.min_size, rpn.nms_thresh, rpn.post_nms_top_n())


def _select_detections(
    network: FasterRCNNWithAttributes, proposals: _Candidates, scores: Tensor, deltas: Tensor, limits_xyxy: Tensor
) -> _Candidates:
    """Return the detections, sorted by image. `scores` is (proposals, classes), without the background."""
    heads = network.roi_heads
    row, label = torch.where(scores > heads.score_thresh)
    xyxy = heads.box_coder.decode_single(deltas.unflatten(1, (-1, 4))[row, label + 1], proposals.xyxy[row])
    detections = _Candidates(xyxy, scores[row, label], proposals.image_index[row], label)
    return _suppress_boxes(detections, limits_xyxy, _MIN_DETECTION_SIDE_PX, heads.nms_thresh, heads.detections_per_img)


def _suppress_boxes(
    candidates: _Candidates, limits_xyxy: Tensor, min_side_px: float, max_iou: float, max_count: int
) -> _Candidates:
    """Clip the boxes to their images, apply NMS, and return the best `max_count` of each image, sorted by image."""
    xyxy = candidates.xyxy.clamp(min=0).minimum(limits_xyxy[candidates.image_index])
    is_large_enough = (xyxy[:, 2:] - xyxy[:, :2] >= min_side_px).all(1)
    candidates = candidates._replace(xyxy=xyxy).select_rows(is_large_enough.nonzero()[:, 0])
    group_ids = candidates.group * len(limits_xyxy) + candidates.image_index
    kept_indices = batched_nms(candidates.xyxy, candidates.score, group_ids, max_iou)
    return candidates.select_rows(kept_indices[_select_first_rows(candidates.image_index[kept_indices], max_count)])


def _select_first_rows(ids: Tensor, max_count: int) -> Tensor:
    """Return the indices of the first `max_count` rows of each id, sorted by id."""
    sorted_ids, indices = ids.sort(stable=True)
    if len(ids) <= max_count:
        return indices
    ranks = torch.arange(len(ids), device=ids.device) - torch.searchsorted(sorted_ids, sorted_ids)
    return indices[ranks < max_count]


def _split_by_image(candidates: _Candidates, image_count: int) -> list[Tensor]:
    return list(candidates.xyxy.split(candidates.image_index.bincount(minlength=image_count).tolist()))
