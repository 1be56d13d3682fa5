"""Opening an image file as a geotagged photo or as an orthophoto."""

from contextlib import suppress

from upath import UPath

from vbd.drone.media.orthophoto import RASTER_SUFFIXES, Orthophoto, open_orthophoto
from vbd.drone.media.photos import Photo, read_photo
from vbd.errors import InvalidFileError


def open_image_file(path: UPath, gsd_m: float | None = None) -> Photo | Orthophoto:
    """Return a `Photo` if the image has a GPS position and is not a TIFF or JPEG 2000, or else an `Orthophoto`."""
    if path.suffix.lower() not in RASTER_SUFFIXES:
        # An image with a world file may exceed the size or bit depth of a photo.
        # `open_orthophoto` reports any other error.
        with suppress(InvalidFileError):
            if photo := read_photo(path):
                return photo
    return open_orthophoto(path, gsd_m)
