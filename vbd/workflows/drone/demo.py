"""The drone half of `vbd demo`: training, scanning and evaluation on synthetic data."""

import math
import time
from dataclasses import dataclass

import numpy as np
from upath import UPath

from vbd.io.files import write_file
from vbd.runtime.progress import log_status
from vbd.runtime.summary import Summary
from vbd.synthetic import drone_flight, drone_scene
from vbd.synthetic.site_errors import compute_site_errors_m
from vbd.workflows.drone import evaluate, scan, train
from vbd.workflows.drone.settings import DroneEvaluateSettings, ScanSettings, TrainSettings

_SEED_BY_FLIGHT = {"survey": 2, "east": 1, "far-east": 3}


@dataclass(frozen=True)
class DroneDemoResult:
    """Of the scanned scene's `ground_truth_count` objects, `matched_count` have a site of their class within 3 m."""

    training: Summary
    scan: Summary
    evaluation: Summary
    ground_truth_count: int
    matched_count: int
    median_error_m: float


def run(output_directory: UPath) -> DroneDemoResult:
    log_status("Generating three flights over synthetic neighbourhoods. None of this data is real.")
    scenes = {name: drone_scene.build_scene(seed, row_count=5) for name, seed in _SEED_BY_FLIGHT.items()}
    for index, (name, scene) in enumerate(scenes.items()):
        if not (output_directory / "data" / f"{name}.xml").exists():
            route = drone_flight.plan_survey_route(scene)
            for file, data in drone_flight.build_flight_files(name, scene, route, east_m=1000 * index).items():
                write_file(output_directory / "data" / file, data)

    log_status(
        "Cross-validating a small detector on two flights, and tuning it. Shapes this plain need no pretraining."
    )
    survey_path, *training_paths = (str(output_directory / "data" / f"{name}.mp4") for name in scenes)
    train_settings = TrainSettings(
        data=training_paths, cv="video", out=str(output_directory / "train"), recipe="compact", weights="random",
        name="vbd-demo", steps=160, crop_px=64, batch_size=4, learning_rate=1e-3, frame_step=24,
    )  # fmt: skip
    training = train.run(train_settings, time.perf_counter())
    log_status("Scanning the third flight, and scoring the scan.")
    zones_path = output_directory / "data" / "blocks.geojson"
    if not zones_path.exists():
        write_file(zones_path, drone_flight.build_blocks_geojson(scenes["survey"]))
    scan_settings = ScanSettings(
        inputs=[survey_path], model=training.out, zones=str(zones_path), out=str(output_directory / "scan")
    )
    scan_summary = scan.run(scan_settings, time.perf_counter())
    evaluate_settings = DroneEvaluateSettings(
        scan=scan_summary.out, truth=[str(output_directory / "data")], out=str(output_directory / "evaluation")
    )
    evaluation = evaluate.run(evaluate_settings, time.perf_counter())
    errors_m = compute_site_errors_m(output_directory / "scan" / "sites.geojson", scenes["survey"])
    median_error_m = float(np.median(errors_m)) if errors_m else math.nan
    return DroneDemoResult(
        training, scan_summary, evaluation, len(scenes["survey"].objects), len(errors_m), median_error_m
    )
