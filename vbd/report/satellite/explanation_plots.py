"""The plots of a satellite model's importances and response curves."""

import math
from collections.abc import Sequence
from itertools import groupby

from matplotlib.figure import Figure

from vbd.report.plots import escape_label, to_png
from vbd.report.translations import Translator
from vbd.satellite.blending.explanation import SEASON, Importance, ResponseCurve

_MAX_BARS_PER_KIND = 12
_MAX_CURVES = 9
_CURVES_PER_ROW = 3


def draw_explanation_plots(
    importances: Sequence[Importance], curves: Sequence[ResponseCurve], translator: Translator
) -> dict[str, bytes]:
    """Return PNG images by file name. They show the most important inputs; the CSV files have all."""
    ranked = sorted(importances, key=lambda entry: -entry.importance)
    images = {"importance.png": _plot_importances(ranked, translator)}
    if curves:
        names = [entry.name for entry in ranked if entry.kind == "covariate"]
        top_curves = sorted(curves, key=lambda curve: names.index(curve.name))[:_MAX_CURVES]
        images["response_curves.png"] = _plot_response_curves(top_curves, translator)
    return images


def translate_input_name(name: str, translator: Translator) -> str:
    """Translate the name of a component or a built-in input. The user's own names stay as they are."""
    return {
        "imagery": translator("imagery"),
        "covariates": translator("covariates"),
        "recent_catches": translator("recent catches"),
        "band_means": translator("band means"),
        "position": translator("Position").lower(),
        SEASON: translator("day of the year"),
    }.get(name, name)


def _plot_importances(ranked: Sequence[Importance], translator: Translator) -> bytes:
    titles = {
        "component": translator("Components"),
        "covariate": translator("covariates").capitalize(),
        "lag": translator("Lags"),
        "band": translator("Bands"),
    }
    by_kind = groupby(sorted(ranked, key=lambda entry: list(titles).index(entry.kind)), lambda entry: entry.kind)
    panels = {kind: list(entries)[:_MAX_BARS_PER_KIND] for kind, entries in by_kind}
    heights = [len(entries) for entries in panels.values()]
    figure = Figure(figsize=(9, 0.24 * sum(heights) + 0.7 * len(panels) + 0.4), layout="constrained")
    all_axes = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (kind, entries) in zip(all_axes, panels.items(), strict=True):
        labels = [escape_label(translate_input_name(entry.name, translator)) for entry in entries]
        axes.barh(range(len(entries)), [entry.importance for entry in entries], tick_label=labels)
        axes.set_title(titles[kind], loc="left")
        axes.set_xlim(0)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    all_axes[-1].set_xlabel(translator("Mean change in log odds when the input is shuffled"))
    return to_png(figure)


def _plot_response_curves(curves: Sequence[ResponseCurve], translator: Translator) -> bytes:
    row_count = math.ceil(len(curves) / _CURVES_PER_ROW)
    figure = Figure(figsize=(9, 2.6 * row_count), layout="constrained")
    for number, curve in enumerate(curves, 1):
        axes = figure.add_subplot(row_count, _CURVES_PER_ROW, number, ylim=(0, 1))
        axes.plot(curve.values, curve.probabilities, marker=".")
        axes.set_xlabel(escape_label(translate_input_name(curve.name, translator)))
        axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel(translator("Probability"), fontsize="medium")
    return to_png(figure)
