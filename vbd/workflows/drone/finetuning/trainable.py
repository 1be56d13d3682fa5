"""The adapter that fine-tunes a detector in a Ray Train worker."""

from collections.abc import Sequence
from copy import deepcopy

import cv2
import numpy as np
import torch
from safetensors.torch import load
from upath import UPath

from vbd.drone.boxes import ATTRIBUTE_NAMES
from vbd.drone.detection.faster_rcnn import FasterRCNNWithAttributes
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.finetuning.verdict_loss import compute_verdict_loss
from vbd.drone.finetuning.verdict_sampler import sample_verdict_batch
from vbd.drone.training.example import Example
from vbd.ml.device import Device
from vbd.ml.optimization import GradientStepper, LearningRateSchedule
from vbd.ml.precision import Precision
from vbd.runtime.distributed.training import WorkerContext


class FinetuningTrainable:
    """The network under training, and a frozen copy. Batch norm stays frozen, since verdicts are not typical ground."""

    def __init__(
        self,
        card: DroneCard,
        weights_path: UPath,
        examples: Sequence[Example],
        schedule: LearningRateSchedule,
        seed: int,
        precision: Precision,
        context: WorkerContext,
    ) -> None:
        cv2.setNumThreads(1)
        device = Device.select_device(use_gpu=context.workers.use_gpu, precision=precision)
        attribute_count = len(ATTRIBUTE_NAMES) if np.any(card.trained_attribute_mask) else 0
        self.detector = FasterRCNNWithAttributes(card.architecture, len(card.classes), device, attribute_count)
        self.detector.load_state_dict(load(weights_path.read_bytes()))
        self.detector.has_frozen_batch_norm = True
        self.network: torch.nn.Module = self.detector.train()
        self.export_model: torch.nn.Module = self.network
        self.old_detector = deepcopy(self.detector).requires_grad_(False)
        self.stepper = GradientStepper(self.network, schedule, dtype=device.dtype)
        self.optimizer: torch.optim.Optimizer = self.stepper.optimizer
        self.get_batch = context.prefetch_batches(lambda step: sample_verdict_batch(examples, (seed, step)))
        self.seed = seed

    def train_step(self, step: int) -> torch.Tensor:
        torch.manual_seed(hash((self.seed, step)))  # The loss jitters the boxes.
        batch = self.get_batch(step)
        return self.stepper.run_optimizer_step(
            step, len(batch.boxes), lambda part: compute_verdict_loss(self.detector, self.old_detector, batch[part])
        )
