"""The models that a worker keeps loaded from one shard to the next."""

from collections.abc import Callable, Hashable
from threading import Condition
from typing import TypeVar

from cachetools import LRUCache, cached

from vbd.ml.utilization import NETWORK_STOPWATCH
from vbd.runtime.distributed.resources import WorkerResources

Reference = TypeVar("Reference")
Model = TypeVar("Model")


def cache_models(
    load_model: Callable[[Reference], Model],
    workers: WorkerResources,
    get_key: Callable[[Reference], Hashable] = lambda reference: reference,
) -> Callable[[Reference], Model]:
    """Wrap `load_model` to keep a model for each concurrent shard. Threads that need the same model load it once."""
    return cached(LRUCache(workers.shard_concurrency), get_key, condition=Condition())(
        NETWORK_STOPWATCH.measure()(load_model)
    )
