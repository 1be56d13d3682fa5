"""One cluster for all of these tests. Each pipeline runs once on it, and once on a single machine."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from cluster.local import LocalCluster
from tests.cluster.deployment import ONE_CPU, Deployment, get_s3_uri
from tests.cluster.pipelines import build_steps, get_command, write_data


@pytest.fixture(scope="session")
def deployment():
    cluster = LocalCluster.create()
    try:
        cluster.up(ONE_CPU)
        yield Deployment(cluster)
    finally:
        cluster.down()


@pytest.fixture(scope="session")
def data_directory(tmp_path_factory, deployment):
    """A local directory that contains `data/`, which is also uploaded to the bucket."""
    directory = tmp_path_factory.mktemp("local")
    write_data(directory / "data")
    deployment.s3.put(str(directory / "data"), get_s3_uri("data"), recursive=True)
    return directory


@pytest.fixture(scope="session")
def local_results(data_directory):
    """The outputs of the steps, run without servers. Each uses one core, like a node: threads change rounding."""

    def run_steps(step_names):
        for name in step_names:
            config = data_directory / f"{name}.yaml"
            config.write_text(yaml.safe_dump(build_steps(data_directory)[name]))
            command = [sys.executable, "-m", "vbd", *get_command(name), "--config", config]
            subprocess.run(command, env=os.environ | {"LOKY_MAX_CPU_COUNT": "1"}, check=True)

    pipelines = ["drone_train", "drone_scan_all"], ["satellite_extract", "satellite_train", "satellite_scan"]
    with ThreadPoolExecutor() as threads:
        list(threads.map(run_steps, pipelines))
    return data_directory


@pytest.fixture(scope="session")
def run_step(deployment, data_directory):
    """A function that runs a step on the cluster once, and returns its job, summary and settings.

    The steps that it depends on run first, and models are passed by alias.
    """
    results = {}

    def run(name):
        if name not in results:
            settings = build_steps(get_s3_uri("").rstrip("/"))[name]
            if "dataset" in settings:
                run(Path(settings["dataset"]).name)
            if "model" in settings:
                settings["model"] = deployment.promote(run(Path(settings["model"]).name)[1]["model"])
            job = deployment.submit("_".join(get_command(name)), **settings)
            job.wait_for_success()
            results[name] = job, json.loads(deployment.s3.cat_file(get_s3_uri(f"{name}/summary.json"))), settings
        return results[name]

    return run
