"""Interrupted commits on S3. These tests need MinIO, but none of the cluster's other servers."""

import errno
from contextlib import contextmanager
from uuid import uuid4

import pytest

from cluster.local import LocalCluster
from tests.helpers.file_faults import Fault, read_results
from tests.helpers.interrupted_rescans import check_interrupted_rescans
from tests.runtime.test_staging_directory import FIRST_RUN_FILES, SECOND_RUN_FILES, commit_files
from vbd.io.paths import resolve_path
from vbd.runtime.lock import LOCK_FILENAME


@pytest.fixture
def bucket(monkeypatch):
    cluster = LocalCluster.create()
    try:
        cluster.start("s3")
        for name, value in cluster.variables.items():
            if name.startswith("AWS_"):
                monkeypatch.setenv(name, value)
        path = resolve_path(f"s3://{uuid4().hex}")  # Each process caches a bucket's endpoint by its name.
        path.fs.call_s3("create_bucket", Bucket=path.drive)
        yield path
    finally:
        cluster.down()


@contextmanager
def inject_request_fault(directory, first_failure_index):
    """Fail this process's requests from an index on. The lease is exempt, or each rerun would wait for its expiry."""
    fault = Fault(first_failure_index)

    def intercept(request, **_):
        if LOCK_FILENAME not in request.url and fault.register_operation():
            raise OSError(errno.EIO, "injected fault")

    events = directory.fs.s3.meta.events
    events.register("before-send.s3", intercept)
    try:
        yield fault
    finally:
        events.unregister("before-send.s3", intercept)


def test_stale_directory_is_not_backed_up_as_edited_file(bucket):
    commit_files(bucket / "out", FIRST_RUN_FILES)
    assert commit_files(bucket / "out", SECOND_RUN_FILES) == {}
    assert read_results(bucket / "out") == SECOND_RUN_FILES


@pytest.mark.slow
def test_rescan_keeps_edits_after_failure_at_any_request(tmp_directory, stored_models, bucket):
    model = stored_models / "drone-model"
    assert check_interrupted_rescans(model, tmp_directory, bucket / "out", inject_request_fault) > 10
