"""Starting Ray's workers by forking a process that has imported the libraries.

Ray starts a new interpreter for each actor: five for each training, and three besides the pool for the first dataset.
Each would spend 3 to 10 s on imports. On a node that vbd starts, Ray runs `launcher.py` instead, which asks
`server.py` for a fork.
"""

import atexit
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vbd.runtime.distributed.forking import launcher
from vbd.runtime.environment import build_worker_environment, override_environment


@contextmanager
def fork_workers() -> Iterator[None]:
    """Make a Ray node that starts in this block fork its workers. Linux only: macOS's libraries are not fork-safe."""
    if sys.platform != "linux":
        yield
        return
    socket_path = _start_server()
    from ray._private import ray_constants

    original_filename = ray_constants.SETUP_WORKER_FILENAME
    ray_constants.SETUP_WORKER_FILENAME = launcher.__file__
    try:
        with override_environment({launcher.SOCKET_VARIABLE: socket_path}):
            yield
    finally:
        ray_constants.SETUP_WORKER_FILENAME = original_filename


def _start_server() -> str:
    """Start the fork server, which exits with this process, and return the path of its socket.

    The socket queues connections while the server imports the libraries.
    """
    directory = tempfile.mkdtemp(prefix="vbd-fork-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    socket_path = os.path.join(directory, "socket")
    with socket.create_server(socket_path, family=socket.AF_UNIX) as listener:
        # It runs as a script, so that each worker imports the copy of vbd in its job's working directory.
        server = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("server.py"), str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=None if os.environ.get("VBD_DEBUG") else subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            env=build_worker_environment(thread_count=1),  # A thread pool does not survive a fork.
            start_new_session=True,
        )
    atexit.register(server.kill)
    return socket_path
