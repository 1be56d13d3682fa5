"""Tiled inference on an image of any size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product

import numpy as np
import torch

from vbd.arrays import BoolArray
from vbd.drone.boxes import Boxes, RgbImage, suppress_nested_boxes
from vbd.drone.detection.batch_inference import detect_batch
from vbd.drone.detection.faster_rcnn import Architecture, FasterRCNNWithAttributes
from vbd.drone.detection.rescoring import Rescorer
from vbd.drone.detection.score_calibration import ScoreCalibration, calibrate_scores
from vbd.ml.device import Device
from vbd.ml.dynamic_batching import DynamicBatcher
from vbd.ml.utilization import NETWORK_STOPWATCH

TILE_PX = 1536
"""Larger images are split into tiles, which bounds the memory of each thread."""


@dataclass(frozen=True)
class SubModel:
    """One network of a model. `trained_attributes` is a mask with a row for each of the `labels` that it detects."""

    labels: list[int]
    state_dict: Mapping[str, torch.Tensor]
    trained_attributes: BoolArray


class TileDetector:
    """Runs a `SubModel` on single tiles. If the device batches images, concurrent calls share a forward pass."""

    def __init__(self, architecture: Architecture, sub_model: SubModel, device: Device, use_joint_score: bool) -> None:
        self.labels = np.array(sub_model.labels)
        self.trained_attributes = sub_model.trained_attributes
        attribute_count = self.trained_attributes.shape[1] if self.trained_attributes.any() else 0
        self.network = FasterRCNNWithAttributes(architecture, len(self.labels), device, attribute_count)
        self.network.load_state_dict(sub_model.state_dict)
        self.network.fuse_for_inference()
        self.batcher = DynamicBatcher(partial(detect_batch, self.network, use_joint_score=use_joint_score))

    @NETWORK_STOPWATCH.measure()
    def __call__(self, tile: RgbImage) -> Boxes:
        inputs = self.network.normalize_images(torch.from_numpy(np.array(tile))[None])
        if batch_pixel_count := self.network.device.batch_pixel_count:
            padded_size = inputs.tensors.shape[2:]
            boxes = self.batcher.process_item(inputs, padded_size, max(batch_pixel_count // padded_size.numel(), 1))
        else:
            (boxes,) = self.batcher.process_batch([inputs])
        if self.network.attribute_count:
            attributes = np.where(self.trained_attributes[boxes.label], boxes.attributes, np.float32(np.nan))
            boxes = replace(boxes, attributes=attributes)
        return replace(boxes, label=self.labels[boxes.label])


class Detector:
    """A trained model, ready for inference. Threads may share one."""

    def __init__(
        self,
        architecture: Architecture,
        sub_models: Sequence[SubModel],
        device: Device,
        max_object_px: int,
        use_joint_score: bool,
        calibration_by_label: Mapping[int, ScoreCalibration] | None = None,
        rescorer: Rescorer | None = None,
    ) -> None:
        self.tile_detectors = [TileDetector(architecture, model, device, use_joint_score) for model in sub_models]
        self.margin_px = max_object_px // 2 + 32
        self.calibration_by_label = calibration_by_label or {}
        self.rescorer = rescorer

    def __call__(self, image: RgbImage) -> Boxes:
        """Return the detections in descending order of score, down to a raw score of `MIN_SCORE`.

        `image` must be at the model's working resolution.
        """
        detections = [Boxes.from_xyxy()]
        for (top, bottom, core_y), (left, right, core_x) in product(*map(self._plan_tile_spans, image.shape[:2])):
            for detect in self.tile_detectors:
                boxes = detect(image[top:bottom, left:right])
                boxes = replace(boxes, xyxy=boxes.xyxy + np.tile(np.array([left, top], boxes.xyxy.dtype), 2))
                x, y = boxes.centers_xy.T
                detections.append(boxes[(core_x[0] <= x) & (x <= core_x[1]) & (core_y[0] <= y) & (y <= core_y[1])])
        # Suppression uses the raw scores, so that the held-out detections of a calibration are those of a scan.
        has_one_network = len(self.tile_detectors) == 1
        distinct_boxes = suppress_nested_boxes(Boxes.concatenate(detections), across_classes=has_one_network)
        if self.rescorer:
            distinct_boxes = self.rescorer(image, distinct_boxes)
        boxes = calibrate_scores(distinct_boxes, self.calibration_by_label)
        return boxes[np.argsort(-boxes.score, kind="stable")]

    def _plan_tile_spans(self, length_px: int) -> list[tuple[int, int, tuple[int, int]]]:
        """Return each tile's start, stop and core interval along one axis.

        A tile reports the boxes whose center is in its core. Cores overlap by 16 px, since two tiles may disagree on
        which side of the boundary a center lies.
        """
        edges = np.linspace(0, length_px, math.ceil(length_px / TILE_PX) + 1).astype(int).tolist()
        return [
            (max(start - self.margin_px, 0), stop + self.margin_px, (start - 8, stop + 8))
            for start, stop in pairwise(edges)
        ]
