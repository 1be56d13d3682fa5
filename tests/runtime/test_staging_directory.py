"""Committing staged results, with backups of edited files."""

from uuid import uuid4

import pytest

from tests.helpers.file_faults import inject_fault, read_results
from vbd.errors import InvalidFileError, StorageError
from vbd.io.files import write_files
from vbd.io.manifest import MANIFEST_FILENAME
from vbd.runtime.output_directory import check_output_directory, write_job_marker
from vbd.runtime.staging_directory import StagingDirectory

FIRST_RUN_FILES = {"sites.csv": b"1", "zones.csv": b"1", "crops/1.jpg": b"1", "crops/2.jpg": b"1", "review/a.mp4": b"1"}
SECOND_RUN_FILES = {"sites.csv": b"2", "crops/1.jpg": b"2", "crops/3.jpg": b"2"}
EDITS = {"sites.csv": b"edited", "crops/2.jpg": b"annotated", "crops/3.jpg": b"my photo", "crops/notes.txt": b"notes"}


def commit_files(output_directory, files):
    staging_directory = StagingDirectory(
        output_directory / "work" / uuid4().hex, stale_paths=["crops", "review", "zones.csv"]
    )
    write_files({staging_directory / name: data for name, data in files.items()})
    backups = {}
    staging_directory.commit(output_directory, backups.update)
    return backups


def write_edited_results(output_directory):
    commit_files(output_directory, FIRST_RUN_FILES)
    write_files({output_directory / name: data for name, data in EDITS.items()})


def test_unedited_results_are_replaced_without_backups(tmp_directory):
    commit_files(tmp_directory, FIRST_RUN_FILES)
    assert commit_files(tmp_directory, SECOND_RUN_FILES) == {}
    assert read_results(tmp_directory) == SECOND_RUN_FILES
    assert not (tmp_directory / "review").exists()


def test_edits_are_backed_up_and_other_files_stay_in_place(tmp_directory):
    write_edited_results(tmp_directory)
    backups = commit_files(tmp_directory, SECOND_RUN_FILES)
    assert backups.keys() == EDITS.keys() - {"crops/notes.txt"}
    expected = SECOND_RUN_FILES | {backups.get(name, name): data for name, data in EDITS.items()}
    assert read_results(tmp_directory) == expected
    assert commit_files(tmp_directory, SECOND_RUN_FILES) == {}
    assert read_results(tmp_directory) == expected


def test_an_edited_backup_is_not_overwritten(tmp_directory):
    write_edited_results(tmp_directory)
    first_backup = tmp_directory / commit_files(tmp_directory, SECOND_RUN_FILES)["sites.csv"]
    first_backup.write_bytes(b"edited further")
    (tmp_directory / "sites.csv").write_bytes(b"edited")
    assert (tmp_directory / commit_files(tmp_directory, SECOND_RUN_FILES)["sites.csv"]).read_bytes() == b"edited"
    assert first_backup.read_bytes() == b"edited further"


@pytest.mark.parametrize("manifest", [None, b"", b"[]", b'{"format_version": 1, "digests": {"crops/../a": "0"}}'])
def test_files_are_treated_as_edited_without_valid_manifest(tmp_directory, manifest):
    write_files({tmp_directory / name: data for name, data in FIRST_RUN_FILES.items()})
    if manifest is not None:
        (tmp_directory / MANIFEST_FILENAME).write_bytes(manifest)
    backups = commit_files(tmp_directory, SECOND_RUN_FILES)
    assert backups.keys() == {"sites.csv", "zones.csv", "crops/1.jpg"}
    assert read_results(tmp_directory) == SECOND_RUN_FILES | {
        backups.get(name, name): data for name, data in FIRST_RUN_FILES.items()
    }


def test_newer_manifest_is_rejected_before_job_runs(tmp_directory):
    write_job_marker(tmp_directory, "test", None)
    (tmp_directory / MANIFEST_FILENAME).write_text('{"format_version": 2}')
    with pytest.raises(InvalidFileError, match="upgrade vbd"):
        check_output_directory(tmp_directory, "test")


def test_operation_count_is_independent_of_other_results(tmp_directory):
    operation_counts = []
    for map_count in (1, 300):
        output_directory = tmp_directory / str(map_count)
        commit_files(output_directory, {f"{day}/risk.tif": b"map" for day in range(map_count)})
        with inject_fault(output_directory, None) as fault:
            commit_files(output_directory, {"next/risk.tif": b"map"})
        operation_counts.append(fault.operation_count)
    assert operation_counts[0] == operation_counts[1] > 0


@pytest.mark.slow
def test_commit_keeps_edits_and_recovers_after_failure_at_any_operation(tmp_directory):
    reference = tmp_directory / "reference"
    write_edited_results(reference)
    with inject_fault(reference, None) as counter:
        expected_backups = commit_files(reference, SECOND_RUN_FILES)
    for index in range(counter.operation_count):
        output_directory = tmp_directory / str(index)
        write_edited_results(output_directory)
        with pytest.raises(StorageError), inject_fault(output_directory, index):
            commit_files(output_directory, SECOND_RUN_FILES)
        assert set(EDITS.values()) <= set(read_results(output_directory).values())
        if (output_directory / "summary.json").exists():
            assert (output_directory / "zones.csv").exists() == (
                (output_directory / "sites.csv").read_bytes() == b"edited"
            )
        assert commit_files(output_directory, SECOND_RUN_FILES) == expected_backups
        assert read_results(output_directory) == read_results(reference)
