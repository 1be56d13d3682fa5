"""Environment variables that the libraries read on import or first use."""

import gc
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

_DEFAULT_ENV_VARS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would upload the whole working directory.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # Results go to MLflow.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "1200",  # An autoscaler takes minutes to start a GPU node.
    "THP_MEM_ALLOC_ENABLE": "1",  # Huge pages for PyTorch. Without them, page faults take 10% of a map's time.
    "GOMP_SPINCOUNT": "10000",  # By default idle threads spin so long that one other busy process stalls a training.
}
_QUIET_ENV_VARS = {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "RAY_BACKEND_LOG_LEVEL": "fatal",  # Ray's core prints a harmless error for every pool of actors.
    "RAY_AIR_NEW_OUTPUT": "0",  # Tune's newer output prints a table even with verbose=0.
    "GIT_PYTHON_REFRESH": "quiet",
}
MALLOC_ENV_VARS = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "2000000000",
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",  # Cached chunks would fragment the heap.
}
"""For workers. By default glibc returns each large array to the system, and reallocation takes 10% of their time."""
APPLIED_ENV_VARS: dict[str, str] = {}
"""The variables that `prepare_environment` has set, which are passed on to a cluster's workers."""


def prepare_environment() -> None:
    """Set vbd's defaults for the variables that the user has not set.

    Credential lookup through EC2 instance metadata is disabled, except on a cluster, where instance roles need it.
    """
    quiet_variables = {} if os.environ.get("VBD_DEBUG") else _QUIET_ENV_VARS
    defaults = _DEFAULT_ENV_VARS | quiet_variables
    APPLIED_ENV_VARS.update({name: value for name, value in defaults.items() if name not in os.environ})
    os.environ.update({name: value for name, value in APPLIED_ENV_VARS.items() if name not in os.environ})
    if not get_cluster_address() and "RAY_RAYLET_PID" not in os.environ:
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")


class _EnvironmentScope:
    """Counts the running workflows, which may be in several threads, and records the variables set for them."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.depth = 0
        self.added_names: set[str] = set()


_scope = _EnvironmentScope()


@contextmanager
def scoped_environment() -> Iterator[None]:
    """Apply `prepare_environment` until the last workflow returns, so the calling program keeps its own settings."""
    with _scope.lock:
        previous_names = set(os.environ)
        prepare_environment()
        _scope.added_names |= os.environ.keys() - previous_names
        _scope.depth += 1
    try:
        yield
    finally:
        with _scope.lock:
            _scope.depth -= 1
            while not _scope.depth and _scope.added_names:
                os.environ.pop(_scope.added_names.pop(), None)


@contextmanager
def override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set `variables` in `os.environ` for the duration of the block."""
    previous_values = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous_values)


def build_worker_environment(thread_count: int) -> dict[str, str]:
    """Return the environment of a worker that vbd starts itself. Like Ray, it sets OMP_NUM_THREADS if unset."""
    return {"OMP_NUM_THREADS": str(thread_count), **_DEFAULT_ENV_VARS, **os.environ, **MALLOC_ENV_VARS}


def raise_gc_threshold() -> None:
    """Collect garbage less often. The libraries create millions of long-lived objects, which take seconds to scan."""
    gc.set_threshold(50_000)


def get_cluster_address() -> str | None:
    """Return RAY_ADDRESS, or None if it is unset or "local"."""
    address = os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


def get_vbd_home() -> Path:
    """Return the directory of vbd's default MLflow store and logs: VBD_HOME, or else `~/.vbd`."""
    return Path(os.environ.get("VBD_HOME") or "~/.vbd").expanduser().absolute()
