"""Optimizer steps, learning rate schedules and weight averaging."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import torch
from torch import Tensor, distributed, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from vbd.ml.out_of_memory import MicroBatcher

_WARMUP_FRACTION = 0.05
_MAX_GRADIENT_NORM = 10.0
_INITIAL_LOSS_SCALE = 1024.0
"""torch's default of 65,536 would skip the first several steps of a short training."""


@dataclass(frozen=True)
class LearningRateSchedule:
    """An optimizer and its learning rate per step.

    After a linear warmup, `adamw` follows a cosine decay, and `sgd` drops tenfold at 60% and 80% of the steps.
    `sgd-fixed` has a constant rate and no warmup.
    """

    optimizer: Literal["adamw", "sgd", "sgd-fixed"]
    learning_rate: float
    step_count: int

    def get_learning_rate(self, step: int) -> float:
        if self.optimizer == "sgd-fixed":
            return self.learning_rate
        progress = step / self.step_count
        warmup_factor = min(1.0, (step + 1) / max(1.0, _WARMUP_FRACTION * self.step_count))
        if self.optimizer == "sgd":
            return self.learning_rate * warmup_factor * 0.1 ** ((progress >= 0.6) + (progress >= 0.8))
        return self.learning_rate * warmup_factor * (1 + math.cos(math.pi * progress)) / 2


class GradientStepper:
    """Runs optimizer steps with gradient accumulation and clipping.

    Workers in a process group average their gradients, and must start from the same weights. `learning_rate_factors`
    multiplies the schedule's learning rate for the layers of `network` that it names. If the forward pass's `dtype` is
    float16, the loss is scaled against underflow, and a step whose gradients overflow is skipped.
    """

    def __init__(
        self,
        network: nn.Module,
        schedule: LearningRateSchedule,
        learning_rate_factors: Mapping[str, float] | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.schedule = schedule
        self.micro_batcher = MicroBatcher()
        self.trainable_parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.parameters_by_factor: dict[float, list[nn.Parameter]] = {}
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                factor = (learning_rate_factors or {}).get(name.rpartition(".")[0], 1.0)
                self.parameters_by_factor.setdefault(factor, []).append(parameter)
        groups = [{"params": parameters} for parameters in self.parameters_by_factor.values()]
        self.optimizer: torch.optim.Optimizer = (
            torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
            if schedule.optimizer == "adamw"
            else torch.optim.SGD(groups, momentum=0.9, weight_decay=1e-4, fused=True)
        )
        if schedule.optimizer != "adamw":
            # Fused SGD allocates these in its first step, and leaves them uninitialized if that step is skipped.
            for parameter in self.trainable_parameters:
                self.optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        device_type = self.trainable_parameters[0].device.type
        self.scaler = torch.GradScaler(device_type, _INITIAL_LOSS_SCALE, enabled=dtype == torch.float16)

    def run_optimizer_step(self, step: int, example_count: int, loss_function: Callable[[slice], Tensor]) -> Tensor:
        """Update the weights from a batch of `example_count` examples, and return its loss, still on the device.

        `loss_function` returns the mean loss of a slice of the batch. A batch that does not fit in memory is split into
        micro-batches, whose gradients are accumulated.
        """

        def accumulate_gradients(micro_batches: list[slice]) -> Tensor:
            self.optimizer.zero_grad()
            losses = []
            for micro_batch in micro_batches:
                loss = loss_function(micro_batch) * ((micro_batch.stop - micro_batch.start) / example_count)
                self.scaler.scale(loss).backward()
                losses.append(loss.detach())
            return torch.stack(losses).sum()

        loss = self.micro_batcher.run_in_micro_batches(example_count, accumulate_gradients)
        if distributed.is_initialized():
            self._average_gradients()
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.trainable_parameters, _MAX_GRADIENT_NORM, foreach=True)
        for group, factor in zip(self.optimizer.param_groups, self.parameters_by_factor, strict=True):
            group["lr"] = factor * self.schedule.get_learning_rate(step)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss

    def _average_gradients(self) -> None:
        """All-reduce once per step, not during the backward pass, which one worker may have to restart."""
        for parameter in self.trainable_parameters:
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        gradients = [parameter.grad for parameter in self.trainable_parameters if parameter.grad is not None]
        flat_gradients = torch.cat([gradient.flatten() for gradient in gradients]) / distributed.get_world_size()
        distributed.all_reduce(flat_gradients)
        means = flat_gradients.split([gradient.numel() for gradient in gradients])
        for gradient, mean in zip(gradients, means, strict=True):
            gradient.copy_(mean.view(gradient.shape))


@torch.no_grad()
def update_weight_average(averaged_network: nn.Module, network: nn.Module, step: int) -> None:
    """Update `averaged_network` with polynomial-decay averaging. Integer buffers are copied.

    The average covers about the last fifth of the steps, and varies less than the weights of any one step.
    """
    averages = chain(averaged_network.parameters(), averaged_network.buffers())
    tensors = chain(network.parameters(), network.buffers())
    pairs = list(zip(averages, tensors, strict=True))
    float_pairs = [pair for pair in pairs if pair[0].is_floating_point()]
    get_ema_multi_avg_fn(step / (step + 5))(*map(list, zip(*float_pairs, strict=True)), step)
    for average, tensor in pairs:
        if not average.is_floating_point():
            average.copy_(tensor)
