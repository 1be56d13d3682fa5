"""Splitting catches into cross-validation folds."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.model_selection import StratifiedGroupKFold

from vbd.arrays import BoolArray, FloatArray, IntArray, StrArray
from vbd.errors import InputError
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.geo.geodesy import lonlat_to_ecef
from vbd.io.tables import normalize_column_name
from vbd.satellite.evaluation.spatial_blocks import assign_blocks
from vbd.satellite.patch_spec import PatchSpec
from vbd.satellite.traps.catches import Catches
from vbd.satellite.utm_grid import get_zone_crs, locate_patches

_ADJACENT_ZONE_FACTOR = 1.06
"""Widens the overlap test for a window of an adjacent UTM zone, which is rotated by up to 6 degrees."""

FoldKind = Literal["blocks", "site", "region", "year", "forward", "column", "paper"]
TEMPORAL_KINDS = ("year", "forward")
_MAX_COLUMN_FOLD_COUNT = 50


@dataclass(frozen=True)
class Fold:
    """The indices of one fold's catches. A catch in neither set overlaps a held-out one, or is from a later period."""

    training_indices: IntArray
    held_out_indices: IntArray


def split_into_folds(
    catches: Catches, patch_spec: PatchSpec, kind: FoldKind, fold_count: int, block_km: float, seed: int
) -> list[Fold]:
    """Return the folds of the dataset's fold column, or at most `fold_count` of another kind.

    Raise `InputError` if the catches cannot be split so that every training set has both classes.
    """
    if catches.is_present.all() or not catches.is_present.any():
        label = "positive" if catches.is_present[0] else "negative"
        raise InputError(f"every catch is {label}; a model needs both classes")
    if kind in TEMPORAL_KINDS:
        return _split_by_period(catches, kind, fold_count)
    if kind == "paper":
        fold_indices = _assign_stratified_folds(catches, fold_count, seed)
    elif kind == "column":
        fold_indices = _read_column_folds(catches)
    else:
        fold_indices = _assign_group_folds(catches, kind, fold_count, block_km, seed)
    centers = _compute_window_centers(catches, patch_spec)
    folds: list[Fold] = []
    for fold_index in np.unique(fold_indices[fold_indices >= 0]):
        is_held_out = fold_indices == fold_index
        is_excluded = is_held_out
        if kind not in ("paper", "column"):
            is_excluded = _find_overlapping_windows(centers, is_held_out, patch_spec)
        if len(set(catches.is_present[~is_excluded])) < 2:
            raise InputError(
                f"--folds {kind} leaves fold {len(folds) + 1} without both positive and negative catches to train on; "
                "add sites, or try a smaller --block-km or other --folds"
            )
        folds.append(Fold(np.flatnonzero(~is_excluded), np.flatnonzero(is_held_out)))
    return folds


def assign_sites(catches: Catches, patch_spec: PatchSpec) -> IntArray:
    """Return a site index for each catch. Catches that share a site name or a window are one site."""
    name_index = np.unique(_normalize_names(catches.site), return_inverse=True)[1]
    centers = np.column_stack(_compute_window_centers(catches, patch_spec))
    window_index = np.unique(centers, axis=0, return_inverse=True)[1]
    catch_count = len(catches)
    # The sites are the connected components of the bipartite graph of names and windows.
    graph = coo_array((np.ones(catch_count), (name_index, catch_count + window_index)), shape=(2 * catch_count,) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][name_index])


def assign_groups(catches: Catches, kind: FoldKind, block_km: float) -> IntArray:
    """Return the index of each catch's block, site name or region."""
    if kind == "blocks":
        return assign_blocks(catches.lon, catches.lat, block_km)
    names = _normalize_names(catches.site if kind == "site" else catches.region)
    if "" in names:
        raise InputError("--folds region needs a region for every catch; extract with --column region=NAME")
    return np.unique(names, return_inverse=True)[1]


def measure_distances_km(catches: Catches, folds: Sequence[Fold]) -> FloatArray:
    """Return the straight-line distance from each held-out position to the nearest training one of its fold."""
    xyz = lonlat_to_ecef(np.column_stack([catches.lon, catches.lat]))
    distances_m = [
        KDTree(np.unique(xyz[fold.training_indices], axis=0)).query(np.unique(xyz[fold.held_out_indices], axis=0))[0]
        for fold in folds
    ]
    return np.concatenate(distances_m) / 1000


def _split_by_period(catches: Catches, kind: FoldKind, fold_count: int) -> list[Fold]:
    """Hold out each of the last `fold_count` periods whose earlier catches have both classes, and train on those.

    A period is a calendar year. For `forward` with at most `fold_count` years, it is an equal share of the dates.
    """
    days, day_index = np.unique(catches.day_ordinal, return_inverse=True)
    periods = np.array([date.fromordinal(day).year for day in days])
    if kind == "forward" and len(set(periods)) <= fold_count:
        periods = np.arange(len(days)) * (fold_count + 1) // len(days)
    periods = periods[day_index]
    folds = [
        Fold(np.flatnonzero(periods < value), np.flatnonzero(periods == value)) for value in np.unique(periods)[1:]
    ]
    if not folds:
        raise InputError(f"all catches lie in one {'year' if kind == 'year' else 'day'}; choose other --folds")
    last_start = date.fromordinal(catches.day_ordinal[folds[-1].held_out_indices].min())
    folds = [fold for fold in folds if len(set(catches.is_present[fold.training_indices])) == 2]
    if not folds:
        raise InputError(
            f"--folds {kind} needs both positive and negative catches before {last_start}; choose other --folds"
        )
    return folds[-fold_count:]


def _read_column_folds(catches: Catches) -> IntArray:
    """Return the rank of each catch's fold name, or -1 for a blank, which is never held out."""
    names = catches.attributes.by_role.get("fold")
    if names is None:
        raise InputError("--folds column needs a fold for the catches; extract with --column fold=NAME")
    distinct_names = sorted(set(names) - {""}, key=lambda name: (len(name), name))
    if not 1 <= len(distinct_names) <= _MAX_COLUMN_FOLD_COUNT:
        raise InputError(f"the fold column has {len(distinct_names)} values; expected 1 to {_MAX_COLUMN_FOLD_COUNT}")
    return np.array([distinct_names.index(name) if name else -1 for name in names])


def _normalize_names(names: StrArray) -> list[str]:
    normalized = {name: normalize_column_name(name) or name for name in set(names.tolist())}
    return [normalized[name] for name in names.tolist()]


def _compute_window_centers(catches: Catches, patch_spec: PatchSpec) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the UTM zone, longitude and latitude of the center of each catch's window."""
    grids = locate_patches(catches.lon, catches.lat, patch_spec)
    center_by_grid = {grid: grid.get_center().coords[0] for grid in set(grids)}
    lon, lat = np.array([center_by_grid[grid] for grid in grids]).T
    return np.array([grid.zone for grid in grids]), lon, lat


def _find_overlapping_windows(
    centers: tuple[IntArray, FloatArray, FloatArray], is_held_out: BoolArray, patch_spec: PatchSpec
) -> BoolArray:
    """Return which catches are held out, or have a window that overlaps that of a held-out catch."""
    zones, lon, lat = centers
    overlaps = is_held_out.copy()
    for zone in np.unique(zones[is_held_out]):
        # Only catches in this UTM zone and the two adjacent ones can overlap it.
        indices = np.flatnonzero(np.isin((zones - zone) % 60, (0, 1, 59)))
        transformer = get_transformer(LONLAT_CRS, get_zone_crs(zone))
        xy_m = np.column_stack(transformer.transform(lon[indices], lat[indices]))
        held_out_xy_m = np.unique(xy_m[(is_held_out & (zones == zone))[indices]], axis=0)
        distance_m, _ = KDTree(held_out_xy_m).query(xy_m, p=np.inf)
        min_distance_m = np.where(
            zones[indices] == zone, patch_spec.window_m - 1, _ADJACENT_ZONE_FACTOR * patch_spec.window_m
        )
        overlaps[indices] |= distance_m < min_distance_m
    return overlaps


def _assign_stratified_folds(catches: Catches, fold_count: int, seed: int) -> IntArray:
    """Assign folds round-robin in order of region and label, so that every fold has every region."""
    order = np.lexsort([np.random.default_rng(seed).random(len(catches)), catches.is_present, catches.region])
    return order.argsort() % fold_count


def _assign_group_folds(catches: Catches, kind: FoldKind, fold_count: int, block_km: float, seed: int) -> IntArray:
    """Return a fold index for each catch, which is the same for all catches of a block, site or region."""
    groups = assign_groups(catches, kind, block_km)
    group_count = groups.max() + 1
    if group_count < 2:
        detail = f"block of {block_km:g} km; lower --block-km" if kind == "blocks" else f"{kind}; choose other --folds"
        raise InputError(f"all catches lie in one {detail}")
    if group_count <= fold_count:
        return groups
    fold_indices = np.zeros(len(catches), int)
    # Renumbering the groups shuffles them and preserves the stratification.
    groups = np.random.default_rng(seed).permutation(group_count)[groups]
    splitter = StratifiedGroupKFold(min(fold_count, np.bincount(catches.is_present).max()))
    with warnings.catch_warnings(action="ignore"):  # It warns of a fold with no positives, which the metrics handle.
        for fold_index, (_, held_out_indices) in enumerate(splitter.split(groups, catches.is_present, groups)):
            fold_indices[held_out_indices] = fold_index
    return fold_indices
