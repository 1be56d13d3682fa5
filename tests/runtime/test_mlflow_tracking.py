"""The status and nesting of MLflow runs."""

import subprocess
import sys

import mlflow
import pytest

from vbd.runtime.mlflow_tracking import create_mlflow_client, start_run


def test_failed_job_terminates_its_runs_and_nests_under_parent(monkeypatch):
    with start_run("parent", None, {}) as parent:
        parent.log_metrics({"frame": {"caixa d'água/<b>": {"f1": 0.5}}})
    killed_run_id = create_mlflow_client().create_run(mlflow.get_run(parent.id).info.experiment_id).info.run_id
    monkeypatch.setenv("MLFLOW_RUN_ID", parent.id)
    with (
        pytest.raises(ZeroDivisionError),
        start_run("child", killed_run_id, {}) as child,
        child.start_child_run("fold") as fold,
    ):
        raise ZeroDivisionError
    assert mlflow.get_run(fold.id).info.status == "FAILED"
    statuses = [mlflow.get_run(run_id).info.status for run_id in (parent.id, killed_run_id, child.id)]
    assert statuses == ["FINISHED", "KILLED", "FAILED"]
    assert mlflow.get_run(child.id).data.tags["mlflow.parentRunId"] == parent.id
    assert list(mlflow.get_run(parent.id).data.metrics.values()) == [0.5]


@pytest.mark.slow
def test_concurrent_jobs_start_on_new_store(tmp_directory, monkeypatch):
    monkeypatch.setenv("VBD_HOME", str(tmp_directory))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    code = "from vbd.runtime.mlflow_tracking import start_run\nwith start_run('job', None, {}): pass"
    jobs = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]
    assert [job.wait() for job in jobs] == [0, 0]
    client = mlflow.MlflowClient(f"sqlite:///{tmp_directory}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("vbd").experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * 2
