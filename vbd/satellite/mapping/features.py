"""Per-cell features of one view of a block, and the risk layers that five such views give."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vbd.arrays import ArrayTable, BoolArray, FloatArray, IntArray
from vbd.satellite.bands import DN_PER_REFLECTANCE
from vbd.satellite.modeling.model_card import SatelliteCard
from vbd.satellite.modeling.out_of_distribution import compute_mean_spectra
from vbd.satellite.patch_spec import PatchSpec
from vbd.satellite.scenes.composite import Composite

if TYPE_CHECKING:
    from vbd.satellite.modeling.predictor import Predictor

LAYER_NAMES = ("probability", "clear_views", "age_days", "unlike_training")
_CELLS_PER_BATCH = 2048


@dataclass(frozen=True)
class CellFeatures(ArrayTable):
    """One row for each cell in a block's mask, which describes the cell's window in one view."""

    embedding: FloatArray
    valid_fraction: FloatArray
    center_is_valid: BoolArray
    mean_reflectance: FloatArray
    newest_day_ordinal: IntArray


def extract_view_features(predictor: "Predictor", image: Composite, cell_mask: BoolArray) -> CellFeatures:
    """Encode the window of each cell in `cell_mask`. `image` covers the block's image grid."""
    patch_spec = predictor.config.patch_spec
    valid_counts = _reduce_windows(image.pixels[0] > 0, patch_spec, np.add)[cell_mask]
    embedding = np.zeros((len(valid_counts), predictor.feature_count), np.float16)
    if valid_counts.any() and patch_spec.context == "real":
        embedding[:] = predictor.extract_window_features(image.pixels[None])[0][0][cell_mask]
    elif valid_counts.any():
        # A network trained without context depends on the padding at a window's edges, so each is encoded separately.
        stride = patch_spec.cell_px
        window_shape = (patch_spec.window_px,) * 2
        windows = np.moveaxis(sliding_window_view(image.pixels, window_shape, (1, 2))[:, ::stride, ::stride], 0, 2)
        rows, columns = np.nonzero(cell_mask)
        nonempty_indices = np.flatnonzero(valid_counts)
        batch_count = math.ceil(len(nonempty_indices) / predictor.batch_size)
        for indices in np.array_split(nonempty_indices, batch_count):
            features, _ = predictor.extract_window_features(windows[rows[indices], columns[indices]])
            embedding[indices] = features[:, 0, 0]
    band_sums = np.column_stack([_reduce_windows(band, patch_spec, np.add)[cell_mask] for band in image.pixels])
    return CellFeatures(
        embedding=embedding,
        valid_fraction=(valid_counts / patch_spec.window_px**2).astype(np.float32),
        center_is_valid=patch_spec.get_center_valid_mask(image.pixels)[cell_mask],
        mean_reflectance=(band_sums / valid_counts.clip(1)[:, None] / DN_PER_REFLECTANCE).astype(np.float32),
        newest_day_ordinal=_reduce_windows(image.day_ordinal, patch_spec, np.maximum)[cell_mask].astype(np.int32),
    )


def predict_risk_layers(
    predictor: "Predictor",
    card: SatelliteCard,
    view_indices: IntArray,
    features_by_view: Mapping[int, CellFeatures],
    day: date,
) -> FloatArray:
    """Return the layers in `LAYER_NAMES`, of shape (layers, cells). A cell with no clear view is NaN in all of them.

    `view_indices`, of shape (cells, slots), has keys of `features_by_view`, with -1 for an empty slot.
    """
    layers = np.full((len(LAYER_NAMES), len(view_indices)), np.nan, np.float32)
    if not features_by_view:
        return layers
    for start in range(0, len(view_indices), _CELLS_PER_BATCH):
        cells = slice(start, start + _CELLS_PER_BATCH)
        batch_features = {index: features[cells] for index, features in features_by_view.items()}
        slots = _gather_slot_features(view_indices[cells], batch_features)
        logits, view_counts = predictor.aggregate_views(slots.embedding, slots.valid_fraction, slots.center_is_valid)
        layers[:, cells] = compute_risk_layers(
            card, logits, view_counts, slots.valid_fraction, slots.mean_reflectance, slots.newest_day_ordinal, day
        )
    return layers


def compute_risk_layers(
    card: SatelliteCard,
    logits: FloatArray,
    clear_view_counts: IntArray,
    valid_fraction: FloatArray,
    reflectance: FloatArray,
    day_ordinals: IntArray,
    day: date,
) -> FloatArray:
    """Return the layers in `LAYER_NAMES` on `day`, of shape (layers, positions).

    `valid_fraction` and `day_ordinals` have the shape (positions, slots), and `reflectance` (positions, slots, bands).
    """
    view_mask = card.config.get_view_mask(valid_fraction)
    spectra = compute_mean_spectra(reflectance, valid_fraction * view_mask)
    is_out_of_distribution = card.training_distribution.is_out_of_distribution(spectra, day)
    age_days = day.toordinal() - (day_ordinals * view_mask).max(axis=1)
    return np.where(
        clear_view_counts > 0, [card.calibration(logits), clear_view_counts, age_days, is_out_of_distribution], np.nan
    )


def _gather_slot_features(view_indices: IntArray, features_by_view: Mapping[int, CellFeatures]) -> CellFeatures:
    """Return features whose columns have a second axis of slots, with zeros in the empty slots."""
    first_columns = next(iter(features_by_view.values())).get_columns()
    slot_columns = {
        name: np.zeros((*view_indices.shape, *column.shape[1:]), column.dtype) for name, column in first_columns.items()
    }
    for view_index, features in features_by_view.items():
        cell_indices, slot_indices = np.nonzero(view_indices == view_index)
        for name, column in features.get_columns().items():
            slot_columns[name][cell_indices, slot_indices] = column[cell_indices]
    return CellFeatures(**slot_columns)


def _reduce_windows(layer: IntArray | BoolArray, patch_spec: PatchSpec, reduction: np.ufunc) -> IntArray:
    """Reduce `layer` over every window inside its halo: first over each cell, then over the cells of each window."""
    halo_px = patch_spec.halo_px
    cell_px = patch_spec.cell_px
    interior = layer[halo_px : len(layer) - halo_px, halo_px : layer.shape[1] - halo_px]
    strips = reduction.reduce(interior.reshape(-1, cell_px, interior.shape[1]), axis=1, dtype=np.int32)
    cells = reduction.reduce(strips.reshape(len(strips), -1, cell_px), axis=2, dtype=np.int64)
    return np.asarray(reduction.reduce(sliding_window_view(cells, (patch_spec.window_cells,) * 2), axis=(2, 3)))
