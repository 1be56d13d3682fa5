"""Cloud masks, from the scene classification (SCL), s2cloudless, a mask layer or a brightness threshold."""

from functools import cache
from typing import TYPE_CHECKING, Literal

import cv2
import numpy as np

from vbd.arrays import BoolArray
from vbd.satellite.bands import CLOUD_MASK, DN_PER_REFLECTANCE, RGB, SCL
from vbd.satellite.patch_spec import ReflectanceArray
from vbd.satellite.scenes.product import Product
from vbd.satellite.scenes.radiometry import resolve_scaling
from vbd.satellite.scenes.resampling import read_layer
from vbd.satellite.utm_grid import UtmGrid

if TYPE_CHECKING:
    from s2cloudless.cloud_detector import S2PixelCloudDetector

_IS_OBSCURED_BY_SCL_CLASS = np.isin(np.arange(256), (1, 3, 8, 9, 10))
"""By SCL class: defective, cloud shadow, medium and high cloud, and cirrus. Snow counts as clear."""
_IS_CLEAR_BY_SCL_CLASS = np.isin(np.arange(256), (2, 4, 5, 6, 7, 11))
_DETECTOR_BANDS = ("B01", "B02", "B04", "B05", "B08", "B8A", "B09", "B10", "B11", "B12")
_DETECTOR_PIXEL_M = 160
"""The resolution at which the authors of s2cloudless run it."""
_BRIGHTNESS_THRESHOLD_DN = 2500


def get_cloud_mask_source(product: Product) -> Literal["SCL", "s2cloudless", "mask", "brightness"]:
    """Return the best cloud mask that the layers of `product` allow."""
    if SCL in product.assets:
        return "SCL"
    if product.level == "L1C" and set(_DETECTOR_BANDS) <= set(product.assets):
        return "s2cloudless"
    return "mask" if CLOUD_MASK in product.assets else "brightness"


def read_cloud_masks(product: Product, grid: UtmGrid) -> tuple[BoolArray, BoolArray]:
    """Return the cloudy mask and the clear mask on `grid`. A pixel that the SCL does not classify is in neither."""
    source = get_cloud_mask_source(product)
    if source == "SCL":
        classes = read_layer(product.assets[SCL], grid, is_categorical=True).astype(np.uint8, copy=False)
        cloudy = cv2.LUT(classes, _IS_OBSCURED_BY_SCL_CLASS.view(np.uint8)).view(bool)
        return cloudy, cv2.LUT(classes, _IS_CLEAR_BY_SCL_CLASS.view(np.uint8)).view(bool)
    # A product's mask layer may be incomplete, so a detector always runs too. It needs a margin of two pixels.
    coarse_grid = grid.to_resolution(_DETECTOR_PIXEL_M).pad(3)
    detect = _detect_clouds if source == "s2cloudless" else _detect_bright_pixels
    coarse_mask = detect(product, coarse_grid)
    factor = _DETECTOR_PIXEL_M // grid.pixel_m
    window = coarse_grid.to_resolution(grid.pixel_m).get_slices(grid)
    cloudy = coarse_mask.repeat(factor, 0).repeat(factor, 1)[window]
    if CLOUD_MASK in product.assets:
        cloudy |= read_layer(product.assets[CLOUD_MASK], grid, is_categorical=True) > 0
    return cloudy, ~cloudy


def _read_reflectance(product: Product, bands: tuple[str, ...], grid: UtmGrid) -> ReflectanceArray:
    return np.stack([resolve_scaling(product)(read_layer(product.assets[band], grid)) for band in bands])


def _detect_clouds(product: Product, grid: UtmGrid) -> BoolArray:
    pixels = _read_reflectance(product, _DETECTOR_BANDS, grid)
    valid_mask = pixels.all(axis=0)
    probability = np.zeros(grid.shape, np.float32)
    if valid_mask.any():
        spectra = pixels[:, valid_mask].T[None, None] / DN_PER_REFLECTANCE
        probability[valid_mask] = _get_cloud_detector().get_cloud_probability_maps(spectra, num_threads=1).ravel()
    # Fill invalid pixels from their neighbors, so that the detector's averaging does not erode an adjacent cloud.
    probability = np.where(valid_mask, probability, cv2.dilate(probability, np.ones((3, 3), np.uint8)))
    return np.asarray(_get_cloud_detector().get_mask_from_prob(probability[None])[0] > 0)


def _detect_bright_pixels(product: Product, grid: UtmGrid) -> BoolArray:
    """Threshold the visible bands. This fallback misses thin cloud, and classifies snow and salt as cloud."""
    visible_bands = tuple(band for band in RGB if band in product.assets)
    if not visible_bands:
        return np.zeros(grid.shape, bool)
    is_bright = _read_reflectance(product, visible_bands, grid).min(axis=0) > _BRIGHTNESS_THRESHOLD_DN
    return cv2.dilate(is_bright.view(np.uint8), np.ones((3, 3), np.uint8)) > 0


@cache
def _get_cloud_detector() -> "S2PixelCloudDetector":
    from s2cloudless.cloud_detector import S2PixelCloudDetector

    return S2PixelCloudDetector()
