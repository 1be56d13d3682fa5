"""Fault injection into running jobs, whose results must equal those of a run without faults."""

import os
import re
import signal
import socket
import time
from contextlib import contextmanager

import pytest

from tests.cluster.deployment import ONE_CPU, get_s3_uri, wait_until
from tests.cluster.pipelines import assert_same_map

RUN_ID_PATTERN = r"as MLflow run (\w+)"


@pytest.fixture
def output_uri(request):
    return get_s3_uri(f"faults/{request.node.name}")


@pytest.fixture
def start_scan(deployment, run_step, output_uri):
    """A function that submits the drone scan, and returns when some shards are stored but most are not."""
    _, summary, settings = run_step("drone_scan")

    def start():
        job = deployment.submit("drone_scan", **settings | {"out": output_uri})
        result_files = job.wait_until(lambda: deployment.list_results(f"{output_uri}/work/scanning")[2:])
        assert len(result_files) < summary["shards"]["total"] / 2
        return job

    return start


@pytest.fixture
def rerun_scan(deployment, run_step, output_uri):
    return lambda **changes: deployment.run("drone_scan", **run_step("drone_scan")[2] | {"out": output_uri} | changes)


def assert_matches_reference(deployment, output_uri):
    for name in ("sites.geojson", "coverage.geojson", "tubes/survey.xml"):
        expected = deployment.s3.cat_file(get_s3_uri(f"drone_scan/{name}"))
        assert deployment.s3.cat_file(f"{output_uri}/{name}") == expected
    crop_counts = [
        len(deployment.s3.find(f"{directory}/crops")) for directory in (output_uri, get_s3_uri("drone_scan"))
    ]
    assert crop_counts[0] == crop_counts[1]
    assert deployment.read_json(f"{output_uri}/summary.json")["status"] == "complete"
    assert not deployment.s3.find(f"{output_uri}/work/scratch")
    assert not deployment.s3.exists(f"{output_uri}/.vbd-lock")


def get_driver_pid(job):
    return int(job.info["driver_info"]["pid"])


@contextmanager
def service_outage(deployment, service, *options):
    deployment.cluster.kill(service)
    try:
        yield
    finally:
        deployment.cluster.start(service, *options)


def test_scan_survives_killed_worker(deployment, start_scan, output_uri):
    job = start_scan()
    os.kill(job.list_entities("actors", class_name="MapWorker", state="ALIVE")[0]["pid"], signal.SIGKILL)
    job.wait_for_success()
    assert_matches_reference(deployment, output_uri)


def test_scan_survives_killed_node(deployment, start_scan, output_uri):
    job = start_scan()
    with service_outage(deployment, "node-2", ONE_CPU):
        job.wait_for_success()
    assert_matches_reference(deployment, output_uri)


def test_resubmitted_scan_resumes_after_killed_driver(deployment, start_scan, rerun_scan, output_uri):
    job = start_scan()
    os.kill(get_driver_pid(job), signal.SIGKILL)
    killed_run_id = re.search(RUN_ID_PATTERN, job.log)[1]
    assert job.wait_for_exit()[0] == "FAILED"
    assert deployment.list_running_runs() == [killed_run_id]
    shards = rerun_scan()["shards"]
    assert 0 < shards["reused"] < shards["total"]
    assert deployment.get_mlflow_run(killed_run_id)["status"] == "KILLED"
    assert not deployment.list_running_runs()
    assert_matches_reference(deployment, output_uri)


def test_drone_scan_survives_s3_outage(deployment, start_scan, output_uri):
    job = start_scan()
    with service_outage(deployment, "s3"):
        time.sleep(20)
    job.wait_for_success()
    assert_matches_reference(deployment, output_uri)


@pytest.mark.slow
def test_gdal_reads_survive_s3_outage(deployment, run_step, output_uri):
    _, summary, settings = run_step("satellite_scan")
    job = deployment.submit("satellite_scan", **settings | {"out": output_uri})
    result_files = job.wait_until(lambda: deployment.list_results(f"{output_uri}/work/scanning"))
    assert len(result_files) < summary["shards"]["total"] / 2
    with service_outage(deployment, "s3"):
        time.sleep(20)
    job.wait_for_success()
    latest = deployment.read_json(f"{output_uri}/latest.json")
    assert latest["status"] == "complete"
    expected_map = deployment.s3.cat_file(get_s3_uri(f"satellite_scan/{latest['risk']}"))
    assert_same_map(deployment.s3.cat_file(f"{output_uri}/{latest['risk']}"), expected_map)


def test_killed_training_resumes_from_checkpoint(deployment, run_step, output_uri):
    settings = run_step("drone_train")[2] | {"out": output_uri, "name": "resumed"}

    def list_checkpoints():
        """Ray Train records a checkpoint some time after it is stored."""
        names = [
            name for name in deployment.s3.find(f"{output_uri}/work/training") if name.endswith("manager_snapshot.json")
        ]
        return [name for name in names if deployment.read_json(name)["latest_checkpoint_result"]]

    *folds, final = sorted(deployment.list_results(get_s3_uri("drone_train/work/training")), key=deployment.s3.modified)
    deployment.copy_work(get_s3_uri("drone_train"), output_uri, f"work/training/{final.rpartition('/')[2]}")
    job = deployment.submit("drone_train", **settings)
    job.wait_until(list_checkpoints)
    os.kill(get_driver_pid(job), signal.SIGKILL)
    assert job.wait_for_exit()[0] == "FAILED"
    assert len(deployment.list_results(f"{output_uri}/work/training")) == len(folds)
    for name in deployment.s3.glob(f"{output_uri}/work/training/*/status.json"):
        deployment.s3.rm_file(name)  # The first progress line then shows the resumed step.
    second_job = deployment.submit("drone_train", **settings)
    second_job.wait_for_success()
    assert int(re.search(r"Training: (\d+)/", second_job.log)[1]) > 50
    for name in ("model/weights.safetensors", "scores.csv"):
        expected = deployment.s3.cat_file(get_s3_uri(f"drone_train/{name}"))
        assert deployment.s3.cat_file(f"{output_uri}/{name}") == expected


def test_rerun_logs_run_after_mlflow_outage(deployment, start_scan, rerun_scan, output_uri):
    job = start_scan()
    with service_outage(deployment, "mlflow"):
        assert job.wait_for_exit() == ("FAILED", 1)
        assert "are complete, but MLflow" in job.log.splitlines()[-1]
    assert_matches_reference(deployment, output_uri)
    first = deployment.read_json(f"{output_uri}/summary.json")
    second = rerun_scan()
    assert second["shards"]["reused"] == second["shards"]["total"]
    assert not second["notes"]
    assert first["notes"]
    run = deployment.get_mlflow_run(second["mlflow_run_id"])
    assert run["status"] == "FINISHED"
    assert run["frames_examined"] == first["metrics"]["frames_examined"]
    assert not deployment.list_running_runs()


@pytest.mark.slow
def test_rerun_registers_model_after_mlflow_outage(deployment, run_step, output_uri):
    settings = run_step("satellite_train")[2] | {"out": output_uri, "name": "late"}
    deployment.copy_work(get_s3_uri("satellite_train"), output_uri, "work/scoring/")
    job = deployment.submit("satellite_train", **settings)
    job.wait_until(lambda: "Scoring: " in job.log)
    with service_outage(deployment, "mlflow"):
        assert job.wait_for_exit() == ("FAILED", 1)
    assert deployment.read_json(f"{output_uri}/summary.json")["model"] == f"{output_uri}/model"
    weights = (
        deployment.s3.cat_file(f"{directory}/model/weights.safetensors")
        for directory in (output_uri, get_s3_uri("satellite_train"))
    )
    assert len(set(weights)) == 1
    second_job = deployment.submit("satellite_train", **settings)
    second_job.wait_for_success()
    assert "Training:" not in second_job.log
    assert "Scoring: 0/" not in second_job.log
    assert deployment.read_json(f"{output_uri}/summary.json")["model"] == "models:/late/1"


@pytest.mark.parametrize("state", ["closed", "silent"])
@pytest.mark.parametrize(
    ("variable", "expected_message"), [("MLFLOW_TRACKING_URI", "MLflow at"), ("AWS_ENDPOINT_URL", "S3 at")]
)
def test_unreachable_server_is_reported_within_30_seconds(
    deployment, run_step, output_uri, variable, expected_message, state
):
    settings = run_step("drone_scan")[2]
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if state == "silent":
            server.listen()
        address = "http://{}:{}".format(*server.getsockname())
        start_time = time.monotonic()
        arguments = ["drone", "scan", *settings["inputs"], "--model", settings["model"], "--out", output_uri]
        process = deployment.run_vbd(*arguments, **{variable: address})
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert f"{expected_message} {address}" in process.stderr
    assert time.monotonic() - start_time < 30


def test_wrong_credentials_are_reported_without_their_values(deployment, run_step, output_uri):
    settings = run_step("drone_scan")[2]
    arguments = ["drone", "scan", *settings["inputs"], "--model", settings["model"], "--out", output_uri]
    for variable, expected_message in (("MLFLOW_TRACKING_PASSWORD",) * 2, ("AWS_SECRET_ACCESS_KEY", "AWS credentials")):
        process = deployment.run_vbd(*arguments, **{variable: "not-the-secret"})
        assert process.returncode == 1
        assert expected_message in process.stderr
        assert "not-the-secret" not in process.stderr


def test_concurrent_job_in_same_output_directory_is_rejected(deployment, run_step, output_uri):
    settings = run_step("drone_scan")[2] | {"out": output_uri}
    jobs = [deployment.submit("drone_scan", **settings) for _ in range(2)]
    (refused_job,) = [job for job in jobs if job.wait_for_exit() != ("SUCCEEDED", 0)]
    assert "another job is writing here" in refused_job.log
    assert not deployment.list_running_runs()
    assert_matches_reference(deployment, output_uri)


@pytest.mark.slow
def test_suspended_job_that_lost_its_lease_writes_no_result(deployment, start_scan, output_uri):
    job = start_scan()
    driver_pid = get_driver_pid(job)
    os.kill(driver_pid, signal.SIGSTOP)
    try:
        # The suspended job holds the cluster's CPUs, so the second job starts its own Ray.
        inputs = deployment.read_json(get_s3_uri("drone_scan/summary.json"))["settings"]["inputs"]
        arguments = ["drone", "scan", *inputs, "--model", "models:/tanks/1", "--out", output_uri]
        assert deployment.run_vbd(*arguments, RAY_ADDRESS="local").returncode == 0
        expected_files = deployment.s3.cat([f"{output_uri}/summary.json", f"{output_uri}/sites.csv"])
    finally:
        os.kill(driver_pid, signal.SIGCONT)
    assert job.wait_for_exit() == ("FAILED", 1)
    assert deployment.s3.cat([f"{output_uri}/summary.json", f"{output_uri}/sites.csv"]) == expected_files


@pytest.mark.parametrize("stage", ["scanning", "training"])
def test_stopped_job_leaves_no_running_mlflow_run(deployment, run_step, output_uri, stage):
    name = {"scanning": "drone_scan", "training": "drone_train"}[stage]
    job = deployment.submit(name, **run_step(name)[2] | {"out": output_uri})
    job.wait_until(lambda: deployment.s3.find(f"{output_uri}/work/{stage}"))
    deployment.run_ray("job", "stop", job.name)
    assert job.wait_for_exit()[0] == "STOPPED"
    assert not deployment.list_running_runs()
    assert deployment.get_mlflow_run(re.search(RUN_ID_PATTERN, job.log)[1])["status"] == "KILLED"
    wait_until(lambda: not job.list_entities("actors", class_name="Worker", state="ALIVE"), 60)
