"""The lens distortion model, and its calibration from a chessboard video."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.chessboards import write_chessboard_video
from tests.helpers.flights import FOCAL_PX, SIZE_WH, build_leg, compute_errors_m, compute_sites, simulate_survey
from tests.helpers.videos import make_indexed_frame, write_video
from vbd import workflows
from vbd.cli import main
from vbd.drone.camera.distortion import Lens
from vbd.drone.camera.footage import Overrides, load_footage
from vbd.drone.camera.pinhole import complex_to_xy, xy_to_complex
from vbd.errors import InvalidFileError

CAMERA_MATRIX = [[520, 0, 405], [0, 516, 220], [0, 0, 1]]
BARREL_COEFFICIENTS = [-0.22, 0.07, 0.001, -0.002, 0]
WIDE_LENS = Lens(
    image_size_wh=SIZE_WH,
    camera_matrix=[[FOCAL_PX, 0, 1950], [0, FOCAL_PX, 1060], [0, 0, 1]],
    distortion_coefficients=BARREL_COEFFICIENTS,
)


def calibrate_video(video):
    return workflows.drone_calibrate(workflows.CalibrateSettings(video=video, out=video.with_name("lens.json")))


def test_calibration_recovers_focal_length_within_one_percent(tmp_directory, capsys):
    video = write_chessboard_video(
        tmp_directory / "board.mp4", (800, 450), CAMERA_MATRIX, BARREL_COEFFICIENTS, frames=24
    )
    previous_text = WIDE_LENS.model_dump_json()
    (tmp_directory / "lens.json").write_text(previous_text)
    with pytest.raises(SystemExit, match="0"):
        main(["drone", "calibrate", str(video), "--out", str(tmp_directory / "lens.json")])
    lens = Lens.from_file(tmp_directory / "lens.json")
    expected_lens = Lens(
        image_size_wh=(800, 450), camera_matrix=CAMERA_MATRIX, distortion_coefficients=BARREL_COEFFICIENTS
    )
    assert lens.focal_px == pytest.approx(520, rel=0.01)
    assert "views of 9x6 corners" in capsys.readouterr().out
    assert json.loads((tmp_directory / "lens.json").read_text())["rms_px"] < 0.3
    assert (
        abs(lens.undistort_points(np.array([700 + 400j])) - expected_lens.undistort_points(np.array([700 + 400j]))) < 3
    )
    assert [path.read_text() for path in tmp_directory.glob("edited/lens-*.json")] == [previous_text]


def test_calibration_rejects_unusable_video_and_unrelated_output_file(tmp_directory):
    with pytest.raises(InvalidFileError, match="chessboard in 0 of"):
        calibrate_video(write_video(tmp_directory / "v.mp4", map(make_indexed_frame, range(12))))
    with pytest.raises(InvalidFileError, match="tilted"):
        calibrate_video(
            write_chessboard_video(
                tmp_directory / "flat.mp4", (800, 450), CAMERA_MATRIX, BARREL_COEFFICIENTS, frames=10, tilt=0
            )
        )
    (tmp_directory / "lens.json").write_text("my notes")
    with pytest.raises(InvalidFileError, match="not a calibration"):
        calibrate_video(tmp_directory / "flat.mp4")


@given(st.floats(0, 3840), st.floats(0, 2160))
def test_undistortion_inverts_opencv_projection(x, y):
    ray = (WIDE_LENS.undistort_points(np.array([complex(x, y)])) - complex(*SIZE_WH) / 2)[0] / FOCAL_PX
    origin = np.zeros(3)
    matrix = np.array(WIDE_LENS.camera_matrix)
    opencv_pixel = cv2.projectPoints(
        np.array([[ray.real, ray.imag, 1]]), origin, origin, matrix, np.array(BARREL_COEFFICIENTS)
    )[0]
    assert opencv_pixel.ravel() + 0.5 == pytest.approx([x, y], abs=0.01)


def test_distant_point_does_not_map_into_frame():
    lens = Lens(
        image_size_wh=SIZE_WH, camera_matrix=WIDE_LENS.camera_matrix, distortion_coefficients=(-0.1, 0, 0, 0, 0)
    )
    assert (lens.distort_points(np.arange(5000, 30_000, 100) + 1080j).real > SIZE_WH[0]).all()


def test_lens_correction_restores_positions_at_frame_edges():
    objects = [(complex(x, y), 2) for x in (-25, 25) for y in (40, 60, 80)]
    survey = simulate_survey(build_leg(0, 120j, 0), objects)
    survey = replace(survey, boxes=survey.boxes[(survey.boxes.xyxy[:, 1] > 0) & (survey.boxes.xyxy[:, 3] < SIZE_WH[1])])
    pinhole_errors_m = compute_errors_m(compute_sites(survey), objects)
    distorted_xyxy = complex_to_xy(
        WIDE_LENS.distort_points(xy_to_complex(survey.boxes.xyxy.reshape(-1, 2, 2)))
    ).reshape(-1, 4)
    survey = replace(survey, boxes=replace(survey.boxes, xyxy=distorted_xyxy))
    corrected = replace(survey, footage=replace(survey.footage, lens=WIDE_LENS))
    assert compute_errors_m(compute_sites(corrected), objects) == pytest.approx(pinhole_errors_m, abs=0.1)
    assert compute_errors_m(compute_sites(survey), objects).max() > pinhole_errors_m.max() + 0.5


def test_lens_scales_to_resolution_but_rejects_other_aspect_ratio(tmp_directory):
    videos = [
        write_video(tmp_directory / f"{height}.mp4", [np.zeros((height, 128, 3), np.uint8)] * 2) for height in (72, 96)
    ]
    [footage], [skipped] = load_footage(videos, Overrides(lens=WIDE_LENS))
    assert footage.build_cameras().focal_px[0] == pytest.approx(FOCAL_PX / 30)
    assert "calibrated on 3840x2160" in skipped.reason


def test_real_phantom_calibration_is_read(real_data):
    lens = Lens.from_file(real_data / "mbg_boxes/calibration_phantom4.json")
    assert lens.focal_px == pytest.approx(2622.47, abs=0.01)


@pytest.mark.slow
def test_frames_with_partial_board_are_skipped(tmp_directory):
    matrix = [[1250, 0, 970], [0, 1250, 530], [0, 0, 1]]
    coefficients = [-0.26, 0.09, 0.001, -0.001, -0.01]
    result = calibrate_video(
        write_chessboard_video(tmp_directory / "board.mp4", (1920, 1080), matrix, coefficients, seed=1)
    )
    assert result["views"] < 60
    assert result["camera_matrix"][0][0] == pytest.approx(1250, rel=0.01)
