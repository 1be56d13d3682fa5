"""A worker node on loopback, which `ray start` refuses to make. By default it offers half of this machine."""

import argparse
import signal
from pathlib import Path

import psutil
from joblib import cpu_count
from ray._private.node import Node
from ray._private.parameter import RayParams

from vbd.runtime.distributed.forking.node import fork_workers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("head")
parser.add_argument("directory", type=Path)
parser.add_argument("--cpus", type=int, default=max(cpu_count() // 2, 1))
parser.add_argument("--gpus", type=int, default=0)
args = parser.parse_args()

ray_params = RayParams(
    gcs_address=args.head,
    node_ip_address="127.0.0.1",
    temp_dir=str(args.directory),
    num_cpus=args.cpus,
    num_gpus=args.gpus,
    memory=psutil.virtual_memory().total // 3,
    object_store_memory=256 << 20,
    min_worker_port=0,
    max_worker_port=0,
    dashboard_agent_listen_port=0,
    include_log_monitor=False,
)
with fork_workers():
    node = Node(ray_params, head=False)
(args.directory / "ready").write_text(node.node_id)
signal.pause()
