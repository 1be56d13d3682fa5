"""Scheduling of workers. The GPUs are logical: Ray counts them, and no CUDA code runs."""

import json
from collections import Counter

import pytest

from cluster.local import LocalCluster
from tests.cluster.deployment import Deployment


def run_probe(deployment, *arguments, variables=None):
    job = deployment.submit_python(["-m", "tests.cluster.probes", *arguments], variables)
    job.wait_for_success()
    (line,) = (line for line in job.log.splitlines() if line.startswith('{"'))  # Ray may log after the probe prints.
    return json.loads(line)


@pytest.fixture
def s3_deployment():
    """A separate cluster, in which only S3 has been started."""
    cluster = LocalCluster.create()
    try:
        cluster.start("s3")
        deployment = Deployment(cluster)
        deployment.s3.mkdir("vbd")
        yield deployment
    finally:
        cluster.down()


@pytest.mark.slow
def test_workers_reserve_whole_or_half_gpus_with_their_cpus(s3_deployment):
    s3_deployment.cluster.start("head")
    s3_deployment.cluster.start("node-1", "--cpus=8", "--gpus=2")
    placements = run_probe(s3_deployment, "probe_gpus")
    whole_gpu_workers, half_gpu_workers = placements["scanning"]
    assert [worker["resources"] for worker in whole_gpu_workers] == [{"CPU": 4, "GPU": 1}] * 2
    assert [worker["resources"] for worker in half_gpu_workers] == [{"CPU": 2, "GPU": 0.5}] * 4
    for stage in ("scanning", "training"):
        for workers, workers_per_gpu in zip(placements[stage], (1, 2), strict=True):
            assert Counter(str(*worker["gpu"]) for worker in workers) == {"0": workers_per_gpu, "1": workers_per_gpu}
    assert placements["data_parallel"] == {"count": 2, "cpus": 4, "use_gpu": True, "gpu_share": 1}


@pytest.mark.slow
def test_actor_pool_scales_gpu_nodes_up_from_zero(s3_deployment):
    """The autoscaler is real. Its nodes are local processes, from Ray's `fake_multinode` provider."""
    node_types = {"head": ({"CPU": 0}, 0), "cpu": ({"CPU": 2}, 2), "gpu": ({"CPU": 2, "GPU": 1}, 2)}
    object_store = {"object_store_memory": 100 << 20}
    config = {
        "cluster_name": "test",
        "max_workers": 4,
        "head_node_type": "head",
        "provider": {
            "type": "fake_multinode",
            "gcs_address": s3_deployment.variables["RAY_ADDRESS"],
            "use_node_id_as_ip": True,
        }
        | {"disable_node_updaters": True, "disable_launch_config_check": True},
        "available_node_types": {
            name: {"resources": resources | object_store, "node_config": {}, "max_workers": max_workers}
            for name, (resources, max_workers) in node_types.items()
        },
    }
    config["available_node_types"]["ray.head.default"] = config["available_node_types"].pop("head")
    config |= {"head_node_type": "ray.head.default", "auth": {}, "file_mounts": {}, "cluster_synced_files": []}
    config |= {f"{kind}_commands": [] for kind in ("initialization", "setup", "head_setup", "worker_setup")}
    config |= {"head_start_ray_commands": [], "worker_start_ray_commands": [], "idle_timeout_minutes": 5}
    config_path = s3_deployment.cluster.directory / "autoscaler.json"
    config_path.write_text(json.dumps(config))
    s3_deployment.cluster.start("head", f"--autoscaling-config={config_path}", RAY_FAKE_CLUSTER="1")

    refused_job = s3_deployment.submit_python(["-m", "tests.cluster.probes", "probe_gpus"])
    assert refused_job.wait_for_exit()[0] == "FAILED"
    assert "VBD_NODE_GROUPS" in refused_job.log
    groups = [{"nodes": 2, "cpus": 2, "memory_gb": 4}, {"nodes": 2, "cpus": 2, "gpus": 1, "memory_gb": 4}]
    result = run_probe(s3_deployment, "probe_autoscaling", variables={"VBD_NODE_GROUPS": json.dumps(groups)})
    assert result["initial_gpus"] == 0, result
    assert len({worker["node"] for worker in result["workers"]}) == 2, result
    assert [worker["resources"] for worker in result["workers"]] == [{"CPU": 2, "GPU": 1}] * 2
