"""Telemetry that is multiplexed into a video file."""

from collections.abc import Callable, Iterator
from functools import partial

from upath import UPath

from vbd.drone.media.video import list_data_tracks, read_embedded_subtitles
from vbd.drone.telemetry.dji_metadata import is_dji_metadata, parse_dji_metadata
from vbd.drone.telemetry.dji_subtitles import parse_cues
from vbd.drone.telemetry.flight_log import Telemetry
from vbd.drone.telemetry.parrot_metadata import is_parrot_metadata, parse_parrot_metadata

_SAMPLE_INTERVAL_S = 0.2
"""Tracks have a sample per frame, spread over the whole file, and each costs a range request."""


def read_embedded_telemetry(path: UPath) -> Telemetry | None:
    """Return the first usable telemetry track, or None if there is no such track.

    Raises the `ValueError` of the first track if none is usable.
    """
    errors = []
    for parse in _iter_track_parsers(path):
        try:
            return parse()
        except ValueError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return None


def _iter_track_parsers(path: UPath) -> Iterator[Callable[[], Telemetry]]:
    if cues := read_embedded_subtitles(path):
        yield partial(parse_cues, cues)
    for track in list_data_tracks(path):
        first_sample = track.read_sample(0)
        if is_dji_metadata(first_sample):
            yield partial(parse_dji_metadata, track.read_samples(_SAMPLE_INTERVAL_S))
        elif is_parrot_metadata(first_sample):
            yield partial(parse_parrot_metadata, track.read_samples(_SAMPLE_INTERVAL_S))
