"""The frame mosaic: a few frames that cover the scene, in which each object counts once."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import PureWindowsPath
from unicodedata import normalize

import numpy as np
import shapely
from upath import UPath

from vbd.arrays import BoolArray, IntArray
from vbd.drone.boxes import Boxes, ComplexPoints
from vbd.drone.camera.pinhole import Cameras, complex_to_xy, xy_to_complex
from vbd.drone.geolocation.survey import Survey
from vbd.drone.media.video import VIDEO_SUFFIXES
from vbd.errors import InvalidFileError
from vbd.io.paths import resolve_path
from vbd.io.spreadsheets import read_table
from vbd.io.tables import normalize_column_name, unescape_cell

_RELIABLE_SIDE_FRACTION = 0.85
"""The central part of a footprint that counts as covered: the field of view is narrower at roof height."""
_MIN_NEW_AREA_FRACTION = 0.03
"""As a fraction of a footprint. Less new area than this is camera jitter."""
_NEIGHBOR_COUNT = 2
"""Without a flight log the trajectory drifts, so only frames this close in the mosaic are known to overlap."""
_MIN_STEP_FRACTION = 0.03
"""The minimum displacement between candidate footprints, in footprint widths."""
_MAX_FRAME_DIGITS = 9


@dataclass(frozen=True)
class FrameMosaic:
    """The selected frames and their poses. The ground point z of a frame is at `position + heading * z`."""

    frames: IntArray
    cameras: Cameras
    position: ComplexPoints
    heading: ComplexPoints
    neighbor_count: int

    @classmethod
    def from_candidates(cls, survey: Survey, candidates: IntArray) -> "FrameMosaic":
        """Select frames greedily: a frame is selected when the next one would leave a new area uncovered."""
        full_mosaic = cls._from_frames(survey.interpolate_frames(candidates), candidates)
        corners = full_mosaic.position + full_mosaic.heading * full_mosaic.cameras.compute_ground_corners()
        corners = corners.mean(axis=0) + _RELIABLE_SIDE_FRACTION * (corners - corners.mean(axis=0))
        distinct_indices = _select_distinct_footprints(corners.T)
        footprints = np.asarray(shapely.make_valid(shapely.polygons(complex_to_xy(corners.T[distinct_indices]))))
        selected_indices: list[int] = []
        empty = shapely.Polygon()
        uncovered_area = empty
        for index, (footprint, next_footprint) in enumerate(zip(footprints, [*footprints[1:], empty], strict=True)):
            neighbors = footprints[selected_indices[-full_mosaic.neighbor_count :]]
            new_area = footprint - shapely.union_all([empty, *neighbors[shapely.intersects(neighbors, footprint)]])
            uncovered_area = uncovered_area | new_area
            if (uncovered_area - next_footprint).area > _MIN_NEW_AREA_FRACTION * footprint.area:
                selected_indices.append(index)
                uncovered_area = empty
        indices = [distinct_indices[index] for index in selected_indices]
        return cls(
            candidates[indices],
            full_mosaic.cameras[indices],
            full_mosaic.position[indices],
            full_mosaic.heading[indices],
            full_mosaic.neighbor_count,
        )

    @classmethod
    def _from_frames(cls, survey: Survey, frames: IntArray) -> "FrameMosaic":
        sample_indices = np.searchsorted(survey.sampled_frames.frame, frames)
        cameras = survey.cameras[sample_indices]
        if survey.georeference:
            poses = survey.georeference[0][sample_indices]
            if poses.is_geolocated.all():
                return cls(frames, cameras, poses.position_m, poses.heading * poses.height_m, len(frames))
        trajectory = survey.trajectory[sample_indices]
        return cls(frames, cameras, trajectory.position, trajectory.heading, _NEIGHBOR_COUNT)

    def get_ownership_mask(self, boxes: Boxes) -> BoolArray:
        """Return whether each box's location is more central in its frame than in any other frame of the mosaic."""
        frame_indices = np.searchsorted(self.frames, boxes.frame)
        ground_points = self.cameras[frame_indices].unproject_to_ground(xy_to_complex(boxes.centers_xy))
        locations = self.position[frame_indices] + self.heading[frame_indices] * ground_points
        pixels = self.cameras.project_to_image((locations[:, None] - self.position) / self.heading)
        is_neighbor = abs(frame_indices[:, None] - np.arange(len(self.frames))) <= self.neighbor_count
        center_offsets = np.where(is_neighbor, self.cameras.compute_center_offset(pixels), np.inf)
        return np.asarray(center_offsets.argmin(axis=1) == frame_indices if len(frame_indices) else [], bool)

    def get_most_central_mask(self, boxes: Boxes, object_ids: IntArray) -> BoolArray:
        """Return a mask that selects, for each object, the box nearest to the center of its frame."""
        cameras = self.cameras[np.searchsorted(self.frames, boxes.frame)]
        order = np.argsort(cameras.compute_center_offset(xy_to_complex(boxes.centers_xy)), kind="stable")
        return np.isin(np.arange(len(boxes)), order[np.unique(object_ids[order], return_index=True)[1]])


def read_mosaic_frames(path: UPath) -> dict[str, list[int]]:
    """Read a table with the columns `video` and `frame`, and return the sorted frames by `normalize_video_name`.

    Raises `InvalidFileError` for a missing or repeated column, an invalid row, or an empty table.
    """
    table = read_table(path, lambda cells: {"video", "frame"} <= set(map(normalize_column_name, cells)))
    if table is None:
        raise InvalidFileError(path, "has no columns `video` and `frame`; give it a row per frame of the mosaic")
    keys = list(map(normalize_column_name, table.header))
    if keys.count("video") + keys.count("frame") > 2:
        raise InvalidFileError(path, "has `video` or `frame` twice among its columns; keep one of each")
    frames_by_video = defaultdict(set)
    for row_number, row in enumerate(table.rows, table.first_row):
        if "".join(row).strip() and list(map(normalize_column_name, row)) != keys:
            cells = dict(zip(keys, map(str.strip, row), strict=False))
            name = cells.get("video")
            frame = cells.get("frame", "").removesuffix(".0")
            if not name or not frame.isdecimal() or len(frame) > _MAX_FRAME_DIGITS:
                raise InvalidFileError(
                    path, f"row {row_number} needs a video's name and a whole frame number, counted from 0"
                )
            frames_by_video[normalize_video_name(unescape_cell(name))].add(int(frame))
    if not frames_by_video:
        raise InvalidFileError(path, "lists no frame")
    return {name: sorted(frames) for name, frames in frames_by_video.items()}


def read_optional_mosaics(uri: str | None) -> dict[str, list[int]]:
    return read_mosaic_frames(resolve_path(uri)) if uri else {}


def normalize_video_name(name: str) -> str:
    """Return the case-folded, NFKC-normalized file name, without its directory or video suffix."""
    path = PureWindowsPath(normalize("NFKC", name).casefold())
    return path.stem if path.suffix in VIDEO_SUFFIXES else path.name


def _select_distinct_footprints(footprints: ComplexPoints) -> list[int]:
    """Return the indices that remain without near-duplicates, whose slivers would slow each successive union."""
    indices = [0]
    for index, corners in enumerate(footprints):
        if abs(corners - footprints[indices[-1]]).max() > _MIN_STEP_FRACTION * abs(corners[1] - corners[0]):
            indices.append(index)
    return indices
