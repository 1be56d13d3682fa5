"""The satellite network's implementation of `Trainable`, which Ray Train's workers run."""

from functools import partial

import cv2
import torch
from safetensors.torch import load
from upath import UPath

from vbd.io.paths import is_local
from vbd.ml.device import Device
from vbd.runtime.distributed.training import WorkerContext
from vbd.satellite.data.batch_sampler import BatchSampler, TrainingCatches
from vbd.satellite.data.dataset import PatchStore
from vbd.satellite.modeling.network import TemporalResNet
from vbd.satellite.modeling.train_step import ClassifierTrainingConfig, TrainStep, fit_input_bounds

_GPU_CACHE_FRACTION = 0.25
"""The fraction of a worker's GPU memory that holds decoded patches."""


class SatelliteTrainable:
    """One worker's network, optimizer and batches. All workers initialize the network with the same seed."""

    def __init__(
        self,
        config: ClassifierTrainingConfig,
        initial_weights_path: UPath,
        store: PatchStore,
        examples: TrainingCatches,
        context: WorkerContext,
    ) -> None:
        cv2.setNumThreads(1)
        self.seed = (config.sampler_config.seed, context.rank)
        torch.manual_seed(config.sampler_config.seed)
        device = Device.select_device(use_gpu=context.workers.use_gpu, precision=config.precision)
        network = TemporalResNet(config.model_config, device, config.dropout)
        network.load_state_dict(load(initial_weights_path.read_bytes()), strict=False)
        cache_bytes = context.host_cache_bytes
        if device.torch_device.type == "cuda":
            gpu_bytes = torch.cuda.get_device_properties(device.torch_device).total_memory
            cache_bytes = int(_GPU_CACHE_FRACTION * context.workers.gpu_share * gpu_bytes)
        patch_spec = config.model_config.patch_spec
        sampler = BatchSampler(examples, store, patch_spec, config.sampler_config, device, cache_bytes)
        fit_input_bounds(network, map(store, sampler.sample_patch_keys()))
        self.network: torch.nn.Module = network
        self.export_model: torch.nn.Module = network
        self.step_runner = TrainStep(network, config.schedule, config.positive_weight)
        self.optimizer = self.step_runner.optimizer
        build_batch = partial(sampler.build_batch, rank=context.rank, worker_count=context.workers.count)
        self.get_batch = context.prefetch_batches(build_batch, has_idle_cpus=not is_local(store.directory))

    def train_step(self, step: int) -> torch.Tensor:
        """Run one step and return its loss. Seeding each step makes a resumed run reproduce the dropout masks."""
        torch.manual_seed(hash((*self.seed, step)))
        return self.step_runner.step(step, self.get_batch(step))
