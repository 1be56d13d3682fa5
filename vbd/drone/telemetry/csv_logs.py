"""Litchi, Airdata and Skydio CSV logs."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import numpy as np

from vbd.arrays import FloatArray
from vbd.drone.telemetry.flight_log import FlightLog, Telemetry
from vbd.io.tables import normalize_column_name, parse_delimited_table

_METERS_PER_FOOT = 0.3048
# Normalized column names in order of preference, each with its conversion factor to seconds, meters or degrees.
_TIME_COLUMNS = {"timemillisecond": 0.001}
_DATETIME_COLUMN = "datetimeutc"
_HEIGHT_COLUMNS = {
    "heightabovetakeoffmeters": 1.0,
    "heightabovetakeoffm": 1.0,
    "heightabovetakeofffeet": _METERS_PER_FOOT,
}
_LITCHI_HEIGHT_COLUMNS = {"altitudem": 1.0, "altitudefeet": _METERS_PER_FOOT}
_YAW_COLUMNS = {"gimbalheadingdegrees": 1.0, "gimbalyawraw": 0.1, "compassheadingdegrees": 1.0, "yawdeg": 1.0}
_PITCH_COLUMNS = {"gimbalpitchdegrees": 1.0, "gimbalpitchraw": 0.1}
_RECORDING_COLUMNS = {"istakingvideo": 1.0, "isvideo": 1.0}
_BOOLEAN_LITERALS = {"true": "1", "false": "0"}


def parse_csv_log(text: str) -> FlightLog:
    """Parse a CSV log. Raises `ValueError` if it lacks valid times or coordinates."""
    table = parse_delimited_table(
        text, lambda header: {"latitude", "longitude"} <= set(map(normalize_column_name, header))
    )
    if table is None:
        raise ValueError("has no latitude and longitude columns; expected a Litchi, Airdata or Skydio CSV log")
    column_names = [normalize_column_name(name) for name in table.header]
    rows = table.rows

    def read_column(candidates: Mapping[str, float]) -> FloatArray:
        """Return the first of `candidates` that has a number, in converted units, or else a column of NaN."""
        for name, factor in candidates.items():
            if name not in column_names:
                continue
            index = column_names.index(name)
            cells = [row[index] if index < len(row) else "" for row in rows]
            values = np.array([_parse_number(cell, name) for cell in cells])
            if np.isfinite(values).any():
                return np.asarray(values * factor)
            invalid_cell = next((cell for cell in cells if re.search(r"\d", cell)), None)
            if invalid_cell:
                raise ValueError(f"has {invalid_cell[:30]!r} under {name}, where plain numbers are expected")
        return np.full(len(rows), np.nan)

    time_s = read_column(_TIME_COLUMNS)
    start_timestamp_s = None
    if _DATETIME_COLUMN in column_names and not _TIME_COLUMNS.keys() & column_names:
        index = column_names.index(_DATETIME_COLUMN)
        timestamps_s = _parse_timestamps([row[index] if index < len(row) else "" for row in rows])
        start_timestamp_s = float(np.nanmin(timestamps_s))
        time_s = timestamps_s - start_timestamp_s
    if not np.isfinite(time_s).any():
        raise ValueError("has no values under time(millisecond) or Datetime (UTC); export the whole log again")
    # Airdata's `altitude` is above sea level; Litchi's is above takeoff.
    height_m = read_column(_HEIGHT_COLUMNS | (_LITCHI_HEIGHT_COLUMNS if "isvideo" not in column_names else {}))
    columns = [
        time_s,
        read_column({"longitude": 1}),
        read_column({"latitude": 1}),
        height_m,
        read_column(_YAW_COLUMNS),
        read_column(_PITCH_COLUMNS),
    ]
    telemetry = Telemetry.from_rows(np.column_stack([*columns, np.full(len(rows), np.nan)]))
    recordings_s = _find_recording_intervals(time_s, read_column(_RECORDING_COLUMNS))
    return FlightLog(telemetry, recordings_s, None if recordings_s else start_timestamp_s)


def _parse_timestamps(cells: Sequence[str]) -> FloatArray:
    """Return the POSIX time of each ISO 8601 cell, or NaN. Raises `ValueError` if most non-empty cells are invalid."""
    timestamps_s = np.full(len(cells), np.nan)
    invalid_cells = []
    for index, cell in enumerate(cells):
        text = cell.strip().lstrip("'").upper()
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            if text:
                invalid_cells.append(cell)
            continue
        timestamps_s[index] = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    valid_count = np.isfinite(timestamps_s).sum()
    if not valid_count and not invalid_cells:
        raise ValueError("has no values under Datetime (UTC); export the whole log again")
    # A spreadsheet may truncate the times to whole minutes or days, which would drop most fixes as duplicates.
    is_truncated = valid_count > 1 and not (np.nan_to_num(timestamps_s) % 60).any()
    if valid_count <= len(invalid_cells) or is_truncated:
        example = next(iter(invalid_cells or cells), "")
        raise ValueError(
            f"has {example[:40]!r} under Datetime (UTC), where ISO 8601 times such as 2024-03-05T10:00:01.250Z are "
            "expected; use the log as exported, without saving it from a spreadsheet"
        )
    return timestamps_s


def _parse_number(cell: str, column_name: str) -> float:
    cell = cell.strip().lstrip("'").lower()
    # Milliseconds are integers, so a separator before three digits groups thousands. Elsewhere a comma is decimal.
    if column_name in _TIME_COLUMNS and re.fullmatch(r"\d{1,3}(\D\d{3})+", cell):
        cell = re.sub(r"\D", "", cell)
    try:
        return float(_BOOLEAN_LITERALS.get(cell, cell).replace(",", "."))
    except ValueError:
        return np.nan


def _find_recording_intervals(time_s: FloatArray, recording_flags: FloatArray) -> tuple[tuple[float, float], ...]:
    """Return the start and stop time of each run of rows with a positive recording flag."""
    indices = np.flatnonzero(np.isfinite(time_s) & np.isfinite(recording_flags))
    indices = indices[np.argsort(time_s[indices], kind="stable")]
    edges = np.flatnonzero(np.diff(np.concatenate([[0], recording_flags[indices] > 0, [0]])))
    intervals_s = time_s[indices][edges.clip(max=len(indices) - 1)].reshape(-1, 2)
    return tuple((start, stop) for start, stop in intervals_s.tolist())
