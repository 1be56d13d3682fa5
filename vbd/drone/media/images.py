"""Reading, resampling and encoding of images, shared by training and inference."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps
from upath import UPath

from vbd.drone.boxes import RgbImage
from vbd.errors import InvalidFileError

IMAGE_SUFFIXES = frozenset({".bmp", ".jp2", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
"""File suffixes of photos and orthophotos."""
PREVIEW_PX = 640


@dataclass(frozen=True)
class ImageHeader:
    """Image metadata. `size_wh` is the size after EXIF orientation. `exif` and `gps` are keyed by tag number."""

    size_wh: tuple[int, int]
    exif: dict[int, Any]
    gps: dict[int, Any]
    xmp: bytes


def read_image_header(path: UPath) -> ImageHeader:
    """Read the metadata of an image. Raises `InvalidFileError`."""
    with _open_pil_image(path) as image:
        exif = image.getexif()
        is_transposed = exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        size_wh = (image.height, image.width) if is_transposed else image.size
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
        return ImageHeader(size_wh, tags, gps, image.info.get("xmp", b""))


def read_image(path: UPath) -> RgbImage:
    """Decode an image to (H, W, 3) RGB and apply its EXIF orientation. Raises `InvalidFileError`."""
    with _open_pil_image(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def get_image_size(image: RgbImage) -> tuple[int, int]:
    """Return the width and height."""
    return image.shape[1], image.shape[0]


def to_grayscale(image: RgbImage) -> RgbImage:
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))


def compute_resampled_size(size_wh: tuple[int, int], scale_factor: float) -> tuple[int, int]:
    return max(1, round(size_wh[0] * scale_factor)), max(1, round(size_wh[1] * scale_factor))


def resample_image(image: RgbImage, scale_factor: float) -> RgbImage:
    """Resize by `scale_factor`, with area averaging to downsample and bilinear interpolation to upsample."""
    size_wh = compute_resampled_size(get_image_size(image), scale_factor)
    # Downsampling by exactly two is several times faster than by any other ratio.
    while image.shape[1] >= 2 * size_wh[0] and image.shape[0] % 2 == image.shape[1] % 2 == 0:
        image = np.asarray(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    interpolation = cv2.INTER_AREA if scale_factor < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size_wh, interpolation=interpolation))


def encode_jpeg(image: RgbImage, quality: int = 95) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=quality, subsampling=0)
    return buffer.getvalue()


def decode_jpeg(data: bytes) -> RgbImage:
    return np.asarray(Image.open(io.BytesIO(data)))


def encode_preview(image: RgbImage) -> bytes:
    """Return a downsampled JPEG of the full image, for the preview mosaic of a report's map."""
    return encode_jpeg(resample_image(image, min(1.0, PREVIEW_PX / max(image.shape))), quality=75)


@contextmanager
def _open_pil_image(path: UPath) -> Iterator[Image.Image]:
    try:
        with path.open("rb") as file, Image.open(file) as image:
            if image.mode.startswith(("I", "F")):
                raise InvalidFileError(path, f"has {image.mode} pixels; save it with 8 bits per colour")
            yield image
    except Image.DecompressionBombError as error:
        limit = f"the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels for an image that is decoded in full"
        raise InvalidFileError(path, f"exceeds {limit}; save it as an RGB TIFF, or add a world file") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InvalidFileError(path, f"cannot be read as an image ({error}); export it again") from error
