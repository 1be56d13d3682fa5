"""Reading a flight log of any supported format."""

from unicodedata import normalize

from upath import UPath

from vbd.drone.media.video import VIDEO_SUFFIXES
from vbd.drone.telemetry.csv_logs import parse_csv_log
from vbd.drone.telemetry.dji_subtitles import parse_cues, split_ass_cues, split_srt_cues
from vbd.drone.telemetry.embedded import read_embedded_telemetry
from vbd.drone.telemetry.flight_log import FlightLog
from vbd.errors import InvalidFileError
from vbd.io.files import read_text

_CUE_SPLITTERS = {".srt": split_srt_cues, ".ass": split_ass_cues}
LOG_SUFFIXES = (*_CUE_SPLITTERS, ".csv")


def read_flight_log(path: UPath) -> FlightLog | None:
    """Read a subtitle file, a CSV log, or the telemetry embedded in a video.

    Returns None for a video without telemetry. Raises `InvalidFileError` if the log is invalid.
    """
    suffix = path.suffix.lower()
    try:
        if suffix in VIDEO_SUFFIXES:
            telemetry = read_embedded_telemetry(path)
            return None if telemetry is None else FlightLog(telemetry)
        text = normalize("NFKC", read_text(path)).replace("\N{MINUS SIGN}", "-")
        if suffix in _CUE_SPLITTERS:
            return FlightLog(parse_cues(_CUE_SPLITTERS[suffix](text)))
        return parse_csv_log(text)
    except ValueError as error:
        raise InvalidFileError(path, str(error)) from error
