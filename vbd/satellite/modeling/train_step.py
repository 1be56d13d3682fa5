"""The satellite network's training step, its hyperparameters, and the fitting of its input bounds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from vbd.ml.optimization import GradientStepper, LearningRateSchedule
from vbd.ml.precision import Precision
from vbd.satellite.data.batch_sampler import Batch, BatchSamplerConfig
from vbd.satellite.modeling.config import ModelConfig
from vbd.satellite.modeling.network import TemporalResNet
from vbd.satellite.patch_spec import ReflectanceArray

_BOUNDS_PERCENTILES = (2, 98)
_SAMPLES_PER_SIDE = 28


class TrainStep(GradientStepper):
    """Minimizes binary cross-entropy, in which a positive catch has the weight `positive_weight`."""

    def __init__(self, network: TemporalResNet, schedule: LearningRateSchedule, positive_weight: float) -> None:
        self.network = network.train()
        super().__init__(network, schedule, dtype=network.device.dtype)
        self.device = network.device
        self.loss_function = nn.BCEWithLogitsLoss(
            pos_weight=torch.tensor(positive_weight, device=self.device.torch_device)
        )

    def step(self, step: int, batch: Batch) -> torch.Tensor:
        """Run optimizer step number `step` on `batch`, and return its loss."""
        return self.run_optimizer_step(step, len(batch.is_present), lambda items: self._compute_loss(batch[items]))

    def _compute_loss(self, batch: Batch) -> torch.Tensor:
        view_indices = self.device.copy_to_device(torch.from_numpy(batch.view_indices))
        targets = self.device.copy_to_device(torch.from_numpy(batch.is_present)).float()
        return self.loss_function(self.network(batch.pixels, view_indices), targets)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class ClassifierTrainingConfig:
    """The hyperparameters that, with the data and the initial weights, determine the trained weights."""

    model_config: ModelConfig
    sampler_config: BatchSamplerConfig
    schedule: LearningRateSchedule
    dropout: float
    positive_weight: float
    precision: Precision

    def to_dict(self) -> dict[str, Any]:
        """Return every field under a fixed key. The cache key of a training is a hash of the result."""
        return {
            "design": self.model_config.to_dict(),
            "drawing": {
                "batch_size": self.sampler_config.batch_size,
                "run": self.sampler_config.consecutive_catch_count,
                "views": self.sampler_config.max_view_count,
                "context_cells": self.sampler_config.context_cells,
                "seed": self.sampler_config.seed,
            },
            "schedule": {
                "optimizer": self.schedule.optimizer,
                "learning_rate": self.schedule.learning_rate,
                "steps": self.schedule.step_count,
            },
            "dropout": self.dropout,
            "positive_weight": self.positive_weight,
            "precision": self.precision,
        }


def fit_input_bounds(network: TemporalResNet, patches: Iterable[ReflectanceArray]) -> None:
    """Set `network.bounds` to the 2nd and 98th percentiles of the valid pixels in the windows of `patches`."""
    patch_spec = network.config.patch_spec
    step = max(patch_spec.window_px // _SAMPLES_PER_SIDE, 1)
    samples = [patch_spec.crop_window(patch)[:, ::step, ::step].reshape(len(patch), -1).T.copy() for patch in patches]
    pixels = np.concatenate(samples)
    values = network.compute_input_channels(torch.from_numpy(pixels[pixels[:, 0] > 0])).numpy()
    network.bounds.copy_(torch.from_numpy(np.percentile(values, _BOUNDS_PERCENTILES, axis=0)))
