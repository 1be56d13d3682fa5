"""Camera calibration from a video of a chessboard, by Zhang's method."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import cv2
import numpy as np

from vbd.arrays import FloatArray
from vbd.drone.boxes import RgbImage
from vbd.drone.camera.distortion import Lens
from vbd.drone.media.images import get_image_size, resample_image, to_grayscale
from vbd.drone.media.video import Video
from vbd.errors import InvalidFileError

_MAX_FRAME_COUNT = 60
_MIN_VIEW_COUNT = 8
_SEARCH_SIDE_PX = 960
_MIN_TILT_DEG = 10
_MAX_RELATIVE_FOCAL_ERROR = 0.01
_MAX_ERROR_TO_MEDIAN_RATIO = 2.5
MIN_FULL_MODEL_EXTENT = 0.8
"""The `radial_coverage` below which the distortion coefficient k3 is fixed at zero."""


@dataclass(frozen=True)
class CameraCalibration:
    """A fitted lens and the quality of the fit.

    `reprojection_error_px` is an RMS, and `focal_error_px` a standard deviation. `board_size` counts inner corners.
    `radial_coverage` is the board's largest distance from the image center, as a fraction of the half diagonal.
    """

    lens: Lens
    reprojection_error_px: float
    focal_error_px: float
    view_count: int
    board_size: tuple[int, int]
    radial_coverage: float


def calibrate_camera(video: Video, executor: Executor) -> CameraCalibration:
    """Fit a lens to sampled frames, using the board size that is detected most often.

    Raises `InvalidFileError` if too few frames show the full board, or if they do not constrain the lens.
    """
    keyframes = video.keyframes[(video.keyframes >= 0) & (video.keyframes < video.frame_count)]
    candidates = keyframes if len(keyframes) >= _MAX_FRAME_COUNT // 2 else np.arange(video.frame_count)
    frame_indices = np.unique(
        candidates[np.linspace(0, len(candidates) - 1, _MAX_FRAME_COUNT).round().astype(int)]
    ).tolist()
    grids_by_group = executor.map(
        lambda group: [_find_chessboard_corners(image) for _, image in video.read_frames(group)],
        video.group_by_keyframe(frame_indices),
    )
    grids = [grid for group in grids_by_group for grid in group if grid is not None]
    shape_counts = Counter(grid.shape for grid in grids)
    views = [grid for grid in grids if grid.shape == shape_counts.most_common(1)[0][0]]
    if len(views) < _MIN_VIEW_COUNT:
        raise InvalidFileError(
            video.path,
            f"shows a complete chessboard in {len(views)} of {len(frame_indices)} sampled frames, and "
            f"{_MIN_VIEW_COUNT} are needed; film a board of at least 5x5 squares, sharp and with a white border",
        )
    _, errors_px, _ = _fit_calibration(views, video.size_wh)
    max_error_px = _MAX_ERROR_TO_MEDIAN_RATIO * np.median(errors_px)
    inlier_views = [view for view, error in zip(views, errors_px, strict=True) if error <= max_error_px]
    result, _, normals = _fit_calibration(inlier_views, video.size_wh)
    tilt_deg = np.degrees(np.arccos(abs(normals @ normals.T).min().clip(max=1)))
    if tilt_deg < _MIN_TILT_DEG or not result.focal_error_px < _MAX_RELATIVE_FOCAL_ERROR * result.lens.focal_px:
        raise InvalidFileError(
            video.path, "does not constrain the focal length; film the board closer, and tilted in many directions"
        )
    if not result.lens.is_plausible:
        raise InvalidFileError(
            video.path, "does not constrain the distortion at the corners; move the board into each of them"
        )
    return result


def _find_chessboard_corners(image: RgbImage) -> FloatArray | None:
    """Return the inner corners of a board of any size, or None. The shape is (rows, columns, 2), rows <= columns."""
    gray = to_grayscale(image)
    downsampled = resample_image(gray, min(1.0, _SEARCH_SIDE_PX / max(gray.shape)))
    is_detected, corners, layout = cv2.findChessboardCornersSBWithMeta(downsampled, (4, 4), cv2.CALIB_CB_LARGER)
    if not is_detected:
        return None
    grid = (corners.reshape(*layout.shape, 2) + 0.5) * np.divide(
        get_image_size(gray), get_image_size(downsampled)
    ) - 0.5
    square_px = min(float(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min()) for axis in (0, 1))
    window_px = max(round(square_px / 4), 2)
    # OpenCV also detects a board that extends past the frame, and extrapolates its missing corners.
    if (grid < window_px).any() or (grid > np.subtract(get_image_size(gray), window_px + 1)).any():
        return None
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.005)
    subpixel_corners = cv2.cornerSubPix(
        gray, grid.reshape(-1, 1, 2).astype(np.float32), (window_px, window_px), (-1, -1), criteria
    )
    refined = np.asarray(subpixel_corners, float).reshape(grid.shape)
    return refined if grid.shape[0] <= grid.shape[1] else refined.swapaxes(0, 1)


def _fit_calibration(
    views: Sequence[FloatArray], size_wh: tuple[int, int]
) -> tuple[CameraCalibration, FloatArray, FloatArray]:
    """Return the calibration, and the reprojection error and board normal of each view."""
    rows, columns, _ = views[0].shape
    object_points = np.array([(x, y, 0) for y in range(rows) for x in range(columns)], np.float32)
    image_points = [view.reshape(-1, 2).astype(np.float32) for view in views]
    center = np.divide(size_wh, 2)
    radial_coverage = float(
        np.linalg.norm(np.concatenate(image_points) - center, axis=1).max() / np.linalg.norm(center)
    )
    # The highest-order term diverges outside the region that the board covered.
    flags = 0 if radial_coverage >= MIN_FULL_MODEL_EXTENT else cv2.CALIB_FIX_K3
    rms_px, matrix, coefficients, rotations, _, deviations, _, errors_px = cv2.calibrateCameraExtended(
        [object_points] * len(image_points), image_points, size_wh, np.eye(3), np.zeros(5), flags=flags
    )
    lens = Lens(
        image_size_wh=size_wh, camera_matrix=matrix.tolist(), distortion_coefficients=coefficients.ravel().tolist()
    )
    normals = np.array([cv2.Rodrigues(rotation)[0][:, 2] for rotation in rotations], float)
    result = CameraCalibration(lens, rms_px, float(deviations.ravel()[0]), len(views), (columns, rows), radial_coverage)
    return result, np.asarray(errors_px, float).ravel(), normals
