"""The job lifecycle: locking, committing results, redaction and provenance."""

import json
import shutil
import subprocess
import sys

import mlflow
import pytest

from vbd.errors import InvalidFileError, Skipped, VbdError
from vbd.io.paths import resolve_path
from vbd.runtime.job import JobRequest, start_job
from vbd.runtime.provenance import read_git_commit

FULL_DISK = """
import sys, numpy as np
from vbd.runtime.environment import prepare_environment
prepare_environment()
from vbd.errors import StorageError
from vbd.io.paths import resolve_path
from vbd.runtime.distributed.shards import Shard
from vbd.runtime.job import JobRequest, start_job

output_directory = resolve_path(sys.argv[1]) / "out"

def run_job(shard_bytes, result_bytes):
    with start_job(JobRequest("test", output_directory, {}, "cpu", 1, 0), [], []) as job:
        shards = [Shard("input", "", str(size), size) for size in (1, shard_bytes)]
        job.run_shards("work", shards, lambda _: lambda size: {"a": np.zeros(size, np.uint8)})
        job.staging_directory.stale_paths.append("crops")
        job.publish_file("crops/1.jpg", str(result_bytes).encode())
        job.publish_file("sites.csv", bytes(result_bytes))

def read_results():
    return {str(file): file.read_bytes() for file in output_directory.glob("**/[!.]*.*") if "work" not in file.parts}

run_job(1, 10)
previous_results = read_results()
for sizes in ((2 << 20, 20), (1, 2 << 20)):
    try:
        run_job(*sizes)
    except StorageError as error:
        print(error, len(previous_results), read_results() == previous_results)
"""


def start_test_job(output_directory, **settings):
    return start_job(JobRequest("test", output_directory, settings, None, None, 0), [], [])


def test_results_are_replaced_only_by_successful_job(tmp_directory):
    def run_job(*names):
        with start_test_job(tmp_directory) as job:
            job.staging_directory.stale_paths.append("crops")
            for name in names:
                job.publish_file(name, name.encode())

    def list_results():
        return {file.path.removeprefix(f"{tmp_directory}/") for file in tmp_directory.glob("**/[!.]*.*")}

    run_job("crops/1.jpg", "sites.csv")
    with pytest.raises(AttributeError):
        run_job("crops/2.jpg", None)
    assert list_results() == {"crops/1.jpg", "sites.csv", "summary.json"}
    run_job("crops/2.jpg", "sites.csv")
    assert list_results() == {"crops/2.jpg", "sites.csv", "summary.json"}


def test_output_directory_allows_one_job_at_a_time(tmp_directory):
    with start_test_job(tmp_directory) as first:
        with pytest.raises(VbdError, match="another job is writing"), start_test_job(tmp_directory):
            pass
        assert mlflow.get_run(first.run.id).info.status == "RUNNING"
    with start_test_job(tmp_directory) as second:
        pass
    assert json.loads((tmp_directory / "summary.json").read_text())["mlflow_run_id"] == second.run.id


def test_url_secrets_are_redacted_in_summary_and_mlflow(tmp_directory):
    url = "https://me:hush@stac.example/v1?token=hush"
    plain_filename = "what?a=b.csv"
    with start_test_job(tmp_directory, scenes=url, inputs=[url, plain_filename]) as job:
        job.run.log_inputs("scenes", {url: "0"})
        job.summary.skipped.append(Skipped(url, f"{url} is down"))
    run = mlflow.get_run(job.run.id)
    summary = (tmp_directory / "summary.json").read_text()
    assert run.data.params["scenes"] == "https://stac.example/v1"
    assert plain_filename in summary
    assert "hush" not in f"{summary} {run} {mlflow.artifacts.load_text(f'runs:/{job.run.id}/summary.json')}"
    with pytest.raises(InvalidFileError, match=r"^s3://bucket/v\.mp4: holds a password"):
        resolve_path("s3://key:secret@bucket/v.mp4")


@pytest.mark.slow
def test_full_disk_is_reported_and_keeps_previous_results(tmp_path):
    mount_command = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1m none "$0" && "$@"']
    if not shutil.which("unshare") or subprocess.run([*mount_command, tmp_path, "true"]).returncode:
        pytest.skip("a small disk cannot be mounted here")
    output = subprocess.check_output([*mount_command, tmp_path, sys.executable, "-c", FULL_DISK, tmp_path], text=True)
    messages = [line.partition(": ")[2] for line in output.splitlines()]
    assert messages == ["cannot be written (No space left on device) 3 True"] * 2


def test_commit_is_read_from_branch_packed_ref_or_detached_head(tmp_path):
    def run_git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    assert read_git_commit(tmp_path) is None
    run_git("init", "--quiet")
    for arguments in (
        ["commit", "--allow-empty", "-m", "test"],
        ["pack-refs", "--all"],
        ["checkout", "--quiet", "--detach"],
    ):
        run_git(*arguments)
        assert read_git_commit(tmp_path) == run_git("rev-parse", "HEAD")
