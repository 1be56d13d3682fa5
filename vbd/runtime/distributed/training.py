"""Training loops on Ray Train, with validation and resumption from checkpoints."""

import io
import json
import logging
import math
import os
import socket
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, Protocol, SupportsFloat, TypeVar, cast
from uuid import uuid4

import numpy as np
import ray.train
import torch
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchTrainer
from ray.train.v2.api.config import FailureConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from safetensors.torch import save
from torch import distributed
from upath import UPath

from vbd.errors import InputError, StorageError, VbdError, check_keys
from vbd.io.files import remove_path, write_file, write_json
from vbd.io.npz import read_arrays, write_arrays
from vbd.io.paths import is_local
from vbd.ml.training_history import TrainingHistory
from vbd.ml.utilization import InputWait, Stopwatch
from vbd.runtime.distributed import cluster
from vbd.runtime.distributed.cluster import build_storage_options
from vbd.runtime.distributed.resources import WorkerResources
from vbd.runtime.distributed.shards import MAX_ATTEMPTS
from vbd.runtime.environment import APPLIED_ENV_VARS, MALLOC_ENV_VARS
from vbd.runtime.progress import track_progress

Batch = TypeVar("Batch")
_CHECKPOINT_COUNT = 10
_MIN_CHECKPOINT_INTERVAL_STEPS = 50
_VALIDATION_COUNT = 10
_REPORT_INTERVAL_S = 2.0
_CACHE_BYTES_PER_CPU = 1 << 28


@dataclass(frozen=True)
class WorkerContext:
    """A worker's rank, and the resources of its training."""

    rank: int
    workers: WorkerResources
    input_stopwatch: Stopwatch = field(default_factory=Stopwatch)

    @property
    def host_cache_bytes(self) -> int:
        """The main memory that may hold decoded training data."""
        return _CACHE_BYTES_PER_CPU * max(self.workers.cpus, 1)

    def prefetch_batches(
        self, load_batch: Callable[[int], Batch], has_idle_cpus: bool = False
    ) -> Callable[[int], Batch]:
        """Wrap `load_batch` to load the following batches in threads, on a GPU or if `has_idle_cpus`.

        The returned function must be called with consecutive steps.
        """
        depth = max(self.workers.cpus, 2) if self.workers.use_gpu or has_idle_cpus else 0
        threads = ThreadPoolExecutor(max(depth, 1))
        pending_batches: deque[Future[Batch]] = deque()

        @self.input_stopwatch.measure()
        def get_batch(step: int) -> Batch:
            while len(pending_batches) <= depth:
                pending_batches.append(threads.submit(load_batch, step + len(pending_batches)))
            return pending_batches.popleft().result()

        return get_batch


class Trainable(Protocol):
    """A model under training. The weights of `export_model`, which is `network` or its average, are the result."""

    network: torch.nn.Module
    export_model: torch.nn.Module
    optimizer: torch.optim.Optimizer

    def train_step(self, step: int) -> SupportsFloat:
        """Run one optimizer step on the batch with index `step`, and return its loss, which may be on the device."""


class ValidatingTrainable(Trainable, Protocol):
    """A `Trainable` with validation data."""

    def compute_validation_loss(self) -> float:
        """Return the loss on a fixed set of held-out examples. It must not modify the network."""


@dataclass(frozen=True)
class TrainingRunSpec:
    """One training run. `key` hashes everything that the weights depend on, and Ray Train resumes the run by it.

    With `use_validation`, `make_trainable` must return a `ValidatingTrainable`, and the weights with the lowest
    validation loss are saved.
    """

    make_trainable: Callable[[WorkerContext], Trainable]
    step_count: int
    key: str
    use_validation: bool = False

    def get_result_path(self, directory: UPath) -> UPath:
        return directory / f"{self.key}.npz"

    def get_status_path(self, directory: UPath) -> UPath:
        return directory / self.key / "status.json"


def run_trainings(
    specs: Sequence[TrainingRunSpec],
    directory: UPath,
    workers: WorkerResources,
    concurrency: int,
    record_input_wait: Callable[[InputWait], None] = lambda _: None,
) -> list[UPath]:
    """Run each of `specs` that has no result in `directory` on `workers`, and return all the result paths.

    Up to `concurrency` run at a time. After a failure, no new run starts, the running ones finish, and the first
    error is raised. `record_input_wait` is called once for each run that trained.
    """
    pending = list({spec.key: spec for spec in specs if not spec.get_result_path(directory).exists()}.values())
    pending.sort(key=lambda spec: -spec.step_count)  # Longest first, so that none runs alone at the end.
    failures: list[Exception] = []

    def run_training(spec: TrainingRunSpec) -> None:
        try:
            if not failures:
                record_input_wait(_run_trainer(spec, directory, workers))
        except Exception as error:
            failures.append(error)

    if pending:
        cluster.connect()
        logging.getLogger("ray.train").setLevel(cluster.get_ray_log_level())
        # Unlike those of concurrent.futures, this pool's threads do not block the exit after Ctrl-C.
        with _monitor_progress(pending, directory), ThreadPool(concurrency) as threads:
            list(threads.imap(run_training, pending) if len(pending) > 1 else map(run_training, pending))
    if failures:
        raise failures[0]
    return [spec.get_result_path(directory) for spec in specs]


def read_training_history(result_path: UPath) -> TrainingHistory:
    """Read the training and validation losses from a result of `run_trainings`."""
    validation = read_arrays(result_path, "validation")[""]
    losses = read_arrays(result_path, "losses")[""].tolist()
    return TrainingHistory(losses, {int(step): float(loss) for step, loss in validation})


def _run_trainer(spec: TrainingRunSpec, directory: UPath, workers: WorkerResources) -> InputWait:
    status_path = spec.get_status_path(directory)
    # TorchTrainer's rendezvous port listens on every interface, which a single machine does not need.
    trainer_class = DataParallelTrainer if workers.count == 1 or is_local(directory) else TorchTrainer
    trainer = trainer_class(
        partial(_run_worker, spec, directory, workers),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers.count,
            use_gpu=workers.use_gpu,
            resources_per_worker={"CPU": workers.cpus, "GPU": workers.gpus},
        ),
        run_config=ray.train.RunConfig(  # type: ignore[call-arg]  # mypy sees the older Ray Train.
            name=spec.key,
            worker_runtime_env={"env_vars": APPLIED_ENV_VARS | MALLOC_ENV_VARS},
            **build_storage_options(directory),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
            failure_config=FailureConfig(max_failures=MAX_ATTEMPTS - 1, controller_failure_limit=MAX_ATTEMPTS),
        ),
    )
    # In the main thread, Ray Train would replace the handler for SIGINT with one that exits silently with code 1.
    controllers: list[Any] = []
    trainer._register_sigint_handler = controllers.append  # type: ignore[method-assign, union-attr]
    try:
        trainer.fit()
    except KeyboardInterrupt:
        for controller in controllers:
            controller.abort.remote()
        raise
    except ray.train.TrainingFailedError as error:
        raise VbdError(f"training failed {MAX_ATTEMPTS} times: {str(error).strip().splitlines()[-1]}") from error
    status = _read_status(status_path)
    if status.get("error"):
        remove_path(status_path)
        error_class = InputError if status["input"] else VbdError
        raise error_class(status["error"])
    remove_path(status_path.parent)
    return InputWait(*status.get("input_wait", (0, 0)))


def _run_worker(spec: TrainingRunSpec, directory: UPath, workers: WorkerResources) -> None:
    try:
        _run_training_loop(spec, directory, workers)
    except VbdError as error:
        if workers.count > 1:
            raise  # The others wait for this worker's gradients, and only a failure stops them.
        write_json(spec.get_status_path(directory), {"error": str(error), "input": isinstance(error, InputError)})


def _init_loopback_process_group(rank: int, workers: WorkerResources) -> None:
    """Initialize `torch.distributed` on loopback, with a new rendezvous file for each attempt."""
    for library in ("GLOO", "NCCL"):
        os.environ.setdefault(f"{library}_SOCKET_IFNAME", socket.if_nameindex()[0][1])
    init_method = f"file://{tempfile.gettempdir()}/vbd-{broadcast_from_rank_zero(uuid4().hex)}"
    backend = "nccl" if workers.use_gpu else "gloo"
    distributed.init_process_group(backend, init_method, rank=rank, world_size=workers.count)


def _run_training_loop(spec: TrainingRunSpec, directory: UPath, workers: WorkerResources) -> None:
    rank = ray.train.get_context().get_world_rank()
    is_rank_zero = rank == 0
    if workers.count > 1 and not distributed.is_initialized():
        _init_loopback_process_group(rank, workers)
    torch.set_num_threads(max(workers.cpus, 1))
    context = WorkerContext(rank, workers)
    trainable = spec.make_trainable(context)
    step_count = spec.step_count
    state: dict[str, Any] = {"losses": [], "validation": {}, "best": None}
    checkpoint = ray.train.get_checkpoint()
    if checkpoint:
        with checkpoint.as_directory() as checkpoint_directory:
            state_path = Path(checkpoint_directory, "state.pt")
            saved_state = torch.load(state_path, "cpu", weights_only=True)
        check_keys(state_path, saved_state, ["losses", "network", "optimizer"], optional=["validation", "best", "kept"])
        state |= saved_state
        trainable.export_model.load_state_dict(state.pop("kept", state["network"]))
        trainable.network.load_state_dict(state.pop("network"))
        trainable.optimizer.load_state_dict(state.pop("optimizer"))
    losses = state["losses"]
    history = TrainingHistory(losses, state["validation"])
    validation_steps: set[int] = set()
    if spec.use_validation:
        validation_steps = {
            math.ceil(step_count * index / _VALIDATION_COUNT) for index in range(1, _VALIDATION_COUNT + 1)
        }
    checkpoint_interval = max(step_count // _CHECKPOINT_COUNT, _MIN_CHECKPOINT_INTERVAL_STEPS)
    start_time = time.perf_counter()
    input_wait_s = 0.0
    while len(losses) < step_count:
        next_checkpoint = (len(losses) // checkpoint_interval + 1) * checkpoint_interval
        stop_step = min(step for step in (step_count, next_checkpoint, *validation_steps) if step > len(losses))
        losses += _run_steps(trainable, range(len(losses), stop_step))
        if is_rank_zero and len(losses) in validation_steps:
            history.validation_losses[len(losses)] = cast(ValidatingTrainable, trainable).compute_validation_loss()
            if history.best_step == len(losses):
                state["best"] = _copy_state_dict(trainable)
        if is_rank_zero:
            input_wait_s += context.input_stopwatch.pop_seconds()
            input_wait = InputWait(input_wait_s, time.perf_counter() - start_time)
            write_json(spec.get_status_path(directory), {"step": len(losses), "input_wait": input_wait})
        if len(losses) == next_checkpoint < step_count:
            _save_checkpoint(trainable, state, is_rank_zero)
    if is_rank_zero:
        weights = np.frombuffer(save(state["best"] or _copy_state_dict(trainable)), np.uint8)
        validation = np.array(list(history.validation_losses.items())).reshape(-1, 2)
        arrays = {"weights": weights, "losses": np.array(losses), "validation": validation}
        write_arrays(spec.get_result_path(directory), arrays)


def _run_steps(trainable: Trainable, steps: range) -> list[float]:
    """Run the first of `steps` that fit in `_REPORT_INTERVAL_S`, and return their losses.

    Reading a loss waits for the device, so they are read together. Raises `VbdError` if one is not finite.
    """
    deadline = time.monotonic() + _REPORT_INTERVAL_S
    device_losses = []
    for step in steps:
        device_losses.append(trainable.train_step(step))
        if time.monotonic() > deadline:
            break
    losses = list(map(float, device_losses))
    for step, loss in zip(steps, losses, strict=False):
        if not math.isfinite(loss):
            raise VbdError(f"training diverged at step {step}; lower --learning-rate")
    return losses


def _copy_state_dict(trainable: Trainable) -> dict[str, torch.Tensor]:
    named_tensors = trainable.export_model.state_dict().items()
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in named_tensors}


def _save_checkpoint(trainable: Trainable, state: dict[str, Any], is_rank_zero: bool) -> None:
    with tempfile.TemporaryDirectory() as directory:
        if is_rank_zero:
            state_dicts = {
                "network": trainable.network.state_dict(),
                "kept": trainable.export_model.state_dict(),
                "optimizer": trainable.optimizer.state_dict(),
            }
            buffer = io.BytesIO()
            torch.save(state | state_dicts, buffer)
            write_file(UPath(directory, "state.pt"), buffer.getvalue())  # Unlike torch.save, it reports a full disk.
        checkpoint = ray.train.Checkpoint.from_directory(directory) if is_rank_zero else None
        ray.train.report({"loss": state["losses"][-1]}, checkpoint)


def _read_status(status_path: UPath) -> dict[str, Any]:
    with suppress(OSError):
        return dict(json.loads(status_path.fs.cat_file(status_path.path)))
    return {}


@contextmanager
def _monitor_progress(specs: Sequence[TrainingRunSpec], directory: UPath) -> Iterator[None]:
    """Show the progress that the rank-zero workers write to their status files."""
    stop_event = threading.Event()

    def read_completed_steps(spec: TrainingRunSpec) -> int:
        if spec.get_result_path(directory).exists():
            return spec.step_count
        return int(_read_status(spec.get_status_path(directory)).get("step", 0))

    def poll_progress() -> None:
        total_steps = sum(spec.step_count for spec in specs)
        with track_progress("Training", total_steps) as report_progress, suppress(StorageError):
            while True:
                is_stopped = stop_event.wait(1)
                completed_steps = sum(map(read_completed_steps, specs))
                if completed_steps:
                    report_progress(completed_steps)
                if is_stopped:
                    return

    thread = threading.Thread(target=poll_progress, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
