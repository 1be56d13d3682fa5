"""Lens distortion in OpenCV's Brown-Conrady model, and the lens file."""

import json
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import ConfigDict, Field
from upath import UPath

from vbd.drone.boxes import ComplexPoints
from vbd.errors import InvalidFileError
from vbd.io.files import read_text
from vbd.io.schema import StoredModel

_MatrixRow = tuple[float, float, float]
_SideLength = Annotated[int, Field(gt=0)]
_UNDISTORT_ITERATIONS = 12


class Lens(StoredModel):
    """Camera intrinsics and the distortion coefficients k1, k2, p1, p2, k3.

    As in OpenCV, integer coordinates in `camera_matrix` fall on pixel centers. An *undistorted* pixel is the projection
    of a ray by a pinhole camera with square pixels and its principal point at the frame's center.
    """

    # Files from other OpenCV tools have extra keys. No field has a default, so a missing key is still an error.
    model_config = ConfigDict(allow_inf_nan=False, extra="ignore")
    image_size_wh: tuple[_SideLength, _SideLength] = Field(alias="image_size")
    camera_matrix: tuple[_MatrixRow, _MatrixRow, _MatrixRow]
    distortion_coefficients: tuple[float, float, float, float, float] = Field(alias="dist")

    @classmethod
    def from_file(cls, path: UPath) -> Self:
        """Read a lens file. Raises `InvalidFileError` if it is malformed or the lens is implausible."""
        try:
            document = dict(json.loads(read_text(path)))
        except (ValueError, TypeError, RecursionError) as error:
            raise InvalidFileError(path, "has no valid JSON; make the file with `vbd drone calibrate`") from error
        try:
            lens = cls.parse_document(path, document)
        except InvalidFileError as error:
            raise InvalidFileError(path, f"{error.skipped.reason}; make the file with `vbd drone calibrate`") from error
        if not lens.is_plausible:
            raise InvalidFileError(
                path, "describes a lens that is implausible or not invertible at the frame's corners; calibrate again"
            )
        return lens

    @property
    def focal_px(self) -> float:
        return self.camera_matrix[0][0]

    @property
    def is_plausible(self) -> bool:
        """Whether the intrinsics are in range and the distortion is invertible at the frame's corners.

        A polynomial that was fitted to the middle of the frame may stop being monotonic before the corners.
        """
        (fx, _, cx), (_, fy, cy), _ = self.camera_matrix
        width, height = self.image_size_wh
        if not (0.1 * width < fx < 60 * width and 0.8 < fy / fx < 1.25 and 0 < cx < width and 0 < cy < height):
            return False
        with np.errstate(all="ignore"):
            round_trip = self.distort_points(self.undistort_points(self._image_corners))
            return bool(abs(round_trip - self._image_corners).max() < 0.5)

    def scale_to_size(self, size_wh: tuple[int, int]) -> "Lens":
        """Return the lens for frames of another resolution.

        Raises `ValueError` for another aspect ratio, which implies another crop of the sensor.
        """
        scale_x, scale_y = np.divide(size_wh, self.image_size_wh)
        if abs(scale_x / scale_y - 1) > 0.01:
            raise ValueError(
                "has frames of {}x{} px, but --lens was calibrated on {}x{}".format(*size_wh, *self.image_size_wh)
            )
        (fx, _, cx), (_, fy, cy), last_row = self.camera_matrix
        camera_matrix = (
            (fx * scale_x, 0, (cx + 0.5) * scale_x - 0.5),
            (0, fy * scale_y, (cy + 0.5) * scale_y - 0.5),
            last_row,
        )
        return Lens(
            image_size_wh=size_wh, camera_matrix=camera_matrix, distortion_coefficients=self.distortion_coefficients
        )

    def undistort_points(self, pixels: ComplexPoints) -> ComplexPoints:
        """Convert image pixels to undistorted pixels."""
        rays = self._invert_distortion(self._normalize_pixels(pixels), self._max_radius)
        return rays * self.focal_px + complex(*self.image_size_wh) / 2

    def distort_points(self, undistorted_pixels: ComplexPoints) -> ComplexPoints:
        """Convert undistorted pixels to image pixels."""
        (fx, _, cx), (_, fy, cy), _ = self.camera_matrix
        rays = (undistorted_pixels - complex(*self.image_size_wh) / 2) / fx
        radial, tangential = self._compute_distortion(rays, self._max_radius)
        distorted = rays * radial + tangential
        return np.asarray(distorted.real * fx + cx + 0.5 + 1j * (distorted.imag * fy + cy + 0.5))

    @property
    def _image_corners(self) -> ComplexPoints:
        width, height = self.image_size_wh
        return np.array([0, width, height * 1j, width + height * 1j])

    @cached_property
    def _max_radius(self) -> float:
        return float(abs(self._invert_distortion(self._normalize_pixels(self._image_corners), np.inf)).max())

    def _normalize_pixels(self, pixels: ComplexPoints) -> ComplexPoints:
        (fx, _, cx), (_, fy, cy), _ = self.camera_matrix
        return np.asarray((pixels.real - cx - 0.5) / fx + 1j * (pixels.imag - cy - 0.5) / fy)

    def _invert_distortion(self, distorted_rays: ComplexPoints, max_radius: float) -> ComplexPoints:
        """Solve `rays * radial + tangential = distorted_rays` by relaxed fixed-point iteration."""
        rays = distorted_rays
        for _ in range(_UNDISTORT_ITERATIONS):
            radial, tangential = self._compute_distortion(rays, max_radius)
            estimate = (distorted_rays - tangential) / radial
            # Without relaxation, strong barrel distortion converges slowly and strong pincushion oscillates.
            slope = (self._compute_distortion(rays * 1.001, max_radius)[0] / radial - 1) / 0.001
            rays = rays + (estimate - rays) / np.maximum(1 + slope, 0.2)
        return rays

    def _compute_distortion(self, rays: ComplexPoints, max_radius: float) -> tuple[ComplexPoints, ComplexPoints]:
        """Return the radial factor and the tangential offset of normalized image points.

        Both are constant beyond `max_radius`, so that no distant point maps back into the frame.
        """
        k1, k2, p1, p2, k3 = self.distortion_coefficients
        rays = rays / np.maximum(abs(rays) / max_radius, 1)
        radius_squared = abs(rays) ** 2
        decentering = complex(p2, p1)
        radial = 1 + radius_squared * (k1 + radius_squared * (k2 + radius_squared * k3))
        tangential = 2 * decentering * radius_squared + decentering.conjugate() * rays**2
        return radial, tangential
