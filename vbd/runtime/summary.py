"""The result of a job, which is also written as `summary.json`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from vbd.errors import Skipped


@dataclass
class Summary:
    """The result of a job.

    `model` is the exact model that the job created or used. `notes` are assumptions that the user should check.
    `input_wait` has, for each stage that ran a network, the fraction of its workers' time in which that had no input.
    """

    command: str
    out: str
    settings: dict[str, Any]
    mlflow_run_id: str
    status: Literal["complete", "partial", "planned"] = "complete"
    model: str | None = None
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    shards: dict[str, int] = field(default_factory=lambda: {"total": 0, "reused": 0})
    metrics: dict[str, Any] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    input_wait: dict[str, float] = field(default_factory=dict)
