"""Mutated telemetry gives finite fixes or an `InvalidFileError`.

A longer run: `python -m tests.drone.telemetry.test_fuzzing COUNT`.
"""

import math
import random
import sys
import tempfile
import warnings
from collections import Counter

import numpy as np
import pytest
from upath import UPath

from tests.helpers import telemetry
from tests.helpers.fuzzing import corrupt_text
from tests.helpers.videos import make_indexed_frame, write_video
from vbd.drone.media.xmp import parse_xmp_pose
from vbd.drone.telemetry.reader import read_flight_log
from vbd.errors import InvalidFileError

TEXT_LOGS = {
    "autel.ass": telemetry.build_ass_log(*[r"GPS(W: -47.0612, S: -22.9034, 640) ReH:35\NG.PRY (-90°, 0°, 8°)"] * 6),
    "skydio.csv": telemetry.build_skydio_log(6),
}
TRACK_SAMPLES = {
    "dji.mp4": telemetry.encode_dji_sample("wm265e", telemetry.build_dji_frame(-47.06, -22.9)),
    "parrot-v3.mp4": telemetry.encode_parrot_v3(-47.06, -22.9, 20, -80),
    "parrot-protobuf.mp4": telemetry.encode_parrot_protobuf(-47.06, -22.9, 20, -80),
}
XMP_PACKET = (
    '<a drone-dji:RelativeAltitude="+30.5" Camera:Yaw="1/2" Camera:Pitch="2" Camera:Roll="3">'
    '<s:CameraOrientationNED s:Roll="1.0" s:Pitch="-65.0" s:Yaw="20.0"/></a>'
)


def mutate_bytes(data, rng):
    mutated = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(mutated))
        replacement = rng.choice([rng.randbytes(1), b"\xff" * 8, b"\x7f\xf0", b"\0" * 4])
        mutated[start : start + len(replacement)] = replacement
    return bytes(mutated)


def fuzz_log(directory, name, count):
    """Return the number of mutated logs that were parsed and refused."""
    path = directory / name
    if name in TRACK_SAMPLES:
        video = write_video(directory / "source.mp4", [make_indexed_frame(0)] * 24)
        original = telemetry.remux_video(video, path, samples=[TRACK_SAMPLES[name]] * 24).read_bytes()
    outcomes = Counter()
    for seed in range(count):
        rng = random.Random(seed)
        if name in TEXT_LOGS:
            path.write_bytes(corrupt_text(TEXT_LOGS[name], rng))
        elif seed % 2:
            path.write_bytes(mutate_bytes(original, rng))
        else:
            path.write_bytes(original.replace(TRACK_SAMPLES[name], mutate_bytes(TRACK_SAMPLES[name], rng)))
        try:
            with warnings.catch_warnings(action="error", category=RuntimeWarning):
                log = read_flight_log(path)
        except InvalidFileError:
            log = None
        outcomes["refused" if log is None else "parsed"] += 1
        if log is not None:
            assert (abs(log.telemetry.lon) <= 180).all(), seed
            assert (abs(log.telemetry.lat) <= 90).all(), seed
            assert (np.diff(log.telemetry.time_s) > 0).all(), seed
            assert not any(np.isinf(column).any() for column in log.telemetry.get_columns().values()), seed
    return outcomes


def fuzz_xmp(count):
    """Return the number of mutated packets that still have a pitch."""
    with warnings.catch_warnings(action="error"):
        poses = [parse_xmp_pose(corrupt_text(XMP_PACKET, random.Random(seed))) for seed in range(count)]
    assert not np.isinf(poses).any()
    return sum(not math.isnan(pose.pitch_deg) for pose in poses)


@pytest.mark.parametrize("name", [*TEXT_LOGS, *TRACK_SAMPLES])
def test_mutated_log_is_parsed_or_refused(tmp_directory, name):
    assert fuzz_log(tmp_directory, name, 40)["parsed"] > 0


def test_mutated_xmp_gives_finite_or_unknown_values():
    assert fuzz_xmp(200) > 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_directory:
        for log_name in [*TEXT_LOGS, *TRACK_SAMPLES]:
            print(log_name, dict(fuzz_log(UPath(scratch_directory), log_name, int(sys.argv[1]))), flush=True)
    print("xmp with a pitch", fuzz_xmp(int(sys.argv[1])))
