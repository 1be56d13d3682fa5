from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from tests.helpers.videos import write_video
from vbd.drone.boxes import Boxes
from vbd.drone.camera.footage import Footage
from vbd.drone.media.video import open_video
from vbd.drone.odometry import frame_sampling
from vbd.drone.odometry.frame_processing import SampledFrames, VideoSegment, process_frames
from vbd.synthetic import drone_flight, drone_scene

SCENE = drone_scene.build_scene(seed=0, row_count=5)


def render_video(directory, step_m, frame_count=49, yaw_step_deg=0.0, blurred_frames=()):
    route = drone_flight.Route(
        30 + 1j * step_m * np.arange(frame_count), (yaw_step_deg * np.arange(frame_count)).tolist()
    )
    images = [drone_flight.render_frame(SCENE, route, frame) for frame in range(frame_count)]
    images = [cv2.blur(image, (5, 13)) if frame in blurred_frames else image for frame, image in enumerate(images)]
    options = {"g": "24", "preset": "ultrafast", "crf": "16"}
    return open_video(write_video(directory / "v.mp4", images, options=options))


def sample_frames(video, overlap=0.7, base_frames_per_segment=100):
    segment = VideoSegment(
        video,
        frame_sampling.select_base_frames(video),
        Footage(video).build_cameras(),
        np.ones(video.frame_count),
        overlap,
        overlap == 1,
    )
    with ThreadPoolExecutor(2) as executor:
        shards = segment.split(base_frames_per_segment)
        results = [process_frames(shard, lambda _: Boxes.from_xyxy(), executor) for shard in shards]
    return SampledFrames.concatenate([result[0] for result in results])


def test_slow_flight_needs_only_keyframes(tmp_directory):
    sampled_frames = sample_frames(render_video(tmp_directory, 0.25))
    assert sampled_frames.frame.tolist() == [0, 24, 48]
    # The drone flies 6 m between samples, which is 7.5 m as seen against the highest roof.
    assert -sampled_frames.translation[:-1] * drone_flight.HEIGHT_M == pytest.approx([6.7j, 6.7j], abs=0.8)


@pytest.mark.parametrize("step_m", [0.5, 1.4])
def test_fast_flight_adds_frames_independently_of_sharding(tmp_directory, step_m):
    video = render_video(tmp_directory, step_m)
    sampled_frames = sample_frames(video)
    frame_length_m = drone_flight.HEIGHT_M * 1.5 * 9 / 16
    assert 0.15 < np.diff(sampled_frames.frame).max() * step_m / frame_length_m <= 0.3
    for name, column in sample_frames(video, base_frames_per_segment=1).get_columns().items():
        np.testing.assert_array_equal(column, getattr(sampled_frames, name))


def test_rotation_is_measured(tmp_directory):
    sampled_frames = sample_frames(render_video(tmp_directory, 0, yaw_step_deg=2.5))
    assert np.degrees(np.angle(sampled_frames.rotation_scale[:-1])).sum() == pytest.approx(120, abs=1)


def test_blurred_keyframe_adds_sharp_neighbor(tmp_directory):
    video = render_video(tmp_directory, 0.25, blurred_frames=range(23, 28))
    assert sample_frames(video).frame.tolist() == [0, 24, 30, 48]


def test_textureless_video_adds_no_frames(tmp_directory):
    images = [np.full((360, 640, 3), 80, np.uint8)] * 49
    sampled_frames = sample_frames(open_video(write_video(tmp_directory / "v.mp4", images)))
    assert sampled_frames.frame.tolist() == [0, 24, 48]
    assert np.isnan(sampled_frames.translation).all()


@pytest.mark.parametrize("base_frames_per_segment", [1, 100])
def test_phase_correlation_samples_every_frame(tmp_directory, base_frames_per_segment):
    sampled_frames = sample_frames(render_video(tmp_directory, 0.5, frame_count=30), 1, base_frames_per_segment)
    assert sampled_frames.frame.tolist() == list(range(30))
    assert sampled_frames.phase_shift_px[:-1] == pytest.approx([7.6j] * 29, abs=1.2)
