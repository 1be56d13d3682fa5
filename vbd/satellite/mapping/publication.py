"""The publication gate: whether a risk map may be published, and whether `latest.json` may name it."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

import numpy as np

from vbd.errors import InputError
from vbd.satellite.mapping.risk_map import PublicationMetadata, RiskMap
from vbd.satellite.modeling.model_card import SatelliteCard

MAX_AGE_DAYS = 15
"""The interval of three passes. A cell whose newest view is older does not count toward `--min-seen`."""
_MAX_VALID_FRACTION_DROP = 0.05
"""The tolerance for a reprocessed scene, which may have slightly more cloud."""


@dataclass(frozen=True)
class PublicationResult:
    """The outcome of a scan. `reported_map` is the published map with the newest imagery, or else the last map."""

    reported_map: RiskMap
    is_new_latest: bool
    metrics: dict[str, int]


@dataclass(frozen=True)
class PublicationGate:
    """The thresholds for publishing a map: a fraction of its area, and a fraction of the imagery over it."""

    min_valid_fraction: float
    min_readable_fraction: float

    def find_failure(self, risk_map: RiskMap, published_map: RiskMap | None, latest_map: RiskMap | None) -> str | None:
        """Return the reason to withhold `risk_map`, or None if it passes.

        `published_map` is the stored map of the same date, and `latest_map` the map that `latest.json` names.
        """
        metadata = risk_map.metadata
        assert metadata
        if failure := self._find_coverage_failure(risk_map, metadata):
            return failure
        if not metadata.has_skill and any(
            stored_map and stored_map.metadata and stored_map.metadata.has_skill
            for stored_map in (published_map, latest_map)
        ):
            return "its model has no skill, and the published map's model has; give --out another directory"
        if published_map is None:
            return None
        published_metadata = self._get_passing_metadata(published_map, risk_map)
        if published_metadata is None:
            return None
        max_cell_drop = _MAX_VALID_FRACTION_DROP * published_metadata.cell_count
        if published_metadata.area_key != metadata.area_key:
            difference = "is of another --area"
        elif published_metadata.readable_fraction > metadata.readable_fraction:
            difference = (
                f"had {published_metadata.readable_fraction:.0%} of its imagery readable, "
                f"not {metadata.readable_fraction:.0%}"
            )
        elif published_map.metadata and published_map.valid_cell_count - risk_map.valid_cell_count > max_cell_drop:
            difference = f"shows {published_map.valid_cell_count:,} cells, not {risk_map.valid_cell_count:,}"
        else:
            return None
        return f"the published map of that date {difference}; delete {risk_map.day}/ to replace it"

    def is_newer(self, risk_map: RiskMap, latest_map: RiskMap | None) -> bool:
        """Return whether `risk_map`, which passed the gate, replaces `latest_map` in `latest.json`.

        A map of an earlier date does so if its imagery is at least as recent.
        """
        if latest_map is None or self._get_passing_metadata(latest_map, risk_map) is None:
            return True
        if risk_map.day >= latest_map.day:
            return True
        return risk_map.imagery_date is not None and risk_map.imagery_date >= (latest_map.imagery_date or date.min)

    def _find_coverage_failure(self, risk_map: RiskMap, metadata: PublicationMetadata) -> str | None:
        if metadata.readable_fraction < self.min_readable_fraction:
            return (
                f"{metadata.readable_fraction:.0%} of its imagery could be read, "
                f"and --min-readable is {self.min_readable_fraction:g}"
            )
        if not risk_map.valid_cell_count:
            return "no scene shows any of the area"
        is_current = (risk_map.age_days <= MAX_AGE_DAYS) | risk_map.without_imagery_mask
        recent_fraction = np.count_nonzero(is_current) / metadata.cell_count
        if recent_fraction < self.min_valid_fraction:
            return (
                f"{recent_fraction:.0%} of the area was seen within {MAX_AGE_DAYS} days, "
                f"and --min-seen is {self.min_valid_fraction:g}"
            )
        return None

    def _get_passing_metadata(self, stored_map: RiskMap, new_map: RiskMap) -> PublicationMetadata | None:
        """Return the metadata of `stored_map`, or None if it fails the gate.

        A map with metadata passed when it was written. One without it predates the gate, and is checked now.
        """
        if stored_map.metadata:
            return stored_map.metadata
        assert new_map.metadata
        if stored_map.grid == new_map.grid:
            metadata = replace(new_map.metadata, readable_fraction=1)
        else:
            metadata = PublicationMetadata("", stored_map.valid_cell_count, readable_fraction=1, has_skill=False)
        return None if self._find_coverage_failure(stored_map, metadata) else metadata


def require_skill(card: SatelliteCard, allow_unskilled: bool) -> list[str]:
    """Return the notes on skill for a model's results. Raise `InputError` if it has none, unless that is allowed."""
    if card.has_skill:
        is_leaky = card.fold_strategy == "paper"
        return ["the model's skill was measured with --folds paper, on farms that it trained on"] if is_leaky else []
    message = f"the model has no skill ({card.describe_skill()}), so its probabilities are no better than chance"
    if not allow_unskilled:
        raise InputError(f"{message}; train on more sites, or give --allow-unskilled")
    return [message]


def count_days_since(day: date) -> int:
    """Return the number of days from `day` to the current UTC date."""
    return (datetime.now(UTC).date() - day).days
