"""Run 10,000 shards that do nothing, here or through `ray job submit`, and watch the driver's memory."""

# ruff: noqa: E402

import argparse
import json
import threading
import time

import numpy as np
import psutil

from vbd.runtime.environment import prepare_environment

prepare_environment()

from vbd.io.files import remove_path
from vbd.io.paths import resolve_path
from vbd.runtime.distributed import cluster, resources
from vbd.runtime.distributed.shards import Shard, run_shards


def measure_shards(directory, shard_count):
    """Return the duration in seconds, the number of finished shards, and the driver's peak RSS in MiB."""
    remove_path(directory)
    rss_samples_mb = []
    stop_event = threading.Event()

    def sample_memory():
        while not stop_event.wait(0.2):
            rss_samples_mb.append(psutil.Process().memory_info().rss >> 20)

    threading.Thread(target=sample_memory).start()
    start_time = time.perf_counter()
    shards = [Shard("nothing", "", f"{index:032}", index) for index in range(shard_count)]
    try:
        workers = resources.plan_reader_workers(None)
        result = run_shards("Shards", shards, lambda _: lambda value: {"n": np.array(value)}, directory, workers, "ray")
    finally:
        stop_event.set()
    return time.perf_counter() - start_time, len(result.finished_shards), max(rss_samples_mb)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", default="out/benchmarks/shards", help="directory or s3:// URI to work in")
    work_directory = resolve_path(parser.parse_args().work) / "shard-overhead"
    cluster.connect()
    small_s, small_count, small_mb = measure_shards(work_directory, 1000)
    large_s, large_count, large_mb = measure_shards(work_directory, 10_000)
    ms_per_shard = round(1000 * (large_s - small_s) / (large_count - small_count), 1)
    print(
        json.dumps(
            {
                "finished": large_count,
                "seconds": round(large_s),
                "ms_a_shard": ms_per_shard,
                "driver_mb": [small_mb, large_mb],
            }
        )
    )
