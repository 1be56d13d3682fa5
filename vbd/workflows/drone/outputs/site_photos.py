"""The photo files of the sites and candidates in an output directory."""

from collections.abc import Mapping, Sequence

from upath import UPath

from vbd.drone.fieldwork.site_record import SiteRecord, format_photo_paths
from vbd.drone.media.site_photos import SitePhotos
from vbd.io.files import read_optional_files, write_files
from vbd.io.manifest import Manifest
from vbd.runtime.job import Job

_PHOTO_DIRECTORIES = ("crops/", "candidates/", "surroundings/")
_JPEG_SIGNATURE = b"\xff\xd8\xff"


def read_stored_photos(directory: UPath, site_ids: Sequence[int]) -> dict[int, SitePhotos]:
    """Read the photos of `site_ids`. A missing or damaged file gives an empty photo."""
    return {
        site_id: SitePhotos(*(jpeg for _, jpeg in files))
        for site_id, files in _read_photo_files(directory, site_ids).items()
    }


def stage_photos(
    job: Job, records: Sequence[SiteRecord], new_photos: Mapping[int, SitePhotos]
) -> dict[int, SitePhotos]:
    """Return the photos of `records`, and stage those that are new or that move between `crops/` and `candidates/`.

    A record without `new_photos` keeps its stored ones. Every other photo that vbd wrote is marked as stale.
    """
    stored_files = _read_photo_files(
        job.output_directory, [record.id for record in records if record.id not in new_photos]
    )
    photos = {}
    files = {}
    for record in records:
        stored = stored_files.get(record.id, [])
        photos[record.id] = new_photos.get(record.id) or SitePhotos(*(jpeg for _, jpeg in stored))
        for name, jpeg in zip((record.crop_path, record.wide_photo_path), photos[record.id], strict=True):
            if jpeg and (name, jpeg) not in stored:
                files[job.staging_directory / name] = jpeg
    write_files(files)
    manifest = Manifest.read(job.output_directory)
    current_names = {name for record in records for name in (record.crop_path, record.wide_photo_path)}
    written_names = {*manifest.digests, *manifest.pending_digests}
    job.staging_directory.stale_paths.extend(
        name for name in written_names - current_names if name.startswith(_PHOTO_DIRECTORIES)
    )
    return photos


def _read_photo_files(directory: UPath, site_ids: Sequence[int]) -> dict[int, list[tuple[str, bytes]]]:
    """Return the relative path and the content of the close and the wide photo of each id."""
    names = {site_id: format_photo_paths(site_id) for site_id in site_ids}
    contents = read_optional_files(directory, [name for paths in names.values() for name in (paths.crop, paths.wide)])
    contents |= read_optional_files(
        directory, [paths.candidate for paths in names.values() if paths.crop not in contents]
    )
    jpegs = {name: data for name, data in contents.items() if data.startswith(_JPEG_SIGNATURE)}
    return {
        site_id: [
            (name, jpegs.get(name, b""))
            for name in (paths.crop if paths.crop in jpegs else paths.candidate, paths.wide)
        ]
        for site_id, paths in names.items()
    }
