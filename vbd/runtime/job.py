"""The lifecycle of a job: its output directory, workers, MLflow run and summary."""

import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
from upath import UPath

from vbd.errors import InputError, Skipped, VbdError, build_no_input_error
from vbd.io.files import remove_path, write_file, write_files
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import ArrayDict, serialize_arrays
from vbd.ml.utilization import InputWait
from vbd.redaction import redact
from vbd.runtime import mlflow_registry
from vbd.runtime.distributed import cluster, resources
from vbd.runtime.distributed.gpu_discovery import find_usable_gpus
from vbd.runtime.distributed.resources import DeviceName, WorkerResources
from vbd.runtime.distributed.shards import ExecutorName, Shard, Task, run_shards
from vbd.runtime.environment import get_cluster_address
from vbd.runtime.lock import lock_directory
from vbd.runtime.mlflow_tracking import MlflowRun, start_run
from vbd.runtime.output_directory import check_output_directory, write_job_marker
from vbd.runtime.progress import log_status
from vbd.runtime.provenance import get_provenance_tags
from vbd.runtime.staging_directory import BACKUP_DIRECTORY, SUMMARY_FILENAME, StagingDirectory
from vbd.runtime.summary import Summary

if TYPE_CHECKING:
    from vbd.runtime.distributed.training import TrainingRunSpec

_MAX_BACKUP_NOTES = 10


@dataclass(frozen=True)
class Job:
    """A running job, created by `start_job`.

    Results are written to `staging_directory`. `post_commit_callbacks` run after they have replaced the results in
    `output_directory`. With `can_share_gpus`, small trainings divide the GPUs of `workers`.
    """

    output_directory: UPath
    staging_directory: StagingDirectory
    workers: WorkerResources
    max_workers: int | None
    run: MlflowRun
    summary: Summary
    post_commit_callbacks: list[Callable[[], None]] = field(default_factory=list)
    executor: ExecutorName = "auto"
    can_share_gpus: bool = False
    input_waits: defaultdict[str, list[InputWait]] = field(default_factory=lambda: defaultdict(list))

    @property
    def work_directory(self) -> UPath:
        """The cache of intermediate results that a rerun may reuse."""
        return self.output_directory / "work"

    @contextmanager
    def time_stage(self, name: str) -> Iterator[None]:
        """Record the duration of the block as `summary.seconds[name]`."""
        start_time = time.perf_counter()
        yield
        self.summary.seconds[name] = round(time.perf_counter() - start_time, 2)

    def run_shards(
        self,
        stage: str,
        shards: Sequence[Shard[Task]],
        make_worker: Callable[[WorkerResources], Callable[[Task], ArrayDict]],
        workers: WorkerResources | None = None,
    ) -> list[tuple[Shard[Task], UPath]]:
        """Run `shards`, and return each finished shard with its result file. The others are recorded as skipped.

        If none finishes, raises `VbdError` after a crash, and otherwise `InputError`.
        """
        directory = self.work_directory / stage
        workers = workers or self.workers
        with self.time_stage(stage):
            result = run_shards(stage.capitalize(), shards, make_worker, directory, workers, self.executor)
        if not result.finished_shards:
            if result.has_crashed:
                raise VbdError(result.skipped[0])
            raise build_no_input_error("input", result.skipped)
        self.summary.skipped += dict.fromkeys(result.skipped)
        self.input_waits[stage] += result.input_waits
        self.summary.shards["total"] += len(shards)
        self.summary.shards["reused"] += result.reused_count
        return [(shard, result.result_files[shard.key]) for shard in result.finished_shards]

    def allocate_workers(self, run_count: int, workers_per_run: int, memory_gb: float) -> tuple[WorkerResources, int]:
        """Return the workers of one training and the number of concurrent trainings, within `max_workers`."""
        _check_local_executor(self.executor, "a training")
        cluster.connect()
        limit = self.max_workers or 1 << 30
        workers = self.workers
        if workers.use_gpu and self.can_share_gpus and workers_per_run == 1:
            workers = resources.share_gpus(workers, min(run_count, limit), memory_gb)
        workers, concurrency = resources.allocate_workers(workers, run_count, min(workers_per_run, limit), memory_gb)
        return workers, min(concurrency, limit // workers.count)

    def run_trainings(
        self, specs: Sequence["TrainingRunSpec"], workers: WorkerResources, concurrency: int
    ) -> list[UPath]:
        """Run `specs` with a result of `allocate_workers`, and return their result files."""
        from vbd.runtime.distributed.training import run_trainings  # It imports Ray Train and torch.

        directory = self.work_directory / "training"
        return run_trainings(specs, directory, workers, concurrency, self.input_waits["training"].append)

    def stage_file(self, data: bytes, key: str | None = None) -> UPath:
        """Write `data` to a temporary file that every worker can read. Its name is `key`, or else a content hash."""
        path = self.staging_directory.path.parent / "lent" / (key or compute_cache_key(data))
        write_file(path, data)
        return path

    def stage_weights(self, weights: bytes) -> UPath:
        """Stage `weights` in the format of a training's result, which `read_npz_weights` reads."""
        data = serialize_arrays({"weights": np.frombuffer(weights, np.uint8)})
        return self.stage_file(data, compute_cache_key(weights))

    def publish_file(self, name: str, data: bytes) -> None:
        """Write a result, and keep a copy with the MLflow run if `vbd.runtime.mlflow_privacy` allows that."""
        write_file(self.staging_directory / name, data)
        self.run.log_file(name, data)

    def publish_model(
        self,
        name: str,
        files: Mapping[str, bytes],
        entry_script: Path,
        signature: Any,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """Write `model/`, and add it to the registry as a version of `name` with `tags`."""
        write_files({self.staging_directory / "model" / filename: data for filename, data in files.items()})
        with self.time_stage("registering"):
            uri = self.run.send_request(mlflow_registry.register_model, name, files, entry_script, signature, tags)
        self.summary.model = uri or str(self.output_directory / "model")


@dataclass(frozen=True)
class JobRequest:
    """The parameters of `start_job`.

    `start_time` is a value of `time.perf_counter`. `metric_prefix` precedes each metric's name in MLflow. A job whose
    `device` is None runs no shards. `owner_command` is set if the job updates the output directory of another command.
    """

    command: str
    output_directory: UPath
    settings: dict[str, Any]
    device: DeviceName | None
    max_workers: int | None
    start_time: float
    metric_prefix: str = ""
    gpu_share: float | None = None
    executor: ExecutorName = "auto"
    owner_command: str | None = None

    @property
    def log_locations(self) -> bool:
        return self.settings.get("log_locations") is True


@contextmanager
def start_job(request: JobRequest, inputs: Sequence[UPath], skipped: Sequence[Skipped]) -> Iterator[Job]:
    """Lock the output directory, start an MLflow run and yield the job. Call it after validating the inputs.

    The staged results are committed if the block raises nothing. If logging to MLflow failed, `VbdError` is raised
    after the commit.
    """
    plan_end_time = time.perf_counter()
    output_directory = request.output_directory
    owner_command = request.owner_command or request.command
    check_output_directory(output_directory, owner_command)
    workers = _plan_workers(request, inputs)
    with (
        lock_directory(output_directory) as confirm_lock,
        start_run(
            request.command,
            check_output_directory(output_directory, owner_command),  # Again, now that the lock is held.
            get_provenance_tags(),
            request.log_locations,
        ) as run,
        _handle_sigterm(run),
        _create_scratch_directory(output_directory) as scratch_directory,
    ):
        write_job_marker(output_directory, owner_command, run.id)
        log_status(f"Started `vbd {request.command}` as MLflow run {run.id}")
        run.log_settings(request.settings)
        summary = Summary(request.command, str(output_directory), request.settings, run.id, skipped=list(skipped))
        summary.seconds |= {
            "plan": round(plan_end_time - request.start_time, 2),
            "start": round(time.perf_counter() - plan_end_time, 2),
        }
        job = Job(
            output_directory,
            StagingDirectory(scratch_directory / "draft"),
            workers,
            request.max_workers,
            run,
            summary,
            executor=request.executor,
            can_share_gpus=request.gpu_share is None,
        )
        yield job
        _log_summary(job, request)
        confirm_lock()
        job.staging_directory.commit(output_directory, partial(_finalize_summary, summary))
        for callback in job.post_commit_callbacks:
            callback()
    if run.errors:
        raise VbdError(f"the results in {output_directory} are complete, but {_format_logging_error(run)}")


def _plan_workers(request: JobRequest, inputs: Sequence[UPath]) -> WorkerResources:
    """Join the cluster if there is one. Otherwise Ray starts only when a stage needs it."""
    if not request.device:
        return WorkerResources(0, 0, use_gpu=False)
    if request.executor != "local":
        if request.executor == "ray" or cluster.is_external():
            cluster.connect()
        resources.require_shared_storage([request.output_directory, *inputs])
    if request.device != "cpu" and not get_cluster_address():
        for reason in find_usable_gpus().reasons:
            log_status(reason[0].upper() + reason[1:])
    workers = resources.plan_workers(request.device, request.max_workers, request.gpu_share)
    if workers.use_gpu and request.executor == "local":
        _check_local_executor(request.executor, "work on a GPU")
        log_status("Work on a GPU runs on Ray despite --executor local; add --device cpu to run without Ray")
    return workers


def _check_local_executor(executor: ExecutorName, workload_name: str) -> None:
    if executor == "local" and cluster.is_external():
        raise InputError(
            f"--executor local keeps the job off the Ray cluster, but {workload_name} needs Ray; "
            "use --executor auto, or unset RAY_ADDRESS"
        )


def _log_summary(job: Job, request: JobRequest) -> None:
    run = job.run
    summary = job.summary
    summary.status = "partial" if summary.skipped else "complete"
    summary.seconds["total"] = round(time.perf_counter() - request.start_time, 2)
    for stage, waits in job.input_waits.items():
        if total_s := sum(wait.total_s for wait in waits):
            summary.input_wait[stage] = round(sum(wait.waiting_s for wait in waits) / total_s, 3)
    run.log_metrics(summary.metrics, request.metric_prefix)
    run.log_metrics({"seconds": summary.seconds, "input_wait": summary.input_wait, "skipped": len(summary.skipped)})
    run.log_tags({"status": summary.status} | ({"model": summary.model} if summary.model else {}))
    run.log_summary(SUMMARY_FILENAME, asdict(summary))
    if run.errors:
        summary.notes.append(_format_logging_error(run))


def _finalize_summary(summary: Summary, backups: Mapping[str, str]) -> object:
    """Add notes on the `backups` of edited files to `summary`, and return its content for the JSON file."""
    if len(backups) > _MAX_BACKUP_NOTES:
        summary.notes.append(f"{len(backups)} files may have been edited, and are kept in {BACKUP_DIRECTORY}/")
    else:
        summary.notes += [f"{name} may have been edited, and is kept as {backups[name]}" for name in sorted(backups)]
    return redact(asdict(summary))


def _format_logging_error(run: MlflowRun) -> str:
    return f"MLflow did not record the whole run ({run.errors[0]}); run the job again to log it"


@contextmanager
def _create_scratch_directory(output_directory: UPath) -> Iterator[UPath]:
    """Yield a temporary directory for this job, after removing any that a killed job left."""
    remove_path(output_directory / "work" / "scratch")
    scratch_directory = output_directory / "work" / "scratch" / uuid4().hex[:8]
    try:
        yield scratch_directory
    finally:
        with suppress(VbdError, OSError):
            remove_path(scratch_directory)


@contextmanager
def _handle_sigterm(run: MlflowRun) -> Iterator[None]:
    """Mark `run` as killed on SIGTERM. `ray job stop` sends SIGKILL 3 s later, possibly before the stack unwinds."""

    def handle_signal(signal_number: int, _: object) -> None:
        threading.Thread(target=run.terminate, args=["KILLED"]).start()
        raise SystemExit(128 + signal_number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, handle_signal)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
