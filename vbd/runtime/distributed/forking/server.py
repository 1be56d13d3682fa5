"""The fork server: `python server.py LISTENER_FD`. It exits when standard input closes, and imports nothing of vbd."""

import argparse
import gc
import json
import os
import runpy
import select
import shlex
import signal
import socket
import sys
import tempfile
import threading
from importlib import import_module
from typing import Any

_PRELOADED_MODULES = (
    "ray.data",
    "ray.train.torch",
    "ray.tune",
    "torchvision",
    "av",
    "cv2",
    "pyproj",
    "rasterio.features",
    "s3fs",
    "scipy.spatial",
    "shapely",
    "upath",
)
_LOAD_TIME_PREFIXES = ("ATEN_", "DNNL_", "GLIBC_", "GOMP_", "LD_", "MALLOC_", "MKL_", "OMP_", "ONEDNN_", "OPENBLAS_")
"""Prefixes of environment variables that are read at load time, so that a fork cannot apply another value."""


def import_libraries() -> None:
    """Import `_PRELOADED_MODULES`, and exclude their objects from garbage collection."""
    gc.disable()
    for module_name in _PRELOADED_MODULES:
        import_module(module_name)
    gc.freeze()  # A collection in a worker would otherwise copy the shared pages.
    gc.enable()


def fork_per_connection(listener: socket.socket) -> socket.socket:
    """Return the connection in each child process. The server itself never returns."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        connection, _ = listener.accept()
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.setsid()  # Ray kills a worker's whole process group.
            listener.close()
            return connection
        connection.close()
    os._exit(0)


def can_run(worker_arguments: list[str], context: Any) -> bool:
    """Return whether a fork is equivalent to the interpreter that Ray would start for this `RuntimeEnvContext`."""
    changed_names = [name for name, value in context.env_vars.items() if os.environ.get(name) != value]
    return (
        worker_arguments[0].endswith("default_worker.py")
        and context.py_executable in (sys.executable, shlex.quote(sys.executable))
        and (context.command_prefix[::2] in ([], ["cd", "&&"]))
        and not any(name.startswith(_LOAD_TIME_PREFIXES) for name in changed_names)
    )


def apply_context(request: dict[str, Any], context: Any) -> None:
    """Apply the launcher's environment and working directory, with the changes that Ray's own launcher makes."""
    from ray._private.utils import update_envs

    os.environ.clear()
    os.environ.update(request["environment"])
    update_envs(context.env_vars)
    os.chdir(shlex.split(context.command_prefix[1])[0] if context.command_prefix else request["directory"])
    sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    tempfile.tempdir = None


def exit_with_launcher(connection: socket.socket) -> None:
    """Block until the launcher closes `connection`, then terminate this process."""
    try:
        connection.recv(1)
    finally:
        os._exit(1)


def run_worker(connection: socket.socket) -> None:
    """Run the requested worker in this process. If it exits without a reply, the launcher falls back to Ray's own."""
    from ray._private.runtime_env.context import RuntimeEnvContext

    _, output_descriptors, _, _ = socket.recv_fds(connection, 1, 2)
    request = json.loads(connection.makefile("rb").readline())
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--serialized-runtime-env-context", default="{}")
    parser.add_argument("--language")
    options, worker_arguments = parser.parse_known_args(request["arguments"])
    context = RuntimeEnvContext.deserialize(options.serialized_runtime_env_context)
    if not can_run(worker_arguments, context):
        os._exit(0)
    apply_context(request, context)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream, descriptor in enumerate(output_descriptors, 1):
        os.dup2(descriptor, stream)
        os.close(descriptor)
    connection.sendall(b"started")
    threading.Thread(target=exit_with_launcher, args=[connection], daemon=True).start()
    sys.argv = worker_arguments
    runpy.run_path(worker_arguments[0], run_name="__main__")


if __name__ == "__main__":
    import_libraries()
    run_worker(fork_per_connection(socket.socket(fileno=int(sys.argv[1]))))
