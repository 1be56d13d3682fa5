"""Loss, precision-recall and calibration plots, encoded as PNG."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vbd.arrays import BoolArray, FloatArray
from vbd.report.translations import Translator

_CALIBRATION_BIN_COUNT = 10
_MAX_LOSS_POINTS = 30
_MAX_LEGEND_ENTRIES = 12


class Curve(NamedTuple):
    """The coordinates of one plotted line."""

    x: Sequence[float] | FloatArray
    y: Sequence[float] | FloatArray


def plot_precision_recall(
    curves: Mapping[str, Curve], translator: Translator, baseline_precision: float | None = None
) -> bytes:
    """Plot named curves of precision (`y`) over ascending recall (`x`), with `baseline_precision` as a dotted line."""
    axes = _create_square_axes(translator("Recall"), translator("Precision"), use_unit_range=True)
    for name, curve in curves.items():
        axes.step(*curve, where="pre", label=escape_label(name))
    if baseline_precision is not None:
        label = f"{translator('chance')}: {translator.format_number(baseline_precision, 2)}"
        axes.axhline(baseline_precision, color="grey", linestyle=":", label=label)
    return _render_axes(axes)


def plot_calibration(is_present: BoolArray, probability: FloatArray, translator: Translator) -> bytes:
    """Plot a reliability diagram with equal-width bins, each annotated with its number of catches."""
    axes = _create_square_axes(
        translator("Predicted probability"), translator("Share of catches that were positive"), use_unit_range=True
    )
    bins = np.minimum(probability * _CALIBRATION_BIN_COUNT, _CALIBRATION_BIN_COUNT - 1).astype(int)
    bin_masks = [bins == index for index in np.unique(bins)]
    points = [(probability[mask].mean(), is_present[mask].mean(), mask.sum()) for mask in bin_masks]
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":", label=translator("perfect"))
    axes.plot(*np.array(points).T[:2], marker="o", label=translator("model, with the catches in each tenth"))
    for x, y, count in points:
        axes.annotate(str(count), (x, y), xytext=(0, 6), textcoords="offset points", ha="center", fontsize=8)
    return _render_axes(axes)


def plot_losses(curves: Mapping[str, Mapping[int, float]], title: str, translator: Translator) -> bytes:
    """Plot named curves of loss by step, each averaged over at most `_MAX_LOSS_POINTS` consecutive segments."""
    axes = _create_square_axes(translator("Step"), title, use_unit_range=False)
    for name, curve in curves.items():
        segments = np.array_split(np.array(list(curve.items())), min(len(curve), _MAX_LOSS_POINTS))
        axes.plot(*np.array([segment.mean(axis=0) for segment in segments]).T, label=escape_label(name))
    axes.set_ylim(0)
    return _render_axes(axes)


def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def escape_label(text: str) -> str:
    """Escape `text` for Matplotlib, where `$` starts math text and a leading `_` hides a legend entry."""
    return "\N{ZERO WIDTH SPACE}" + text.replace("$", r"\$")


def _create_square_axes(x_label: str, y_label: str, *, use_unit_range: bool) -> Axes:
    axes = Figure(figsize=(4.2, 4.6), dpi=150, layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    if use_unit_range:
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.06))
    return axes


def _render_axes(axes: Axes) -> bytes:
    assert isinstance(axes.figure, Figure)
    if 0 < len(axes.lines) <= _MAX_LEGEND_ENTRIES:
        axes.figure.legend(loc="outside lower center", ncols=1 + (len(axes.lines) > 3), frameon=False, fontsize=9)
    return to_png(axes.figure)
