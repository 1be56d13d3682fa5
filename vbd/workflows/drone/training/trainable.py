"""The detector's adapter for Ray Train workers."""

import math
from copy import deepcopy
from functools import partial

import cv2
import torch
from safetensors.torch import load
from upath import UPath

from vbd.drone.data.training_images import TrainingExamples
from vbd.drone.detection.faster_rcnn import FasterRCNNWithAttributes
from vbd.drone.training.config import DetectorTrainingConfig
from vbd.drone.training.crop_sampler import CropSampler
from vbd.drone.training.example import Example
from vbd.drone.training.train_step import TrainStep
from vbd.drone.training.validation_loss import compute_detection_loss, compute_training_loss
from vbd.ml.device import Device
from vbd.ml.optimization import update_weight_average
from vbd.runtime.distributed.training import WorkerContext
from vbd.workflows.drone.inference.shard_files import read_encoded_images

_PRETRAINED_BACKBONE_FACTOR = 2
"""timm's ResNet-18 has weights ten times as large as the new layers', so the same rate would hardly change them."""
_STEPS_PER_VALIDATION_BATCH = 20
_MAX_VALIDATION_BATCHES = 100
"""Validation then adds about a tenth to a training."""


class DetectorTrainable:
    """One worker's network, optimizer and crop sampler. Only rank 0 computes the validation loss."""

    def __init__(
        self,
        config: DetectorTrainingConfig,
        initial_weights_path: UPath,
        training_examples: TrainingExamples,
        validation_examples: TrainingExamples,
        context: WorkerContext,
    ) -> None:
        cv2.setNumThreads(1)
        crop_count = len(range(context.rank, config.batch_size, context.workers.count))
        self.crop_sampler = crop_sampler = CropSampler(
            _load_examples(training_examples), config.crop_px, crop_count, context.host_cache_bytes
        )
        self.validation_sampler = (
            CropSampler(_load_examples(validation_examples), config.crop_px, crop_count)
            if validation_examples and not context.rank
            else None
        )
        self.validation_loss_function = (
            compute_training_loss
            if config.use_paper_validation_loss
            else partial(compute_detection_loss, use_joint_score=config.use_joint_score)
        )
        self.validation_batch_count = min(
            math.ceil(config.schedule.step_count / _STEPS_PER_VALIDATION_BATCH), _MAX_VALIDATION_BATCHES
        )
        self.seed = (config.seed, context.rank)
        torch.manual_seed(config.seed)
        device = Device.select_device(use_gpu=context.workers.use_gpu, precision=config.precision)
        network = FasterRCNNWithAttributes(config.architecture, config.class_count, device, config.attribute_count)
        if config.is_pretrained:
            network.freeze_pretrained_layers()
        network.load_state_dict(load(initial_weights_path.read_bytes()), strict=False)
        self.network: torch.nn.Module = network.train()
        self.detector = deepcopy(network) if config.use_weight_average else network
        self.export_model: torch.nn.Module = self.detector
        loss_weight = crop_count * context.workers.count / config.batch_size
        backbone_factor = _PRETRAINED_BACKBONE_FACTOR if config.is_pretrained and network.is_compact else 1
        self.step_runner = TrainStep(network, config.schedule, loss_weight, backbone_factor)
        self.optimizer = self.step_runner.optimizer
        self.get_batch = context.prefetch_batches(
            lambda step: crop_sampler.sample_batch((*self.seed, step)), has_idle_cpus=context.workers.cpus > 1
        )

    def train_step(self, step: int) -> torch.Tensor:
        torch.manual_seed(hash((*self.seed, step)))  # The network samples anchors and proposals.
        loss = self.step_runner.step(step, self.get_batch(step))
        if self.export_model is not self.network:
            update_weight_average(self.export_model, self.network, step)
        return loss

    def compute_validation_loss(self) -> float:
        """Return the mean loss over held-out batches, which are the same in every call."""
        assert self.validation_sampler is not None
        torch.manual_seed(0)
        batches = (self.validation_sampler.sample_batch([index]) for index in range(self.validation_batch_count))
        total_loss = sum(self.validation_loss_function(self.detector, batch) for batch in batches)
        self.detector.train()
        return total_loss / self.validation_batch_count


def _load_examples(examples: TrainingExamples) -> list[Example]:
    decoded_files = ((read_encoded_images(file), labels_by_index) for file, labels_by_index in examples)
    return [
        Example(jpegs[index], *labels)
        for jpegs, labels_by_index in decoded_files
        for index, labels in labels_by_index.items()
    ]
