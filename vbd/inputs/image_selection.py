"""Selection of the still images that a scan searches."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import compress

from PIL import ExifTags
from upath import UPath

from vbd.drone.media.image_files import open_image_file
from vbd.drone.media.images import read_image_header
from vbd.drone.media.orthophoto import RASTER_SUFFIXES, Orthophoto
from vbd.drone.media.photos import Photo
from vbd.errors import InvalidFileError, Skipped
from vbd.inputs.kinds import detect_file_kind

_READ_CONCURRENCY = 16


@dataclass(frozen=True)
class ImageSelection:
    """The images to scan, the skipped files, and notes on the ignored ones."""

    photos: list[Photo]
    orthophotos: list[Orthophoto]
    skipped: list[Skipped]
    notes: list[str]


def select_images(
    paths: Sequence[UPath], named_paths: Collection[UPath], gsd_m: float | None, *, has_videos: bool
) -> ImageSelection:
    """Open `paths`, of which the user gave `named_paths` as files rather than through their directory.

    A directory of flights also holds thumbnails, screenshots and multispectral bands, which are ignored with a note.
    A camera's photo that lacks its GPS position is listed as skipped.
    """
    with ThreadPoolExecutor(_READ_CONCURRENCY) as executor:
        results = dict(zip(paths, executor.map(partial(_try_open_image, gsd_m=gsd_m), paths), strict=True))
        photos = [result for result in results.values() if isinstance(result, Photo)]
        images = [result for result in results.values() if isinstance(result, Orthophoto)]
        errors = {path: result for path, result in results.items() if isinstance(result, Skipped)}
        photo_directories = {photo.path.parent for photo in photos}
        candidates = [path for path in errors if path.parent in photo_directories]
        band_paths = set(compress(candidates, executor.map(_is_band_file, candidates)))
    skipped = [error for path, error in errors.items() if path not in band_paths]
    notes = []
    if band_paths:
        notes.append(f"ignored {len(band_paths)} multispectral band files, such as {min(band_paths, key=str)}")
    if not (has_videos or photos or any(image.crs for image in images)):
        return ImageSelection(photos, images, skipped, notes)

    photo_sizes = {photo.size_wh for photo in photos}
    orthophotos = []
    ignored_paths = []
    for image in images:
        if image.crs:
            orthophotos.append(image)
        elif image.path in named_paths:
            orthophotos.append(image)
            if image.path.parent in photo_directories and _is_camera_photo(image, photo_sizes):
                reason = "has no GPS position, unlike the photos beside it, so its sites have only x and y; geotag it"
                skipped.append(Skipped(str(image.path), reason))
        elif _is_camera_photo(image, photo_sizes):
            reason = "has no GPS position, so it was not searched; geotag it, or scan it separately with --gsd METRES"
            skipped.append(Skipped(str(image.path), reason))
        else:
            ignored_paths.append(image.path)
    if ignored_paths:
        notes.append(f"ignored {len(ignored_paths)} images with no position, such as {ignored_paths[0]}")
    return ImageSelection(photos, orthophotos, skipped, notes)


def _is_camera_photo(image: Orthophoto, photo_sizes: Collection[tuple[int, int]]) -> bool:
    """Return whether `image` has the size of a geotagged photo, or the EXIF tags that a camera writes."""
    if image.size_wh in photo_sizes:
        return True
    if image.path.suffix.lower() in RASTER_SUFFIXES:
        return False
    header = read_image_header(image.path)
    return bool(header.gps) or ExifTags.Base.Model in header.exif


def _is_band_file(path: UPath) -> bool:
    try:
        return detect_file_kind(path) == "band"
    except InvalidFileError:
        return False


def _try_open_image(path: UPath, gsd_m: float | None) -> Photo | Orthophoto | Skipped:
    try:
        return open_image_file(path, gsd_m)
    except InvalidFileError as error:
        return error.skipped
