"""Dispatching shards to a pool of actors with Ray Data."""

import logging
import warnings
from collections.abc import Callable, Generator, Sequence
from typing import Any

import ray.data

from vbd.runtime.distributed.cluster import get_ray_log_level
from vbd.runtime.distributed.resources import WorkerResources
from vbd.runtime.environment import APPLIED_ENV_VARS, MALLOC_ENV_VARS

_MAX_BLOCKS = 1000
"""Each block costs driver memory and several remote calls. Above this count, a block holds several shards."""


class _Actor:
    """The callable class that Ray Data instantiates in each actor. Its name appears in Ray's task names."""

    def __init__(self, make_runner: Callable[[], Callable[[bytes], dict[str, Any]]]) -> None:
        self.runner = make_runner()

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        return self.runner(row["shard"])


def map_shards(
    make_runner: Callable[[], Callable[[bytes], dict[str, Any]]],
    pickled_shards: Sequence[bytes],
    workers: WorkerResources,
    max_attempts: int,
    concurrency: int = 1,
) -> Generator[dict[str, Any], None, None]:
    """Yield each shard's report as it finishes. A block whose actor dies `max_attempts` times has no reports.

    An actor runs `concurrency` blocks at once, and its death uses an attempt of each. None waits in its queue.
    """
    logging.getLogger("ray.data").setLevel(get_ray_log_level())
    # Ray has no other way to bound retries, which is why its version is capped.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    rows = [{"shard": shard} for shard in pickled_shards]
    dataset = ray.data.from_items(rows, override_num_blocks=min(len(rows), _MAX_BLOCKS))
    context = dataset.context
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.max_errored_blocks = len(rows)
    context.execution_no_progress_timeout_s = 24 * 3600
    yield from dataset.map(
        _Actor,
        fn_constructor_args=(make_runner,),
        compute=ray.data.ActorPoolStrategy(
            size=workers.count,
            max_tasks_in_flight_per_actor=concurrency,
            max_concurrent_calls_per_actor=concurrency,
            enable_true_multi_threading=concurrency > 1,
        ),
        num_cpus=workers.cpus,
        num_gpus=workers.gpus,
        max_task_retries=max_attempts - 1,
        runtime_env={"env_vars": APPLIED_ENV_VARS | MALLOC_ENV_VARS},
    ).iter_rows()
