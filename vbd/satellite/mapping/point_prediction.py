"""The risk map's layers at single positions and dates, for `vbd satellite predict` and the pyfunc model."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from vbd.arrays import FloatArray, IntArray
from vbd.errors import Skipped
from vbd.io.tables import rows_to_csv
from vbd.satellite.data.dataset import format_number
from vbd.satellite.data.patches import Patch, get_neighborhood_key, summarize_patch
from vbd.satellite.data.views import ViewPlan, get_view_keys
from vbd.satellite.mapping.features import LAYER_NAMES, compute_risk_layers
from vbd.satellite.modeling.model_card import SatelliteCard
from vbd.satellite.modeling.scene_inference import score_views
from vbd.satellite.traps.location_table import LocationTable

if TYPE_CHECKING:
    from vbd.satellite.modeling.predictor import Predictor

_ROWS_PER_PARTITION = 512


def predict_points(
    predictor: "Predictor", card: SatelliteCard, plan: ViewPlan, day_ordinals: IntArray
) -> tuple[FloatArray, list[Skipped]]:
    """Return the layers in `LAYER_NAMES`, of shape (layers, rows of `plan`), and the unreadable products."""
    patch_spec = card.config.patch_spec
    # A summary has the newest day ordinal, the valid fraction and each band's mean. The key "" is an empty slot.
    summaries = {"": np.zeros(2 + len(patch_spec.bands))}

    def record_summary(patch: Patch) -> None:
        summaries[patch.view.key] = np.array([patch.newest_day_ordinal, *summarize_patch(patch.pixels, patch_spec)])

    logits, view_counts, unreadable_products = score_views(predictor, plan, record_summary)
    slot_summaries = np.array([[summaries[key] for key in row] for row in get_view_keys(plan)])
    layers = np.empty((len(LAYER_NAMES), len(plan)))
    for day_ordinal in np.unique(day_ordinals):
        row_mask = day_ordinals == day_ordinal
        layers[:, row_mask] = compute_risk_layers(
            card,
            logits[row_mask],
            view_counts[row_mask],
            valid_fraction=slot_summaries[row_mask, :, 1],
            reflectance=slot_summaries[row_mask, :, 2:],
            day_ordinals=slot_summaries[row_mask, :, 0].astype(int),
            day=date.fromordinal(day_ordinal),
        )
    return layers, unreadable_products


def partition_rows(plan: ViewPlan) -> list[list[int]]:
    """Group the row indices of `plan` by position and date, so that a group shares reads. Omit rows with no view."""
    rows_by_neighborhood = defaultdict(list)
    for index, series in enumerate(plan):
        first_view = next(filter(None, series), None)
        if first_view:
            rows_by_neighborhood[get_neighborhood_key(first_view.grid)].append((first_view.days, index))
    groups = [[index for _, index in sorted(rows)] for rows in rows_by_neighborhood.values()]
    return [
        indices[start : start + _ROWS_PER_PARTITION]
        for indices in groups
        for start in range(0, len(indices), _ROWS_PER_PARTITION)
    ]


def format_point_predictions_csv(table: LocationTable, layer_names: Sequence[str], layers: FloatArray) -> bytes:
    """Return `table` as CSV with a column for each layer, which replaces any existing column of that name.

    In a row with no prediction, `clear_views` is 0 and the other layers are blank.
    """
    column_indices = [index for index, name in enumerate(table.header) if name not in layer_names]
    rows: list[list[object]] = [[*(table.header[index] for index in column_indices), *layer_names]]
    layers = np.where(np.isnan(layers) & (np.array(layer_names) == "clear_views")[:, None], 0, layers)
    for row, values in zip(table.rows, layers.T.tolist(), strict=True):
        rows.append(
            [*(row[index] if index < len(row) else "" for index in column_indices), *map(format_number, values)]
        )
    return rows_to_csv(rows)
