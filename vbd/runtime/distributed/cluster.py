"""Connecting to a Ray cluster, or starting a local one. Importing this module does not import Ray."""

import atexit
import logging
import os
import secrets
import shlex
import shutil
import signal
import site
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from joblib import cpu_count
from upath import UPath

from vbd.errors import VbdError
from vbd.io.paths import is_local
from vbd.runtime.distributed.forking.node import fork_workers
from vbd.runtime.distributed.gpu_discovery import find_usable_gpus, list_device_ids
from vbd.runtime.environment import APPLIED_ENV_VARS, get_cluster_address, override_environment, prepare_environment

_OBJECT_STORE_BYTES = 256 << 20
"""Only task descriptions pass through the object store. Ray's default would reserve a third of the memory."""
_started_node_ids: set[str] = set()
"""The ids of the nodes that `connect` started in this process."""


def is_connected() -> bool:
    """Return whether Ray is initialized in this process, without importing it."""
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def is_external() -> bool:
    """Return whether RAY_ADDRESS names a cluster, or the calling program has connected to one."""
    if get_cluster_address():
        return True
    return is_connected() and sys.modules["ray"].get_runtime_context().get_node_id() not in _started_node_ids


def get_job_id() -> str | None:
    """Return the Ray job id, or None if Ray is not initialized."""
    return str(sys.modules["ray"].get_runtime_context().get_job_id()) if is_connected() else None


def get_ray_log_level() -> int:
    """Return the level for Ray's loggers: CRITICAL, or Ray's default of INFO if VBD_DEBUG is set."""
    return logging.INFO if os.environ.get("VBD_DEBUG") else logging.CRITICAL


def quote_executable(path: str, platform: str = sys.platform) -> str:
    """Quote `path` for `py_executable`, which Ray inserts into a bash command. On Windows, `subprocess` quotes it."""
    return path if platform == "win32" else shlex.quote(path)


def connect() -> None:
    """Connect to the cluster at RAY_ADDRESS, or else start Ray on loopback. Do nothing if already connected.

    Raises `VbdError` if the cluster is unreachable or rejects the token.
    """
    prepare_environment()
    import ray

    if ray.is_initialized():
        return
    if address := get_cluster_address():
        try:
            _init_quietly(address, runtime_env={"env_vars": APPLIED_ENV_VARS})
        except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
            raise VbdError(f"cannot join the Ray cluster at RAY_ADDRESS={address}: {error}") from error
        return
    home = str(Path.home())
    # Otherwise each training starts a process that watches for the preemption of cloud instances.
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    os.environ.setdefault("RAY_worker_niceness", "0")  # At Ray's default of 15, other programs starve the workers.
    gpu_ids = list_device_ids(find_usable_gpus())
    gpu_variables = {"CUDA_VISIBLE_DEVICES": ",".join(gpu_ids)} if gpu_ids else {}
    with restrict_to_loopback(), override_environment(gpu_variables), fork_workers():
        _init_quietly(
            "local",
            num_cpus=cpu_count(),  # Ray's own count ignores the cores that this process is pinned to.
            num_gpus=len(gpu_ids),
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            runtime_env={"env_vars": {"HOME": home}, "py_executable": quote_executable(sys.executable)},
        )
    _started_node_ids.add(ray.get_runtime_context().get_node_id())


def _init_quietly(address: str, **options: Any) -> None:
    """Call `ray.init` with stdout and stderr redirected: Ray's core prints its log level directly to them."""
    import ray

    with ExitStack() as stack, open(os.devnull, "w") as devnull:
        # Ray installs its own handler for SIGTERM, which must not replace that of a running job.
        handler = signal.getsignal(signal.SIGTERM)
        if callable(handler) and threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, handler)
        redirected_descriptors = () if os.environ.get("VBD_DEBUG") else (1, 2)
        for descriptor in redirected_descriptors:
            saved_descriptor = os.dup(descriptor)
            stack.callback(os.close, saved_descriptor)
            stack.callback(os.dup2, saved_descriptor, descriptor)
            os.dup2(devnull.fileno(), descriptor)
        ray.init(address, log_to_driver=False, logging_level=get_ray_log_level(), **options)


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Make Ray processes that start in this block listen only on loopback, and query no cloud metadata address.

    Ray has no option to disable those queries, but skips them if the home directory has a cluster configuration.
    """
    from ray._private import ray_constants

    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False  # It read the variable on import.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # User site-packages must remain importable after HOME changes.
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    temporary_home = tempfile.mkdtemp(prefix="vbd-ray-")
    atexit.register(shutil.rmtree, temporary_home, ignore_errors=True)
    Path(temporary_home, "ray_bootstrap_config.yaml").write_text("{}")
    with override_environment({"HOME": temporary_home}):
        yield


def build_storage_options(directory: UPath) -> dict[str, Any]:
    """Return the `RunConfig` arguments that make Ray Train or Ray Tune store its state in `directory`."""
    from pyarrow.fs import FSSpecHandler, PyFileSystem

    filesystem = None if is_local(directory) else PyFileSystem(FSSpecHandler(directory.fs))
    return {"storage_path": directory.path, "storage_filesystem": filesystem}
