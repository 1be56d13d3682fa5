"""The Ray job and code version that produced a run."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

import vbd
from vbd.runtime.distributed import cluster


def get_provenance_tags() -> dict[str, str]:
    """Return MLflow tags with vbd's version, and the Ray job id and git commit where known."""
    config = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR") or "{}")
    submission_id = (config.get("metadata") or {}).get("job_submission_id")
    tags = {
        "vbd.version": vbd.__version__,
        "vbd.ray_job": submission_id or cluster.get_job_id(),
        "mlflow.source.git.commit": os.environ.get("VBD_GIT_COMMIT") or read_git_commit(Path(vbd.__file__).parents[1]),
    }
    return {name: value for name, value in tags.items() if value}


def read_git_commit(checkout: Path) -> str | None:
    """Return the commit of HEAD, or None. It does not run git: job uploads and images hold refs but no objects."""
    git_directory = checkout / ".git"
    with suppress(OSError):
        head = (git_directory / "HEAD").read_text().strip()
        branch = head.removeprefix("ref: ")
        if branch == head:
            return head
        if (git_directory / branch).is_file():
            return (git_directory / branch).read_text().strip()
        match = re.search(rf"^(\w+) {re.escape(branch)}$", (git_directory / "packed-refs").read_text(), re.MULTILINE)
        return match[1] if match else None
    return None
