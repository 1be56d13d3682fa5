"""DJI subtitles, CSV logs, and the alignment of a log with its videos."""

from math import nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.videos import embed_subtitles, make_indexed_frame, write_video
from vbd.drone.camera.footage import Overrides, load_footage
from vbd.drone.telemetry.csv_logs import parse_csv_log
from vbd.drone.telemetry.dji_subtitles import parse_cues, split_srt_cues
from vbd.drone.telemetry.reader import read_flight_log
from vbd.errors import InvalidFileError


def build_srt(*texts):
    return "".join(
        f"{index + 1}\n00:00:{index:02},000 --> 00:00:{index + 1:02},000\n{text}\n\n"
        for index, text in enumerate(texts)
    )


def get_first_fix(telemetry):
    names = ("lon", "lat", "height_above_takeoff_m", "yaw_deg", "pitch_deg", "focal_mm")
    return tuple(getattr(telemetry, name)[0] for name in names)


def build_litchi_log(recordings, duration_s=40):
    """Return a Litchi CSV log whose longitude encodes the time."""
    rows = []
    for tick in range(duration_s * 10):
        is_recording = any(start <= tick / 10 < stop for start, stop in recordings)
        rows.append(f"-22.9,{-47 + tick / 1e6:.6f},100,{tick * 100},{int(is_recording)},-900,1234")
    header = "latitude,longitude,altitude(feet),time(millisecond),isTakingVideo,gimbalPitchRaw,gimbalYawRaw"
    return "\n".join([header, *rows])


def get_log_offset_s(footage):
    return round((footage.telemetry.interpolate(np.zeros(1)).lon[0] + 47) * 1e5, 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("HOME(1.0,2.0) GPS(8.25,47.5,17) BAROMETER:31.5", (8.25, 47.5, 31.5, nan, nan, nan)),
        ("GPS(47.5,8.25,0.0M) BAROMETER:31.5M", (8.25, 47.5, 31.5, nan, nan, nan)),
        ("GPS (8.25, 47.5, 17), D 9.00m, H 100.00ft, H.S 3.00m/s", (8.25, 47.5, 30.48, nan, nan, nan)),
        ("GPS (8.25, 47.5, 9), H 5m, F.PRY (1°, 2°, 3°), G.PRY (-80.0°, 0.0°, 7.5°)", (8.25, 47.5, 5, 7.5, -80, nan)),
        ("[focal_len : 240] [latitude : 47.5] [longtitude : 8.25] [altitude: 612]", (8.25, 47.5, nan, nan, nan, 24)),
        (
            "<font>[focal_len: 24.00] [dzoom_ratio: 20000] [latitude: 47.5] [longitude: 8.25] "
            "[rel_alt: 30.0 abs_alt: 642.0] [gb_yaw: -10.0 gb_pitch: -90.0 gb_roll: 0.0]</font>",
            (8.25, 47.5, 30, -10, -90, 48),
        ),
    ],
)
def test_subtitle_dialects(text, expected):
    assert get_first_fix(parse_cues(split_srt_cues(build_srt(text)))) == pytest.approx(expected, nan_ok=True)


def test_invalid_fixes_are_dropped():
    valid_cues = ["GPS(8.25,47.5,17)"] * 3
    telemetry = parse_cues(
        split_srt_cues(build_srt("GPS(0.0,0.0,0)", *valid_cues, "GPS(n/a,n/a,0)", "GPS(9.25,47.5,4)", *valid_cues))
    )
    assert telemetry.time_s.tolist() == [1, 2, 3, 6, 7, 8]


def test_yaw_is_interpolated_along_shorter_arc():
    telemetry = parse_cues(
        [(time_s, f"[latitude: 1] [longitude: 2] [gb_yaw: {yaw}]") for time_s, yaw in ((0, 170), (1, -170))]
    )
    assert telemetry.interpolate(np.array([0.5])).yaw_deg[0] % 360 == 180


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.upper().encode("utf-16"),
        lambda text: ("Voo São José\n\n" + text.replace(",", ";").replace(".", ",") + "\n;;;\n").encode("cp1252"),
    ],
)
def test_csv_log_is_independent_of_encoding_and_locale(tmp_directory, resave):
    (tmp_directory / "log.csv").write_bytes(resave(build_litchi_log([(8, 20)])))
    log = read_flight_log(tmp_directory / "log.csv")
    assert get_first_fix(log.telemetry) == pytest.approx((-47, -22.9, 30.48, 123.4, -90, nan), nan_ok=True)
    assert (len(log.telemetry), log.recordings_s) == (400, ((8, 20),))


def test_non_numeric_column_is_rejected():
    with pytest.raises(ValueError, match="'100 ft' under altitudefeet"):
        parse_csv_log(build_litchi_log([]).replace(",100,", ",100 ft,"))


def write_videos(directory, **durations_s):
    return [
        write_video(directory / f"{name}.MP4", [make_indexed_frame(0)] * 24 * duration_s)
        for name, duration_s in durations_s.items()
    ]


def test_video_is_aligned_with_matching_recording(tmp_directory):
    (tmp_directory / "a.csv").write_text(build_litchi_log([(2, 12), (20, 24)]))
    [footage], skipped = load_footage(write_videos(tmp_directory, a=4), Overrides())
    assert (get_log_offset_s(footage), skipped) == (20, [])


def test_split_videos_are_aligned_within_one_recording(tmp_directory):
    (tmp_directory / "flight.csv").write_text(build_litchi_log([(2, 6), (20, 29)]))
    footage, _ = load_footage(
        write_videos(tmp_directory, a=4, b=4, c=5), Overrides(log_path=tmp_directory / "flight.csv")
    )
    assert [get_log_offset_s(item) for item in footage] == [2, 20, 24]


def test_ambiguous_recordings_require_log_start(tmp_directory):
    (tmp_directory / "a.csv").write_text(build_litchi_log([(2, 6), (20, 24)]))
    [footage], [skipped] = load_footage(write_videos(tmp_directory, a=4), Overrides())
    assert footage.telemetry is None
    assert "--log-start" in skipped.reason
    [footage], _ = load_footage([tmp_directory / "a.MP4"], Overrides(log_start_s=20))
    assert get_log_offset_s(footage) == 20


def test_subtitles_are_read_from_sidecar_or_embedded_stream(tmp_directory):
    [video] = write_videos(tmp_directory, A=2)
    texts = "GPS(8.25,47.5,17) BAROMETER:30", "GPS(8.2501,47.5,17) BAROMETER:31"
    (tmp_directory / "a.srt").write_text(build_srt(*texts))
    footage, _ = load_footage([video, embed_subtitles(video, texts, tmp_directory / "inside.mp4")], Overrides())
    assert [item.telemetry.lon.tolist() for item in footage] == [[8.25, 8.2501]] * 2
    assert [item.telemetry.time_s.tolist() for item in footage] == [[0, 1]] * 2


EXPECTED_BY_LOG = {
    "Avata360.SRT": (5, 6.460739, 53.36508, 5.4, -162.8, 0, 28),
    "Mini5PRO.SRT": (5, 6.460719, 53.365108, 6, nan, nan, 24),
    "air2s.srt": (17, 2.234156, 41.424724, nan, nan, nan, 24),
    "airdata_first1500.csv": (1500, -121.167900841, 38.719605502, 0, 18.6, 0, nan),
    "broken_incomplete.SRT": (19, -58.4563, -34.7383, 20.1, nan, nan, nan),
    "matrice_300.srt": (381, -6.112, 36.6146, 0.3, nan, nan, nan),
    "mavic3_first300.srt": (300, -3.3744, 3.41531, -2.4, nan, nan, 24),
    "mavic_2_style.SRT": (463, 149.0251, -20.2533, nan, nan, nan, nan),
    "mavic_pro.SRT": (468, 149.0251, -20.2533, 1.9, nan, nan, nan),
    "mavic_pro_buggy.SRT": (530, -1.2218, 42.4668, 0, nan, nan, nan),
    "neo2_nogps.SRT": (3, -84.861966, 32.848932, 0.4, nan, nan, nan),
    "p4_rtk.SRT": (55, -58.851745, -34.237922, 85.8, 110.4, -24.4, nan),
    "p4p_sample.SRT": (5, 8.209, 47.4692, 45.6, nan, nan, nan),
}


@pytest.mark.parametrize("name", EXPECTED_BY_LOG)
def test_real_logs(real_data, name):
    telemetry = read_flight_log(real_data / "flight_logs" / name).telemetry
    assert (len(telemetry), *get_first_fix(telemetry)) == pytest.approx(EXPECTED_BY_LOG[name], nan_ok=True, abs=1e-7)


def test_real_log_without_gps_is_rejected(real_data):
    with pytest.raises(InvalidFileError, match="no GPS fix"):
        read_flight_log(real_data / "flight_logs/mavic_air.SRT")


@given(st.data())
def test_corrupted_log_gives_valid_fixes_or_value_error(data):
    srt_text = build_srt(*["2020.01.02 03:04:05 GPS(8.25,47.5,17) H 30m [focal_len: 240]"] * 6)
    cases = [
        (srt_text, lambda text: parse_cues(split_srt_cues(text))),
        (build_litchi_log([(0, 1)], 1), lambda text: parse_csv_log(text).telemetry),
    ]
    for text, parse in cases:
        start = data.draw(st.integers(0, len(text)))
        replacement = data.draw(st.text('0129,.-;"\n()e', max_size=9))
        stop = start + data.draw(st.integers(0, 40))
        try:
            telemetry = parse(text[:start] + replacement + text[stop:])
        except ValueError as error:
            assert str(error).startswith(("has ", "is not", "its GPS", "row "))
        else:
            assert (abs(telemetry.lat) <= 90).all()
            assert (np.diff(telemetry.time_s) > 0).all()
