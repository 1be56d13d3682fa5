"""Validation of the deployment files with their vendors' schemas and tools."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.util import fillout_defaults, validate_config
from ray.autoscaler.tags import TAG_RAY_CLUSTER_NAME

from cluster.local import ROOT
from vbd.runtime.distributed.resources import NodeGroup

KUBERNETES_VERSION = "1.34"


def read_documents(name):
    return list(yaml.safe_load_all((ROOT / name).read_text()))


def parse_declared_groups(text):
    return [(group.nodes, group.cpus, group.gpus) for group in (NodeGroup(**entry) for entry in json.loads(text))]


def list_autoscaler_groups(autoscaler):
    node_types = [
        node_type for node_type in autoscaler["available_node_types"].values() if node_type["resources"]["CPU"]
    ]
    return [
        (node_type["max_workers"], node_type["resources"]["CPU"], node_type["resources"].get("GPU", 0))
        for node_type in node_types
    ]


@pytest.mark.parametrize("name", ["mlflow/kubernetes.yaml", "cluster/kubernetes/schedule.yaml"])
def test_kubernetes_manifests_match_schema(name):
    for document in read_documents(name):
        assert kubernetes_validate.validate(document, KUBERNETES_VERSION, strict=True)


def test_raycluster_matches_declared_node_groups():
    (cluster,) = read_documents("cluster/kubernetes/raycluster.yaml")
    templates = [
        group["template"] for group in (cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"])
    ]
    for template in templates:
        kubernetes_validate.validate({"apiVersion": "v1", "kind": "Pod", **template}, KUBERNETES_VERSION, strict=True)
    autoscaler = _derive_autoscaling_config_from_ray_cr(cluster | {"metadata": {"name": "vbd", "namespace": "default"}})
    variables = {entry["name"]: entry["value"] for entry in templates[0]["spec"]["containers"][0]["env"]}
    assert parse_declared_groups(variables["VBD_NODE_GROUPS"]) == list_autoscaler_groups(autoscaler)


def test_aws_config_matches_ray_schema_and_declared_node_groups():
    (config,) = read_documents("cluster/aws.yaml")
    validate_config(fillout_defaults(config))
    (argument,) = [
        argument for argument in shlex.split(config["head_start_ray_commands"][-1]) if argument.startswith("VBD_NODE")
    ]
    assert parse_declared_groups(argument.partition("=")[2]) == list_autoscaler_groups(config)


def test_aws_config_grants_gpu_registry_and_launch_access():
    (config,) = read_documents("cluster/aws.yaml")
    assert "--env NVIDIA_VISIBLE_DEVICES=all" in config["docker"]["run_options"]
    (login,) = config["initialization_commands"]
    assert login.endswith(f"--password-stdin {config['docker']['image'].partition('/')[0]}")
    statements = json.loads((ROOT / "cluster/aws-head-policy.json").read_text())["Statement"]
    by_action = {action: statement for statement in statements for action in statement["Action"]}
    assert {"ec2:RunInstances", "ec2:CreateTags", "iam:PassRole"} <= by_action.keys()
    condition = by_action["ec2:TerminateInstances"]["Condition"]["StringEquals"]
    assert condition == {f"ec2:ResourceTag/{TAG_RAY_CLUSTER_NAME}": config["cluster_name"]}


def test_compose_file_requires_secrets():
    command = [Path(sys.prefix, "servers/bin/docker-compose"), "--env-file", os.devnull]
    command += ["--file", ROOT / "mlflow/compose.yaml", "config"]
    required_variables = dict.fromkeys(
        re.findall(r"\$\{(\w+):\?", (ROOT / "mlflow/compose.yaml").read_text()), "made-up"
    )
    assert subprocess.run(command, env={}, capture_output=True).returncode
    config = yaml.safe_load(subprocess.check_output(command, env=required_variables))
    assert config["services"]["mlflow"]["ports"][0]["host_ip"] == "127.0.0.1"


def test_dockerfiles_pass_hadolint_and_pin_tested_versions():
    files = [ROOT / "cluster/Dockerfile", ROOT / "mlflow/Dockerfile"]
    subprocess.run([Path(sys.executable).with_name("hadolint"), "--failure-threshold", "warning", *files], check=True)
    tested_versions = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().split())
    assert f"ray:{tested_versions['ray']}-" in files[0].read_text()
    assert read_documents("cluster/kubernetes/raycluster.yaml")[0]["spec"]["rayVersion"] == tested_versions["ray"]
    pinned_versions = dict(re.findall(r"([\w-]+)(?:\[\w+\])?==([\d.]+)", files[1].read_text()))
    assert len(pinned_versions) == 3
    assert pinned_versions.items() <= tested_versions.items()
