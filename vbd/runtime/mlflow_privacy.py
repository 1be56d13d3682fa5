"""What may go to MLflow, where every user reads every run.

Each rule is an allowlist, so a new file, setting, tag or summary field is withheld until it is listed here.
`--log-locations` lifts all of them.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

WITHHELD = "[withheld]"

_ARTIFACTS = frozenset({
    "calibration.png", "grid.csv", "grid.json", "grid.png", "importance.csv", "importance.png", "precision_recall.png",
    "response_curves.png", "scores.csv", "table.csv", "test_scores.csv",
})  # fmt: skip
"""Scores and their plots. None has a position, a site, a zone or a cell of the user's table."""
_PATH_SETTINGS = frozenset({
    "after", "area", "base_map", "before", "covariate", "data", "dataset", "files", "gsd", "held_out", "inputs", "lens",
    "log", "model", "mosaic", "out", "parcels", "risk", "scan", "scans", "scenes", "sites", "test", "trained", "traps",
    "truth", "visits", "weights", "zones",
})  # fmt: skip
_OTHER_TEXT_SETTINGS = frozenset({
    "address", "architecture", "band_order", "bands", "class_field", "class_weights", "classes", "clouds", "codes",
    "column", "components", "context", "cv", "date", "date_order", "device", "executor", "folds", "head", "heads",
    "language", "level", "name", "networks", "optimizer", "parcel_id", "precision", "recipe", "risk_field", "scored",
    "species", "surveyed_at", "timing", "train_on", "zone_name",
})  # fmt: skip
_TAGS = frozenset({"catches", "data", "date", "folds", "model", "sites", "skill", "species", "status"})
_SUMMARY_FIELDS = frozenset({
    "command", "input_wait", "metrics", "mlflow_run_id", "model", "out", "seconds", "shards", "status",
})  # fmt: skip
_COORDINATE_PAIR = re.compile(r"[\d.]\s*,\s*[-+]?\.?\d")
"""A path setting may hold coordinates instead, as `--area WEST,SOUTH,EAST,NORTH` does."""


@dataclass(frozen=True)
class PrivacyFilter:
    """Applied by `MlflowRun` to everything that a job and its child runs log."""

    log_locations: bool = False

    def allows_artifact(self, name: str) -> bool:
        return self.log_locations or name in _ARTIFACTS

    def filter_settings(self, settings: Mapping[str, object]) -> dict[str, object]:
        """Replace each text value that is not allowed with `WITHHELD`. Numbers and flags always pass."""
        return {
            name: value if self.log_locations or _is_public_setting(name, value) else WITHHELD
            for name, value in settings.items()
        }

    def filter_tags(self, tags: Mapping[str, str]) -> dict[str, str]:
        return {name: value if self.log_locations or name in _TAGS else WITHHELD for name, value in tags.items()}

    def filter_summary(self, summary: Mapping[str, Any]) -> dict[str, Any]:
        """Replace `skipped` and `notes`, which quote positions and table cells, with their counts."""
        if self.log_locations:
            return dict(summary)
        return {name: value for name, value in summary.items() if name in _SUMMARY_FIELDS} | {
            "settings": self.filter_settings(summary["settings"]),
            "skipped_count": len(summary["skipped"]),
            "note_count": len(summary["notes"]),
        }


def _is_public_setting(name: str, value: object) -> bool:
    if value is None or isinstance(value, bool | int | float):
        return True
    if isinstance(value, list | tuple):
        return all(_is_public_setting(name, item) and isinstance(item, str) for item in value)
    return name in _OTHER_TEXT_SETTINGS or (name in _PATH_SETTINGS and not _COORDINATE_PAIR.search(str(value)))
