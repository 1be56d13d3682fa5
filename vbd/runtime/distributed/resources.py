"""Planning worker counts and sizes, from the cluster's live nodes or those that its autoscaler may start."""

import math
import os
import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from joblib import cpu_count
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from upath import UPath

from vbd.errors import InputError, VbdError
from vbd.io.paths import is_local
from vbd.runtime.distributed import cluster
from vbd.runtime.distributed.gpu_discovery import find_usable_gpus

DeviceName = Literal["auto", "cpu", "cuda"]
_MAX_CPUS_PER_WORKER = 8
_MIN_CPUS_PER_GPU_TRAINING = 2
_MIN_GPU_MEMORY_GB = 11
"""A T4's 15 GB, less the quarter that caches patches."""
_NO_LIMIT = 1 << 30


@dataclass(frozen=True)
class WorkerResources:
    """A number of workers, and the CPUs and fraction of a GPU that each reserves."""

    count: int
    cpus: int
    use_gpu: bool
    gpu_share: float = 1.0

    @property
    def gpus(self) -> float:
        """The `num_gpus` that each worker requests from Ray."""
        return self.gpu_share if self.use_gpu else 0.0

    @property
    def shard_concurrency(self) -> int:
        """The number of shards that a worker runs at once. A GPU computes one while the next is read."""
        return 2 if self.use_gpu else 1


class NodeGroup(BaseModel):
    """Up to `nodes` machines, each with these resources."""

    model_config = ConfigDict(extra="forbid")
    nodes: int = Field(ge=1)
    cpus: int = Field(ge=0)
    gpus: int = Field(0, ge=0)
    memory_gb: float = Field(ge=0)


def require_shared_storage(paths: Iterable[UPath]) -> None:
    """Raise `InputError` if one of `paths` is local and the job may run on several nodes."""
    local_path = next(filter(is_local, paths), None)
    if local_path and (_list_declared_groups() or len(_list_live_nodes()) > 1):
        raise InputError(f"{local_path}: is a local path, which the cluster's nodes do not share; use s3://")


def plan_workers(device: DeviceName, max_workers: int | None, gpu_share: float | None = None) -> WorkerResources:
    """Plan one inference worker per GPU, or per `gpu_share` of one. Those of a node divide its CPUs, at least one each.

    Without GPUs, each worker gets up to `_MAX_CPUS_PER_WORKER` CPUs, whose threads share one model.
    Raises `InputError` if `device` is "cuda" and no GPU is usable.
    """
    all_groups = _list_declared_groups() or _list_live_nodes()
    gpu_groups = [group for group in all_groups if group.gpus and group.cpus and device != "cpu"]
    if gpu_groups:
        gpu_share = gpu_share or 1.0
        workers_per_gpu = int(1 / gpu_share + 1e-6)
        capacities = [(group, min(group.gpus * workers_per_gpu, group.cpus)) for group in gpu_groups]
        cpus_per_worker = min(group.cpus // per_node for group, per_node in capacities)
        count = sum(group.nodes * per_node for group, per_node in capacities)
        return WorkerResources(min(count, max_workers or _NO_LIMIT), cpus_per_worker, True, gpu_share)
    if device == "cuda":
        raise InputError(
            "--device cuda was requested, but there is no GPU that torch can use; use --device auto, "
            "or list the nodes that an autoscaler may start in VBD_NODE_GROUPS"
        )
    min_node_cpus = min(group.cpus for group in _list_cpu_groups())
    return _plan_cpu_workers(min_node_cpus // math.ceil(min_node_cpus / _MAX_CPUS_PER_WORKER), max_workers)


def share_gpus(workers: WorkerResources, run_count: int, memory_gb: float) -> WorkerResources:
    """Divide the whole GPUs of `workers` among `run_count` trainings that need `memory_gb` each.

    Ray does not report a GPU's memory, so the trainings must fit in `_MIN_GPU_MEMORY_GB`.
    """
    runs_per_gpu = min(
        math.ceil(run_count / workers.count),
        int(_MIN_GPU_MEMORY_GB / memory_gb),
        workers.cpus // _MIN_CPUS_PER_GPU_TRAINING,
    )
    if runs_per_gpu <= 1:
        return workers
    gpu_share = math.floor(1000 / runs_per_gpu) / 1000  # Ray's resources have a fixed number of decimals.
    return WorkerResources(workers.count * runs_per_gpu, workers.cpus // runs_per_gpu, True, gpu_share)


def allocate_workers(
    workers: WorkerResources, run_count: int, workers_per_run: int, memory_gb: float
) -> tuple[WorkerResources, int]:
    """Return the workers of one of `run_count` trainings, and the number of trainings that run concurrently.

    Each worker needs `memory_gb`. On CPUs, concurrent trainings are more efficient than more threads in one.
    """
    if workers.use_gpu:
        if workers_per_run > 1 and workers.gpu_share < 1:
            workers = plan_workers("cuda", workers.count)  # Workers that exchange gradients cannot share a GPU.
        return replace(workers, count=min(workers_per_run, workers.count)), max(workers.count // workers_per_run, 1)
    total_cpus = workers.count * workers.cpus
    workers_per_run = min(workers_per_run, total_cpus)
    max_workers_by_memory = sum(group.nodes * int(group.memory_gb / memory_gb) for group in _list_cpu_groups())
    concurrency = max(min(run_count, total_cpus // workers_per_run, max_workers_by_memory // workers_per_run), 1)
    cpus_per_worker = min(total_cpus // (workers_per_run * concurrency), workers.cpus)
    return WorkerResources(workers_per_run, cpus_per_worker, use_gpu=False), concurrency


def plan_reader_workers(max_workers: int | None) -> WorkerResources:
    """Plan one worker per CPU, for stages that run no model."""
    return _plan_cpu_workers(1, max_workers)


def _plan_cpu_workers(cpus_per_worker: int, max_workers: int | None) -> WorkerResources:
    count = sum(group.nodes * (group.cpus // cpus_per_worker) for group in _list_cpu_groups())
    return WorkerResources(min(count, max_workers or _NO_LIMIT), cpus_per_worker, use_gpu=False)


def _list_cpu_groups() -> list[NodeGroup]:
    """Return the node groups for CPU work. Declared GPU groups are used only if no other group is declared."""
    declared = _list_declared_groups()
    groups = [group for group in declared if not group.gpus] or declared or _list_live_nodes()
    groups = [group for group in groups if group.cpus]
    if not groups:
        raise VbdError("the Ray cluster has no CPU to run on; start a worker node, or set VBD_NODE_GROUPS")
    return groups


def _list_declared_groups() -> list[NodeGroup]:
    """Parse VBD_NODE_GROUPS. Ray does not expose to a job which nodes its autoscaler may start."""
    try:
        return TypeAdapter(list[NodeGroup]).validate_json(os.environ.get("VBD_NODE_GROUPS") or "[]")
    except ValidationError:
        example = '[{"nodes": 4, "cpus": 8, "gpus": 1, "memory_gb": 32}]'
        raise InputError(f"VBD_NODE_GROUPS must be a list such as {example}") from None


def _list_live_nodes() -> list[NodeGroup]:
    """Return the nodes of the connected Ray, or else this machine as `cluster.connect` would start it."""
    if not cluster.is_connected():
        # Only `allocate_workers` reads `memory_gb`, and a training connects before it calls that.
        return [NodeGroup(nodes=1, cpus=cpu_count(), gpus=len(find_usable_gpus().indices), memory_gb=0)]
    import ray

    return [_describe_node(node) for node in ray.nodes() if node["Alive"]]


def _describe_node(node: Mapping[str, Any]) -> NodeGroup:
    """Convert an entry of `ray.nodes()`. GPUs that Ray detected on this machine count only if torch can use them."""
    resources = node["Resources"]
    gpu_count = int(resources.get("GPU", 0))
    has_detected_gpus = any(name.startswith("accelerator_type:") for name in resources)
    if has_detected_gpus and node["NodeManagerHostname"] == socket.gethostname():
        selection = find_usable_gpus()
        if selection.reasons and not selection.indices:
            gpu_count = 0
    memory_gb = resources.get("memory", 0) / 1e9
    return NodeGroup(nodes=1, cpus=int(resources.get("CPU", 0)), gpus=gpu_count, memory_gb=memory_gb)
