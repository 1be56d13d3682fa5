"""Run a job whose only shard blocks, after it records its process id and whether Ray was imported."""

import os
import sys
import time

from vbd.io.files import write_file
from vbd.io.paths import resolve_path
from vbd.runtime.distributed.shards import Shard
from vbd.runtime.environment import prepare_environment


def block(task):
    path, driver_imported_ray = task
    write_file(path, f"{os.getpid()} {driver_imported_ray} {'ray' in sys.modules}".encode())
    time.sleep(600)


if __name__ == "__main__":
    prepare_environment()
    from vbd.runtime.job import JobRequest, start_job

    directory = resolve_path(sys.argv[1])
    with start_job(JobRequest("test", directory / "out", {}, "cpu", 1, 0), [], []) as job:
        job.run_shards("warmup", [Shard("input", "", "key", None)], lambda _: lambda _: {})
        shard = Shard("input", "", "key", (directory / "worker.txt", "ray" in sys.modules))
        job.run_shards("blocking", [shard], lambda _: block)
