"""The start, end and length of the season in a series of maps, per cell and per zone."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np

from vbd.arrays import FloatArray
from vbd.satellite.mapping.risk_map import RiskMap
from vbd.satellite.mapping.tiling import MapTiling

SEASON_CAVEAT = "the season is a model's estimate over the mapped dates; it is not an official vector-free period"
SEASON_ZONE_COLUMNS = (
    "zone",
    "start",
    "end",
    "length_days",
    "share_seen",
    "share_without_imagery",
    "start_is_observed",
    "end_is_observed",
)
_MIN_SHARE_ABOVE_THRESHOLD = 0.5


class CellSeasons:
    """Accumulates maps in order of date. A cell's season runs from its first to its last date at the threshold."""

    def __init__(self, tiling: MapTiling, threshold: float, step_days: int) -> None:
        self._area_mask = tiling.area_mask
        self._threshold = threshold
        self._step_days = step_days
        self._first_days, self._last_days = np.zeros((2, *tiling.grid.shape), np.int32)
        self._seen_counts, self._without_imagery_counts = np.zeros((2, *tiling.grid.shape), np.int16)

    def add_map(self, risk_map: RiskMap) -> None:
        probability = risk_map.in_distribution_probability
        is_above = probability >= self._threshold
        self._first_days[is_above & (self._first_days == 0)] = risk_map.day.toordinal()
        self._last_days[is_above] = risk_map.day.toordinal()
        self._seen_counts += np.isfinite(probability)
        self._without_imagery_counts += np.isfinite(probability) & risk_map.without_imagery_mask

    def compute_layers(self, dates: Sequence[date]) -> dict[str, FloatArray]:
        """Return the layers by name, for a scan of `dates`. Day 1 is 1 January of the first date's year."""
        origin = date(dates[0].year, 1, 1).toordinal() - 1
        has_season = self._first_days > 0
        length_days = np.where(has_season, self._last_days - self._first_days + self._step_days, 0)
        return {
            "start_day": np.where(has_season, self._first_days - origin, np.nan),
            "end_day": np.where(has_season, self._last_days - origin, np.nan),
            "length_days": np.where(self._seen_counts > 0, length_days, np.nan),
            "share_seen": np.where(self._area_mask, self._seen_counts / len(dates), np.nan),
            "share_without_imagery": np.where(self._area_mask, self._without_imagery_counts / len(dates), np.nan),
        }


def summarize_zone_season(rows: Sequence[dict[str, Any]], step_days: int) -> dict[str, Any]:
    """Return a row of `SEASON_ZONE_COLUMNS` from one zone's rows, in order of date.

    A zone is in season when at least half of it is at the threshold. An end of the season is observed if the adjacent
    date has an estimate; otherwise the season may extend further.
    """
    shares = [row["share_above_threshold"] for row in rows]
    estimated_rows = [row for row, share in zip(rows, shares, strict=True) if share is not None]
    indices = [index for index, share in enumerate(shares) if (share or 0) >= _MIN_SHARE_ABOVE_THRESHOLD]
    seen_sum = sum(1 - row["share_not_seen"] - row["share_unlike_training"] for row in estimated_rows)
    summary = dict.fromkeys(SEASON_ZONE_COLUMNS) | {
        "zone": rows[0]["zone"],
        "length_days": 0 if estimated_rows else None,
        "share_seen": round(seen_sum / len(rows), 4),
        "share_without_imagery": round(sum(row["share_without_imagery"] for row in estimated_rows) / len(rows), 4),
    }
    if not indices:
        return summary
    first = indices[0]
    last = indices[-1]
    return summary | {
        "start": rows[first]["date"],
        "end": rows[last]["date"],
        "length_days": (last - first + 1) * step_days,
        "start_is_observed": int(first > 0 and shares[first - 1] is not None),
        "end_is_observed": int(last + 1 < len(rows) and shares[last + 1] is not None),
    }
