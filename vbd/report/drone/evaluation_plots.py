"""Galleries of detection errors and heat maps of the threshold grid, encoded as PNG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from vbd.arrays import FloatArray
from vbd.drone.boxes import RgbImage
from vbd.io.paths import resolve_path
from vbd.report.plots import to_png
from vbd.report.translations import Translator

_MAX_CROP_COLUMNS = 6
_CELL_WIDTH_INCHES = 0.42
_CELL_HEIGHT_INCHES = 0.27
_MARGIN_INCHES = 0.8


@dataclass(frozen=True)
class ErrorCrop:
    """The image region around an error. `box_xyxy` is in the coordinates of `pixels`."""

    pixels: RgbImage
    box_xyxy: FloatArray
    caption: str

    @classmethod
    def from_frame(cls, frame: RgbImage, box_xyxy: FloatArray, caption: str) -> "ErrorCrop":
        """Crop a square of 4 times the box's long side, at least 64 px, shifted and limited to fit in `frame`."""
        size = np.array(frame.shape[1::-1])
        side = int(min(max(4 * (box_xyxy[2:] - box_xyxy[:2]).max(), 64), size.min()))
        left, top = ((box_xyxy[:2] + box_xyxy[2:] - side) / 2).clip(0, size - side).astype(int)
        return cls(frame[top : top + side, left : left + side].copy(), box_xyxy - [left, top, left, top], caption)


@dataclass(frozen=True)
class HeatMap:
    """A metric in [0, 1] with shape (len(taus), len(mus)). For a level without μ, `mus` is `[None]`."""

    class_name: str
    level: str
    taus: Sequence[float]
    mus: Sequence[float | None]
    values: FloatArray
    selected_cell: tuple[int, int]


def plot_error_crops(crops: Sequence[ErrorCrop], title: str) -> bytes:
    row_count = math.ceil(len(crops) / _MAX_CROP_COLUMNS)
    column_count = min(len(crops), _MAX_CROP_COLUMNS)
    figure = Figure(figsize=(2.1 * max(column_count, 3), 2.45 * row_count + 0.4), layout="constrained")
    figure.suptitle(title)
    for index, crop in enumerate(crops, 1):
        axes = figure.add_subplot(row_count, column_count, index)
        axes.imshow(crop.pixels)
        left, top, right, bottom = crop.box_xyxy - 0.5
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, edgecolor="yellow"))
        axes.set_title(crop.caption, fontsize=9, parse_math=False)
        axes.set_axis_off()
    return to_png(figure)


def plot_heat_maps(maps: Sequence[HeatMap], title: str) -> bytes:
    """Plot a grid of heat maps, with a row per class and a column per level."""
    class_names = list(dict.fromkeys(heat_map.class_name for heat_map in maps))
    mu_counts = {heat_map.level: len(heat_map.mus) for heat_map in maps}
    width = max(sum(_CELL_WIDTH_INCHES * count + _MARGIN_INCHES for count in mu_counts.values()), 6)
    height = len(class_names) * (_CELL_HEIGHT_INCHES * len(maps[0].taus) + 1) + 0.4
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(title)
    grid = figure.add_gridspec(len(class_names), len(mu_counts), width_ratios=list(mu_counts.values()))
    for heat_map in maps:
        axes = figure.add_subplot(grid[class_names.index(heat_map.class_name), list(mu_counts).index(heat_map.level)])
        axes.imshow(heat_map.values, cmap="viridis", vmin=0, vmax=1, aspect="auto")
        axes.set_title(f"{heat_map.class_name[:24]}\n{heat_map.level}", fontsize=10, parse_math=False)
        axes.set_yticks(range(len(heat_map.taus)), [f"{tau:g}" for tau in heat_map.taus])
        mu_labels = [f"{mu:g}" for mu in heat_map.mus if mu is not None]
        axes.set_xticks(range(len(mu_labels)), mu_labels)
        axes.set(ylabel="τ", xlabel="μ" if mu_labels else "")
        for (row, column), value in np.ndenumerate(heat_map.values):
            color = "black" if value > 0.6 else "white"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=8, color=color)
        corner = heat_map.selected_cell[1] - 0.5, heat_map.selected_cell[0] - 0.5
        axes.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor="red", linewidth=2, clip_on=False, zorder=3))
    return to_png(figure)


def format_error_caption(row: dict[str, Any], translator: Translator) -> str:
    location = resolve_path(row["source"]).name[-18:] + (f", #{row['frame']}" if row["frame"] is not None else "")
    label = translator.translate_class(row["label"])[:18]
    return f"{row['number']}. {label} {translator.format_number(row['score'])}\n{location}"
