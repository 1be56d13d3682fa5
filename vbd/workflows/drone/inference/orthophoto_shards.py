"""Splitting an orthophoto into shards, and gathering their results into a survey per file."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
import shapely
from upath import UPath

from vbd.drone.boxes import Boxes
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.detection.resolution import ImageSpec
from vbd.drone.geolocation.orthophoto_survey import TileProcessor, build_file_surveys, deduplicate_boxes
from vbd.drone.geolocation.survey import Survey
from vbd.drone.media.orthophoto import TILE_PX, Orthophoto
from vbd.drone.media.orthophoto_reader import MAX_CONTEXT_M, PixelWindow, pad_window
from vbd.drone.odometry.frame_processing import DetectFunction
from vbd.errors import InvalidFileError, Skipped
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import ArrayDict, read_arrays
from vbd.io.remote.remote_files import cache_remote_files
from vbd.runtime.distributed.shards import Shard
from vbd.workflows.drone.inference.shard_files import (
    encode_detections,
    encode_file_errors,
    read_boxes,
    read_file_errors,
)
from vbd.workflows.drone.inference.thumbnail_index import ThumbnailIndex, list_image_locations
from vbd.workflows.drone.inference.workers import ImageTask

_FORMAT_VERSION = 1
"""Part of every shard key. Increment it when a window would store a different result for the same files."""


@dataclass(frozen=True)
class OrthophotoWindowTask(ImageTask):
    """`tiling` holds only the files around `tiles`, and `digest` identifies their content."""

    tiling: TileProcessor
    tiles: Sequence[PixelWindow]
    digest: str

    @cache_remote_files()
    def process_images(self, detect: DetectFunction, executor: Executor) -> ArrayDict:
        """An unreadable file is left out and recorded, so that the rest of its mosaic is still searched."""
        orthophoto = self.tiling.orthophoto
        errors: list[Skipped] = []
        while True:
            try:
                arrays = self._process_tiles(orthophoto, detect, executor)
            except InvalidFileError as error:
                files = tuple(file for file in orthophoto.files if str(file.path) != error.skipped.input)
                if len(files) in (0, len(orthophoto.files)):
                    raise
                errors.append(error.skipped)
                orthophoto = replace(orthophoto, files=files)
            else:
                return arrays | encode_file_errors(errors)

    def _process_tiles(self, orthophoto: Orthophoto, detect: DetectFunction, executor: Executor) -> ArrayDict:
        tiling = self.tiling
        read_window = orthophoto.build_window_reader(tiling.scale_factor, self.digest)
        results = list(
            executor.map(lambda tile: tiling.process_tile(tile, read_window(tiling.pad_tile(tile)), detect), self.tiles)
        )
        tile_previews = [
            (tile, result.preview) for tile, result in zip(self.tiles, results, strict=True) if result.preview
        ]
        boxes = Boxes.concatenate([result.boxes for result in results])
        thumbnails = [thumbnail for result in results for thumbnail in result.thumbnails]
        return encode_detections(boxes, thumbnails, [jpeg for _, jpeg in tile_previews]) | {
            "window/tiles": np.array([tile for tile, _ in tile_previews], int).reshape(-1, 4),
            "window/seen": np.frombuffer(shapely.union_all([result.valid_area for result in results]).wkb, np.uint8),
        }


def plan_orthophoto_shards(
    orthophoto: Orthophoto, digests: Mapping[str, str], card: DroneCard, window_px: int
) -> list[Shard[OrthophotoWindowTask]]:
    """Return a shard per window that any file covers. `digests` are the fingerprints of the files, by path."""
    scale_factor = card.working_resolution.get_scale_factor(
        ImageSpec(str(orthophoto.path), "image", orthophoto.size_wh, min(orthophoto.pixel_m)), is_tiled=True
    )
    orthophoto = orthophoto.with_white_level()
    tiling = TileProcessor(orthophoto, scale_factor, card.max_object_px // 2 + 32)
    tree = orthophoto.index_footprints()
    context_px = np.nan_to_num(MAX_CONTEXT_M / np.array(orthophoto.pixel_m)) + 1 / scale_factor
    mosaic_settings = orthophoto.size_wh, orthophoto.pixel_m, orthophoto.white_level, scale_factor, tiling.margin_px
    shards = []
    for tiles in orthophoto.plan_tile_groups(scale_factor, max(round(window_px / TILE_PX), 1)):
        window = (*tiles[0][:2], *tiles[-1][2:])
        context = shapely.box(*pad_window(tiling.pad_tile(window), context_px, orthophoto.size_wh))
        files = tuple(orthophoto.files[index] for index in sorted(tree.query(context)))
        if first_file := next((file for file in files if file.intersects(window)), None):
            digest = compute_cache_key([(digests[str(file.path)], file.window) for file in files])
            key = compute_cache_key(_FORMAT_VERSION, mosaic_settings, digest, tiles)
            task = OrthophotoWindowTask(replace(tiling, orthophoto=replace(orthophoto, files=files)), tiles, digest)
            shards.append(Shard(str(first_file.path), "the window at x {}, y {}".format(*window), key, task))
    return shards


def gather_orthophoto_surveys(
    orthophoto: Orthophoto, skipped: list[Skipped], result_files: Sequence[UPath | None]
) -> dict[Survey, ThumbnailIndex]:
    """Return a survey per file of `orthophoto`, and add the files that could not be read to `skipped`."""
    completed_files = [file for file in result_files if file]
    if not completed_files:
        return {}
    skipped += {error.input: error for file in completed_files for error in read_file_errors(file)}.values()
    shard_boxes = list(map(read_boxes, completed_files))
    windows = [read_arrays(file, "window/") for file in completed_files]
    boxes = Boxes.concatenate(shard_boxes)
    tiles = [window["tiles"] for window in windows]
    unique_indices = deduplicate_boxes(boxes)
    thumbnails = list_image_locations(completed_files, map(len, shard_boxes))
    previews = list_image_locations(completed_files, map(len, tiles))
    valid_area = (
        shapely.union_all([shapely.from_wkb(window["seen"].tobytes()) for window in windows]).simplify(0).normalize()
    )
    return {
        survey: ThumbnailIndex(
            [thumbnails[index] for index in unique_indices[box_indices]], [previews[index] for index in tile_indices]
        )
        for survey, box_indices, tile_indices in build_file_surveys(
            orthophoto, boxes[unique_indices], valid_area, np.concatenate(tiles)
        )
    }
