"""Image registration of two frames: by ORB features and RANSAC, or by phase correlation as in the paper."""

from dataclasses import dataclass

import cv2
import numpy as np

from vbd.arrays import FloatArray
from vbd.drone.boxes import ComplexPoints, RgbImage
from vbd.drone.camera.pinhole import Cameras, complex_to_xy, xy_to_complex
from vbd.drone.media.images import resample_image, to_grayscale

_LONG_SIDE_PX = 512
_MIN_MATCHES = 12
_ORB_FEATURE_COUNT = 700
_ORB_PYRAMID_SCALE = 1.4
_ORB_PYRAMID_LEVELS = 4
_ORB_BORDER_PX = 16
_ORB_DESCRIPTOR_BYTES = 32
_INLIER_THRESHOLD_PX = 2.5
_MIN_SCALE = 0.6
_MAX_SCALE = 1.6
_MIN_PARALLAX_SHIFT_PX = 15
"""A shorter translation is not corrected for parallax."""
_PARALLAX_ITERATIONS = 3
# The along-track motion of an inlier, as a multiple of the fitted translation.
_PARALLAX_MEAN = 1.05
_PARALLAX_TOLERANCE = 0.35
_GROUND_PERCENTILE = 20
"""The percentile of the along-track motion that represents the ground, which moves least."""
_PHASE_CORRELATION_SCALE = 0.4
"""The scale at which the paper's authors correlate frames."""


@dataclass(frozen=True)
class SimilarityTransform:
    """Maps the ground point z of one frame to `rotation_scale * z + translation` in the next."""

    rotation_scale: complex
    translation: complex


@dataclass(frozen=True)
class Keypoints:
    """The ORB features of a frame, as ground points. `pixel_size` is one pixel of the ORB image in the same unit."""

    points: ComplexPoints
    descriptors: RgbImage
    pixel_size: float
    sharpness: float

    @classmethod
    def from_image(cls, image: RgbImage, camera: Cameras) -> "Keypoints":
        gray = resample_image(to_grayscale(image), _LONG_SIDE_PX / max(image.shape))
        scale_to_frame = 2 * float(camera.center_px[0].real) / gray.shape[1]
        orb = cv2.ORB.create(
            _ORB_FEATURE_COUNT,
            _ORB_PYRAMID_SCALE,
            _ORB_PYRAMID_LEVELS,
            edgeThreshold=_ORB_BORDER_PX,
            patchSize=25,
            fastThreshold=8,
        )
        corners, descriptors = orb.detectAndCompute(gray, None) if min(gray.shape) > 2 * _ORB_BORDER_PX else ((), None)
        pixels = xy_to_complex(np.array([corner.pt for corner in corners]).reshape(-1, 2) + 0.5) * scale_to_frame
        return cls(
            camera.unproject_to_ground(pixels),
            np.asarray(descriptors if len(pixels) else np.zeros((0, _ORB_DESCRIPTOR_BYTES)), np.uint8),
            scale_to_frame / float(camera.focal_px[0]),
            _compute_sharpness(gray),
        )

    @property
    def has_texture(self) -> bool:
        return len(self.points) >= 4 * _MIN_MATCHES


def estimate_transform(before: Keypoints, after: Keypoints) -> SimilarityTransform | None:
    """Fit a transform to cross-checked descriptor matches with RANSAC.

    Returns None if too few features match, as over water, or if the change of scale is implausible.
    """
    if min(len(before.points), len(after.points)) < _MIN_MATCHES:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(before.descriptors, after.descriptors)
    if len(matches) < _MIN_MATCHES:
        return None
    source_points = before.points[[match.queryIdx for match in matches]]
    target_points = after.points[[match.trainIdx for match in matches]]
    matrix, inlier_mask = cv2.estimateAffinePartial2D(
        complex_to_xy(source_points),
        complex_to_xy(target_points),
        ransacReprojThreshold=_INLIER_THRESHOLD_PX * after.pixel_size,
    )
    if matrix is None or inlier_mask.sum() < _MIN_MATCHES:
        return None
    transform = SimilarityTransform(complex(*matrix[:, 0]), complex(*matrix[:, 2]))
    if not _MIN_SCALE < abs(transform.rotation_scale) < _MAX_SCALE:
        return None
    if abs(transform.translation) > _MIN_PARALLAX_SHIFT_PX * after.pixel_size:
        return _remove_parallax(transform, source_points, target_points, after.pixel_size)
    return transform


def prepare_phase_image(image: RgbImage) -> FloatArray:
    """Return the downscaled, zero-mean, Hann-windowed grayscale image that `estimate_phase_shift_px` takes."""
    gray = resample_image(to_grayscale(image), _PHASE_CORRELATION_SCALE).astype(np.float32)
    windowed: FloatArray = (gray - gray.mean()) * cv2.createHanningWindow(gray.shape[::-1], cv2.CV_32F)
    return windowed


def estimate_phase_shift_px(before: FloatArray, after: FloatArray) -> complex:
    """Return one shift for the whole frame, in source pixels, by phase correlation. This is the paper's method."""
    shift, response = cv2.phaseCorrelate(before, after)
    return complex(*shift) / _PHASE_CORRELATION_SCALE if response > 0 else 0j


def _remove_parallax(
    transform: SimilarityTransform, source_points: ComplexPoints, target_points: ComplexPoints, pixel_size: float
) -> SimilarityTransform:
    """Refit `transform` to the ground. Roofs move farther in the image, so a fit to both has a spurious rotation.

    Height displaces a point only along the track. So rotation and scale are fitted to the cross-track residuals, and
    the along-track translation is that of the points that move least.
    """
    rotation_scale = transform.rotation_scale
    translation = transform.translation
    for _ in range(_PARALLAX_ITERATIONS):
        # Dividing by `direction` puts along-track components in the real part, and cross-track in the imaginary part.
        direction = translation / abs(translation)
        displacement = (target_points - rotation_scale * source_points) / direction
        parallax = displacement.real / abs(transform.translation)
        is_inlier = abs(displacement.imag) < _INLIER_THRESHOLD_PX * pixel_size
        is_inlier &= abs(parallax - _PARALLAX_MEAN) < _PARALLAX_TOLERANCE
        if is_inlier.sum() < _MIN_MATCHES:
            return transform
        inliers = source_points[is_inlier] / direction
        design_matrix = np.column_stack([inliers.real, inliers.imag, np.ones(len(inliers))])
        (rotation_delta, scale_delta, cross_track), *_ = np.linalg.lstsq(design_matrix, displacement.imag[is_inlier])
        rotation_scale += complex(scale_delta, rotation_delta)
        along_track = ((target_points - rotation_scale * source_points) / direction).real[is_inlier]
        translation = complex(np.percentile(along_track, _GROUND_PERCENTILE), cross_track) * direction
    return SimilarityTransform(rotation_scale, translation)


def _compute_sharpness(gray: RgbImage) -> float:
    """Return the gradient norm of `gray` over that of a blurred copy, along the axis where it is lower.

    The ratio is nearly independent of the exposure and the scene.
    """
    blurred = cv2.blur(gray, (9, 9))
    return min(
        cv2.norm(cv2.Sobel(gray, cv2.CV_16S, dx, dy, ksize=1))
        / (cv2.norm(cv2.Sobel(blurred, cv2.CV_16S, dx, dy, ksize=1)) + 1)
        for dx, dy in ((1, 0), (0, 1))
    )
