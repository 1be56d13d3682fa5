"""A rescan that fails partway keeps the user's edits."""

import pytest

from tests.helpers.file_faults import inject_fault
from tests.helpers.interrupted_rescans import check_interrupted_rescans


@pytest.mark.slow
def test_failure_at_any_file_operation_preserves_edits(tmp_directory, stored_models):
    state_count = check_interrupted_rescans(
        stored_models / "drone-model", tmp_directory, tmp_directory / "out", inject_fault
    )
    assert state_count > 10
