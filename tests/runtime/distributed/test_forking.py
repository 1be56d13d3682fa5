"""The fork server that starts Ray's workers."""

import os
import subprocess
import sys
import time

import psutil
import pytest
import ray

from vbd.runtime.distributed.forking import launcher

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")


def start_probe(**runtime_env):
    class Probe:
        def describe(self):
            import uuid

            return {
                "pid": os.getpid(),
                "is_forked": "torchvision" in sys.modules,
                "environment": dict(os.environ),
                "directory": os.getcwd(),
                "import_paths": sys.path,
                "random_ids": (uuid.uuid4().hex, ray.WorkerID.from_random().hex()),
            }

    actor = ray.remote(Probe).options(runtime_env=runtime_env).remote()
    return actor, ray.get(actor.describe.remote(), timeout=120)


def find_launcher(worker_id):
    (process,) = [
        process
        for process in psutil.process_iter(["cmdline"])
        if launcher.__file__ in (process.info["cmdline"] or [])[:2] and worker_id in " ".join(process.info["cmdline"])
    ]
    return process


def get_worker_id(actor):
    return ray.get(actor.__ray_call__.remote(lambda _: ray.get_runtime_context().get_worker_id()))


def test_each_fork_has_its_own_environment_import_path_and_random_state(ray_cluster, tmp_directory):
    _, first = start_probe(env_vars={"FIRST": "${HOME}/a b", "PYTHONPATH": str(tmp_directory)})
    _, second = start_probe(env_vars={"SECOND": "2"})
    assert first["is_forked"]
    assert second["is_forked"]
    assert first["environment"]["FIRST"].endswith("/a b")
    assert "$" not in first["environment"]["FIRST"]
    assert "FIRST" not in second["environment"]
    assert second["environment"]["HOME"] == os.environ["HOME"]
    assert str(tmp_directory) in first["import_paths"]
    assert str(tmp_directory) not in second["import_paths"]
    assert not set(first["random_ids"]) & set(second["random_ids"])


def test_load_time_variable_starts_new_interpreter(ray_cluster):
    _, worker = start_probe(env_vars={"OMP_NUM_THREADS": "3"})
    assert not worker["is_forked"]
    assert worker["environment"]["OMP_NUM_THREADS"] == "3"


@pytest.mark.parametrize("killed_index", [0, 1], ids=["worker", "launcher"])
def test_worker_and_launcher_exit_together(ray_cluster, killed_index):
    actor, worker = start_probe()
    processes = [psutil.Process(worker["pid"]), find_launcher(get_worker_id(actor))]
    processes[killed_index].kill()
    assert psutil.wait_procs(processes, timeout=30)[1] == []
    assert start_probe()[1]["is_forked"]


@pytest.mark.slow
def test_workers_start_without_server_and_exit_with_killed_driver():
    program = """
import sys, psutil, ray
from vbd.runtime.distributed.cluster import connect
connect()
class Probe:
    def is_forked(self):
        return "torchvision" in sys.modules
actors = [ray.remote(Probe).options(num_cpus=0).remote()]
print(ray.get(actors[0].is_forked.remote()), flush=True)
(server,) = [child for child in psutil.Process().children() if "forking/server.py" in " ".join(child.cmdline()[:3])]
if sys.argv[1] == "kill-server":
    server.kill()
    server.wait()
    actors.append(ray.remote(Probe).options(num_cpus=0, runtime_env={"env_vars": {"A": "1"}}).remote())
print(ray.get(actors[-1].is_forked.remote()), flush=True)
input()
"""
    for mode, expected in (("kill-server", "False"), ("keep-server", "True")):
        command = [sys.executable, "-c", program, mode]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as driver:
            assert [driver.stdout.readline().strip() for _ in range(2)] == ["True", expected]
            # Ray's agents are not forked, and may take over a minute to exit.
            descendants = [
                process
                for process in psutil.Process(driver.pid).children(recursive=True)
                if is_running(process) and not process.name().endswith("Agent")
            ]
            driver.kill()
        deadline = time.monotonic() + 60
        while running := [process for process in descendants if is_running(process)]:
            assert time.monotonic() < deadline, running
            time.sleep(0.5)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
