"""The evaluation plots of a satellite model."""

from collections.abc import Callable, Mapping

from vbd.report import plots
from vbd.report.translations import ENGLISH, Translator
from vbd.satellite.evaluation.metrics import Predictions

PublishCallback = Callable[[str, bytes], None]


def draw_evaluation_plots(
    predictions: Predictions, baselines: Mapping[str, Predictions], translator: Translator = ENGLISH
) -> dict[str, bytes]:
    """Return PNG images by file name. The precision-recall plot requires a fold with both classes."""
    images = {}
    if predictions.rank_within_folds().two_class_folds:
        curves = {}
        for name, series in {translator("Model"): predictions, **baselines}.items():
            curve = series.rank_within_folds().compute_precision_recall()
            label = f"{name}: AUPRC {translator.format_number(curve.area, 2)}"
            curves[label] = plots.Curve(curve.recall, curve.precision)
        images["precision_recall.png"] = plots.plot_precision_recall(curves, translator, curve.prevalence)
    images["calibration.png"] = plots.plot_calibration(predictions.is_present, predictions.probability, translator)
    return images


def publish_plots(publish: PublishCallback, images: Mapping[str, bytes]) -> None:
    for name, image in images.items():
        publish(name, image)
