"""Cross-validation folds, and checks for leakage between training and test data."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Literal

import numpy as np
import shapely
from pyproj import Proj
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry
from upath import UPath

from vbd.arrays import BoolArray, FloatArray
from vbd.drone.camera.footage import Footage
from vbd.drone.camera.pinhole import DEFAULT_HEIGHT_M
from vbd.drone.data.dataset import Sample
from vbd.drone.data.folds import Fold
from vbd.drone.data.spatial_blocks import split_blocks
from vbd.drone.data.training_images import TrainingImage
from vbd.drone.evaluation.evaluator import EvaluationRecord
from vbd.drone.odometry.pose_estimation import build_local_projection
from vbd.errors import InputError
from vbd.geo.geodesy import lonlat_to_ecef

_MIN_OVERLAP_FRACTION = 0.05
"""Of the smaller footprint. Adjacent flights that only touch would otherwise chain into one fold."""
_MIN_VIDEO_COUNT = 3
_MIN_OBJECT_COUNT = 40
"""With fewer videos, and fewer objects in images, cross-validation is off by default."""
Strategy = Literal["none", "video", "blocks"]


def split_folds(
    images: Sequence[TrainingImage],
    digests: Mapping[UPath, str],
    requested_strategy: Strategy | None,
    *,
    block_count: int,
    is_paper_recipe: bool,
) -> tuple[Strategy, list[Fold], list[str]]:
    """Return the strategy, its folds, and notes for the user. `requested_strategy` is the value of `--cv`.

    If no split leaves labeled objects to train on in every fold, there are no folds, and a `requested_strategy` raises
    `InputError`.
    """
    videos = {image.sample.path: image.sample.footage for image in images if image.sample.footage}
    stills = [image for image in images if not image.sample.footage]
    strategy = requested_strategy or _select_strategy(len(videos), stills, is_paper_recipe)
    if strategy == "none":
        return "none", [], []
    if strategy == "video":
        folds, notes = _split_videos(videos, digests, group_by_footprint=not is_paper_recipe)
    else:
        folds = split_blocks(stills, digests, block_count)
        notes = []
    images_with_objects = [image for image in images if len(image.boxes)]
    if len(folds) > 1 and all(any(map(fold.trains_on, images_with_objects)) for fold in folds):
        return strategy, folds, notes
    data = "videos" if strategy == "video" else "images or orthophoto tiles"
    reason = f"cross-validation needs {data} with labelled objects at two or more separate places"
    if requested_strategy:
        raise InputError(f"{reason}; add one, or give --cv none")
    return "none", [], [f"{reason}, so there was none, and τ and μ are not tuned"]


def _select_strategy(video_count: int, stills: Sequence[TrainingImage], is_paper_recipe: bool) -> Strategy:
    if video_count >= _MIN_VIDEO_COUNT:
        return "video"
    has_enough_objects = sum(len(image.boxes) for image in stills) >= _MIN_OBJECT_COUNT
    return "blocks" if has_enough_objects and not is_paper_recipe else "none"


def _split_videos(
    videos: Mapping[UPath, Footage], digests: Mapping[UPath, str], *, group_by_footprint: bool
) -> tuple[list[Fold], list[str]]:
    """Copies of a video are in one fold, and with `group_by_footprint`, so are videos whose footprints overlap."""
    paths = list(videos)
    video_digests = np.array([digests[path] for path in paths])
    is_same_group = video_digests[:, None] == video_digests
    if group_by_footprint:
        is_same_group |= compute_footprint_overlaps(list(videos.values()))
    folds = [Fold.from_videos(paths[index] for index in group) for group in find_connected_components(is_same_group)]
    notes = []
    unlogged_names = [footage.source.path.name for footage in videos.values() if footage.telemetry is None]
    if group_by_footprint and unlogged_names:
        notes.append(
            f"videos without a flight log ({', '.join(unlogged_names[:5])}) were assumed to overlap no other video; "
            "if they do, the held-out scores are optimistically biased"
        )
    return folds, notes


def check_test_leakage(
    training_samples: Sequence[Sample], test_samples: Sequence[Sample], digests: Mapping[UPath, str]
) -> None:
    """Raise `InputError` if a file, or a copy, is in both sets. An orthophoto may be, with disjoint checked areas."""
    training_files = defaultdict(list)
    for sample in training_samples:
        for path in sample.media_files:
            training_files[digests[path]].append((sample, path))
    descriptions = {
        path: str(path) if original == path else f"{path} (a copy of {original})"
        for sample in test_samples
        for path in sample.media_files
        for training_sample, original in training_files[digests[path]]
        if sample.shares_pixels(path, training_sample, original)
    }
    if descriptions:
        raise InputError(
            f"--test has {len(descriptions)} file(s) that are also trained on; remove them from one of the two "
            f"sets: {', '.join(descriptions.values())}"
        )


def compute_footprint_overlaps(videos: Sequence[Footage]) -> BoolArray:
    """Return the (N, N) matrix of which videos' footprints overlap. A video without a log overlaps only itself."""
    overlaps = np.eye(len(videos), dtype=bool)
    tracks = [_compute_ground_track(video) for video in videos]
    trees = {index: KDTree(lonlat_to_ecef(lon_lat)) for index, (lon_lat, _) in enumerate(tracks) if len(lon_lat)}
    for i, j in combinations(trees, 2):
        telemetry = videos[i].telemetry
        max_distance_m = tracks[i][1].max() + tracks[j][1].max()
        if telemetry and trees[i].count_neighbors(trees[j], max_distance_m):
            first, second = (_build_footprint(*tracks[index], build_local_projection(telemetry)) for index in (i, j))
            min_area = _MIN_OVERLAP_FRACTION * min(first.area, second.area)
            overlaps[i, j] = overlaps[j, i] = (first & second).area > min_area
    return overlaps


def find_overlapping_videos(
    test_videos: Sequence[Footage], training_videos: Sequence[Footage]
) -> list[tuple[Footage, Footage]]:
    """Return each pair of a test video and a training video whose footprints overlap."""
    if not test_videos:
        return []
    overlaps = compute_footprint_overlaps([*test_videos, *training_videos])[: len(test_videos), len(test_videos) :]
    return [
        (test_videos[test_index], training_videos[training_index])
        for test_index, training_index in np.argwhere(overlaps)
    ]


def find_connected_components(adjacency: BoolArray) -> list[list[int]]:
    """Return the node indices of each connected component of an (N, N) adjacency matrix."""
    component_count, component_ids = connected_components(adjacency)
    return [np.flatnonzero(component_ids == index).tolist() for index in range(component_count)]


def list_evaluated_videos(records: Sequence[EvaluationRecord]) -> list[Footage]:
    """Return the distinct videos of `records`."""
    return list({record.source: record.survey.get_video_footage() for record in records if record.survey}.values())


def _compute_ground_track(footage: Footage) -> tuple[FloatArray, FloatArray]:
    """Return the (N, 2) longitude and latitude for each airborne second, and the (N,) view radius in meters."""
    if footage.telemetry is None:
        return np.zeros((0, 2)), np.zeros(0)
    frames = np.arange(0, footage.source.frame_count, max(round(footage.source.fps), 1))
    cameras = footage.build_cameras()[frames]
    fixes = footage.telemetry.interpolate(footage.source.times_s[frames])
    height_m = np.nan_to_num(cameras.height_m, nan=DEFAULT_HEIGHT_M)
    radius_m = height_m * (cameras.center_px.real / cameras.focal_px + np.tan(abs(cameras.tilt_rad)))
    return np.column_stack([fixes.lon, fixes.lat])[~cameras.is_landed], radius_m[~cameras.is_landed]


def _build_footprint(lon_lat: FloatArray, radius_m: FloatArray, projection: Proj) -> BaseGeometry:
    return shapely.union_all(
        shapely.buffer(shapely.points(np.column_stack(projection(*lon_lat.T))), radius_m, quad_segs=4)
    )
