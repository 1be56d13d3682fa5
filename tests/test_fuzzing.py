"""Fuzzing of each input format with mutations of a valid file."""

import pytest

from tests.helpers.fuzzing import VALID_ARCHIVES, VALID_FILES, fuzz_file, get_read_outcome, write_valid_file


@pytest.mark.parametrize("name", [*VALID_FILES, *VALID_ARCHIVES])
def test_mutated_file_returns_result_or_raises_vbd_error(tmp_directory, name):
    write_valid_file(tmp_directory, name)
    assert get_read_outcome(tmp_directory / name) == "result"
    case_count = 20 if name.startswith("ortho/") else 120  # Each orthophoto case plans a training.
    assert set(fuzz_file(tmp_directory, name, case_count)) <= {"result", "refused"}
