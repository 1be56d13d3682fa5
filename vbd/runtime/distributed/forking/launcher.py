"""The script that Ray runs in place of its `setup_worker.py`. It lives exactly as long as the forked worker."""

import json
import os
import socket
import sys
from contextlib import suppress
from importlib.machinery import PathFinder

SOCKET_VARIABLE = "VBD_FORK_SOCKET"


def run_forked_worker() -> bool:
    """Return True once the worker has exited, or False if the server did not start one."""
    request = {"arguments": sys.argv[1:], "environment": dict(os.environ), "directory": os.getcwd()}
    with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
        connection.connect(os.environ[SOCKET_VARIABLE])
        socket.send_fds(connection, [b"\0"], [1, 2])
        connection.sendall(json.dumps(request).encode() + b"\n")
        return bool(connection.makefile("rb").read())
    return False


def exec_ray_launcher() -> None:
    """Replace this process with Ray's own `setup_worker.py`."""
    ray_spec = PathFinder.find_spec("ray")
    assert ray_spec
    assert ray_spec.origin
    script = os.path.join(os.path.dirname(ray_spec.origin), "_private", "workers", "setup_worker.py")
    os.execv(sys.executable, [sys.executable, script, *sys.argv[1:]])


if __name__ == "__main__" and not run_forked_worker():
    exec_ray_launcher()
