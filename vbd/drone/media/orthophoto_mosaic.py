"""Grouping of orthophoto files into mosaics. Adjacent files are joined, and repeat surveys stay separate."""

import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest

import cv2
import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
from upath import UPath

from vbd.arrays import FloatArray
from vbd.drone.media import nodata
from vbd.drone.media.orthophoto import Orthophoto
from vbd.drone.media.orthophoto_reader import PixelWindow
from vbd.errors import InvalidFileError

_MAX_SCALE_DIFFERENCE = 0.02
_SEAM_TOLERANCE_PX = 2
"""A gap or an overlap of up to this width is a rounding error."""
_MAX_OVERLAP_FRACTION = 0.55
"""Relative to the smaller file. Tiles have a stride of at least half their side."""
_COMPARISON_SIDE_PX = 512
_MAX_PIXEL_DIFFERENCE = 12
"""Limit on the difference between local means of the same area in two files. Lossy compression stays below it."""
_READ_CONCURRENCY = 8


def build_mosaics(orthophotos: Sequence[Orthophoto]) -> list[Orthophoto]:
    """Join the single-file `orthophotos` that are adjacent on one pixel grid. Each file is in exactly one result.

    Files that overlap are joined only if their pixels agree there, as in tiles exported with a buffer. Call
    `with_white_level` on a result before sharing it between readers.
    """
    mosaics = []
    grids: list[list[Orthophoto]] = []
    for orthophoto in sorted(orthophotos, key=lambda orthophoto: str(orthophoto.path)):
        if not orthophoto.crs:
            mosaics.append(orthophoto)
            continue
        grid = next((grid for grid in grids if _has_same_grid(grid[0], orthophoto)), None)
        if grid:
            grid.append(orthophoto)
        else:
            grids.append([orthophoto])
    mosaics += [_join_files(group) for grid in grids for group in _group_files(grid)]
    return sorted(mosaics, key=lambda mosaic: str(mosaic.path))


def _has_same_grid(reference: Orthophoto, orthophoto: Orthophoto) -> bool:
    """Return whether the two have the same CRS, bit depth, orientation and, nearly, pixel size."""
    if reference.files[0].dtype != orthophoto.files[0].dtype or not _is_same_crs(reference.crs, orthophoto.crs):
        return False
    relative = _get_relative_transform(reference, orthophoto)
    shear_px = max(abs(relative.b), abs(relative.d)) * max(orthophoto.size_wh)
    return bool(shear_px < 0.5 and max(abs(relative.a - 1), abs(relative.e - 1)) < _MAX_SCALE_DIFFERENCE)


@lru_cache(64)
def _is_same_crs(first: str, second: str) -> bool:
    return first == second or CRS(first).equals(second, ignore_axis_order=True)


def _get_relative_transform(reference: Orthophoto, orthophoto: Orthophoto) -> Affine:
    """Return the transform from the pixels of `orthophoto` to those of `reference`."""
    assert reference.transform and orthophoto.transform
    relative: Affine = ~reference.transform @ orthophoto.transform
    return relative


def _locate_files(orthophotos: Sequence[Orthophoto]) -> FloatArray:
    """Return the left, top, right and bottom of each file, in the pixels of the first."""
    transforms = [_get_relative_transform(orthophotos[0], orthophoto) for orthophoto in orthophotos]
    return np.array(
        [
            (*transform @ (0, 0), *transform @ orthophoto.size_wh)
            for transform, orthophoto in zip(transforms, orthophotos, strict=True)
        ]
    )


def _group_files(orthophotos: Sequence[Orthophoto]) -> list[list[Orthophoto]]:
    """Group files with Kruskal's algorithm over the seams, never merging groups that contain conflicting files.

    Two surveys may be tiled on the same grid, so the seams between the most similar paths are processed first.
    """
    windows = _locate_files(orthophotos)
    boxes = np.asarray(shapely.box(*windows.T))
    pairs = shapely.STRtree(boxes).query(boxes, "dwithin", _SEAM_TOLERANCE_PX).T
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    shared_wh = windows[pairs, 2:].min(axis=1) - windows[pairs, :2].max(axis=1)
    overlaps = pairs[shared_wh.min(axis=1) > _SEAM_TOLERANCE_PX].tolist()
    seams = pairs[shared_wh.max(axis=1) > _SEAM_TOLERANCE_PX].tolist()
    with ThreadPoolExecutor(_READ_CONCURRENCY) as executor:
        agreements = list(
            executor.map(lambda pair: _is_same_survey(orthophotos[pair[0]], orthophotos[pair[1]]), overlaps)
        )
    conflicts = defaultdict(set)
    for (first, second), agrees in zip(overlaps, agreements, strict=True):
        if not agrees:
            conflicts[first].add(second)
            conflicts[second].add(first)

    groups = [{index} for index in range(len(orthophotos))]
    for pair in sorted(seams, key=lambda pair: (_measure_path_distance(*(orthophotos[i].path for i in pair)), pair)):
        smaller, larger = sorted((groups[index] for index in pair), key=len)
        if smaller is not larger and all(conflicts[index].isdisjoint(larger) for index in smaller):
            larger |= smaller
            for index in smaller:
                groups[index] = larger
    unique_groups = {id(group): group for group in groups}.values()
    return [[orthophotos[index] for index in sorted(group)] for group in unique_groups]


def _measure_path_distance(first: UPath, second: UPath) -> tuple[bool, int]:
    """Return whether the directories differ, and the number of tokens in which the paths differ."""
    tokens = (re.findall(r"\d+|[^\W\d_]+", str(path)) for path in (first, second))
    return first.parent != second.parent, sum(a != b for a, b in zip_longest(*tokens))


def _is_same_survey(first: Orthophoto, second: Orthophoto) -> bool:
    """Return whether two overlapping files are tiles of one image, from a reduced copy of their overlap."""
    pair = _join_files([first, second])
    windows = np.array([file.window for file in pair.files])
    start = windows[:, :2].max(axis=0)
    shared_wh = windows[:, 2:].min(axis=0) - start
    if shared_wh.prod() > _MAX_OVERLAP_FRACTION * (windows[:, 2:] - windows[:, :2]).prod(axis=1).min():
        return False
    overlap_window = _to_pixel_window(np.concatenate([start, start + shared_wh]))
    scale_xy = np.minimum(_COMPARISON_SIDE_PX / shared_wh, 1)
    try:
        pair = pair.with_white_level()
        (first_image, first_has_data, _), (second_image, second_has_data, _) = (
            replace(pair, files=(file,)).open_reader().read_unmasked(overlap_window, scale_xy) for file in pair.files
        )
    except InvalidFileError:
        return False  # The scan of that file reports the error.
    is_compared = first_has_data & second_has_data & ~nodata.is_blank(first_image) & ~nodata.is_blank(second_image)
    # Pixels beside a collar are blended with it.
    weights = cv2.erode(is_compared.astype(np.uint8), np.ones((3, 3), np.uint8))
    difference = (first_image.astype(np.float32) - second_image) * weights[..., None]
    return bool(np.abs(cv2.blur(difference, (16, 16))).max() <= _MAX_PIXEL_DIFFERENCE)


def _join_files(orthophotos: Sequence[Orthophoto]) -> Orthophoto:
    """Join the files on the pixel grid of the first, with their edges rounded to it."""
    first = orthophotos[0]
    assert first.transform
    # The extra 0.01 makes edges that lie halfway between two pixels round in the same direction.
    windows = np.floor(_locate_files(orthophotos) + 0.51)
    left, top = windows[:, :2].min(axis=0).tolist()
    windows -= (left, top, left, top)
    width, height = windows[:, 2:].max(axis=0).astype(int).tolist()
    files = (
        replace(orthophoto.files[0], window=_to_pixel_window(window))
        for orthophoto, window in zip(orthophotos, windows, strict=True)
    )
    return replace(
        first, files=tuple(files), size_wh=(width, height), transform=first.transform @ Affine.translation(left, top)
    )


def _to_pixel_window(bounds: FloatArray) -> PixelWindow:
    left, top, right, bottom = map(int, bounds)
    return left, top, right, bottom
