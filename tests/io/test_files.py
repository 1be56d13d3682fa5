"""Atomic writes, hashes, array files, input expansion and output directory checks."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from upath import UPath

from vbd.errors import InvalidFileError
from vbd.io.files import write_file, write_json
from vbd.io.hashing import compute_cache_key, fingerprint_file
from vbd.io.npz import has_intact_arrays, pack_blobs, read_arrays, serialize_arrays, unpack_blobs, write_arrays
from vbd.io.paths import JOB_MARKER_FILENAME, expand_input_paths
from vbd.runtime.output_directory import check_output_directory, write_job_marker


@given(st.lists(st.binary(max_size=5), max_size=5))
def test_blob_packing_round_trip(blobs):
    assert unpack_blobs(pack_blobs(blobs)) == blobs


def test_cache_key_depends_on_part_boundaries_and_types():
    assert len({compute_cache_key(*parts) for parts in (("ab", "c"), ("a", "bc"), ("abc",), (1,), ("1",))}) == 5


def test_failed_write_preserves_existing_file(tmp_directory):
    write_file(tmp_directory / "a", b"old")
    with pytest.raises(TypeError):
        write_file(tmp_directory / "a", "not bytes")
    assert [(file.name, file.read_bytes()) for file in tmp_directory.iterdir()] == [("a", b"old")]


def test_fingerprint_changes_when_large_file_is_modified(tmp_directory):
    with (tmp_directory / "a").open("wb") as file:
        file.truncate(40 << 20)
    os.utime(tmp_directory / "a", (1, 1))
    original_fingerprint = fingerprint_file(tmp_directory / "a")
    with open(tmp_directory / "a", "r+b") as file:
        file.seek(1 << 20)
        file.write(b"x")
    assert fingerprint_file(tmp_directory / "a") != original_fingerprint


@pytest.mark.parametrize("is_remote", [False, True])
def test_directory_expansion_excludes_results_and_hidden_files(tmp_directory, is_remote):
    root = UPath("memory://bucket/flights") if is_remote else tmp_directory
    for name in ("a.MP4", "._a.MP4", "notes.txt", "day [2]/b.mp4", "scan/c.mp4"):
        write_file(root / name, b"x")
    write_job_marker(root / "scan", "drone scan", None)
    files, skipped = expand_input_paths([str(root), str(root / "a.MP4"), str(root / "gone.mp4")], {".mp4"})
    assert [file.name for file in files] == ["a.MP4", "b.mp4"]
    assert [entry.reason for entry in skipped] == ["does not exist"]
    write_arrays(root / "x.npz", {"a/b": np.arange(3), "c": np.ones(1)})
    assert {name: array.tolist() for name, array in read_arrays(root / "x.npz", "a/").items()} == {"b": [0, 1, 2]}


def test_output_directory_with_unrelated_content_is_rejected(tmp_directory):
    assert check_output_directory(tmp_directory / "new", "drone scan") is None
    write_job_marker(tmp_directory / "ours", "drone train", "abc")
    assert check_output_directory(tmp_directory / "ours", "drone train") == "abc"
    for directory, message in (
        (tmp_directory, "did not write"),
        (tmp_directory / "ours", "results of `vbd drone train`"),
    ):
        with pytest.raises(InvalidFileError, match=message):
            check_output_directory(directory, "drone scan")


@pytest.mark.parametrize("content", [b"", b"[]", b"null", b'{"command": 1}', b'{"comm', b"\xff\xfe"])
def test_damaged_job_marker_falls_back_to_summary_or_raises(tmp_directory, content):
    (tmp_directory / JOB_MARKER_FILENAME).write_bytes(content)
    with pytest.raises(InvalidFileError, match=r"\.vbd-job\.json: is damaged"):
        check_output_directory(tmp_directory, "drone scan")
    write_json(tmp_directory / "summary.json", {"command": "drone scan", "mlflow_run_id": "abc"})
    assert check_output_directory(tmp_directory, "drone scan") == "abc"


def test_temporary_file_does_not_block_output_directory(tmp_directory):
    (tmp_directory / ".0123.part").write_text("{")
    assert check_output_directory(tmp_directory, "drone scan") is None


def test_npz_byte_corruption_is_detected_or_harmless(tmp_directory):
    data = serialize_arrays({"values": np.arange(3)})
    path = tmp_directory / "arrays.npz"
    for index in range(len(data)):
        path.write_bytes(data[:index] + bytes([data[index] ^ 0xFF]) + data[index + 1 :])
        if has_intact_arrays(path):
            assert read_arrays(path)["values"].tolist() == [0, 1, 2]
    path.write_bytes(data[:100])
    with pytest.raises(InvalidFileError, match="is damaged"):
        read_arrays(path)
