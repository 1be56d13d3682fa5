"""Detection and inpainting of black or white nodata areas that an orthophoto does not mask."""

import cv2
import numpy as np
from numpy.typing import NDArray

from vbd.arrays import BoolArray
from vbd.drone.boxes import RgbImage

_FILL_TOLERANCE = 3
"""Levels by which lossy compression changes the interior of a black or white area."""
_FRINGE_TOLERANCE = 40
_FRINGE_PX = 8
"""JPEG ringing stays within one block of an edge."""
_MIN_FILL_M2 = 0.5
"""A smaller black or white area is a shadow or a highlight."""
_MAX_ROOF_M2 = 5000.0


def get_distance_from_black(image: NDArray[np.integer]) -> NDArray[np.integer]:
    """Return the largest channel of each pixel. This is several times faster than `max(axis=2)`."""
    distance: NDArray[np.integer] = np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2])
    return distance


def is_blank(image: RgbImage) -> BoolArray:
    """Return which pixels are nearly black or nearly white."""
    distance = np.minimum(get_distance_from_black(image), get_distance_from_black(~image))
    return np.asarray(distance <= _FRINGE_TOLERANCE // 2)


def find_fill_mask(image: RgbImage, has_data: BoolArray, pixel_m2: float) -> BoolArray:
    """Return the flat black areas of `image` within `has_data`. Invert the image to find the white ones."""
    is_flat = ((get_distance_from_black(image) <= _FILL_TOLERANCE) & has_data).astype(np.uint8)
    if is_flat.sum() * pixel_m2 < _MIN_FILL_M2:
        return np.zeros_like(has_data)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_flat, connectivity=8)
    is_large = statistics[:, cv2.CC_STAT_AREA] * pixel_m2 >= _MIN_FILL_M2
    is_large[0] = False
    return np.asarray(is_large[np.asarray(labels, np.int32)])


def add_fringe(image: RgbImage, fill_mask: BoolArray) -> BoolArray:
    """Extend the black `fill_mask` over the dark pixels that compression and resampling leave along its edge."""
    if not fill_mask.any():
        return fill_mask
    is_dark = get_distance_from_black(image) <= _FRINGE_TOLERANCE
    extended = fill_mask | (_dilate_mask(fill_mask, _FRINGE_PX) & is_dark)
    return ~_dilate_mask(~_dilate_mask(extended, 2), 2)


def classify_white_regions(
    white_mask: BoolArray, is_outside: BoolArray, pixel_m2: float
) -> tuple[BoolArray, BoolArray]:
    """Return the masks of the collar and of the regions that need a larger window to be distinguished from a roof.

    A collar is a region of `white_mask` that touches the outside of the imagery, or is larger than any roof.
    `is_outside` marks the pixels that no file covers, and has one more pixel on each side than `white_mask`.
    """
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(white_mask.astype(np.uint8), connectivity=8)
    components = np.asarray(labels, np.int32)
    is_collar = statistics[:, cv2.CC_STAT_AREA] * pixel_m2 > _MAX_ROOF_M2
    is_collar[components[_dilate_mask(is_outside, 1)[1:-1, 1:-1]]] = True
    is_truncated = np.zeros_like(is_collar)
    is_truncated[np.concatenate([components[[0, -1]].ravel(), components[:, [0, -1]].ravel()])] = True
    return white_mask & is_collar[components], white_mask & (is_truncated & ~is_collar)[components]


def select_components(mask: BoolArray, seeds: BoolArray) -> BoolArray:
    """Return the connected components of `mask` that contain any pixel of `seeds`."""
    _, labels = cv2.connectedComponents(mask.astype(np.uint8), connectivity=8)
    return np.isin(labels, np.unique(labels[mask & seeds]))


def inpaint_nodata(image: RgbImage, valid_mask: BoolArray) -> RgbImage:
    """Fill the pixels outside `valid_mask` smoothly, so that the detector finds no edge there.

    This is pull-push interpolation: each level of an image pyramid fills its holes from the next coarser one.
    """
    if valid_mask.all():
        return image
    # Pixels on the boundary are blended with the fill color.
    interior = ~_dilate_mask(~valid_mask, 2)
    weights = (interior if interior.any() else valid_mask).astype(np.float32)
    filled = _interpolate_pull_push(image * weights[..., None], weights)
    return np.asarray(filled.round().clip(0, 255), np.uint8)


def _interpolate_pull_push(weighted_image: NDArray[np.float32], weights: NDArray[np.float32]) -> NDArray[np.float32]:
    if weights.size == 1:
        return np.asarray(weighted_image / max(float(weights[0, 0]), 1e-12), np.float32)
    coarse = _interpolate_pull_push(
        np.asarray(cv2.pyrDown(weighted_image), np.float32), np.asarray(cv2.pyrDown(weights), np.float32)
    )
    background = cv2.resize(coarse, weights.shape[::-1], interpolation=cv2.INTER_LINEAR)
    return np.asarray(weighted_image + (1 - weights[..., None]) * background, np.float32)


def _dilate_mask(mask: BoolArray, radius_px: int) -> BoolArray:
    return np.asarray(cv2.dilate(mask.astype(np.uint8), np.ones((2 * radius_px + 1,) * 2, np.uint8)), bool)
