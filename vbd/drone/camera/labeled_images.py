"""The size and scale of a labeled image, and whether it is read by windows."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

from upath import UPath

from vbd.drone.camera.footage import Overrides, build_photo_footage
from vbd.drone.media.image_files import open_image_file
from vbd.drone.media.images import read_image_header
from vbd.drone.media.orthophoto import RASTER_SUFFIXES, Orthophoto
from vbd.drone.media.photos import Photo
from vbd.errors import InvalidFileError

MAX_UNTILED_SIDE_PX = 8192
"""The largest image that is treated as one photo or frame."""


@dataclass(frozen=True)
class LabeledImage:
    """The size and scale of an image. `gsd_m` is NaN if unknown. `orthophoto` is None if it is decoded in full."""

    size_wh: tuple[int, int]
    gsd_m: float
    orthophoto: Orthophoto | None = None
    photo_lon_lat: tuple[float, float] | None = None


def open_labeled_image(path: UPath, overrides: Overrides) -> LabeledImage:
    """Open an image at the scale that a scan uses: from its georeference or logged height, or `overrides.gsd_m`."""
    try:
        image = open_image_file(path, overrides.gsd_m)
    except InvalidFileError:
        with suppress(InvalidFileError):  # A grayscale TIFF is not an orthophoto, but is a valid training image.
            return LabeledImage(read_image_header(path).size_wh, overrides.gsd_m or math.nan)
        raise
    if isinstance(image, Photo):
        [footage], _ = build_photo_footage([image], replace(overrides, lens=None))
        return LabeledImage(
            image.size_wh, float(footage.build_cameras().gsd_m[0]), photo_lon_lat=image.telemetry_row[:2]
        )
    is_large = max(image.size_wh) > MAX_UNTILED_SIDE_PX
    needs_gdal = image.files[0].dtype != "uint8" or path.suffix.lower() == ".jp2"
    if image.files[0].is_windowed and (image.crs or is_large or needs_gdal):
        return LabeledImage(image.size_wh, min(image.pixel_m), image)
    # GDAL ignores the EXIF orientation of a TIFF.
    size_wh = read_image_header(path).size_wh if path.suffix.lower() in RASTER_SUFFIXES else image.size_wh
    return LabeledImage(size_wh, min(image.pixel_m))
