"""Both pipelines through `ray job submit`."""

import json
import subprocess

import psutil
import pytest
import requests

from cluster.local import NODES, ROOT
from tests.cluster.deployment import get_s3_uri, wait_until
from tests.cluster.pipelines import assert_same_map, parse_sites
from vbd.synthetic import satellite_scenes

WEIGHTS = "model/weights.safetensors"


def test_servers_listen_on_loopback_and_require_authentication(deployment):
    cluster = deployment.cluster
    addresses = deployment.variables
    processes = [
        process for name in ("s3", "postgres", "mlflow", "head", *NODES) for process in cluster.list_processes(name)
    ]
    sockets = [
        connection
        for process in processes
        if process.status() != psutil.STATUS_ZOMBIE
        for connection in process.net_connections()
    ]
    assert {connection.laddr.ip.removeprefix("::ffff:") for connection in sockets if connection.status == "LISTEN"} <= {
        "127.0.0.1",
        "::1",
    }
    assert requests.get(f"{addresses['RAY_API_SERVER_ADDRESS']}/api/jobs/").status_code == 401
    assert requests.get(f"{addresses['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/experiments/get").status_code == 401
    assert requests.get(f"{addresses['AWS_ENDPOINT_URL']}/vbd").status_code == 403


def test_drone_pipeline_matches_single_machine(deployment, run_step, local_results):
    _, training, _ = run_step("drone_train")
    job, scan, _ = run_step("drone_scan_all")
    weights = deployment.s3.cat_file(get_s3_uri(f"drone_train/{WEIGHTS}"))
    assert weights == (local_results / "drone_train" / WEIGHTS).read_bytes()
    assert training["metrics"] == json.loads((local_results / "drone_train" / "summary.json").read_text())["metrics"]
    sites = parse_sites(deployment.s3.cat_file(get_s3_uri("drone_scan_all/sites.csv")))
    assert sites == parse_sites((local_results / "drone_scan_all" / "sites.csv").read_bytes())
    crop = deployment.s3.cat_file(get_s3_uri(f"drone_scan_all/{sites[0]['crop']}"))
    assert crop == (local_results / "drone_scan_all" / sites[0]["crop"]).read_bytes()
    assert scan["model"] == training["model"] == "models:/tanks/1"
    assert len(job.get_shard_node_ids()) == 2


def test_satellite_pipeline_matches_single_machine(deployment, run_step, local_results):
    job, scan, _ = run_step("satellite_scan")
    weights = deployment.s3.cat_file(get_s3_uri(f"satellite_train/{WEIGHTS}"))
    assert weights == (local_results / "satellite_train" / WEIGHTS).read_bytes()
    latest = deployment.read_json(get_s3_uri("satellite_scan/latest.json"))
    assert latest["model"] == scan["model"] == "models:/midges/1"
    risk = deployment.s3.cat_file(get_s3_uri(f"satellite_scan/{latest['risk']}"))
    assert_same_map(risk, (local_results / "satellite_scan" / latest["risk"]).read_bytes())
    assert len(job.get_shard_node_ids()) == len(run_step("satellite_extract")[0].get_shard_node_ids()) == 2


def test_each_node_uses_its_own_directories(deployment, run_step):
    run_step("drone_scan")
    for name in NODES:
        assert list((deployment.cluster.directory / name).glob("session_2*/runtime_resources/working_dir_files"))
    job = deployment.submit_python(["-m", "tests.cluster.probes", "probe_directories"])
    job.wait_for_success()
    directories = json.loads(job.log.splitlines()[-1])
    assert len(directories) == 2
    assert not set(directories[0]) & set(directories[1])
    assert str(ROOT) not in job.log


def test_run_has_provenance_tags_and_short_log(deployment, run_step):
    job, summary, _ = run_step("drone_scan")
    run = deployment.get_mlflow_run(summary["mlflow_run_id"])
    assert (run["status"], run["vbd.ray_job"], run["vbd.model"]) == ("FINISHED", job.name, "models:/tanks/1")
    if (ROOT / ".git").is_dir():
        commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
        assert run["mlflow.source.git.commit"] == commit
        assert not list(deployment.cluster.directory.glob("*/session_2*/runtime_resources/*/*/.git/config"))
    log_lines = job.log.partition("Running entrypoint")[2].splitlines()[1:]
    assert all(line.startswith(("Started ", "Scanning: ", "Found ", "Results ")) for line in log_lines), job.log


def test_job_status_follows_exit_code(deployment, run_step):
    settings = run_step("drone_scan")[2] | {"out": get_s3_uri("status")}
    process = deployment.run_ray(
        "job", "submit", "--working-dir", ".", "--", "python", "jobs/drone_scan.py", check=False
    )
    assert process.returncode
    assert "vbd: " in process.stdout
    local_path_job = deployment.submit("drone_scan", **settings | {"out": "/tmp/scan"})
    assert local_path_job.wait_for_exit() == ("FAILED", 2)
    assert "is a local path" in local_path_job.log
    deployment.copy_work(get_s3_uri("drone_scan"), settings["out"])
    partial_job = deployment.submit(
        "drone_scan", **settings | {"inputs": [settings["inputs"][0], get_s3_uri("none.mp4")]}
    )
    assert partial_job.wait_for_exit() == ("FAILED", 3)
    assert deployment.read_json(get_s3_uri("status/summary.json"))["status"] == "partial"


@pytest.mark.slow
def test_next_scan_uses_promoted_version(deployment, run_step):
    _, first, settings = run_step("drone_scan")
    deployment.copy_work(settings["out"], get_s3_uri("promoted"))
    tuned = deployment.run("drone_tune", trained=get_s3_uri("drone_train"), out=get_s3_uri("tuned"), tau=0.3)
    try:
        assert deployment.promote(tuned["model"]) == settings["model"]
        second = deployment.run("drone_scan", **settings | {"out": get_s3_uri("promoted")})
    finally:
        deployment.promote(first["model"])
    assert second["model"] == tuned["model"] != first["model"]
    assert {thresholds["tau"] for thresholds in second["metrics"]["thresholds"]["site"].values()} == {0.3}
    assert second["shards"]["reused"] == second["shards"]["total"]


@pytest.mark.slow
def test_fold_trains_with_two_workers_on_two_nodes(deployment, run_step):
    _, single_worker_summary, settings = run_step("satellite_train")
    job = deployment.submit(
        "satellite_train", **settings | {"out": get_s3_uri("pair"), "name": "pair", "fold_workers": 2}
    )
    job.wait_until(lambda: "Training: " in job.log)

    def count_nodes_and_controllers():
        actors = job.list_entities("actors", class_name="Train", state="ALIVE")
        nodes = [actor["node_id"] for actor in actors if actor["class_name"] == "RayTrainWorker"]
        return len(nodes) == 2 and (len(set(nodes)), sum(actor["class_name"] == "TrainController" for actor in actors))

    assert job.wait_until(count_nodes_and_controllers) == (2, 1)
    job.wait_for_success()
    roc_auc = deployment.read_json(get_s3_uri("pair/summary.json"))["metrics"]["roc_auc"]
    assert roc_auc > 0.8
    assert roc_auc == pytest.approx(single_worker_summary["metrics"]["roc_auc"], abs=0.1)


@pytest.mark.slow
def test_evaluate_predict_and_compare_jobs_succeed(deployment, run_step):
    scan = run_step("drone_scan")[2]
    mapping = run_step("satellite_scan")[2]
    model = {"model": mapping["model"]}
    drone_summary = deployment.run(
        "drone_evaluate", scan=scan["out"], truth=[get_s3_uri("data")], out=get_s3_uri("evaluated")
    )
    assert max(scores["f1"] for scores in drone_summary["metrics"]["site"].values()) > 0.5
    error_plots = [get_s3_uri("evaluated/misses.png"), get_s3_uri("evaluated/false_alarms.png")]
    assert any(map(deployment.s3.exists, error_plots))
    deployment.s3.pipe_file(get_s3_uri("other-traps.csv"), satellite_scenes.build_traps_csv(40, seed=1))
    other_farms = {"traps": get_s3_uri("other-traps.csv"), "out": get_s3_uri("other-farms")}
    deployment.run("satellite_extract", **run_step("satellite_extract")[2] | other_farms)
    satellite_summary = deployment.run(
        "satellite_evaluate", **model, dataset=other_farms["out"], out=get_s3_uri("tested")
    )
    assert satellite_summary["metrics"]["roc_auc"] > 0.8
    table = {"sites": get_s3_uri("data/traps.csv"), "scenes": mapping["scenes"]}
    assert deployment.run("satellite_predict", **model, **table, out=get_s3_uri("predicted"))["metrics"]["scored"] > 70
    training_settings = {
        "weights": ["random"],
        "heads": ["mean"],
        "inputs": ["all"],
        "fold_count": 2,
        "block_km": 10,
        "epochs": 1,
    }
    comparison = deployment.run(
        "satellite_compare", dataset=get_s3_uri("satellite_extract"), **training_settings, out=get_s3_uri("compared")
    )
    assert "all mean random" in comparison["metrics"]


def test_logs_runs_and_results_contain_no_secret(deployment, run_step):
    settings = run_step("drone_scan")[2] | {"out": get_s3_uri("signed")}
    signed_url = deployment.s3.url(settings["inputs"][0])
    job = deployment.submit("drone_scan", **settings | {"inputs": [signed_url]})
    assert job.wait_for_exit() == ("FAILED", 2)
    assert "signature" in job.log
    assert signed_url.partition("?")[2][:20] not in job.log

    wait_until(lambda: not deployment.list_running_runs())
    cluster = deployment.cluster
    texts = [file.read_bytes() for file in cluster.directory.glob("*/session_2*/logs/**/*") if file.is_file()]
    texts += [file.read_bytes() for file in cluster.directory.glob("*/log")]
    texts += [deployment.s3.cat_file(name) for bucket in ("vbd", "mlflow") for name in deployment.s3.find(bucket)]
    dump_command = ["pg_dump", "-h", "127.0.0.1", "-p", str(cluster.ports["postgres"]), "-U", "mlflow", "postgres"]
    texts.append(
        subprocess.check_output(dump_command, env=cluster.environment | {"PGPASSWORD": cluster.secrets["postgres"]})
    )
    assert b"drone scan" in texts[-1]
    assert not [name for name, secret in cluster.secrets.items() if any(secret.encode() in text for text in texts)]


@pytest.mark.slow
def test_driver_memory_is_bounded_for_ten_thousand_shards(deployment):
    job = deployment.submit_python(["-m", "benchmarks.shard_overhead", "--work", get_s3_uri("many")])
    job.wait_for_success()
    measurements = json.loads(job.log.splitlines()[-1])
    assert measurements["finished"] == len(deployment.list_results(get_s3_uri("many"))) == 10_000
    assert measurements["driver_mb"][-1] < 1.1 * measurements["driver_mb"][0]
