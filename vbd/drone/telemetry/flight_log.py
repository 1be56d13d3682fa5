"""Camera position and orientation over time, and the alignment of a log with its videos."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from vbd.arrays import ArrayTable, FloatArray
from vbd.geo.geodesy import METERS_PER_DEGREE
from vbd.geo.gps_outliers import find_outliers

DEFAULT_FOCAL_MM = 24.0
"""Focal length of most DJI cameras, for logs without one. An error affects estimated heights, but barely positions."""
_CLOCK_TOLERANCE_S = 5.0
_DURATION_TOLERANCE_S = 1.5
_RELATIVE_DURATION_TOLERANCE = 0.005


@dataclass(frozen=True)
class Telemetry(ArrayTable):
    """GPS fixes, with NaN for values that the log lacks.

    Yaw is the camera's, clockwise from north. Pitch is 0 at the horizon and -90 straight down.
    The focal length is the 35 mm equivalent.
    """

    time_s: FloatArray
    lon: FloatArray
    lat: FloatArray
    height_above_takeoff_m: FloatArray
    yaw_deg: FloatArray
    pitch_deg: FloatArray
    focal_mm: FloatArray

    @classmethod
    def from_rows(cls, rows: Any) -> Self:
        """Build a table from rows in field order, sorted by time and without invalid, duplicate or outlier fixes.

        Raises `ValueError` if no fix remains.
        """
        table = np.array(rows, float).reshape(-1, 7)
        time_s, lon, lat = table[:, :3].T
        table = table[np.isfinite(time_s) & (abs(lon) <= 180) & (abs(lat) <= 90) & ((lon != 0) | (lat != 0))]
        if not len(table):
            raise ValueError("has no GPS fix; the drone had no signal, or this model does not log its position")
        table = table[np.unique(table[:, 0], return_index=True)[1]]
        table = table[~find_outliers(*table[:, :3].T)]
        if not len(table):
            raise ValueError("its GPS fixes jump by kilometres; check the latitude and longitude columns")
        table[~np.isfinite(table)] = np.nan
        # Discard implausible focal lengths.
        table[(table[:, 6] < 5) | (table[:, 6] > 2000), 6] = np.nan
        return cls(*table.T.copy())

    def interpolate(self, times_s: FloatArray) -> Self:
        """Interpolate every column linearly at `times_s`. Longitude and yaw follow the shorter arc."""
        columns = {}
        for name, column in self.get_columns().items():
            is_finite = np.isfinite(column)
            values = np.unwrap(column[is_finite], period=360) if name in ("lon", "yaw_deg") else column[is_finite]
            columns[name] = np.interp(times_s, self.time_s[is_finite], values) if is_finite.any() else times_s * np.nan
        return replace(type(self)(**columns), time_s=times_s)

    def get_time_to_nearest_fix(self, times_s: FloatArray) -> FloatArray:
        """Return the seconds between each of `times_s` and the nearest fix."""
        next_indices = np.searchsorted(self.time_s, times_s).clip(0, len(self) - 1)
        return np.asarray(abs(self.time_s[[next_indices, (next_indices - 1).clip(0)]] - times_s).min(axis=0))

    @property
    def quantization_m(self) -> float:
        """The resolution of the coordinates' last decimal place: 11 m at four decimals."""
        coordinates = np.concatenate([self.lon, self.lat])
        decimals = next(
            (count for count in range(4, 7) if np.allclose(coordinates, coordinates.round(count), rtol=0, atol=1e-9)), 7
        )
        return METERS_PER_DEGREE / 10.0**decimals


@dataclass(frozen=True)
class FlightLog:
    """Telemetry, and the information that aligns it with a video.

    Subtitles and embedded tracks use their video's clock, and have no `recordings_s`. A CSV log uses its own clock. It
    has either the intervals in which the camera recorded, or `start_timestamp_s`, the POSIX time at which its clock is
    zero.
    """

    telemetry: Telemetry
    recordings_s: tuple[tuple[float, float], ...] | None = None
    start_timestamp_s: float | None = None

    def align_telemetry(self, start_s: float) -> Telemetry:
        """Return the telemetry on the clock of a video that starts at `start_s` on the log's clock."""
        return replace(self.telemetry, time_s=self.telemetry.time_s - start_s)

    def convert_timestamp(self, timestamp_s: float | None) -> float:
        """Convert a video's POSIX creation time to the log's clock. Raises `ValueError` if the log does not span it."""
        assert self.start_timestamp_s is not None
        remedy = "give the video's start time with --log-start SECONDS"
        if timestamp_s is None:
            raise ValueError(f"marks no recordings, and the video has no creation time; {remedy}")
        start_s = timestamp_s - self.start_timestamp_s
        end_s = float(self.telemetry.time_s[-1])
        if not -_CLOCK_TOLERANCE_S <= start_s < end_s:
            raise ValueError(f"spans 0 to {end_s:.0f} s, but the video's creation time is at {start_s:.0f} s; {remedy}")
        return start_s

    def find_start_times(self, durations_s: list[float]) -> list[float]:
        """Return the start of each video on the log's clock, from the video durations in recording order.

        A camera splits a long recording into several files. Raises `ValueError` unless exactly one alignment fits.
        """
        if self.recordings_s is None:
            return [0.0] * len(durations_s)
        alignments = _find_recording_alignments(durations_s, self.recordings_s, float(self.telemetry.time_s[-1]))
        if len(alignments) != 1:
            spans = ", ".join(f"{start:.1f} to {stop:.1f} s" for start, stop in self.recordings_s) or "none"
            raise ValueError(
                f"{'several' if alignments else 'none'} of its recordings ({spans}) could be this "
                f"{sum(durations_s):.1f} s of video; give the video's start time with --log-start SECONDS"
            )
        return alignments[0]


def _find_recording_alignments(
    durations_s: list[float], recordings_s: tuple[tuple[float, float], ...], end_s: float
) -> list[list[float]]:
    """Return up to two lists of start times with which runs of consecutive videos fill recordings.

    This is dynamic programming over the number of videos aligned so far. Two results suffice to detect ambiguity.
    """
    alignments_by_count: dict[int, list[list[float]]] = {0: [[]]}
    for start, stop in recordings_s:
        previous_alignments = {count: list(alignments) for count, alignments in alignments_by_count.items()}
        for aligned_count, alignments in previous_alignments.items():
            ends_s = np.cumsum(durations_s[aligned_count:])
            recording_s = stop - start
            is_match = abs(ends_s - recording_s) <= _DURATION_TOLERANCE_S + _RELATIVE_DURATION_TOLERANCE * ends_s
            # A log that ends during a recording fits any longer video.
            is_truncated = (
                (stop >= end_s) & (ends_s > recording_s) & (ends_s - durations_s[aligned_count:] < recording_s)
            )
            for last_index in np.flatnonzero(is_match | is_truncated).tolist():
                starts_s = [start, *(start + ends_s[:last_index]).tolist()]
                count = aligned_count + last_index + 1
                extended_alignments = [alignment + starts_s for alignment in alignments]
                alignments_by_count[count] = (alignments_by_count.get(count, []) + extended_alignments)[:2]
    return alignments_by_count.get(len(durations_s), [])
