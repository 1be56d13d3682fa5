"""Run trained models in bfloat16 and in float32, through `vbd`, and give the differences in probability and F1."""

import numpy as np
import pandas as pd
import rasterio
from upath import UPath

from benchmarks.archives import (
    build_short_training_args,
    prepare_full_size_archive,
    prepare_standard_dataset,
)
from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary
from benchmarks.site_accuracy import evaluate_scan, prepare_flight, prepare_model
from benchmarks.speed.rows import run_vbd
from tests.helpers.datasets import copy_to_next_year
from vbd.drone.evaluation.metrics import match_boxes
from vbd.drone.export.detections_file import read_scan_detections


def run_both_precisions(args, name, *arguments):
    """Run a command in automatic precision and in float32, and return the two output directories."""
    directories = {precision: args.out / f"precision-{name}-{precision}" for precision in ("auto", "float32")}
    for precision, output_directory in directories.items():
        run_vbd(output_directory, *arguments, "--precision", precision)
    return list(directories.values())


def print_row(name, differences, f1=()):
    errors = abs(np.asarray(differences))
    cells = f"{len(errors):,}", *(f"{error:.4f}" for error in np.percentile(errors, [50, 99, 100]))
    print("|", " | ".join([name, *cells, " and ".join(f"{score:.3f}" for score in f1)]), "|", flush=True)


def compare_drone(args):
    """Compare two scans of the test flight, with detections matched by their boxes."""
    video = prepare_flight(args, "test")
    scans = run_both_precisions(args, "flight", "drone", "scan", video, "--model", prepare_model(args))
    reduced, full = (read_scan_detections(UPath(scan))[1][0].boxes for scan in scans)
    match_indices = match_boxes(reduced, full)
    is_matched = match_indices >= 0
    f1 = [evaluate_scan(scan, video)["f1"] for scan in scans]
    reference_scores = full.score[match_indices[is_matched]]
    differences = reduced.score[is_matched] - reference_scores
    print_row("Detections in the 4K flight", differences, f1)
    print_row("Those that score above 0.5", differences[reference_scores > 0.5])
    unmatched_scores = np.append(reduced.score[~is_matched], np.delete(full.score, match_indices[is_matched]))
    best_score = unmatched_scores.max(initial=0)
    print(f"{len(unmatched_scores)} detections are unmatched; the best of them scores {best_score:.3f}")


def compare_satellite(args):
    model_directory = args.out / "speed-cross-validation"
    if not (model_directory / "summary.json").exists():
        measure_command(build_vbd_command(*build_short_training_args(args), "--out", model_directory))
    dataset = copy_to_next_year(prepare_standard_dataset(args), args.out / "standard/next-year")
    evaluations = run_both_precisions(args, "catches", "satellite", "evaluate", dataset, "--model", model_directory)
    probabilities = [pd.read_csv(output_directory / "predictions.csv").probability for output_directory in evaluations]
    print_row(
        "Catches",
        np.subtract(*probabilities),
        [read_summary(output_directory)["metrics"]["f1"] for output_directory in evaluations],
    )

    farm = pd.read_csv(evaluations[0] / "predictions.csv").iloc[0]
    area = ",".join(map(str, np.tile([farm.longitude, farm.latitude], 2) + np.array([-0.2, -0.15, 0.2, 0.15])))
    options = "--area", area, "--date", "latest", "--scenes", prepare_full_size_archive(args) / "items.json"
    maps = []
    for output_directory in run_both_precisions(
        args, "map", "satellite", "scan", *options, "--model", model_directory, "--allow-unskilled"
    ):
        with rasterio.open(next(output_directory.glob("*/risk.tif"))) as raster:
            maps.append(raster.read(1))
    differences = np.subtract(*maps)
    print_row("Cells of a map", differences[np.isfinite(differences)])


if __name__ == "__main__":
    args = build_parser(__doc__).parse_args()
    print("| Probabilities | Count | Median difference | 99th percentile | Largest | F1 |\n|---|---|---|---|---|---|")
    compare_drone(args)
    compare_satellite(args)
