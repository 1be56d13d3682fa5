"""Video indexing and frame-accurate decoding, across containers and codecs."""

import av
import numpy as np
import pytest

from tests.helpers.videos import decode_frame_index, make_indexed_frame, write_video
from vbd.drone.media.video import open_video, read_creation_timestamp
from vbd.drone.odometry import frame_sampling
from vbd.errors import InvalidFileError

FRAME_COUNT = 70
QUIET_X265 = "log-level=none:keyint=12:min-keyint=12:scenecut=0"
OPTIONS_BY_NAME = {
    "plain.mp4": {},
    "b-frames.mp4": {"options": {"bf": "3", "b_strategy": "0"}},
    "open-gop.mp4": {"options": {"bf": "3", "b_strategy": "0", "x264-params": "open-gop=1"}},
    "one-gop.mp4": {"options": {"g": "250", "bf": "2"}},
    "late-start.mp4": {"timestamps": np.arange(FRAME_COUNT) + 100},
    "trimmed-start.mp4": {"timestamps": np.arange(FRAME_COUNT) - 5},
    "variable-rate.mp4": {"timestamps": np.cumsum(np.arange(FRAME_COUNT) % 3 + 1), "options": {"bf": "2"}},
    "ten-bit-hevc.MOV": {
        "codec": "libx265",
        "pixel_format": "yuv420p10le",
        "options": {"bf": "3", "x265-params": QUIET_X265},
    },
    "with-sound.MP4": {"audio": True},
    "fragmented.mp4": {"muxer_options": {"movflags": "frag_keyframe+empty_moov"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2", "sc_threshold": "1000000000"}},
    "h264.avi": {"options": {"bf": "2", "b_strategy": "0"}},
    "b-frames.mkv": {"options": {"bf": "2"}},
}


@pytest.mark.parametrize("name", OPTIONS_BY_NAME)
def test_random_access_matches_sequential_decoding(tmp_directory, name):
    path = write_video(tmp_directory / name, map(make_indexed_frame, range(FRAME_COUNT)), **OPTIONS_BY_NAME[name])
    with av.open(str(path)) as container:
        expected_indices = [decode_frame_index(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]
    assert expected_indices == list(range(5 if "trimmed" in name else 0, FRAME_COUNT))
    video = open_video(path)
    assert (video.frame_count, video.times_s[0], video.is_truncated) == (len(expected_indices), 0, False)
    rng = np.random.default_rng(0)
    selections = [
        range(video.frame_count),
        frame_sampling.select_base_frames(video),
        *([index] for index in range(video.frame_count)),
        *(np.sort(rng.choice(video.frame_count, 9, replace=False)).tolist() for _ in range(5)),
    ]
    for frame_indices in selections:
        decoded = [(index, decode_frame_index(image)) for index, image in video.read_frames(frame_indices)]
        assert decoded == [(index, expected_indices[index]) for index in frame_indices]


def test_times_follow_variable_frame_rate(tmp_directory):
    timestamps = np.cumsum(np.arange(30) % 3 + 1)
    video = open_video(write_video(tmp_directory / "v.mp4", map(make_indexed_frame, range(30)), timestamps=timestamps))
    assert video.times_s == pytest.approx((timestamps - timestamps[0]) / 24)


def test_wrong_frame_count_in_header_is_ignored(tmp_directory):
    path = write_video(tmp_directory / "v.avi", map(make_indexed_frame, range(30)), codec="mpeg4")
    data = bytearray(path.read_bytes())
    for offset in (data.index(b"avih") + 24, data.index(b"strh") + 40):
        data[offset : offset + 4] = (99).to_bytes(4, "little")
    path.write_bytes(data)
    assert open_video(path).frame_count == 30


@pytest.mark.parametrize(("rotation", "red_corner"), [(90, (-4, 4)), (-90, (4, -4)), (180, (-4, -4))])
def test_display_rotation_is_applied(tmp_directory, rotation, red_corner):
    video = open_video(write_video(tmp_directory / "v.mp4", [make_indexed_frame(0)] * 3, rotation=rotation))
    [(_, image)] = video.read_frames([1])
    assert image.shape[1::-1] == video.size_wh == ((128, 64) if rotation == 180 else (64, 128))
    assert image[red_corner][0] > 200 > 50 > image[red_corner][1]


@pytest.mark.parametrize("name", ["v.mp4", "v.avi", "v.mkv"])
def test_truncated_file_keeps_complete_frames(tmp_directory, name):
    noise = np.random.default_rng(0).integers(0, 30, (120, 64, 128, 3), np.uint8)
    images = [np.minimum(make_indexed_frame(index), 220) + noise[index] for index in range(120)]
    path = write_video(tmp_directory / name, images, muxer_options={"movflags": "faststart"} if "mp4" in name else None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    video = open_video(path)
    assert video.is_truncated
    assert 20 < video.frame_count < 100
    decoded_indices = [decode_frame_index(image) for _, image in video.read_frames(range(video.frame_count))]
    assert decoded_indices == list(range(video.frame_count))


@pytest.mark.parametrize("content", [b"", b"not a video", b"ffconcat version 1.0\nfile other.mp4\n"])
def test_invalid_video_is_rejected(tmp_directory, content):
    write_video(tmp_directory / "other.mp4", [make_indexed_frame(0)] * 3)
    (tmp_directory / "v.mp4").write_bytes(content)
    with pytest.raises(InvalidFileError, match="is not a valid MP4" if content else "is empty"):
        open_video(tmp_directory / "v.mp4")


def test_base_frames_are_keyframes_about_one_second_apart(tmp_directory):
    video = open_video(write_video(tmp_directory / "v.mp4", map(make_indexed_frame, range(80))))
    assert frame_sampling.select_base_frames(video) == [0, 24, 48, 72, 79]


def test_metadata_that_is_not_utf8_is_ignored(tmp_directory):
    metadata = {"title": "SXo Paulo", "creation_time": "2020-01-01T00:00:00Z"}
    path = write_video(tmp_directory / "titled.mp4", map(make_indexed_frame, range(5)), metadata=metadata)
    assert b"SXo" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"SXo", "São".encode("latin-1")))
    assert (open_video(path).frame_count, read_creation_timestamp(path)) == (5, 1_577_836_800)
