"""A client of the local cluster, through Ray's job API, S3 and the REST APIs of Ray and MLflow."""

import json
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from uuid import uuid4

import requests
import yaml
from ray.job_submission import JobSubmissionClient
from s3fs import S3FileSystem

from cluster.local import BUCKET, ROOT
from vbd.io.paths import JOB_MARKER_FILENAME
from vbd.runtime.environment import override_environment

ONE_CPU = "--cpus=1"
EXCLUDES_VARIABLE = "RAY_OVERRIDE_RUNTIME_ENV_DEFAULT_EXCLUDES"


def wait_until(condition, timeout_s=600):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_s} s"
        time.sleep(0.4)
    return result


def get_s3_uri(name):
    return f"s3://{BUCKET}/{name}"


class Deployment:
    """Submits jobs to a `LocalCluster`, and queries its servers."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.variables = cluster.variables
        self.s3 = S3FileSystem(
            key=self.variables["AWS_ACCESS_KEY_ID"],
            secret=self.variables["AWS_SECRET_ACCESS_KEY"],
            endpoint_url=self.variables["AWS_ENDPOINT_URL"],
            use_listings_cache=False,
        )
        self.ray_headers = {"Authorization": f"Bearer {self.variables['RAY_AUTH_TOKEN']}"}

    def submit(self, script, variables=None, **settings):
        config = get_s3_uri(f"jobs/{uuid4().hex}.yaml")
        self.s3.pipe_file(config, yaml.safe_dump(settings).encode())
        return self.submit_python([f"jobs/{script}.py", "--config", config], variables)

    def submit_python(self, arguments, variables=None):
        """Submit `python ARGUMENTS` with the client that `ray job submit` uses, which avoids that command's imports."""
        client = JobSubmissionClient(self.variables["RAY_API_SERVER_ADDRESS"], headers=self.ray_headers)
        runtime_env = {"working_dir": str(ROOT), "env_vars": variables or {}}
        name = f"test-{uuid4().hex[:8]}"
        with override_environment({EXCLUDES_VARIABLE: self.variables[EXCLUDES_VARIABLE]}):
            client.submit_job(
                entrypoint=shlex.join(["python", *arguments]), submission_id=name, runtime_env=runtime_env
            )
        return Job(self, name)

    def run(self, script, **settings):
        self.submit(script, **settings).wait_for_success()
        return self.read_json(f"{settings['out']}/summary.json")

    def run_ray(self, *arguments, check=True, **variables):
        environment = self.cluster.environment | variables
        process = subprocess.run(["ray", *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)
        if check:
            assert process.returncode == 0, process.stdout + process.stderr
        return process

    def run_vbd(self, *arguments, **variables):
        """Run the `vbd` command outside the cluster, with the cluster's variables."""
        command = [sys.executable, "-m", "vbd", *map(str, arguments)]
        return subprocess.run(command, env=self.cluster.environment | variables, capture_output=True, text=True)

    def query_ray(self, path, **query):
        response = requests.get(
            f"{self.variables['RAY_API_SERVER_ADDRESS']}/api/{path}", query, headers=self.ray_headers
        )
        response.raise_for_status()
        return response.json()

    def query_mlflow(self, path, method="GET", **query):
        credentials = "admin", self.variables["MLFLOW_TRACKING_PASSWORD"]
        uri = f"{self.variables['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/{path}"
        response = requests.request(method, uri, auth=credentials, **{"params" if method == "GET" else "json": query})
        response.raise_for_status()
        return response.json()

    def get_mlflow_run(self, run_id):
        """Return the run's info, tags, parameters and metrics in one dictionary."""
        run = self.query_mlflow("runs/get", run_id=run_id)["run"]
        return run["info"] | {entry["key"]: entry["value"] for kind in run["data"].values() for entry in kind}

    def list_running_runs(self):
        experiment = self.query_mlflow("experiments/get-by-name", experiment_name="vbd")["experiment"]["experiment_id"]
        response = self.query_mlflow("runs/search", "POST", experiment_ids=[experiment], filter="status = 'RUNNING'")
        return [run["info"]["run_id"] for run in response.get("runs", [])]

    def promote(self, model):
        name, version = model.removeprefix("models:/").split("/")
        self.query_mlflow("registered-models/alias", "POST", name=name, alias="champion", version=version)
        return f"models:/{name}@champion"

    def read_json(self, uri):
        return json.loads(self.s3.cat_file(uri))

    def copy_work(self, source_uri, output_uri, *excluded_prefixes):
        """Copy a finished job's `work/` and marker, except for `excluded_prefixes`, so that a job can reuse them."""
        for name in self.s3.find(source_uri):
            relative_path = f"s3://{name}".removeprefix(f"{source_uri}/")
            is_reusable = relative_path.startswith(("work/", JOB_MARKER_FILENAME))
            if is_reusable and not relative_path.startswith(excluded_prefixes):
                self.s3.cp_file(name, f"{output_uri}/{relative_path}")

    def list_results(self, directory):
        return [name for name in self.s3.find(directory) if name.endswith(".npz")]


@dataclass
class Job:
    """A submitted Ray job."""

    deployment: Deployment
    name: str

    @property
    def info(self):
        return self.deployment.query_ray(f"jobs/{self.name}")

    @property
    def log(self):
        return self.deployment.query_ray(f"jobs/{self.name}/logs")["logs"]

    def wait_for_exit(self):
        """Wait until the job ends, and return its status and exit code."""
        wait_until(lambda: self.info["status"] not in ("PENDING", "RUNNING"), 1200)
        return self.info["status"], self.info["driver_exit_code"]

    def wait_for_success(self):
        assert self.wait_for_exit() == ("SUCCEEDED", 0), self.log

    def wait_until(self, condition):
        """Wait until `condition` holds, and fail if the job ends first."""

        def check_condition():
            assert self.info["status"] in ("PENDING", "RUNNING"), self.log
            return condition()

        return wait_until(check_condition)

    def list_entities(self, kind, **expected_substrings):
        """Return this job's `tasks` or `actors` from Ray's state API, filtered by substrings of their fields."""
        query = {"filter_keys": "job_id", "filter_predicates": "=", "filter_values": self.info["job_id"]}
        rows = self.deployment.query_ray(f"v0/{kind}", limit=10_000, **query)["data"]["result"]["result"]
        return [
            row for row in rows if all(substring in str(row[key]) for key, substring in expected_substrings.items())
        ]

    def get_shard_node_ids(self):
        return {task["node_id"] for task in self.list_entities("tasks", name="Map(_Actor)).submit", state="FINISHED")}
