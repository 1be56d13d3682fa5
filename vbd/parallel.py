"""Running a large amount of pure-Python work of the driver on several cores."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed

Result = TypeVar("Result")
_MAX_PROCESS_COUNT = 8
_MIN_PARALLEL_SITE_COUNT = 3000
"""Fewer sites take less time than the imports of a new process."""


def map_in_processes(
    function: Callable[..., Result], arguments: Iterable[tuple[Any, ...]], site_count: int
) -> Iterator[Result]:
    """Yield the result of `function` for each tuple of `arguments`, in order.

    The processes start at once, and work while the caller does. With few sites in all, or with one core, each call
    runs in this process when its result is read.
    """
    process_count = min(cpu_count(), _MAX_PROCESS_COUNT) if site_count >= _MIN_PARALLEL_SITE_COUNT else 1
    parallel = Parallel(process_count, return_as="generator", max_nbytes=None)
    results: Iterator[Result] = parallel(delayed(function)(*values) for values in arguments)
    return results
