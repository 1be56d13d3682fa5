"""Measuring how long a worker's network waits for input. This module does not import torch."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class InputWait(NamedTuple):
    """Of `total_s` seconds of work, the network had no input for `waiting_s`."""

    waiting_s: float
    total_s: float


class Stopwatch:
    """Accumulates the time during which at least one thread is inside `measure`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread_count = 0
        self._elapsed_s = 0.0
        self._update_time = 0.0

    @contextmanager
    def measure(self) -> Iterator[None]:
        with self._lock:
            self._update_elapsed_time()
            self._thread_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._update_elapsed_time()
                self._thread_count -= 1

    def pop_seconds(self) -> float:
        """Return the time accumulated since the previous call, including that of unfinished measurements."""
        with self._lock:
            self._update_elapsed_time()
            elapsed_s = self._elapsed_s
            self._elapsed_s = 0.0
        return elapsed_s

    def _update_elapsed_time(self) -> None:
        now = time.perf_counter()
        if self._thread_count:
            self._elapsed_s += now - self._update_time
        self._update_time = now


NETWORK_STOPWATCH = Stopwatch()
"""Runs while this process loads a network or runs it for inference."""
