"""torchvision's Faster R-CNN in two sizes, with its compute-intensive layers in reduced precision.

Anchors and boxes inherit the dtype of the feature maps, and bfloat16 would round a coordinate above 2048 to a multiple
of 16 px. So only the backbone and the two heads run under autocast, and the heads return float32.
"""

import math
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torchvision.models import resnet18, resnet50
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import fastrcnn_loss
from torchvision.models.detection.rpn import RPNHead, concat_box_prediction_layers

from vbd.drone.detection.proposal_loss import AnchorPredictions, compute_proposal_loss
from vbd.drone.detection.roi_align import ROI_OUTPUT_SIZE, multiscale_roi_align
from vbd.ml.device import Device
from vbd.ml.layer_fusion import fuse_resnet_layers

Architecture = Literal["resnet18-fpn", "resnet50-fpn"]
MIN_SCORE = 0.05
_ASPECT_RATIOS = (0.5, 1.0, 2.0)
_INITIAL_OBJECTNESS = 0.005
_JITTERED_BOXES_PER_OBJECT = 8
_MAX_JITTER = 0.25
"""The largest displacement of a jittered box's edge, as a fraction of the object's width or height."""


class FasterRCNNWithAttributes(FasterRCNN):  # type: ignore[misc]
    """Faster R-CNN with torchvision's `state_dict` keys, which does not resize its input.

    With `attribute_count` > 0, an additional linear layer predicts that many binary attributes of each object,
    separately for each class. The compact network also predicts objectness separately for each class.
    """

    def __init__(self, architecture: Architecture, class_count: int, device: Device, attribute_count: int = 0) -> None:
        is_compact = architecture == "resnet18-fpn"
        # Batches are a few small crops, so batch norm must average many of them.
        body = (resnet18 if is_compact else resnet50)(norm_layer=partial(nn.BatchNorm2d, momentum=0.02))
        stage_channels = [64, 128, 256] if is_compact else [256, 512, 1024, 2048]
        channels = 64 if is_compact else 256
        head_width = 256 if is_compact else 1024
        anchor_sizes_px = (16, 32, 64, 128) if is_compact else (32, 64, 128, 256, 512)
        return_layers = {f"layer{index + 1}": str(index) for index in range(len(stage_channels))}
        super().__init__(
            BackboneWithFPN(body, return_layers, stage_channels, channels),
            rpn_anchor_generator=AnchorGenerator(
                [(size,) for size in anchor_sizes_px], [_ASPECT_RATIOS] * len(anchor_sizes_px)
            ),
            rpn_head=_ProposalHead(channels, class_count if is_compact else 1),
            # With few proposals, the box head's negatives are those that the first stage confuses with objects.
            rpn_pre_nms_top_n_train=100 if is_compact else 2000,
            rpn_post_nms_top_n_train=40 if is_compact else 1000,
            # Proposals are pruned by score, not by count, so a crowded frame keeps all its objects.
            rpn_pre_nms_top_n_test=6000,
            rpn_post_nms_top_n_test=3000,
            box_head=TwoMLPHead(channels * ROI_OUTPUT_SIZE**2, head_width),
            box_predictor=FastRCNNPredictor(head_width, class_count + 1),
            box_batch_size_per_image=48 if is_compact else 512,
            box_positive_fraction=0.5 if is_compact else 0.25,
            box_score_thresh=MIN_SCORE,
            box_detections_per_img=3000,
        )
        if is_compact:
            nn.init.constant_(self.rpn.head.cls_logits.bias, math.log(_INITIAL_OBJECTNESS))
        self.attribute_count = attribute_count
        self.state_head = nn.Linear(head_width, class_count * attribute_count) if attribute_count else None
        self.device = self.rpn.head.device = device
        self.is_compact = is_compact
        self.has_frozen_batch_norm = False
        statistics = 255 * torch.tensor([self.transform.image_mean, self.transform.image_std])
        self.register_buffer("pixel_statistics", statistics, persistent=False)
        self.to(device.torch_device, memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> "FasterRCNNWithAttributes":
        super().train(mode)
        for layer in self.modules():
            if self.has_frozen_batch_norm and isinstance(layer, nn.BatchNorm2d):
                layer.eval().requires_grad_(False)
        return self

    def freeze_pretrained_layers(self) -> None:
        """Freeze the first stage and the batch norm of ResNet-50. The compact network trains all its layers."""
        if not self.is_compact:
            nn.ModuleList([self.backbone.body.conv1, self.backbone.body.layer1]).requires_grad_(False)
            self.has_frozen_batch_norm = True

    def fuse_for_inference(self) -> None:
        """Fold batch norm into the convolutions and cast the weights once. The network is no longer trainable."""
        self.eval().requires_grad_(False)
        fuse_resnet_layers(self.backbone.body)
        for module in (self.backbone, self.rpn.head, self.roi_heads.box_head):
            module.to(self.device.dtype, memory_format=torch.channels_last)

    def forward(self, pixels_nhwc: Tensor, targets: list[dict[str, Tensor]]) -> Tensor:
        """Return the total loss of a batch.

        Each target has `boxes` (N, 4), 1-based `labels` (N,), `states` (N, `attribute_count`) with NaN for an attribute
        that is not annotated, and `unlabelled`, a mask of the classes that its dataset does not label.
        """
        images, features = self.extract_features(pixels_nhwc)
        features = {name: level.float() for name, level in features.items()}
        proposals, proposal_loss = self._generate_training_proposals(images, features, targets)
        samples = self.roi_heads.select_training_samples(proposals, targets)
        proposals, matched_indices, labels, regression_targets = samples
        roi_features = self.extract_roi_features(features, proposals)
        logits, deltas = self.roi_heads.box_predictor(roi_features)
        unlabeled_mask = torch.cat(
            [target["unlabelled"].expand(len(boxes), -1) for target, boxes in zip(targets, proposals, strict=True)]
        )
        logits = merge_unlabeled_into_background(logits, unlabeled_mask)
        losses = fastrcnn_loss(logits, deltas, labels, regression_targets)
        if self.attribute_count:
            # Background proposals select this last row, which adds no loss.
            unknown_attributes = roi_features.new_full((1, self.attribute_count), torch.nan)
            attribute_targets = [
                torch.cat([target["states"], unknown_attributes])[indices.where(image_labels > 0, -1)]
                for target, indices, image_labels in zip(targets, matched_indices, labels, strict=True)
            ]
            attribute_logits = self.compute_attribute_logits(roi_features, torch.cat(labels))
            attribute_loss = _compute_attribute_loss(attribute_logits, torch.cat(attribute_targets))
            # The other losses are means over boxes of which at most `positive_fraction` are objects.
            losses = (*losses, self.roi_heads.fg_bg_sampler.positive_fraction * attribute_loss)
        return torch.stack([proposal_loss, *losses]).sum()

    def normalize_images(self, pixels_nhwc: Tensor) -> ImageList:
        """Copy 8-bit RGB images to the device, normalize them there, and pad them to a multiple of 32 px."""
        batch_size, height, width, _ = pixels_nhwc.shape
        # Broadcasting along an axis of length 3 is slow, so entire rows are normalized.
        rows = self.device.copy_to_device(pixels_nhwc).flatten(2).float()
        mean, std = self.pixel_statistics.repeat(1, width)
        pixels = rows.sub_(mean).div_(std).to(self.device.dtype).view(batch_size, height, width, 3)
        padded = nn.functional.pad(pixels, (0, 0, 0, -width % 32, 0, -height % 32)).permute(0, 3, 1, 2)
        return ImageList(padded, [(height, width)] * batch_size)

    def run_backbone(self, images: ImageList) -> dict[str, Tensor]:
        with self.device.autocast():
            features: dict[str, Tensor] = self.backbone(images.tensors)
        return features

    def extract_features(self, pixels_nhwc: Tensor) -> tuple[ImageList, dict[str, Tensor]]:
        images = self.normalize_images(pixels_nhwc)
        return images, self.run_backbone(images)

    def predict_anchors(self, images: ImageList, features: dict[str, Tensor]) -> AnchorPredictions:
        level_logits, level_deltas = self.rpn.head(list(features.values()))
        anchors = self.rpn.anchor_generator(ImageList(images.tensors, images.image_sizes[:1]), level_deltas)[0]
        logits, deltas = concat_box_prediction_layers(level_logits, level_deltas)
        shape = (len(images.image_sizes), len(anchors))
        level_counts = [level[0].numel() // 4 for level in level_deltas]
        return AnchorPredictions(anchors, logits.unflatten(0, shape), deltas.unflatten(0, shape), level_counts)

    def select_top_proposals(self, images: ImageList, predictions: AnchorPredictions) -> list[Tensor]:
        """Return a fixed number of proposals for each training image, whatever their objectness."""
        anchors = predictions.anchors.repeat(len(predictions.deltas), 1)
        boxes = self.rpn.box_coder.decode_single(predictions.deltas.detach().flatten(0, 1), anchors)
        proposals: list[Tensor] = self.rpn.filter_proposals(
            boxes.view_as(predictions.deltas), predictions.logits.amax(2), images.image_sizes, predictions.level_counts
        )[0]
        return proposals

    def _generate_training_proposals(
        self, images: ImageList, features: dict[str, Tensor], targets: list[dict[str, Tensor]]
    ) -> tuple[list[Tensor], Tensor]:
        """Return the proposals of each image, and the first stage's loss."""
        if not self.is_compact:
            proposals, losses = self.rpn(images, features, targets)
            return proposals, torch.stack(list(losses.values())).sum()
        predictions = self.predict_anchors(images, features)
        # So few proposals seldom cover an object, and least of all early in a short training.
        proposals = [
            torch.cat([boxes, jitter_boxes(target["boxes"], _JITTERED_BOXES_PER_OBJECT)])
            for boxes, target in zip(self.select_top_proposals(images, predictions), targets, strict=True)
        ]
        return proposals, compute_proposal_loss(predictions, targets, self.rpn.box_coder.encode_single)

    def extract_roi_features(self, features: dict[str, Tensor], boxes: list[Tensor]) -> Tensor:
        *levels, _ = features.values()  # Only the RPN uses the coarsest level.
        pooled = multiscale_roi_align(levels, boxes, 1 if self.is_compact else 2, self.device.dtype)
        with self.device.autocast():
            roi_features: Tensor = self.roi_heads.box_head(pooled)
        return roi_features.float()

    def compute_attribute_logits(self, roi_features: Tensor, labels: Tensor) -> Tensor:
        assert self.state_head is not None
        class_logits: Tensor = self.state_head(roi_features).unflatten(1, (-1, self.attribute_count))
        return class_logits[torch.arange(len(labels), device=labels.device), (labels - 1).clamp(min=0)]


def jitter_boxes(boxes_xyxy: Tensor, copy_count: int) -> Tensor:
    """Return `copy_count` copies of the (N, 4) boxes, each edge displaced at random by up to `_MAX_JITTER`."""
    copies = boxes_xyxy.repeat(copy_count, 1)
    sizes_whwh = (copies[:, 2:] - copies[:, :2]).repeat(1, 2)
    return copies + sizes_whwh * torch.empty_like(copies).uniform_(-_MAX_JITTER, _MAX_JITTER)


def merge_unlabeled_into_background(logits: Tensor, unlabeled_mask: Tensor) -> Tensor:
    """Add the probability of each unlabeled class to the background's, so that predicting it there costs no loss.

    `logits` is (N, 1 + classes) and `unlabeled_mask` is (N, classes).
    """
    background = logits[:, :1]
    classes = logits[:, 1:]
    merged = torch.cat([background, classes.masked_fill(~unlabeled_mask, -torch.inf)], 1).logsumexp(1, keepdim=True)
    return torch.cat([merged, classes.masked_fill(unlabeled_mask, -torch.inf)], 1)


def _compute_attribute_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mean binary cross-entropy over the `targets` that are not NaN."""
    is_annotated = targets.isfinite()
    loss = nn.functional.binary_cross_entropy_with_logits(
        logits, targets.nan_to_num(), is_annotated.float(), reduction="sum"
    )
    return loss / is_annotated.sum().clamp(min=1)


class _ProposalHead(RPNHead):  # type: ignore[misc]
    """Predicts `class_count` objectness logits for each anchor, under autocast."""

    device: Device

    def __init__(self, channels: int, class_count: int) -> None:
        super().__init__(channels, len(_ASPECT_RATIOS))
        self.class_count = class_count
        self.cls_logits = nn.Conv2d(channels, len(_ASPECT_RATIOS) * class_count, 1)
        weight, bias = self.cls_logits.parameters()
        nn.init.normal_(weight, std=0.01)
        nn.init.zeros_(bias)
        self.register_load_state_dict_pre_hook(_ProposalHead._expand_shared_objectness)

    def _expand_shared_objectness(self, state_dict: dict[str, Tensor], prefix: str, *_: Any) -> None:
        """Give each class a copy of weights that have one objectness for all classes. The detections are the same."""
        for name in (f"{prefix}cls_logits.weight", f"{prefix}cls_logits.bias"):
            if name in state_dict and len(state_dict[name]) == len(_ASPECT_RATIOS):
                state_dict[name] = state_dict[name].repeat_interleave(self.class_count, 0)

    def forward(self, features: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        with self.device.autocast():
            logits, deltas = super().forward(features)
        return [level.float() for level in logits], [level.float() for level in deltas]
