"""The printed results of training, tuning, evaluating and calibrating for drones."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from vbd.cli.output.terminal import print_footer, print_line
from vbd.runtime.summary import Summary


def print_drone_training(summary: Summary) -> int:
    """Print the metrics, the tuned thresholds and the model's URI."""
    is_test = "test" in summary.metrics or "held_out" not in summary.metrics
    print_metrics_by_level("On the test data" if is_test else "On held-out data", summary.metrics)
    thresholds_by_level = summary.metrics["thresholds"]
    scan_thresholds = ChainMap(*(thresholds_by_level.get(level, {}) for level in ("site", "tube", "frame")))
    for class_name, thresholds in scan_thresholds.items():
        consistency = f" and μ {thresholds['mu']:g}" if "mu" in thresholds else ""
        print_line(f"Scans take {class_name} at τ {thresholds['tau']:g}{consistency}")
    print_line(f"Registered as {summary.model}")
    return print_footer(summary)


def print_finetuning(summary: Summary) -> int:
    """Print both models' metrics on held-out verdicts, and which one was registered."""
    held_out = summary.metrics["held_out"]
    for title, name in (("Old model", "old"), ("Old model, recalibrated", "recalibrated"), ("New model", "new")):
        print_line("{}: AP {ap:.3f}, F1 {f1:.3f} on held-out verdicts".format(title, **held_out[name]))
    model = "new model" if summary.metrics["is_improved"] else "old weights, recalibrated,"
    print_line(f"Registered the {model} as {summary.model}")
    return print_footer(summary)


def print_drone_evaluation(summary: Summary) -> int:
    print_metrics_by_level("Against the truth", summary.metrics)
    return print_footer(summary)


def print_calibration(result: Mapping[str, Any]) -> int:
    print_line(f"Focal length: {result['camera_matrix'][0][0]:.1f} ± {result['focal_error_px']:.1f} px")
    board = "{}x{}".format(*result["board"])
    print_line(f"Reprojection error: {result['rms_px']:.2f} px, over {result['views']} views of {board} corners")
    for note in result["notes"]:
        print_line(f"Note: {note}")
    return 0


def print_metrics_by_level(title: str, metrics: Mapping[str, Any]) -> None:
    rows = [
        (name, level, class_metrics)
        for level in ("frame", "mosaic", "tube", "site")
        for name, class_metrics in metrics.get(level, {}).items()
    ]
    width = max(len(text) for text in (title, *(f"{name}, {level}" for name, level, _ in rows)))
    if rows:
        print_line(f"{title:{width}}   AP50     TP     FP     FN  precision  recall     F1")
    for name, level, class_metrics in sorted(rows, key=lambda row: row[0]):
        numbers = "{ap50:6.3f} {tp:6} {fp:6} {fn:6} {precision:10.3f} {recall:7.3f} {f1:6.3f}".format_map(class_metrics)
        print_line(f"{f'{name}, {level}':{width}} {numbers}")
