"""Flight logs of Autel, Skydio and Parrot, DJI's embedded track, and the pairing of logs with videos."""

from math import nan

import numpy as np
import pytest

from tests.drone.telemetry.test_reader import build_srt, get_first_fix, get_log_offset_s, write_videos
from tests.helpers import telemetry
from vbd.drone.camera.footage import Overrides, load_footage
from vbd.drone.telemetry.dji_subtitles import parse_cues, split_srt_cues
from vbd.drone.telemetry.reader import read_flight_log
from vbd.errors import InputError, InvalidFileError
from vbd.geo.gps_outliers import find_outliers

DJI_CUE = "GPS(8.25,47.5,17) BAROMETER:30"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"HOME(-1.0, 2.0)\NGPS(W: -70.25, S: -33.5, 640) ReH:35 \NISO:200", (-70.25, -33.5, 35, nan, nan, nan)),
        (r"HOME(-1.0, 2.0)\NGPS(W: -117.-9605, N: 33.6323, -37)\NReH:12", (-117.9605, 33.6323, 12, nan, nan, nan)),
        (
            r"GPS(W: 47.25, S: 22.5, 2371.76m)\NF.PRY (1.0°, -3.7°, -59.0°), G.PRY (-51.1°, 0.0°, -58.9°)",
            (-47.25, -22.5, nan, -58.9, -51.1, nan),
        ),
        ("GPS(E: 12.5, N: 41.9, 001.01m)", (12.5, 41.9, nan, nan, nan, nan)),
    ],
)
def test_autel_log_beside_its_video(tmp_directory, text, expected):
    (tmp_directory / "max_1.ASS").write_text(telemetry.build_ass_log(text, text))
    [footage], skipped = load_footage(write_videos(tmp_directory, MAX_1=1), Overrides())
    assert get_first_fix(footage.telemetry) == pytest.approx(expected, nan_ok=True)
    assert footage.telemetry.time_s.tolist() == [0.5, 1.5]
    assert skipped == []


def test_digital_zoom_changes_the_scale(tmp_directory):
    cues = [f"F/2.8, EV 0, DZOOM {zoom}, GPS (8.25, 47.5, 20), D 1.00m, H 32.00m" for zoom in ("1.000", "2.000")]
    (tmp_directory / "a.srt").write_text(build_srt(*cues))
    [footage], _ = load_footage(write_videos(tmp_directory, a=2), Overrides())
    # At 24 mm, the 128 px of a frame span 1.5 times the height.
    assert footage.build_cameras().gsd_m[[0, 24]] == pytest.approx([0.375, 0.1875])


def test_skydio_log_is_aligned_by_video_creation_time(tmp_directory):
    (tmp_directory / "flight.csv").write_text(telemetry.build_skydio_log(40))
    [video] = write_videos(tmp_directory, source=1)
    paths = [
        telemetry.remux_video(video, tmp_directory / f"{second}.mp4", creation_time=f"2024-03-05T13:00:{second}Z")
        for second in (10, 30)
    ]
    footage, skipped = load_footage(paths, Overrides(log_path=tmp_directory / "flight.csv"))
    assert [get_log_offset_s(item) for item in footage] == pytest.approx([9.75, 29.75], abs=0.06)
    assert np.isnan(footage[0].telemetry.height_above_takeoff_m).all()
    assert skipped == []


@pytest.mark.parametrize("creation_time", [None, "2024-03-05T10:00:10Z"])
def test_unaligned_skydio_log_requires_log_start(tmp_directory, creation_time):
    (tmp_directory / "a.csv").write_text(telemetry.build_skydio_log(40))
    path = telemetry.remux_video(
        *write_videos(tmp_directory, source=1), tmp_directory / "a.mp4", creation_time=creation_time
    )
    [footage], [skipped] = load_footage([path], Overrides())
    assert footage.telemetry is None
    assert "--log-start" in skipped.reason
    [footage], _ = load_footage([path], Overrides(log_start_s=7))
    assert get_log_offset_s(footage) == 7


@pytest.mark.parametrize("time", ["05/03/2024 13:00", "2024-03-05 13:00"])
def test_skydio_times_rewritten_by_a_spreadsheet_are_refused(tmp_directory, time):
    (tmp_directory / "a.csv").write_text(telemetry.SKYDIO_HEADER + f"{time},-22.9,-47,2100,18\n" * 3)
    with pytest.raises(InvalidFileError, match=f"'{time}' under Datetime"):
        read_flight_log(tmp_directory / "a.csv")


@pytest.mark.parametrize(
    ("protocol", "frame", "expected"),
    [
        ("wm265e", telemetry.build_dji_frame(-47.06, -22.9), (-47.06, -22.9, 35.5, -20.5, -80, 48)),
        ("Mini4_Pro", telemetry.build_dji_frame(-47.06, -22.9), (-47.06, -22.9, 35.5, -20.5, -80, nan)),
        ("Air3", {3: {4: {1: {1: 1, 2: 41.9, 3: 12.5}}}, 4: {3: {1: -900}}}, (12.5, 41.9, nan, 0, -90, nan)),
        ("NEO2", {4: {4: {1: {2: 1.3, 3: 2.5}}}}, (2.5, 1.3, nan, nan, nan, nan)),
    ],
)
def test_dji_metadata_track(tmp_directory, protocol, frame, expected):
    samples = [telemetry.encode_dji_sample(protocol, frame)] + [telemetry.encode_message({3: frame})] * 23
    path = telemetry.remux_video(*write_videos(tmp_directory, source=1), tmp_directory / "a.mp4", samples=samples)
    [footage], skipped = load_footage([path], Overrides(), is_log_expected=True)
    assert get_first_fix(footage.telemetry) == pytest.approx(expected, nan_ok=True)
    assert footage.telemetry.time_s * 24 == pytest.approx([0, 5, 10, 15, 20, 23])
    assert skipped == []


def test_unsupported_dji_protocol_is_named_with_a_remedy(tmp_directory):
    samples = [telemetry.encode_dji_sample("Mini9", telemetry.build_dji_frame(12.5, 41.9))] * 2
    path = telemetry.remux_video(*write_videos(tmp_directory, source=1), tmp_directory / "a.mp4", samples=samples)
    [footage], [skipped] = load_footage([path], Overrides(), is_log_expected=True)
    assert footage.telemetry is None
    assert "dvtm_Mini9" in skipped.reason
    assert ".SRT" in skipped.reason


@pytest.mark.parametrize("encode", [telemetry.encode_parrot_v3, telemetry.encode_parrot_protobuf])
@pytest.mark.parametrize(("yaw_deg", "pitch_deg"), [(130, -90), (-40, -65)])
def test_parrot_metadata_track(tmp_directory, encode, yaw_deg, pitch_deg):
    no_fix = encode(500.0, 500.0, 0, 0)
    samples = [no_fix] + [encode(-47.0625, -22.875, yaw_deg, pitch_deg)] * 23
    path = telemetry.remux_video(
        *write_videos(tmp_directory, source=1), tmp_directory / "a.mp4", samples=samples, sample_entry=b"mett"
    )
    values = get_first_fix(read_flight_log(path).telemetry)
    assert values[:3] == (-47.0625, -22.875, 43.25)
    assert values[3:] == pytest.approx((yaw_deg, pitch_deg, 18), abs=0.02)


def test_unrelated_data_track_is_not_a_log(tmp_directory):
    path = telemetry.remux_video(
        *write_videos(tmp_directory, source=1), tmp_directory / "a.mp4", samples=[b"DEVC\0\1\0\4"] * 24
    )
    assert read_flight_log(path) is None


def test_one_subtitle_log_for_two_videos_is_refused(tmp_directory):
    (tmp_directory / "a.srt").write_text(build_srt(DJI_CUE))
    paths = write_videos(tmp_directory, a=1, b=1)
    with pytest.raises(InputError, match="single video, but 2 videos"):
        load_footage(paths, Overrides(log_path=tmp_directory / "a.srt"))
    [footage], _ = load_footage(paths[1:], Overrides(log_path=tmp_directory / "a.srt"))
    assert footage.telemetry.lon.tolist() == [8.25]


@pytest.mark.parametrize(
    ("gsd_m", "sibling_has_log", "expected"),
    [(None, False, ["a", "b"]), (None, True, ["b"]), (0.05, True, ["b"]), (0.05, False, [])],
)
def test_missing_log_is_reported_unless_intended(tmp_directory, gsd_m, sibling_has_log, expected):
    if sibling_has_log:
        (tmp_directory / "a.srt").write_text(build_srt(DJI_CUE))
    footage, skipped = load_footage(write_videos(tmp_directory, a=1, b=1), Overrides(gsd_m=gsd_m), is_log_expected=True)
    assert [entry.input for entry in skipped] == [str(tmp_directory / f"{name}.MP4") for name in expected]
    assert len(footage) == 2


def test_log_fix_100_m_off_the_track_is_dropped():
    cues = [f"GPS(8.25,{47.5 + index * 8e-5 + 9e-4 * (index == 4):.6f},17)" for index in range(9)]
    assert parse_cues(split_srt_cues(build_srt(*cues))).time_s.tolist() == [0, 1, 2, 3, 5, 6, 7, 8]


def find_outlier_indices(time_s, position_m, start_lon=10):
    """Positions are east + i·north on the equator."""
    lon = (start_lon + np.real(position_m) / 111_320 + 180) % 360 - 180
    return np.flatnonzero(find_outliers(np.array(time_s, float), lon, np.imag(position_m) / 110_574)).tolist()


@pytest.mark.parametrize("indices", [[], [0], [1], [5], [11], [0, 1], [5, 6]])
@pytest.mark.parametrize("start_lon", [10, 179.9995])
def test_outliers_are_found_anywhere_in_a_sequence(indices, start_lon):
    position_m = np.arange(12) * (9 + 0j)
    position_m[indices] += 100j
    assert find_outlier_indices(np.arange(12) * 3, position_m, start_lon) == indices


def test_fast_strips_detours_and_separate_flights_are_not_outliers():
    strip_m = np.arange(6) * 60j
    assert find_outlier_indices(np.arange(12) * 2, np.concatenate([strip_m, 90 + strip_m[::-1]])) == []
    assert find_outlier_indices([0, 2, 4, 6, 60, 62, 120, 122, 124], [0, 1, 2, 3, 200j, 201j, 4, 5, 6]) == []
    assert find_outlier_indices([0, 2, 4, 6, 900, 902, 904], [0, 5, 10, 15, 30_000, 30_005, 30_010]) == []
