"""Dispatching shards to child processes of the driver, without Ray.

A process is kept for later stages and jobs, so that it imports torch once. joblib's loky is not used because it
replaces a worker whose memory grows by 300 MB, which loading a network does.
"""

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Lock
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from joblib import cpu_count

import vbd
from vbd.errors import VbdError
from vbd.runtime.distributed.resources import WorkerResources
from vbd.runtime.environment import build_worker_environment, get_vbd_home

_STARTUP_PREFIXES = ("ATEN_", "CUDA_", "DNNL_", "MKL_", "OMP_", "ONEDNN_", "OPENBLAS_", "PROJ_", "VBD_DEBUG")
"""Prefixes of environment variables that a process reads only once. Changing one requires a new process."""
_MAX_LOG_BYTES = 10 << 20


class _ProcessDiedError(Exception):
    """The child process exited before it replied."""


class _WorkerProcess:
    """The driver's handle to one `vbd.runtime.distributed.local_worker` process."""

    def __init__(self, environment: dict[str, str], preloaded_modules: Sequence[str] = ()) -> None:
        self.environment = environment
        self.log_path = None if os.environ.get("VBD_DEBUG") else _prepare_log_file()
        command = [sys.executable, "-P", "-X", "faulthandler", "-m", "vbd.runtime.distributed.local_worker"]
        with ExitStack() as stack:
            self.process = subprocess.Popen(
                [*command, *preloaded_modules],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(self.log_path.open("ab")) if self.log_path else None,
                env=environment | {"PYTHONPATH": os.pathsep.join(_list_import_paths())},
            )

    def call(self, method: str, *arguments: object) -> Any:
        """Call a method of the process's `StageHost`."""
        assert self.process.stdin
        assert self.process.stdout
        try:
            pickle.dump((method, arguments), self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            raise _ProcessDiedError from None

    def can_serve(self, environment: dict[str, str]) -> bool:
        """Return whether the process is alive, and its startup variables match `environment`."""
        changed_names = _diff_environments(self.environment, environment)
        return self.process.poll() is None and not any(name.startswith(_STARTUP_PREFIXES) for name in changed_names)

    def start_stage(self, environment: dict[str, str], pickled_factory: bytes) -> None:
        changes = _diff_environments(self.environment, environment)
        self.environment = environment
        try:
            self.call("update_environment", changes, os.getcwd(), _list_import_paths())
            self.call("start_stage", pickled_factory)
        except _ProcessDiedError:
            raise VbdError(
                f"a worker process exited with code {self.process.returncode} while starting; "
                f"see {self.log_path or 'the output above'}"
            ) from None

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with suppress(OSError):
                pipe.close()


_idle_processes: list[_WorkerProcess] = []
_idle_lock = Lock()


class _Stage:
    """The processes of one call of `map_shards`. `run_shard` is called from `process_count` threads."""

    def __init__(self, pickled_factory: bytes, workers: WorkerResources, process_count: int, max_attempts: int) -> None:
        self.pickled_factory = pickled_factory
        self.max_attempts = max_attempts
        self.environment = build_worker_environment(max(workers.cpus, 1))
        self.processes: list[_WorkerProcess] = []
        self.is_aborted = False
        self.lock = Lock()
        self.slots: SimpleQueue[_WorkerProcess | None] = SimpleQueue()
        for _ in range(process_count):
            self.slots.put(None)

    def run_shard(self, pickled_shard: bytes) -> dict[str, Any] | None:
        """Return the runner's report, or None if the process died in every attempt."""
        process = self.slots.get()
        try:
            for _ in range(self.max_attempts):
                process = process or self._start_process()
                try:
                    return dict(process.call("run_shard", pickled_shard))
                except _ProcessDiedError:
                    process = None
            return None
        finally:
            self.slots.put(process)

    def abort(self) -> None:
        with self.lock:
            self.is_aborted = True
            for process in self.processes:
                process.process.kill()

    def release_processes(self) -> None:
        """Keep the live processes for the next stage."""
        for process in self.processes:
            if self.is_aborted or process.process.poll() is not None:
                process.close()
                continue
            with suppress(_ProcessDiedError):
                process.call("end_stage")
                with _idle_lock:
                    _idle_processes.append(process)

    def _start_process(self) -> _WorkerProcess:
        with self.lock:
            if self.is_aborted:
                raise VbdError("the stage was aborted")
            process = _acquire_process(self.environment)
            self.processes.append(process)
        process.start_stage(self.environment, self.pickled_factory)
        return process


def map_shards(
    make_runner: Callable[[], Callable[[bytes], dict[str, Any]]],
    pickled_shards: Sequence[bytes],
    workers: WorkerResources,
    max_attempts: int,
) -> Generator[dict[str, Any], None, None]:
    """Yield each shard's report as it finishes. A shard whose process dies `max_attempts` times has no report."""
    process_count = min(workers.count, max(int(cpu_count() // max(workers.cpus, 1)), 1))
    stage = _Stage(cloudpickle.dumps(make_runner), workers, process_count, max_attempts)
    threads = ThreadPoolExecutor(process_count)
    try:
        for future in as_completed([threads.submit(stage.run_shard, shard) for shard in pickled_shards]):
            report = future.result()
            if report:
                yield report
    except BaseException:
        stage.abort()
        raise
    finally:
        threads.shutdown(cancel_futures=True)
        stage.release_processes()


def preload_process(workers: WorkerResources, module_names: Sequence[str]) -> None:
    """Start the next stage's process, unless one is idle. It imports `module_names` while the driver plans the job."""
    with _idle_lock:
        if not _idle_processes:
            _idle_processes.append(_WorkerProcess(build_worker_environment(max(workers.cpus, 1)), module_names))


def _acquire_process(environment: dict[str, str]) -> _WorkerProcess:
    with _idle_lock:
        while _idle_processes:
            process = _idle_processes.pop()
            if process.can_serve(environment):
                return process
            process.close()
    return _WorkerProcess(environment)


@atexit.register
def _close_idle_processes() -> None:
    while _idle_processes:
        _idle_processes.pop().close()


def _diff_environments(old: dict[str, str], new: dict[str, str]) -> dict[str, str | None]:
    """Return the new value of each variable that differs, or None if it was removed."""
    return {name: new.get(name) for name in old.keys() | new.keys() if old.get(name) != new.get(name)}


def _list_import_paths() -> list[str]:
    """Return `sys.path` without other copies of vbd, such as the one that loading an MLflow model puts first."""
    package = Path(vbd.__file__).parent
    paths = [Path(entry).absolute() for entry in sys.path]
    return [str(path) for path in paths if not (path / "vbd/__init__.py").is_file() or package.samefile(path / "vbd")]


def _prepare_log_file() -> Path:
    get_vbd_home().mkdir(mode=0o700, parents=True, exist_ok=True)
    path = get_vbd_home() / "worker.log"
    with suppress(OSError):
        if path.stat().st_size > _MAX_LOG_BYTES:
            path.replace(path.with_suffix(".log.1"))
    return path
