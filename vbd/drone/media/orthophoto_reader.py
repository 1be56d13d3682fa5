"""Windows of a mosaic of image files, as 8-bit RGB with a validity mask."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice

import cv2
import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, Resampling
from rasterio.io import DatasetReader
from rasterio.windows import Window
from upath import UPath

from vbd.arrays import BoolArray, FloatArray
from vbd.drone.boxes import RgbImage
from vbd.drone.media import nodata
from vbd.drone.media.images import read_image
from vbd.errors import InvalidFileError
from vbd.geo.rasters import read_raster

PixelWindow = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels."""
PixelArray = NDArray[np.uint8] | NDArray[np.uint16]
MAX_RASTER_SIDE_PX = 2_000_000
MAX_CONTEXT_M = 128
"""The pixels of a window depend on no file that is farther from it than this."""
_CONTEXT_MARGINS_M = (16, 64, MAX_CONTEXT_M)
_CONTEXT_PIXEL_M = 0.2
_SAMPLE_SIDE_PX = 128
_SAMPLE_COUNT = 64
_MAX_SAMPLE_ATTEMPTS = 4096
_MAX_16_BIT = 65_535


@dataclass(frozen=True)
class OrthophotoFile:
    """One file of a mosaic, covering `window` in mosaic pixels. Unless `is_windowed`, it is decoded in full."""

    path: UPath
    size_wh: tuple[int, int]
    window: PixelWindow
    dtype: str = "uint8"
    is_windowed: bool = True

    def to_file_pixels(self, xy: FloatArray) -> FloatArray:
        """Convert mosaic pixel coordinates, with x and y on the last axis."""
        origin = np.array(self.window[:2])
        return np.asarray((xy - origin) * (self.size_wh / (self.window[2:] - origin)), float)

    def intersects(self, window: PixelWindow) -> bool:
        left, top, right, bottom = self.window
        return left < window[2] and window[0] < right and top < window[3] and window[1] < bottom


class MosaicReader:
    """A thread-safe reader of a mosaic of `size_wh` pixels, each with the ground width and height `pixel_m`.

    `white_level` is the stored value that maps to 255. A file that is decoded in full is cached between readers if
    `version` identifies its content.
    """

    def __init__(
        self,
        files: Sequence[OrthophotoFile],
        size_wh: tuple[int, int],
        pixel_m: FloatArray,
        white_level: int | None,
        version: str = "",
    ) -> None:
        self.files = files
        self.size_wh = size_wh
        self.pixel_m = pixel_m
        self.white_level = white_level or _MAX_16_BIT
        decode = partial(_read_cached_image, version=version) if version else read_image
        self._images = {file.path: decode(file.path) for file in files if not file.is_windowed}

    def read_window(self, window: PixelWindow, scale_xy: FloatArray) -> tuple[RgbImage, BoolArray] | None:
        """Return the pixels of `window`, resized by `scale_xy`, and their validity mask. None if no pixel is valid."""
        image, has_data, is_outside = self.read_unmasked(window, scale_xy)
        pixel_m2 = self._get_pixel_m2(scale_xy)
        black_mask = nodata.find_fill_mask(image, has_data, pixel_m2)
        white_mask = nodata.find_fill_mask(~image, has_data, pixel_m2)
        collar = self._find_collar(window, white_mask, is_outside, scale_xy) if white_mask.any() else white_mask
        valid_mask = has_data & ~nodata.add_fringe(image, black_mask) & ~nodata.add_fringe(~image, collar)
        return (image, valid_mask) if valid_mask.any() else None

    def read_unmasked(self, window: PixelWindow, scale_xy: FloatArray) -> tuple[RgbImage, BoolArray, BoolArray]:
        """Return the pixels, which of them their file marks as data, and which are outside every file.

        The last mask has one more pixel on each side.
        """
        pixels, has_data, is_outside = self._composite_files(window, scale_xy)
        return self._to_8_bit(pixels), has_data, is_outside

    def estimate_white_level(self) -> int:
        """Return the value that shows 16-bit pixels at a usual brightness, from a fixed sample of windows.

        That is the top of the bit range in use, such as 4,095, unless it leaves the 99.9th percentile below 80%.
        """
        column_count, row_count = (math.ceil(side / _SAMPLE_SIDE_PX) for side in self.size_wh)
        cell_count = column_count * row_count
        cells = np.random.default_rng(0).choice(cell_count, min(cell_count, _MAX_SAMPLE_ATTEMPTS), replace=False)
        samples = (self._sample_brightness(cell % column_count, cell // column_count) for cell in cells.tolist())
        brightness = list(islice(filter(len, samples), _SAMPLE_COUNT))
        if not brightness:
            return _MAX_16_BIT
        highlight: int = math.ceil(np.percentile(np.concatenate(brightness), 99.9))
        return min((1 << highlight.bit_length()) - 1, round(highlight / 0.8))

    def _sample_brightness(self, column: int, row: int) -> NDArray[np.integer]:
        left = column * _SAMPLE_SIDE_PX
        top = row * _SAMPLE_SIDE_PX
        window = (left, top, left + _SAMPLE_SIDE_PX, top + _SAMPLE_SIDE_PX)
        try:
            pixels, has_data, _ = self._composite_files(window, np.ones(2))
        except InvalidFileError:
            return np.zeros(0, int)  # Reading that file's windows reports the error.
        brightness = nodata.get_distance_from_black(pixels)
        return brightness[has_data & (brightness > 0) & (brightness < _MAX_16_BIT)]

    def _find_collar(
        self, window: PixelWindow, white_mask: BoolArray, is_outside: BoolArray, scale_xy: FloatArray
    ) -> BoolArray:
        """Return the collar within `white_mask`. Regions that extend past `window` are classified in larger windows."""
        collar, undecided = nodata.classify_white_regions(white_mask, is_outside, self._get_pixel_m2(scale_xy))
        context_scale_xy = np.minimum(self.pixel_m / _CONTEXT_PIXEL_M, scale_xy)
        context_pixel_m2 = self._get_pixel_m2(context_scale_xy)
        for margin_m in _CONTEXT_MARGINS_M:
            if not undecided.any():
                break
            context_window = pad_window(window, margin_m / self.pixel_m, self.size_wh)
            image, has_data, is_outside = self.read_unmasked(context_window, context_scale_xy)
            context_white_mask = nodata.find_fill_mask(~image, has_data, context_pixel_m2)
            context_masks = nodata.classify_white_regions(context_white_mask, is_outside, context_pixel_m2)
            is_collar, is_undecided = (
                _crop_mask(mask, context_window, window, white_mask.shape) for mask in context_masks
            )
            collar |= nodata.select_components(undecided, is_collar)
            undecided = nodata.select_components(undecided & ~collar, is_undecided)
        return collar

    def _composite_files(self, window: PixelWindow, scale_xy: FloatArray) -> tuple[PixelArray, BoolArray, BoolArray]:
        """Return the pixels, data mask and outside mask. In an overlap, the first file with non-blank data is used."""
        origin = np.array(window[:2])
        size_wh = np.maximum(((window[2:] - origin) * scale_xy).round().astype(int), 1)
        step_xy = (window[2:] - origin) / size_wh
        width, height = size_wh
        pixels = np.zeros((height, width, 3), self.files[0].dtype)
        has_data = np.zeros((height, width), bool)
        is_outside = np.ones((height + 2, width + 2), bool)
        padded_window = pad_window(window, step_xy, self.size_wh)
        for file in self.files:
            if not file.intersects(padded_window):
                continue
            corners = np.floor((np.reshape(file.window, (2, 2)) - origin) / step_xy + 0.5).astype(int)
            is_outside[_to_slices((corners + 1).clip(0))] = False
            corners = corners.clip(0, size_wh)
            if (corners[0] == corners[1]).any():
                continue
            target = _to_slices(corners)
            source = file.to_file_pixels(origin + corners * step_xy).clip(0, file.size_wh)
            file_pixels, is_used = self._read_file(file, source, has_data[target].shape)
            if has_data[target].any():
                is_replaceable = nodata.is_blank(self._to_8_bit(pixels[target]))
                is_used &= ~has_data[target] | (is_replaceable & ~nodata.is_blank(self._to_8_bit(file_pixels)))
            np.copyto(pixels[target], file_pixels, where=True if is_used.all() else is_used[..., None])
            has_data[target] |= is_used
        return pixels, has_data, is_outside

    def _read_file(
        self, file: OrthophotoFile, corners: FloatArray, shape: tuple[int, ...]
    ) -> tuple[PixelArray, BoolArray]:
        if file.is_windowed:
            return read_raster(str(file.path), partial(_read_raster_window, corners, shape), MAX_RASTER_SIDE_PX)
        crop = self._images[file.path][_to_slices(corners.round().astype(int))]
        return np.asarray(cv2.resize(crop, shape[::-1], interpolation=cv2.INTER_AREA), np.uint8), np.ones(shape, bool)

    def _get_pixel_m2(self, scale_xy: FloatArray) -> float:
        return float(np.prod(self.pixel_m / scale_xy))

    def _to_8_bit(self, pixels: PixelArray) -> RgbImage:
        if pixels.dtype != np.uint8:
            return np.asarray(cv2.convertScaleAbs(pixels, alpha=255 / self.white_level), np.uint8)
        return np.asarray(pixels, np.uint8)


def pad_window(window: PixelWindow, margin_xy: FloatArray, size_wh: tuple[int, int]) -> PixelWindow:
    """Extend `window` by at least `margin_xy` pixels on each side, within an image of `size_wh`."""
    margins = np.ceil(margin_xy) * np.array([[-1], [1]])
    left, top, right, bottom = (window + margins.ravel()).clip(0, size_wh * 2).astype(int).tolist()
    return left, top, right, bottom


def _to_slices(corners: NDArray[np.integer]) -> tuple[slice, slice]:
    (left, top), (right, bottom) = corners
    return slice(top, bottom), slice(left, right)


def _crop_mask(mask: BoolArray, mask_window: PixelWindow, window: PixelWindow, shape: tuple[int, ...]) -> BoolArray:
    """Sample `mask`, which covers `mask_window`, on a grid of `shape` over `window`."""
    indices = []
    for axis, side in enumerate((1, 0)):
        positions = window[side] + (np.arange(shape[axis]) + 0.5) * (window[side + 2] - window[side]) / shape[axis]
        fractions = (positions - mask_window[side]) / (mask_window[side + 2] - mask_window[side])
        indices.append((fractions * mask.shape[axis]).astype(int))
    return mask[np.ix_(*indices)]


@lru_cache(1)
def _read_cached_image(path: UPath, version: str) -> RgbImage:
    return read_image(path)


def _read_raster_window(
    corners: FloatArray, shape: tuple[int, ...], raster: DatasetReader
) -> tuple[PixelArray, BoolArray]:
    window = Window(*corners[0], *(corners[1] - corners[0]))
    has_data = raster.dataset_mask(window=window, out_shape=shape) > 0
    pixels = np.zeros((*shape, 3), raster.dtypes[0])
    if has_data.any():
        colors = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
        has_colors = set(colors) <= set(raster.colorinterp)
        bands = [raster.colorinterp.index(color) + 1 for color in colors] if has_colors else [1, 2, 3]
        raster.read(bands, pixels.transpose(2, 0, 1), window, resampling=Resampling.average)
    return pixels, has_data
