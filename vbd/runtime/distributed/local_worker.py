"""The child process of the local executor: `python -m vbd.runtime.distributed.local_worker [MODULE...]`.

It imports each MODULE, then reads pickled calls from standard input and writes each pickled return value to standard
output. It exits as soon as standard input closes, even during a call, so it cannot outlive a killed driver.
"""

import ctypes
import gc
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue
from typing import IO, Any

from vbd.runtime.environment import raise_gc_threshold


class StageHost:
    """Holds the state of one stage at a time. The driver calls the public methods by name."""

    def __init__(self) -> None:
        self._runner: Callable[[bytes], Any] | None = None

    def update_environment(
        self, changes: Mapping[str, str | None], working_directory: str, import_paths: Sequence[str]
    ) -> None:
        """Apply the driver's changes to `os.environ`, in which None removes a variable."""
        for name, value in changes.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        os.chdir(working_directory)
        sys.path += [path for path in import_paths if path not in sys.path]

    def start_stage(self, pickled_factory: bytes) -> None:
        self._runner = pickle.loads(pickled_factory)()

    def run_shard(self, pickled_shard: bytes) -> Any:
        assert self._runner is not None
        return self._runner(pickled_shard)

    def end_stage(self) -> None:
        """Discard all state but the imported modules, and return the freed memory to the operating system."""
        self._runner = None
        _clear_caches()
        gc.collect()
        with suppress(AttributeError, OSError, TypeError):  # Only glibc has malloc_trim.
            ctypes.CDLL(None).malloc_trim(0)


def _clear_caches() -> None:
    """Clear the module-level `functools` caches of vbd: inputs and credentials may change."""
    for name, module in list(sys.modules.items()):
        if name.startswith("vbd."):
            for value in list(vars(module).values()):
                if hasattr(type(value), "cache_clear"):
                    value.cache_clear()


def _read_calls(requests: IO[bytes], calls: SimpleQueue[tuple[str, tuple[Any, ...]]]) -> None:
    try:
        while True:
            calls.put(pickle.load(requests))
    finally:
        os._exit(0)


def main() -> None:
    """Import the requested modules, then serve the driver's calls until standard input closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The driver handles Ctrl-C.
    # Libraries must not read from or print to the two pipes.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    calls: SimpleQueue[tuple[str, tuple[Any, ...]]] = SimpleQueue()
    threading.Thread(target=_read_calls, args=(requests, calls), daemon=True).start()
    raise_gc_threshold()
    for module_name in sys.argv[1:]:
        with suppress(Exception):  # The shard that needs the module then reports the cause.
            import_module(module_name)
    host = StageHost()
    while True:
        method, arguments = calls.get()
        pickle.dump(getattr(host, method)(*arguments), replies)
        replies.flush()


if __name__ == "__main__":
    main()
