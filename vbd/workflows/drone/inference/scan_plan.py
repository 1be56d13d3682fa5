"""Classifying a scan's inputs as videos, photos or orthophotos, and planning their shards."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from upath import UPath

from vbd.drone.camera.footage import Overrides, build_photo_footage, load_footage
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.geolocation.survey import Survey
from vbd.drone.media.images import IMAGE_SUFFIXES
from vbd.drone.media.orthophoto import Orthophoto
from vbd.drone.media.orthophoto_mosaic import build_mosaics
from vbd.drone.media.photos import Photo
from vbd.drone.media.video import VIDEO_SUFFIXES
from vbd.errors import InvalidFileError, Skipped, build_no_input_error
from vbd.inputs.image_selection import select_images
from vbd.io.hashing import compute_cache_key, fingerprint_file, hash_file_metadata
from vbd.io.paths import expand_input_paths, resolve_path
from vbd.runtime.distributed.shards import Shard
from vbd.workflows.drone.inference import orthophoto_shards, photo_shards, video_shards
from vbd.workflows.drone.inference.runner import build_overrides
from vbd.workflows.drone.inference.thumbnail_index import ThumbnailIndex
from vbd.workflows.drone.inference.video_shards import FrameSamplingConfig
from vbd.workflows.drone.settings import ScanSettings


@dataclass(frozen=True)
class InputPlan:
    """The shards of one input. `gather_surveys` takes the result file of each, or None for a failed shard."""

    shards: Sequence[Shard[Any]]
    gather_surveys: Callable[[Sequence[UPath | None]], dict[Survey, ThumbnailIndex]]


class ScanPlan:
    """The shards of all inputs of a scan.

    `digests` has a fingerprint by input path, and `metadata_hashes` a `hash_file_metadata` by media file. Gathering the
    surveys adds to `unreadable_images` the images whose pixels could not be read.
    """

    def __init__(self, settings: ScanSettings, card: DroneCard, sampling_config: FrameSamplingConfig) -> None:
        self.paths, self.skipped = expand_input_paths(settings.inputs, VIDEO_SUFFIXES | IMAGE_SUFFIXES)
        self.input_plans: list[InputPlan] = []
        self.digests: dict[str, str] = {}
        self.metadata_hashes: dict[str, str] = {}
        self.notes: list[str] = []
        self.unreadable_images: list[Skipped] = []
        overrides = build_overrides(settings)
        image_paths = [path for path in self.paths if path.suffix.lower() in IMAGE_SUFFIXES]
        video_paths = [path for path in self.paths if path.suffix.lower() not in IMAGE_SUFFIXES]
        selection = select_images(
            image_paths, set(map(resolve_path, settings.inputs)), settings.gsd, has_videos=bool(video_paths)
        )
        self.notes += selection.notes
        self.skipped += selection.skipped

        self._plan_videos(video_paths, overrides, card, sampling_config)
        self._plan_photos(selection.photos, overrides, card)
        self._plan_orthophotos(selection.orthophotos, card, settings.window_px)
        if not self.input_plans:
            raise build_no_input_error("video, photo or orthophoto", self.skipped[::-1])

    def _plan_videos(
        self, paths: Sequence[UPath], overrides: Overrides, card: DroneCard, sampling_config: FrameSamplingConfig
    ) -> None:
        loaded_footage, unreadable = load_footage(paths, overrides, is_log_expected=True)
        self.skipped += unreadable
        for footage in loaded_footage:
            with self._skip_invalid_file():
                self.digests |= {
                    str(path): fingerprint_file(path) for path in {footage.source.path, footage.log_path} if path
                }
                self._hash_metadata([footage.source.path])
                shards = video_shards.plan_video_shards(
                    footage, self.digests[str(footage.source.path)], card.working_resolution, sampling_config
                )
                self.input_plans.append(InputPlan(shards, partial(video_shards.gather_video_surveys, footage)))

    def _plan_photos(self, photos: Sequence[Photo], overrides: Overrides, card: DroneCard) -> None:
        loaded_footage, unusable = build_photo_footage(photos, overrides)
        self.skipped += unusable
        self._hash_metadata(photo.path for photo in photos)
        for footage in loaded_footage:
            with self._skip_invalid_file():
                shards = photo_shards.plan_photo_shards(footage, self.metadata_hashes, card.working_resolution)
                directory = str(footage.source.path)
                self.digests[directory] = compute_cache_key(
                    self.digests.get(directory), [shard.key for shard in shards]
                )
                self.input_plans.append(
                    InputPlan(shards, partial(photo_shards.gather_photo_surveys, footage, self.unreadable_images))
                )

    def _plan_orthophotos(self, orthophotos: Sequence[Orthophoto], card: DroneCard, window_px: int) -> None:
        for mosaic in build_mosaics(orthophotos):
            with self._skip_invalid_file():
                self.digests |= {str(file.path): fingerprint_file(file.path) for file in mosaic.files}
                self._hash_metadata(file.path for file in mosaic.files)
                shards = orthophoto_shards.plan_orthophoto_shards(mosaic, self.digests, card, window_px)
                gather = partial(orthophoto_shards.gather_orthophoto_surveys, mosaic, self.unreadable_images)
                self.input_plans.append(InputPlan(shards, gather))

    def _hash_metadata(self, paths: Iterable[UPath]) -> None:
        self.metadata_hashes |= {str(path): hash_file_metadata(path) for path in paths}

    @contextmanager
    def _skip_invalid_file(self) -> Iterator[None]:
        try:
            yield
        except InvalidFileError as error:
            self.skipped.append(error.skipped)
