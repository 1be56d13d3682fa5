"""The telemetry that DJI and Autel drones write as subtitles."""

import math
import re
from contextlib import suppress
from datetime import datetime

from vbd.drone.telemetry.flight_log import DEFAULT_FOCAL_MM, Telemetry

_NUMBER_PATTERN = r"[-+]?\d{1,9}(?:\.\d{1,20})?"
_SRT_CUE_PATTERN = re.compile(r"(\d{1,3}):(\d\d):(\d\d)[,.](\d{1,3})[ \t]{0,9}-->")
_WALL_CLOCK_PATTERN = re.compile(r"(\d{4})[-./](\d\d?)[-./](\d\d?)[ T](\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")
_KEY_VALUE_PATTERN = re.compile(rf"\b([a-z_]{{1,20}})\s{{0,9}}[:=( ]\s{{0,9}}({_NUMBER_PATTERN})\s?(ft)?")
_TRIPLE_PATTERN = re.compile(r"\b(gps|rtk|g\.pry|f\.pry)\s{0,9}\(([^()]{0,99})\)")
_ASS_CUE_PATTERN = re.compile(
    r"dialogue\s{0,9}:[^,\n]{0,20},\s{0,9}(\d{1,3}):(\d\d):(\d\d)[.,:](\d{1,3})", re.IGNORECASE
)
_HEMISPHERE_PATTERN = re.compile(r"\s*([nsew])\s*:(.*)", re.DOTALL)
_METERS_PER_FOOT = 0.3048


def split_srt_cues(text: str) -> list[tuple[float, str]]:
    """Return the time in seconds and the text of each SRT cue. Raises `ValueError` if there are no times.

    Some Mavic 2 logs have no cue times, only wall-clock times.
    """
    if matches := list(_SRT_CUE_PATTERN.finditer(text)):
        times_s = [_parse_cue_time(match) for match in matches]
    elif matches := list(_WALL_CLOCK_PATTERN.finditer(text)):
        wall_clock_s = [_parse_wall_clock(match) for match in matches]
        times_s = [seconds - wall_clock_s[0] for seconds in wall_clock_s]
    else:
        raise ValueError("has no subtitle times; expected the .SRT file that a DJI drone writes beside its video")
    return _slice_cues(text, matches, times_s)


def split_ass_cues(text: str) -> list[tuple[float, str]]:
    """Return the start time and text of each `Dialogue` event of an Advanced SubStation Alpha file."""
    matches = list(_ASS_CUE_PATTERN.finditer(text))
    if not matches:
        raise ValueError("has no Dialogue lines; expected the .ASS file that an Autel drone writes beside its video")
    return _slice_cues(text, matches, [_parse_cue_time(match) for match in matches])


def parse_cues(cues: list[tuple[float, str]]) -> Telemetry:
    r"""Parse (time in seconds, text) pairs. `\N` is the line break of the ASS format."""
    return Telemetry.from_rows([(time_s, *_parse_fix(text.lower().replace(r"\n", "\n"))) for time_s, text in cues])


def _parse_cue_time(match: re.Match[str]) -> float:
    return int(match[1]) * 3600 + int(match[2]) * 60 + float(f"{match[3]}.{match[4]}")


def _slice_cues(text: str, regex_matches: list[re.Match[str]], times_s: list[float]) -> list[tuple[float, str]]:
    stops = [match.start() for match in regex_matches[1:]] + [len(text)]
    return [
        (time_s, text[match.end() : stop]) for time_s, match, stop in zip(times_s, regex_matches, stops, strict=True)
    ]


def _parse_wall_clock(match: re.Match[str]) -> float:
    year, month, day, hour, minute, second, millisecond = (int(part or 0) for part in match.groups())
    return (datetime(year, month, day, hour, minute, second) - datetime.min).total_seconds() + millisecond / 1000


def _parse_fix(text: str) -> tuple[float, ...]:
    """Return the columns of `Telemetry` after `time_s` from the lowercase text of one cue."""
    values = {
        key: float(number) * (_METERS_PER_FOOT if feet else 1) for key, number, feet in _KEY_VALUE_PATTERN.findall(text)
    }
    triples = {key: [*arguments.split(","), "", ""][:3] for key, arguments in _TRIPLE_PATTERN.findall(text)}

    def get_first_value(*keys: str) -> float:
        return next((values[key] for key in keys if key in values), math.nan)

    lon = get_first_value("longitude", "longtitude", "lon")
    lat = get_first_value("latitude", "lat")
    if position := triples.get("gps") or triples.get("rtk"):
        lon, lat = _parse_position(position)
    yaw_deg = get_first_value("gb_yaw")
    pitch_deg = get_first_value("gb_pitch")
    if gimbal := triples.get("g.pry"):
        yaw_deg = _parse_number(gimbal[2])
        pitch_deg = _parse_number(gimbal[0])
    elif aircraft := triples.get("f.pry"):
        yaw_deg = _parse_number(aircraft[2])
    # Older models write integers: tenths of a millimeter, and ten-thousandths of the zoom ratio.
    focal_mm = get_first_value("focal_len") / (10 if re.search(r"focal_len\W{1,9}\d{3,4}(?![.\d])", text) else 1)
    if zoom := values.get("dzoom_ratio") or values.get("dzoom"):
        focal_mm = (DEFAULT_FOCAL_MM if math.isnan(focal_mm) else focal_mm) * (zoom / 10_000 if zoom > 100 else zoom)
    # `altitude` is above sea level on some models, so it is never used as the height.
    return lon, lat, get_first_value("rel_alt", "h", "reh", "barometer"), yaw_deg, pitch_deg, focal_mm


def _parse_position(fields: list[str]) -> tuple[float, float]:
    """Return the longitude and latitude in the three fields of `GPS(...)`."""
    matches = [match for field in fields[:2] if (match := _HEMISPHERE_PATTERN.match(field))]
    if matches:
        # Autel's letter decides the sign. Firmware omits the minus, or repeats it after the point: -117.-9605.
        degrees = {match[1]: _parse_number(match[2].replace("-", "")) for match in matches}
        return degrees.get("e", -degrees.get("w", math.nan)), degrees.get("n", -degrees.get("s", math.nan))
    lon = _parse_number(fields[0])
    lat = _parse_number(fields[1])
    # An integer third field is a satellite count, after (lon, lat). An altitude comes after (lat, lon).
    if abs(lat) > 90 or (re.search(r"[.m]", fields[2]) and abs(lon) <= 90):
        return lat, lon
    return lon, lat


def _parse_number(text: str) -> float:
    with suppress(ValueError):
        return float(re.sub(r"[^-+.\d]+$", "", text))
    return math.nan
