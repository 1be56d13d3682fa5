"""Retries and result reuse in `run_shards`, on both executors."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

from vbd.errors import InvalidFileError, StorageError
from vbd.io.npz import read_arrays
from vbd.ml import utilization
from vbd.runtime.distributed.resources import WorkerResources
from vbd.runtime.distributed.shards import INCOMPLETE_KEY, MAX_ATTEMPTS, Shard, run_shards

ONE_WORKER = WorkerResources(1, 1, use_gpu=False)


@pytest.fixture(params=["local", pytest.param("ray", marks=pytest.mark.slow)])
def executor(request):
    return request.param


def run_tasks(work, tasks, directory, executor, workers=ONE_WORKER):
    shards = [Shard(task, "", task, task) for task in tasks]
    return run_shards("Test", shards, lambda _: work, directory, workers, executor)


def test_failures_have_bounded_retries_and_other_shards_finish(tmp_directory, executor):
    log_file = str(tmp_directory / "attempts")

    def work(task):
        with open(log_file, "a") as file:
            print(task, file=file)
        with open(log_file) as file:
            is_first_attempt = file.read().split().count(task) == 1
        if task == "fatal":
            os._exit(1)
        if task == "bad":
            raise InvalidFileError("bad", "is damaged")
        if task == "buggy" or (task == "flaky" and is_first_attempt):
            raise OSError("connection reset")
        return {"length": np.array(len(task))}

    result = run_tasks(work, ["good", "fatal", "bad", "flaky", "buggy", "last"], tmp_directory / "shards", executor)
    assert [int(read_arrays(result.result_files[shard.key])["length"]) for shard in result.finished_shards] == [4, 5, 4]
    reasons = {entry.input: entry.reason for entry in result.skipped}
    assert reasons["bad"] == "is damaged"
    assert "died" in reasons["fatal"]
    assert "connection reset" in reasons["buggy"]
    assert run_tasks(work, ["good", "flaky", "last"], tmp_directory / "shards", executor).reused_count == 3
    attempts = (tmp_directory / "attempts").read_text().split()
    expected = {"good": 1, "fatal": 2 * MAX_ATTEMPTS, "bad": 1, "flaky": 2, "buggy": MAX_ATTEMPTS, "last": 1}
    assert {task: attempts.count(task) for task in attempts} == expected


def test_incomplete_result_is_returned_but_never_reused(tmp_directory, executor):
    def work(task):
        return {"value": np.array(0), INCOMPLETE_KEY: np.array(True)} if task == "outage" else {"value": np.array(7)}

    def run(task):
        return run_shards(
            "Test", [Shard("input", "", "key", task)], lambda _: work, tmp_directory, ONE_WORKER, executor
        )

    incomplete_file = run("outage").result_files["key"]
    assert read_arrays(incomplete_file)["value"] == 0
    recovered = run("recovered")
    assert recovered.reused_count == 0
    assert read_arrays(recovered.result_files["key"])["value"] == 7
    assert recovered.result_files["key"].stem != incomplete_file.stem
    assert list(tmp_directory.iterdir()) == [recovered.result_files["key"]]
    assert run("outage").reused_count == 1


def test_damaged_result_is_recomputed(tmp_directory):
    def work(task):
        return {"values": np.full(1000, ord(task))}

    files = run_tasks(work, "abcd", tmp_directory, "local").result_files
    files["a"].write_bytes(b"")
    files["b"].write_bytes(files["b"].read_bytes()[:500])
    files["c"].write_bytes(files["c"].read_bytes().replace(b"c\0\0\0", b"x\0\0\0", 1))
    result = run_tasks(work, "abcd", tmp_directory, "local")
    assert result.reused_count == 1
    assert [read_arrays(result.result_files[key])["values"].max() for key in "abcd"] == [97, 98, 99, 100]


def test_storage_error_aborts_stage(tmp_directory, executor):
    def work(task):
        raise StorageError("the disk is full")

    with pytest.raises(StorageError, match="the disk is full"):
        run_tasks(work, ["a", "b", "c"], tmp_directory, executor)


def test_worker_count_is_at_least_process_count(tmp_directory, executor):
    def make_worker(workers):
        return lambda _: {"count": np.array(workers.count), "pid": np.array(os.getpid())}

    shards = [Shard("input", "", str(index), index) for index in range(6)]
    result = run_shards("Test", shards, make_worker, tmp_directory, WorkerResources(2, 0.5, use_gpu=False), executor)
    results = [read_arrays(file) for file in result.result_files.values()]
    assert [int(result["count"]) for result in results] == [2] * 6
    assert len({int(result["pid"]) for result in results}) <= 2


@pytest.mark.slow
def test_executors_reuse_each_others_results_and_store_same_bytes(tmp_directory):
    def work(task):
        return {"values": np.random.default_rng(ord(task)).random(100)}

    contents = []
    for first, second in (("local", "ray"), ("ray", "local")):
        run_tasks(work, "ab", tmp_directory / first, first)
        result = run_tasks(work, "abcd", tmp_directory / first, second)
        assert result.reused_count == 2
        contents.append([result.result_files[key].read_bytes() for key in "abcd"])
    assert contents[0] == contents[1]


def test_input_wait_is_the_time_outside_the_network(tmp_directory):
    def work(task):
        start_time = time.perf_counter()
        time.sleep(0.2)
        reading_s = time.perf_counter() - start_time
        if task == "network":
            with utilization.NETWORK_STOPWATCH.measure():
                time.sleep(0.3)
        return {"reading_s": np.array(reading_s)}

    assert not run_tasks(work, ["reading"], tmp_directory, "local").input_waits
    result = run_tasks(work, ["network"], tmp_directory, "local")
    ((waiting_s, total_s),) = result.input_waits
    assert waiting_s >= read_arrays(result.result_files["network"])["reading_s"]
    assert total_s - waiting_s >= 0.3


@pytest.mark.slow
def test_gpu_worker_overlaps_two_shards_and_a_fatal_one_fails_alone(tmp_directory):
    directory = Path(tmp_directory)

    def work(task):
        (directory / task).touch()
        while not ((directory / "fatal").exists() and (directory / "good").exists()):
            time.sleep(0.05)
        if task == "fatal":
            os._exit(1)
        time.sleep(0.5)
        return {"length": np.array(len(task))}

    workers = WorkerResources(1, 1, use_gpu=True, gpu_share=0)
    result = run_tasks(work, ["fatal", "good"], tmp_directory / "shards", "ray", workers)
    assert [shard.key for shard in result.finished_shards] == ["good"]
    assert [entry.input for entry in result.skipped] == ["fatal"]
