"""The cells of a risk map as an image in Web Mercator, with the values that a click on a cell shows."""

import io

import numpy as np
from PIL import Image
from rasterio.transform import array_bounds
from rasterio.warp import reproject

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.geo.map_layers import MERCATOR_CRS, ImageLayer, LocalMercator
from vbd.report.map_view import CellField
from vbd.report.satellite import risk_plots
from vbd.report.translations import Translator
from vbd.satellite.mapping.risk_map import RiskMap
from vbd.satellite.utm_grid import get_zone_crs

_MAX_SIDE_PX = 3000
_MAX_UPSAMPLING_FACTOR = 6
"""At one pixel per cell, the rotation to Mercator north would alias the cell edges."""


def build_risk_layer(
    risk: RiskMap, area_mask: BoolArray, threshold: float, projection: LocalMercator, translator: Translator
) -> tuple[ImageLayer, list[CellField]]:
    """Return the colored cells, and their fields on the same pixels."""
    pixel_m = risk.grid.pixel_m / np.clip(_MAX_SIDE_PX // max(risk.grid.shape), 1, _MAX_UPSAMPLING_FACTOR)
    # Cells are numbered from 1, as a pixel outside the grid gets 0.
    [cell_numbers], transform = reproject(
        np.arange(1, area_mask.size + 1, dtype=np.int32).reshape(1, *area_mask.shape),
        src_transform=risk.grid.transform,
        src_crs=get_zone_crs(risk.grid.zone),
        dst_crs=MERCATOR_CRS,
        dst_resolution=pixel_m / projection.scale,
    )
    colors = risk_plots.colorize_risk(risk.probability, risk.in_distribution_probability, area_mask)
    buffer = io.BytesIO()
    Image.fromarray(np.insert(colors.reshape(-1, 4), 0, 0, axis=0)[cell_numbers]).save(buffer, "PNG")
    west, south, east, north = array_bounds(*cell_numbers.shape, transform)
    x, y = projection.mercator_to_local @ (west, north)
    width = (east - west) * projection.scale
    height = (north - south) * projection.scale
    fields = [
        field._replace(indices=np.insert((field.indices * area_mask).astype(np.uint16).ravel(), 0, 0)[cell_numbers])
        for field in _build_cell_fields(risk, threshold, translator)
    ]
    return ImageLayer(buffer.getvalue(), x, y, width, height, is_pixelated=True), fields


def _build_cell_fields(risk: RiskMap, threshold: float, translator: Translator) -> list[CellField]:
    """Return fields on the map's own grid. The text with index 0 is empty."""
    conditions = {
        translator("Not seen"): np.isnan(risk.probability),
        translator("Unlike the training data"): np.isnan(risk.in_distribution_probability),
        translator("Above the threshold"): risk.probability >= threshold,
        translator("Below the threshold"): risk.probability < threshold,
    }
    status_indices = np.select(list(conditions.values()), list(range(1, len(conditions) + 1)))
    fields = [
        _encode_values(translator("Probability"), risk.probability, translator),
        CellField(translator("Status"), ["", *conditions], status_indices),
        _encode_values(translator("Age of the imagery (days)"), risk.age_days, translator, significant_digits=4),
    ]
    if risk.without_imagery_mask.any():
        texts = ["", translator("Yes")]
        fields.append(CellField(translator("Estimated without imagery"), texts, risk.without_imagery_mask.astype(int)))
    optional_titles = {
        "spread": translator("Standard deviation"),
        "expected_count": translator("Expected count per catch"),
        "count_low": translator("Lower bound of the 90% interval"),
        "count_high": translator("Upper bound of the 90% interval"),
    }
    for name, title in optional_titles.items():
        if (layer := risk.get_layer(name)) is not None:
            fields.append(_encode_values(title, layer, translator))
    return fields


def _encode_values(title: str, values: FloatArray, translator: Translator, significant_digits: int = 2) -> CellField:
    """Round non-negative `values`, to at most `significant_digits + 1` decimals, and index the distinct results."""
    is_valid = np.isfinite(values)
    valid_values = values[is_valid].astype(float)
    step = 10 ** (np.floor(np.log10(valid_values.clip(0.01))) + 1 - significant_digits)
    unique_values, unique_indices = np.unique((valid_values / step).round() * step, return_inverse=True)
    indices: IntArray = np.zeros(values.shape, int)
    indices[is_valid] = unique_indices + 1
    return CellField(title, ["", *map(translator.format_number, unique_values.tolist())], indices)
