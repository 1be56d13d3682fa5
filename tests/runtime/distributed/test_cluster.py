"""Connecting to Ray, and planning workers for its nodes."""

import json
import logging
import os
import shlex
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from vbd.errors import InputError
from vbd.runtime.distributed import cluster
from vbd.runtime.distributed.resources import (
    WorkerResources,
    allocate_workers,
    plan_reader_workers,
    plan_workers,
    share_gpus,
)

TWO_NODES = """
import json, os
from vbd.runtime.distributed import cluster, resources
from vbd.runtime.environment import prepare_environment
prepare_environment()
import ray
from ray.cluster_utils import Cluster
from upath import UPath
from vbd.errors import InputError

with cluster.restrict_to_loopback():
    nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
    nodes.add_node(num_cpus=2, num_gpus=2)
os.environ["RAY_ADDRESS"] = nodes.address
cluster.connect()
resources.require_shared_storage([UPath("s3://bucket/out")])
try:
    resources.require_shared_storage([UPath("s3://bucket/out"), UPath("/flights")])
except InputError as error:
    plans = [vars(resources.plan_workers(device, None)) for device in ("auto", "cpu")]
    print(json.dumps([str(error), *plans]))
ray.shutdown()
nodes.shutdown()
"""


@pytest.mark.slow
def test_external_cluster_provides_gpus_and_rejects_local_paths():
    output = subprocess.check_output([sys.executable, "-c", TWO_NODES], text=True, timeout=180)
    error_message, auto_plan, cpu_plan = json.loads(output.splitlines()[-1])
    assert error_message.startswith("/flights: is a local path")
    assert (auto_plan, cpu_plan) == (
        vars(WorkerResources(2, 1, use_gpu=True)),
        vars(WorkerResources(1, 2, use_gpu=False)),
    )


@pytest.mark.slow
def test_workers_start_from_virtualenv_with_spaces_in_path(tmp_directory):
    (tmp_directory / "env").symlink_to(sys.prefix)
    python = str(tmp_directory / "env/bin/python")
    program = """
import ray, sys
from vbd.runtime.distributed.cluster import connect
connect()
print(ray.get(ray.remote(runtime_env={"env_vars": {"A": "1"}})(lambda: sys.executable).remote(), timeout=60))
"""
    assert subprocess.check_output([python, "-c", program], text=True, timeout=180).splitlines()[-1] == python


def test_cuda_without_gpu_is_rejected(ray_cluster):
    if plan_workers("auto", None).use_gpu:
        pytest.skip("this machine has a GPU")
    with pytest.raises(InputError, match="no GPU"):
        plan_workers("cuda", None)


def test_ray_processes_listen_on_loopback_only(ray_cluster):
    sockets = []
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            sockets += process.net_connections()
    listening = {socket.laddr.ip.removeprefix("::ffff:") for socket in sockets if socket.status == "LISTEN"}
    assert listening
    assert listening <= {"127.0.0.1", "::1"}


def test_declared_node_groups_are_planned_without_gpu_nodes_for_cpu_work(monkeypatch):
    groups = [{"nodes": 3, "cpus": 16, "memory_gb": 20}, {"nodes": 2, "cpus": 6, "gpus": 2, "memory_gb": 60}]
    monkeypatch.setenv("VBD_NODE_GROUPS", json.dumps(groups))
    assert plan_workers("auto", None) == WorkerResources(4, 3, True)
    assert plan_workers("cuda", 3, 1 / 3) == WorkerResources(3, 1, True, 1 / 3)
    assert plan_workers("cuda", None, 0.1).count == 12  # Each needs a core.
    assert plan_workers("cpu", None) == WorkerResources(6, 8, False)
    assert plan_reader_workers(None).count == 48
    assert allocate_workers(plan_workers("cpu", None), 10, 1, memory_gb=12) == (WorkerResources(1, 8, False), 3)
    monkeypatch.setenv("VBD_NODE_GROUPS", '[{"nodes": 3, "CPU": 16}]')
    with pytest.raises(InputError, match="VBD_NODE_GROUPS must be"):
        plan_workers("auto", None)


def test_ray_started_by_vbd_is_not_external_and_keeps_worker_priority(ray_cluster):
    import ray

    assert not cluster.is_external()
    assert ray.get(ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)


@pytest.mark.slow
def test_ray_started_by_caller_is_external():
    program = """
import ray
from vbd.runtime.distributed import cluster
with cluster.restrict_to_loopback():
    ray.init("local", num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)
print(cluster.is_external())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=180).splitlines()[-1] == "True"


def test_ray_loggers_are_silenced_unless_debugging(monkeypatch):
    monkeypatch.delenv("VBD_DEBUG", raising=False)
    assert cluster.get_ray_log_level() == logging.CRITICAL
    monkeypatch.setenv("VBD_DEBUG", "1")
    assert cluster.get_ray_log_level() == logging.INFO


def test_worker_executable_is_quoted_on_posix_only():
    windows_path = r"C:\Users\Ana Maria\env\python.exe"
    assert cluster.quote_executable(windows_path, "win32") == windows_path
    assert shlex.split(cluster.quote_executable("/Users/Ana Maria/python", "darwin")) == ["/Users/Ana Maria/python"]


@pytest.mark.parametrize(
    ("run_count", "memory_gb", "expected"),
    [
        (6, 2, WorkerResources(6, 5, True, 0.333)),
        (6, 4, WorkerResources(4, 8, True, 0.5)),
        (6, 20, WorkerResources(2, 16, True)),
        (2, 2, WorkerResources(2, 16, True)),
        (100, 1, WorkerResources(16, 2, True, 0.125)),
    ],
)
def test_gpu_workers_get_all_cores_and_small_trainings_share_a_gpu(monkeypatch, run_count, memory_gb, expected):
    monkeypatch.setenv("VBD_NODE_GROUPS", json.dumps([{"nodes": 2, "cpus": 16, "gpus": 1, "memory_gb": 64}]))
    assert share_gpus(plan_workers("auto", None), run_count, memory_gb) == expected
