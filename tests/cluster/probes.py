"""Jobs that report where vbd's runtime schedules their work. The last line of output is JSON."""

# ruff: noqa: E402

import json
import os
import sys
import tempfile
import time

import numpy as np

from vbd.runtime.environment import prepare_environment

prepare_environment()

import ray

from vbd.io.files import remove_path, write_json
from vbd.io.npz import read_arrays
from vbd.io.paths import list_stems, resolve_path
from vbd.runtime.distributed import cluster, resources
from vbd.runtime.distributed.shards import Shard, run_shards

WORK_URI = "s3://vbd/probes"


def describe_worker():
    context = ray.get_runtime_context()
    return {"node": context.get_node_id(), "gpu": ray.get_gpu_ids(), "resources": context.get_assigned_resources()}


def list_worker_directories():
    import vbd

    return [os.getcwd(), tempfile.gettempdir(), os.path.expanduser("~"), os.path.dirname(vbd.__file__)]


def describe_workers(workers, describe=describe_worker):
    """Return `describe()` from each worker. Each shard waits for the others, so all workers must run at once."""
    directory = resolve_path(WORK_URI)
    remove_path(directory)

    def wait_for_other_shards(index):
        write_json(directory / f"{index}.json", {})
        while len(list_stems(directory, ".json")) < workers.count:
            time.sleep(0.2)
        return {"description": np.array(json.dumps(describe()))}

    shards = [Shard("probe", "", str(index), index) for index in range(workers.count)]
    result = run_shards("Probe", shards, lambda _: wait_for_other_shards, directory, workers, "ray")
    assert not result.skipped, result.skipped
    paths = [shard.get_result_path(directory) for shard in result.finished_shards]
    return [json.loads(str(read_arrays(path)["description"])) for path in paths]


def probe_directories():
    return describe_workers(resources.plan_reader_workers(None), list_worker_directories)


def locate_trainings(workers):
    """Run as many trainings at once as `workers` allows, and return the GPUs of each."""
    from vbd.runtime.distributed.training import TrainingRunSpec, run_trainings

    directory = resolve_path(WORK_URI) / f"training-{workers.count}"

    class IdleTrainable:
        def __init__(self, _):
            import torch

            self.network = self.export_model = torch.nn.Linear(1, 1)
            write_json(directory / f"{os.getpid()}.json", {"gpu": ray.get_gpu_ids()})

        def train_step(self, _):
            while len(list_stems(directory, ".json")) < workers.count:
                time.sleep(0.2)
            return 0.0

    run_workers, concurrency = resources.allocate_workers(workers, workers.count, 1, 1)
    run_trainings(
        [TrainingRunSpec(IdleTrainable, 1, str(index)) for index in range(concurrency)],
        directory,
        run_workers,
        concurrency,
    )
    return [json.loads((directory / f"{name}.json").read_bytes()) for name in list_stems(directory, ".json")]


def probe_gpus():
    plans = [resources.plan_workers("cuda", None, share) for share in (1, 0.5)]
    return {
        "scanning": list(map(describe_workers, plans)),
        "training": list(map(locate_trainings, plans)),
        "data_parallel": vars(resources.allocate_workers(plans[1], 1, 2, 1)[0]),
    }


def probe_autoscaling():
    initial_gpus = ray.cluster_resources().get("GPU", 0)
    return {"initial_gpus": initial_gpus, "workers": describe_workers(resources.plan_workers("auto", None))}


if __name__ == "__main__":
    cluster.connect()
    print(json.dumps(globals()[sys.argv[1]]()))
