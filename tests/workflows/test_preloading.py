"""Starting a local worker before the driver imports its job."""

import subprocess
import sys

DRIVER = """
import sys
import psutil
from upath import UPath
from vbd.runtime.distributed.resources import plan_workers
from vbd.runtime.distributed.shards import Shard, run_shards
from vbd.workflows import ScanSettings
from vbd.workflows.preloading import preload_worker

first_run, rerun = map(UPath, sys.argv[1:])
for directory, executor in [(rerun, "local"), (first_run, "ray"), (first_run, "local")]:
    settings = ScanSettings(inputs="x.mp4", model="x", out=str(directory), executor=executor, device="cpu")
    preload_worker("drone.scan", settings)
    print(len(psutil.Process().children()))

def require_network_module(_):
    assert "vbd.drone.detection.detector" in sys.modules
    return {}

shards = [Shard("input", "", "key", None)]
result = run_shards("Test", shards, lambda _: require_network_module, first_run, plan_workers("cpu", 1), "local")
print(len(result.finished_shards), len(psutil.Process().children()), "torch" in sys.modules)
"""


def test_only_first_local_run_preloads_worker_and_stage_uses_it(tmp_directory):
    (tmp_directory / "rerun/work").mkdir(parents=True)
    command = [sys.executable, "-c", DRIVER, str(tmp_directory / "first"), str(tmp_directory / "rerun")]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert output.splitlines() == ["0", "0", "1", "1 1 False"]
