"""The satellite network: map blocks and training steps, beside the bare ResNet on tensors that are on the device."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch

from benchmarks.gpu.measuring import CPU, measure_rate, measure_relative_error
from vbd.ml.optimization import LearningRateSchedule
from vbd.satellite.bands import BANDS
from vbd.satellite.data.batch_sampler import BatchSampler, BatchSamplerConfig, TrainingCatches
from vbd.satellite.modeling.config import ModelConfig
from vbd.satellite.modeling.network import TemporalResNet
from vbd.satellite.modeling.predictor import Predictor
from vbd.satellite.modeling.train_step import TrainStep
from vbd.satellite.patch_spec import PatchSpec

CONFIG = ModelConfig(PatchSpec("L1C", BANDS, 20, 224, 32, "real", "slots", "mask"), "all", "mean")
SCHEDULE = LearningRateSchedule("adamw", 1e-4, 10_000)
MAX_VALUE = 3000


def generate_pixels(side_px, seed=0):
    return np.random.default_rng(seed).integers(1, MAX_VALUE, (len(BANDS), side_px, side_px), np.uint16)


def build_network(device):
    network = TemporalResNet(CONFIG, device)
    network.bounds[1] = MAX_VALUE
    return network


def build_sampler(device, batch_size):
    """Return a sampler of `batch_size` catches, two of each position, which share four of their five views."""
    indices = np.arange(batch_size)
    keys = (6 * (indices // 2) + indices % 2)[:, None] + np.arange(5)
    return BatchSampler(
        TrainingCatches(keys.astype(str), indices // 2, indices % 2 == 0),
        lambda key: generate_pixels(CONFIG.patch_spec.patch_px, int(key)),
        CONFIG.patch_spec,
        BatchSamplerConfig(batch_size, 2, 5, 3, 0),
        device,
        cache_bytes=1 << 30,
    )


def measure_errors(device):
    def compute_features(target):
        predictor = Predictor(CONFIG, build_network(CPU).state_dict(), target)
        return predictor.extract_window_features(generate_pixels(768)[None])[0]

    def compute_losses(target):
        train_step = TrainStep(build_network(target), SCHEDULE, 1.0)
        sampler = build_sampler(target, 2)
        return torch.stack([train_step.step(step, sampler.build_batch(step)) for step in (500, 501)])

    return {
        "Satellite features": measure_relative_error(compute_features, device),
        "Satellite training losses": measure_relative_error(compute_losses, device),
    }


def generate_inputs(device, shape):
    return torch.randn(shape).to(device.torch_device, device.dtype, memory_format=torch.channels_last)


def measure_rates(device, is_small):
    side_px = 1024 if is_small else 5632
    block = generate_pixels(side_px)[None]
    predictor = Predictor(CONFIG, build_network(CPU).state_dict(), device)
    rate = measure_rate(lambda _: predictor.extract_window_features(block), 2) * side_px**2 / 1e6
    inputs = generate_inputs(device, (1 if is_small else 16, len(BANDS), 1024, 1024))
    bare_rate = measure_rate(lambda _: predictor.network.body(inputs)) * inputs[:, 0].numel() / 1e6
    yield "Satellite map", "Mpx/s", rate, "the bare network", bare_rate

    train_step = TrainStep(build_network(device), SCHEDULE, 1.0)
    sampler = build_sampler(device, 2 if is_small else 16)
    with ThreadPoolExecutor(1) as executor:
        pending_batches = [executor.submit(sampler.build_batch, 0)]

        def run_step(step):
            pending_batches.append(executor.submit(sampler.build_batch, step + 1))
            train_step.step(step, pending_batches.pop(0).result())

        rate = measure_rate(run_step)
    body = build_network(device).body
    optimizer = torch.optim.AdamW(body.parameters(), fused=True)
    inputs = generate_inputs(device, sampler.build_batch(0).pixels.shape)
    bare_rate = measure_rate(partial(run_bare_step, device, body, optimizer, inputs))
    yield "Satellite training", "steps/s", rate, "the bare network", bare_rate


def run_bare_step(device, body, optimizer, inputs, _):
    optimizer.zero_grad()
    with device.autocast():
        loss = body(inputs).float().mean()
    loss.backward()
    optimizer.step()
