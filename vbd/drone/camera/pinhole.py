"""The pinhole camera model: projection between pixels and the ground plane.

*Normalized ground coordinates* give the intersection of a ray with a horizontal plane one unit below the camera, as
right + i·forward. Multiplied by the height, they are meters from the nadir, for any lens and pitch.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from vbd.arrays import ArrayTable, BoolArray, FloatArray
from vbd.drone.boxes import ComplexPoints
from vbd.drone.camera.distortion import Lens
from vbd.drone.telemetry.flight_log import DEFAULT_FOCAL_MM, Telemetry

DEFAULT_HEIGHT_M = 40.0
MIN_AIRBORNE_HEIGHT_M = 2.0
_FILM_WIDTH_MM = 36.0
_HORIZON_MARGIN_RAD = np.radians(10)


@dataclass(frozen=True)
class Cameras(ArrayTable):
    """One camera per frame. `height_m` and `gsd_m` are NaN if unknown.

    `tilt_rad` is measured from the nadir. It is 0 where `is_near_horizon`, since such a frame has no ground plane.
    """

    center_px: ComplexPoints
    focal_px: FloatArray
    tilt_rad: FloatArray
    is_near_horizon: BoolArray
    height_m: FloatArray
    gsd_m: FloatArray
    lens: Lens | None = None

    @classmethod
    def from_telemetry(
        cls,
        telemetry: Telemetry | None,
        times_s: FloatArray,
        size_wh: tuple[int, int],
        gsd_m: float | None = None,
        lens: Lens | None = None,
    ) -> Self:
        """Interpolate the cameras at `times_s`. `gsd_m` is used only where the height is unknown.

        Without a logged pitch the camera points straight down. The focal length of `lens` replaces the logged one.
        """
        unknown = np.full(len(times_s), np.nan)
        fixes = telemetry.interpolate(times_s) if telemetry else None
        focal_px = np.nan_to_num(fixes.focal_mm if fixes else unknown, nan=DEFAULT_FOCAL_MM) / _FILM_WIDTH_MM
        focal_px = np.full(len(times_s), lens.focal_px) if lens else focal_px * max(size_wh)
        tilt_rad = np.radians(90 + np.nan_to_num(fixes.pitch_deg if fixes else unknown, nan=-90))
        is_near_horizon = abs(tilt_rad) + np.arctan(size_wh[1] / 2 / focal_px) > np.pi / 2 - _HORIZON_MARGIN_RAD
        # If the height never rises, the takeoff point was above the filmed ground and the height is uninformative.
        height_m = fixes.height_above_takeoff_m if fixes else unknown
        height_m = height_m if (height_m >= MIN_AIRBORNE_HEIGHT_M).any() else unknown
        logged_gsd_m = np.maximum(height_m, MIN_AIRBORNE_HEIGHT_M) / np.maximum(np.cos(tilt_rad), 0.5) / focal_px
        return cls(
            center_px=np.full(len(times_s), complex(*size_wh) / 2),
            focal_px=focal_px,
            tilt_rad=np.where(is_near_horizon, 0.0, tilt_rad),
            is_near_horizon=is_near_horizon,
            height_m=height_m,
            gsd_m=np.where(np.isnan(height_m), gsd_m or np.nan, logged_gsd_m),
            lens=lens,
        )

    @property
    def is_landed(self) -> BoolArray:
        """The mask of frames before takeoff and after landing. False where the height is unknown."""
        return self.height_m < MIN_AIRBORNE_HEIGHT_M

    def unproject_to_ground(self, pixels: ComplexPoints) -> ComplexPoints:
        """Convert pixels to normalized ground coordinates. The last axis broadcasts against the cameras."""
        ray = np.conj((self.lens.undistort_points(pixels) if self.lens else pixels) - self.center_px) / self.focal_px
        cos = np.cos(self.tilt_rad)
        sin = np.sin(self.tilt_rad)
        return np.asarray((ray.real + 1j * (ray.imag * cos + sin)) / np.maximum(cos - ray.imag * sin, 1e-3))

    def project_to_image(self, ground_points: ComplexPoints) -> ComplexPoints:
        """Convert normalized ground coordinates to pixels. This is the inverse of `unproject_to_ground`."""
        cos = np.cos(self.tilt_rad)
        sin = np.sin(self.tilt_rad)
        depth = np.maximum(cos + ground_points.imag * sin, 1e-3)
        ray = (ground_points.real + 1j * (ground_points.imag * cos - sin)) / depth
        pixels = np.asarray(np.conj(ray) * self.focal_px + self.center_px)
        return self.lens.distort_points(pixels) if self.lens else pixels

    def compute_center_offset(self, pixels: ComplexPoints) -> FloatArray:
        """Return the normalized Chebyshev distance from the frame's center: 0 at the center and 1 on the edge."""
        offset = pixels - self.center_px
        return np.maximum(abs(offset.real) / self.center_px.real, abs(offset.imag) / self.center_px.imag)

    def compute_ground_corners(self) -> ComplexPoints:
        """Return the frame corners in normalized ground coordinates, clockwise from top left, with shape (4, N)."""
        right = np.array([[0], [2], [2], [0]])
        down = np.array([[0], [0], [2], [2]])
        return self.unproject_to_ground(right * self.center_px.real + 1j * down * self.center_px.imag)


def xy_to_complex(xy: FloatArray) -> ComplexPoints:
    """Convert coordinates of shape (..., 2) to x + iy."""
    result: ComplexPoints = xy[..., 0].astype(float) + 1j * xy[..., 1]
    return result


def complex_to_xy(points: ComplexPoints) -> FloatArray:
    """Convert x + iy to coordinates of shape (..., 2)."""
    return np.stack([points.real, points.imag], axis=-1)
