"""Running shards on an executor, with retries and a content-addressed cache of their results."""

import logging
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from threading import Condition
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import cloudpickle  # type: ignore[import-untyped]
from cachetools import cached
from upath import UPath

from vbd.errors import InvalidFileError, Skipped, StorageError
from vbd.io.files import map_concurrently, remove_path, write_file
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import ArrayDict, has_intact_arrays, serialize_arrays
from vbd.io.paths import list_stems
from vbd.io.remote.endpoints import set_worker_count
from vbd.ml.utilization import NETWORK_STOPWATCH, InputWait, Stopwatch
from vbd.redaction import redact
from vbd.runtime.distributed import cluster
from vbd.runtime.distributed.resources import WorkerResources
from vbd.runtime.environment import raise_gc_threshold
from vbd.runtime.progress import track_progress

Task = TypeVar("Task")
ExecutorName = Literal["auto", "ray", "local"]
MAX_ATTEMPTS = 3
INCOMPLETE_KEY = "incomplete"
"""A worker adds an array with this key, of any value, to a result for which some input could not be read.

The running job receives that result, but no later run reuses it: it is stored as `KEY.incomplete-HASH.npz`, never
as `KEY.npz`. HASH covers the content, so a result file's stem remains a valid cache key for work derived from it.
"""
_INCOMPLETE_INFIX = ".incomplete-"


@dataclass(frozen=True)
class Shard(Generic[Task]):
    """One unit of parallel work.

    `key` hashes everything that the result depends on. `input` and `part_name` identify the shard in messages.
    """

    input: str
    part_name: str
    key: str
    task: Task

    def get_result_path(self, directory: UPath) -> UPath:
        return directory / f"{self.key}.npz"


@dataclass(frozen=True)
class ShardRunResult(Generic[Task]):
    """The outcome of `run_shards`. Each planned shard is in `finished_shards`, in planned order, or in `skipped`.

    `result_files` maps the key of each finished shard to its file. `has_crashed` is true if a shard was skipped for
    a reason other than invalid input. `input_waits` is empty if no network ran.
    """

    finished_shards: list[Shard[Task]]
    result_files: dict[str, UPath]
    reused_count: int
    skipped: list[Skipped]
    has_crashed: bool
    input_waits: list[InputWait]


class _ShardFailure(NamedTuple):
    reason: str
    is_crash: bool


def run_shards(
    title: str,
    shards: Sequence[Shard[Task]],
    make_worker: Callable[[WorkerResources], Callable[[Task], ArrayDict]],
    directory: UPath,
    workers: WorkerResources,
    executor: ExecutorName = "auto",
) -> ShardRunResult[Task]:
    """Run the `shards` that have no intact result in `directory`, and store each result as it finishes.

    `make_worker` runs once in each worker process, and receives a `count` that is at least the number of workers.
    An `InvalidFileError` skips its shard, a `StorageError` is raised, and other failures are retried.
    """
    previous_stems = list_stems(directory, ".npz")
    previous_stems -= _remove_damaged_results(directory, previous_stems & {shard.key for shard in shards})
    result_files = {shard.key: shard.get_result_path(directory) for shard in shards if shard.key in previous_stems}
    reused_count = sum(shard.key in result_files for shard in shards)
    failures: dict[str, _ShardFailure] = {}
    input_waits = []
    with track_progress(title, len(shards)) as report_progress:
        # Until Ray detects a dead node, its workers accept shards and exhaust their attempts within seconds.
        # Those shards are dispatched again to new workers, until a round makes no progress.
        for round_index in count():
            pending_by_key = {
                shard.key: shard for shard in shards if shard.key not in result_files and shard.key not in failures
            }
            pending = list(pending_by_key.values())
            if not round_index:
                report_progress(len(shards) - len(pending))
            report_count = 0
            # With few shards, a worker that took two would leave another idle. After a worker's death, each shard runs
            # alone, so that a fatal one does not fail another.
            can_overlap = not round_index and len(pending) >= workers.shard_concurrency * workers.count
            concurrency = workers.shard_concurrency if can_overlap else 1
            with closing(_dispatch_shards(pending, make_worker, directory, workers, executor, concurrency)) as reports:
                for report_count, report in enumerate(reports, 1):
                    input_waits.append(InputWait(report["waiting_s"], report["total_s"]))
                    if report["error_kind"] == "storage":
                        raise StorageError(report["reason"])
                    if report["error_kind"]:
                        is_crash = report["error_kind"] == "crash"
                        failures[report["key"]] = _ShardFailure(report["reason"], is_crash)
                    else:
                        result_files[report["key"]] = directory / f"{report['stem']}.npz"
                    report_progress(len(shards) - len(pending) + report_count)
            # A worker can die after it stored a result and before it reported that result.
            stored_stems = list_stems(directory, ".npz")
            result_files |= {
                shard.key: shard.get_result_path(directory) for shard in pending if shard.key in stored_stems
            }
            if report_count == len(pending) or (round_index and not report_count):
                break
    _remove_superseded_results(directory, previous_stems, result_files)
    worker_death = _ShardFailure("its worker died every time, perhaps for lack of memory", is_crash=True)
    failed = [(shard, failures.get(shard.key, worker_death)) for shard in shards if shard.key not in result_files]
    skipped = [
        Skipped(shard.input, f"{shard.part_name}: {failure.reason}" if shard.part_name else failure.reason)
        for shard, failure in failed
    ]
    return ShardRunResult(
        finished_shards=[shard for shard in shards if shard.key in result_files],
        result_files=result_files,
        reused_count=reused_count,
        skipped=skipped,
        has_crashed=any(failure.is_crash for _, failure in failed),
        input_waits=input_waits if any(wait.waiting_s < wait.total_s for wait in input_waits) else [],
    )


def needs_ray(executor: ExecutorName, workers: WorkerResources) -> bool:
    """Return whether a stage on `workers` runs on Ray Data, and not in child processes of the driver."""
    if workers.use_gpu or executor == "ray":
        return True
    return executor == "auto" and (workers.count > 1 or cluster.is_external())


def _remove_damaged_results(directory: UPath, stems: set[str]) -> set[str]:
    """Delete the damaged files among `stems`, so that their shards run again, and return their stems."""
    paths = [directory / f"{stem}.npz" for stem in stems]
    is_intact = map_concurrently(has_intact_arrays, paths)
    damaged_paths = [path for path, intact in zip(paths, is_intact, strict=True) if not intact]
    map_concurrently(remove_path, damaged_paths)
    return {path.stem for path in damaged_paths}


def _remove_superseded_results(directory: UPath, previous_stems: set[str], files: dict[str, UPath]) -> None:
    """Delete the incomplete results of earlier runs whose shards now have another file in `files`."""
    for stem in previous_stems:
        key, infix, _ = stem.partition(_INCOMPLETE_INFIX)
        if infix and key in files and files[key].stem != stem:
            remove_path(directory / f"{stem}.npz")


def _dispatch_shards(
    shards: Sequence[Shard[Task]],
    make_worker: Callable[[WorkerResources], Any],
    directory: UPath,
    workers: WorkerResources,
    executor: ExecutorName,
    concurrency: int,
) -> Generator[dict[str, Any], None, None]:
    """Yield the report of each shard whose worker survived it."""
    if not shards:
        return
    workers = replace(workers, count=min(workers.count, len(shards)))
    make_runner = partial(_ShardRunner, make_worker, directory, workers)
    pickled_shards = [cloudpickle.dumps(shard) for shard in shards]
    if needs_ray(executor, workers):
        cluster.connect()
        from vbd.runtime.distributed import ray_executor

        yield from ray_executor.map_shards(make_runner, pickled_shards, workers, MAX_ATTEMPTS, concurrency)
    else:
        from vbd.runtime.distributed import local_executor

        yield from local_executor.map_shards(make_runner, pickled_shards, workers, MAX_ATTEMPTS)


class _ShardRunner:
    """Runs shards in a worker process, and returns a report with the result's stem or the error for each."""

    def __init__(
        self, make_worker: Callable[[WorkerResources], Any], directory: UPath, workers: WorkerResources
    ) -> None:
        raise_gc_threshold()
        set_worker_count(workers.count)  # A worker retries through an outage, even on its first request.
        self.directory = directory
        self.stopwatch = Stopwatch()
        # Created on first use, so that an error there is reported as a shard's failure and restarts no actor.
        self.get_worker = cached({}, condition=Condition())(lambda: make_worker(workers))

    def __call__(self, pickled_shard: bytes) -> dict[str, Any]:
        shard = cloudpickle.loads(pickled_shard)
        stem, error_kind, reason = self._run_with_retries(shard)
        total_s = self.stopwatch.pop_seconds()
        timing = InputWait(total_s - NETWORK_STOPWATCH.pop_seconds(), total_s)
        return {"key": shard.key, "stem": stem, "error_kind": error_kind, "reason": reason} | timing._asdict()

    def _store_result(self, shard: Shard[Any], arrays: ArrayDict) -> str:
        """Write `arrays` atomically and return the stem of the file."""
        data = serialize_arrays(arrays)
        stem = f"{shard.key}{_INCOMPLETE_INFIX}{compute_cache_key(data)}" if INCOMPLETE_KEY in arrays else shard.key
        write_file(self.directory / f"{stem}.npz", data)
        return stem

    def _run_with_retries(self, shard: Shard[Any]) -> tuple[str, str, str]:
        """Return the result's stem, the error kind and the reason. Those that do not apply are empty."""
        for _ in range(MAX_ATTEMPTS):
            try:
                worker = self.get_worker()
                with self.stopwatch.measure():
                    return self._store_result(shard, worker(shard.task)), "", ""
            except StorageError as error:
                return "", "storage", str(error)
            except InvalidFileError as error:
                return "", "input", error.skipped.reason if error.skipped.input == shard.input else str(error)
            except Exception as error:
                logging.getLogger(__name__).error(redact(f"{shard.input}, {shard.part_name}: {traceback.format_exc()}"))
                reason = f"failed {MAX_ATTEMPTS} times with {type(error).__name__}: {error}"
        return "", "crash", reason
