"""Ownership of an output directory. A job writes only to an empty one, or to one that the same command created."""

from contextlib import suppress

from pydantic import BaseModel
from upath import UPath

from vbd.errors import InvalidFileError
from vbd.io.files import TEMPORARY_SUFFIX, write_json
from vbd.io.manifest import Manifest
from vbd.io.paths import JOB_MARKER_FILENAME
from vbd.runtime.lock import LOCK_FILENAME
from vbd.runtime.staging_directory import SUMMARY_FILENAME

_IGNORED_FILES = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", LOCK_FILENAME}


class _JobMarker(BaseModel):
    command: str
    mlflow_run_id: str | None = None


def check_output_directory(output_directory: UPath, command: str) -> str | None:
    """Return the id of the MLflow run that last wrote to `output_directory`, if any.

    Raises `InvalidFileError` if it holds anything but the results of `command`.
    """
    if output_directory.is_file():
        raise InvalidFileError(output_directory, "is a file; give --out a directory")
    if not output_directory.exists() or all(_is_ignored(entry.name) for entry in output_directory.iterdir()):
        return None
    if not (output_directory / JOB_MARKER_FILENAME).is_file():
        raise InvalidFileError(
            output_directory, "holds files that vbd did not write; give --out a new or empty directory"
        )
    marker = _read_job_marker(output_directory, command)
    if marker.command != command:
        raise InvalidFileError(
            output_directory, f"holds the results of `vbd {marker.command}`; give --out another directory"
        )
    Manifest.read(output_directory)  # A newer format is refused before the job runs.
    return marker.mlflow_run_id or None


def write_job_marker(output_directory: UPath, command: str, run_id: str | None) -> None:
    """Record that `output_directory` belongs to `command`."""
    write_json(output_directory / JOB_MARKER_FILENAME, {"command": command, "mlflow_run_id": run_id})


def _is_ignored(name: str) -> bool:
    """A job that is killed while it writes its marker leaves only a temporary file."""
    return name in _IGNORED_FILES or (name.startswith(".") and name.endswith(TEMPORARY_SUFFIX))


def _read_job_marker(output_directory: UPath, command: str) -> _JobMarker:
    """Read the marker, or the summary if the marker is damaged: it has the same keys."""
    for name in (JOB_MARKER_FILENAME, SUMMARY_FILENAME):
        with suppress(FileNotFoundError, ValueError):
            return _JobMarker.model_validate_json((output_directory / name).read_bytes())
    raise InvalidFileError(
        output_directory / JOB_MARKER_FILENAME,
        f'is damaged; write {{"command": "{command}"}} into it, or give --out a new directory',
    )
