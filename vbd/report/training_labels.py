"""Translated names of the models, levels and metrics in training reports."""

from vbd.report.sections import Column
from vbd.report.translations import Translator


def translate_model_name(name: str, translator: Translator) -> str:
    """Translate the model name of a row of `scores.csv`."""
    if name.startswith("fold "):
        return translator("fold {number}", number=name.removeprefix("fold "))
    return {
        "mean": translator("mean"),
        "std": translator("standard deviation"),
        "all": translator("all folds"),
        "model": translator("all folds"),
        "final": translator("final model"),
        "place_and_season": translator("place and season"),
        "random": translator("chance"),
        "fold_mean": translator("mean"),
        "fold_std": translator("standard deviation"),
    }[name]


def translate_level(level: str, translator: Translator) -> str:
    return {
        "frame": translator("frame"),
        "mosaic": translator("mosaic"),
        "tube": translator("tube"),
        "site": translator("site"),
    }[level]


def translate_error_kind(error_kind: str, translator: Translator) -> str:
    return translator("Miss") if error_kind == "miss" else translator("False alarm")


def build_metric_columns(translator: Translator) -> list[Column]:
    """Return the metric columns that both pipelines report."""
    return [
        Column("precision", translator("Precision"), "number", "minor", digits=3),
        Column("recall", translator("Recall"), "number", "minor", digits=3),
        Column("f1", "F1", "number", digits=3),
    ]
