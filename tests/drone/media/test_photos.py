"""Camera poses from the EXIF and XMP of geotagged photos."""

from concurrent.futures import ThreadPoolExecutor
from math import nan

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.helpers.images import write_photo, write_photo_survey
from tests.helpers.telemetry import write_photo_with_xmp
from vbd.drone.boxes import Boxes
from vbd.drone.camera.footage import Overrides, build_photo_footage
from vbd.drone.camera.pinhole import xy_to_complex
from vbd.drone.geolocation.photo_survey import build_photo_surveys
from vbd.drone.media.images import read_image, resample_image, to_grayscale
from vbd.drone.media.photos import read_photo
from vbd.drone.odometry.registration import Keypoints
from vbd.synthetic import drone_scene
from vbd.synthetic.drone_flight import HEIGHT_M

PIXELS = np.zeros((20, 30, 3), np.uint8)
POSE = {"RelativeAltitude": 40.5, "GimbalYawDegree": -132, "GimbalPitchDegree": -89.9}


def load_surveys(paths):
    [footage], _ = build_photo_footage(list(map(read_photo, paths)), Overrides())
    cameras = footage.build_cameras()
    keypoints = [
        Keypoints.from_image(image, cameras[[index]])
        for index, image in footage.source.read_frames(range(len(cameras)))
    ]
    return list(build_photo_surveys(footage, keypoints, Boxes.from_xyxy()).values())


@pytest.mark.parametrize("as_elements", [False, True])
def test_pose_is_read_from_xmp_attributes_and_elements(tmp_directory, as_elements):
    photo = read_photo(write_photo(tmp_directory / "a.jpg", PIXELS, -47.06, -22.9, as_elements=as_elements, **POSE))
    assert photo.telemetry_row[:5] == pytest.approx((-47.06, -22.9, 40.5, -132, -89.9))


def test_roll_and_exif_orientation_offset_yaw(tmp_directory):
    rolled = read_photo(write_photo(tmp_directory / "a.jpg", PIXELS, 12, 42, GimbalRollDegree=180, **POSE))
    upright = read_photo(write_photo(tmp_directory / "b.jpg", PIXELS, 12, 42, orientation=6, **POSE))
    assert (rolled.telemetry_row[3], upright.telemetry_row[3], upright.size_wh) == (48, -222, (20, 30))


def test_image_without_gps_fix_is_not_photo(tmp_directory):
    Image.fromarray(PIXELS).save(str(tmp_directory / "plain.jpg"))
    assert read_photo(tmp_directory / "plain.jpg") is None
    assert read_photo(write_photo(tmp_directory / "zero.jpg", PIXELS, 0, 0)) is None


@pytest.mark.parametrize(
    ("yaw_error", "corrected_fraction", "tolerance_deg"),
    [
        (lambda _: 0, 0, 1e-6),
        (lambda _: 180, 1, 1e-6),
        (lambda yaw: yaw, 0.5, 1e-6),
        (lambda _: 35, 1, 4),
        (None, 0, 4),
    ],
    ids=["correct", "reversed", "one strip reversed", "offset", "missing"],
)
def test_gps_track_corrects_only_wrong_yaw(tmp_directory, yaw_error, corrected_fraction, tolerance_deg):
    surveys = load_surveys(write_photo_survey(tmp_directory, drone_scene.build_scene(2, row_count=3), yaw_error))
    heading = np.concatenate([survey.poses.heading for survey in surveys])
    is_corrected = np.concatenate([survey.is_yaw_corrected for survey in surveys])
    assert np.degrees(abs(np.angle(heading * np.repeat([1, -1], len(heading) // 2)))).max() < tolerance_deg
    assert is_corrected.mean() == corrected_fraction


def test_real_photos_project_matched_features_to_same_position(real_data):
    paths = sorted((real_data / "photos").glob("*.JPG"))
    [survey] = load_surveys(paths)

    def extract_features(path):
        return cv2.SIFT.create(3000).detectAndCompute(resample_image(to_grayscale(read_image(path)), 0.25), None)

    with ThreadPoolExecutor() as executor:
        keypoints, descriptors = zip(*executor.map(extract_features, paths), strict=True)
    candidates = cv2.BFMatcher().knnMatch(descriptors[0], descriptors[1], 2)
    matches = [best for best, second in candidates if best.distance < 0.6 * second.distance]
    points_xy = np.array([(keypoints[0][match.queryIdx].pt, keypoints[1][match.trainIdx].pt) for match in matches])
    ground_points = survey.cameras.unproject_to_ground(4 * xy_to_complex(points_xy))
    positions_m = survey.poses.position_m + survey.poses.heading * survey.poses.height_m * ground_points
    assert len(matches) > 100
    assert survey.is_yaw_corrected.all()
    assert np.median(abs(positions_m[:, 0] - positions_m[:, 1])) <= 4


@pytest.mark.parametrize(
    ("packet", "expected"),
    [
        pytest.param(
            '<a d:RelativeAltitude="+30.00" d:GimbalRollDegree="+0.00" d:GimbalYawDegree="+0.00" '
            'd:GimbalPitchDegree="+0.00" d:FlightYawDegree="-75.00" d:FlightPitchDegree="-3.10"/>',
            (30, -75, nan),
            id="DJI without gimbal angles",
        ),
        pytest.param(
            '<a d:GimbalRollDegree="+0.00" d:GimbalYawDegree="+12.00" d:GimbalPitchDegree="+0.00"/>',
            (nan, 12, 0),
            id="DJI facing the horizon",
        ),
        pytest.param(
            '<s:VehicleOrientationNED s:Roll="1" s:Pitch="-6" s:Yaw="9"/>'
            '<s:CameraOrientationNED s:Roll="0.0" s:Pitch="-70.0" s:Yaw="-110.0"/>'
            '<s:CameraOrientationFLU s:Roll="0" s:Pitch="70" s:Yaw="5"/>',
            (nan, -110, -70),
            id="Skydio attributes",
        ),
        pytest.param(
            '<s:CameraOrientationNED rdf:parseType="Resource">\n<s:Roll>35</s:Roll>\n<s:Pitch>-90</s:Pitch>\n'
            "<s:Yaw>10</s:Yaw>\n</s:CameraOrientationNED><s:VehicleOrientationNED><s:Yaw>9</s:Yaw>",
            (nan, 45, -90),
            id="Skydio elements at nadir",
        ),
        pytest.param(
            "<drone-parrot:CameraPitchDegree>-78.5</drone-parrot:CameraPitchDegree>"
            "<drone-parrot:CameraYawDegree>176.25</drone-parrot:CameraYawDegree><Camera:Pitch>3</Camera:Pitch>"
            "<Camera:AboveGroundAltitude>81/2</Camera:AboveGroundAltitude>",
            (40.5, 176.25, -78.5),
            id="Parrot",
        ),
        pytest.param(
            '<a Camera:Yaw="-30" Camera:Pitch="10" Camera:Roll="0" Camera:AboveGroundAltitude="640"/>',
            (nan, -30, -80),
            id="older Autel",
        ),
        pytest.param(
            '<a drone:RelativeAltitude="50" drone:GimbalYawDegree="60" drone:GimbalPitchDegree="-85"/>',
            (50, 60, -85),
            id="recent Autel",
        ),
    ],
)
def test_vendor_xmp_pose_is_read(tmp_directory, packet, expected):
    photo = read_photo(write_photo_with_xmp(tmp_directory / "a.jpg", PIXELS, packet))
    assert photo.telemetry_row[2:5] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(("offset_m", "is_listed"), [(100, True), (15, False)])
def test_gps_outlier_does_not_change_other_poses(tmp_directory, offset_m, is_listed):
    paths = write_photo_survey(tmp_directory, drone_scene.build_scene(2, row_count=3))
    lon, lat, *_ = read_photo(paths[3]).telemetry_row
    pose = {"RelativeAltitude": HEIGHT_M, "GimbalYawDegree": 0, "GimbalPitchDegree": -90}
    write_photo(paths[3], read_image(paths[3]), lon + offset_m / 102_500, lat, capture_time_s=9, **pose)
    _, skipped = build_photo_footage(list(map(read_photo, paths)), Overrides())
    assert [entry.input for entry in skipped] == ([str(paths[3])] if is_listed else [])
    surveys = load_surveys(paths)
    assert not any(survey.is_yaw_corrected.any() for survey in surveys)
    assert np.concatenate([survey.poses.height_m for survey in surveys]) == pytest.approx(HEIGHT_M)
