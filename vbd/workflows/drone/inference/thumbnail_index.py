"""The locations of a survey's thumbnails and previews in its shard files."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from upath import UPath

from vbd.drone.media.site_photos import SitePhotos
from vbd.workflows.drone.inference.shard_files import read_encoded_images

ImageLocation = tuple[UPath, int]
"""A shard file, and the index of an image in it."""


@dataclass(frozen=True)
class ThumbnailIndex:
    """A thumbnail for each detection of a survey, and a preview for each of its footprints."""

    thumbnails: Sequence[ImageLocation]
    previews: Sequence[ImageLocation]


def list_image_locations(files: Sequence[UPath], counts: Iterable[int]) -> list[ImageLocation]:
    return [(file, index) for file, count in zip(files, counts, strict=True) for index in range(count)]


def iter_images(locations: Iterable[ImageLocation], kind: str = "pictures") -> Iterator[bytes]:
    """Yield the encoded images. One file is in memory at a time, so `locations` should be grouped by file."""
    for file, file_locations in groupby(locations, lambda location: location[0]):
        images = read_encoded_images(file, kind)
        yield from (images[index] for _, index in file_locations)


def read_site_photos(locations: Sequence[ImageLocation]) -> list[SitePhotos]:
    """Return the thumbnails in the order of `locations`, reading each file's images once."""
    order = sorted(range(len(locations)), key=lambda index: str(locations[index][0]))
    sorted_locations = [locations[index] for index in order]
    photos = map(SitePhotos, iter_images(sorted_locations, "pictures"), iter_images(sorted_locations, "surroundings"))
    photos_by_index = dict(zip(order, photos, strict=True))
    return [photos_by_index[index] for index in range(len(locations))]
