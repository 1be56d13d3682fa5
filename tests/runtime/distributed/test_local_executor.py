"""Running shards in child processes, without Ray."""

import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from vbd.io.npz import read_arrays
from vbd.runtime.distributed.resources import WorkerResources
from vbd.runtime.distributed.shards import Shard, needs_ray, run_shards

ONE_WORKER = WorkerResources(1, 1, use_gpu=False)


def evaluate_in_worker(function, directory):
    """Return the worker's process id and the text that `function` returns there."""

    def work(_):
        return {"pid": np.array(os.getpid()), "value": np.array(str(function()))}

    result = run_shards("Test", [Shard("input", "", "key", None)], lambda _: work, directory, ONE_WORKER, "local")
    arrays = read_arrays(result.result_files["key"])
    return int(arrays["pid"]), str(arrays["value"])


def test_reused_process_has_current_environment_and_no_stale_cache(tmp_directory, monkeypatch):
    def get_endpoint():
        import vbd.geo.rasters  # noqa: F401  # Every real worker has loaded GDAL by the end of its stage.
        from vbd.io.remote.s3 import get_bucket_access

        return get_bucket_access("eodata").endpoint_url, os.environ.get("VBD_TEST_REMOVED")

    monkeypatch.setenv("CDSE_S3_ACCESS_KEY", "key")
    monkeypatch.setenv("CDSE_S3_SECRET_KEY", "secret")
    monkeypatch.setenv("CDSE_S3_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("VBD_TEST_REMOVED", "set")
    first_pid, first_value = evaluate_in_worker(get_endpoint, tmp_directory / "1")
    monkeypatch.setenv("CDSE_S3_ENDPOINT", "http://127.0.0.1:2")
    monkeypatch.delenv("VBD_TEST_REMOVED")
    second_pid, second_value = evaluate_in_worker(get_endpoint, tmp_directory / "2")
    assert first_pid == second_pid != os.getpid()
    assert first_value == "('http://127.0.0.1:1', 'set')"
    assert second_value == "('http://127.0.0.1:2', None)"


def test_startup_variable_change_starts_new_process(tmp_directory, monkeypatch):
    first_pid, _ = evaluate_in_worker(lambda: print("output does not corrupt the pipe"), tmp_directory / "1")
    monkeypatch.setenv("ONEDNN_VERBOSE", "none")
    second_pid, _ = evaluate_in_worker(lambda: None, tmp_directory / "2")
    assert first_pid != second_pid
    assert not psutil.pid_exists(first_pid)


@pytest.mark.slow
def test_auto_executor_imports_no_ray_and_worker_exits_with_killed_driver(tmp_directory, monkeypatch):
    # The killed driver leaves its MLflow run open, so it must not use the store that other tests search.
    monkeypatch.setenv("VBD_HOME", str(tmp_directory / "home"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with subprocess.Popen([sys.executable, "-m", "tests.helpers.blocking_driver", str(tmp_directory)]) as driver:
        deadline = time.monotonic() + 120
        while not (tmp_directory / "worker.txt").exists() and driver.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        driver.kill()
    pid, *imported_ray = (tmp_directory / "worker.txt").read_text().split()
    assert imported_ray == ["False", "False"]
    deadline = time.monotonic() + 10
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(int(pid))
            time.sleep(0.05)


@pytest.mark.parametrize(
    ("executor", "workers", "address", "expected"),
    [
        ("auto", ONE_WORKER, "", False),
        ("auto", ONE_WORKER, "127.0.0.1:1", True),
        ("auto", WorkerResources(2, 1, use_gpu=False), "", True),
        ("auto", WorkerResources(1, 1, use_gpu=True), "", True),
        ("ray", ONE_WORKER, "", True),
        ("local", WorkerResources(2, 1, use_gpu=False), "127.0.0.1:1", False),
    ],
)
def test_ray_is_needed_for_cluster_multiple_workers_or_gpu(monkeypatch, executor, workers, address, expected):
    monkeypatch.setenv("RAY_ADDRESS", address)
    assert needs_ray(executor, workers) == expected
