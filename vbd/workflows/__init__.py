"""The Python API: one function per command, each taking that command's settings.

Each function imports its implementation when called, so that importing this package is fast. Importing it changes no
environment variable: those for the libraries are set only while a function runs.
"""

import os
import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

from vbd.runtime.environment import scoped_environment
from vbd.runtime.summary import Summary
from vbd.workflows.drone.fieldwork_settings import DroneCompareSettings, ReviewSettings
from vbd.workflows.drone.settings import (
    CalibrateSettings,
    DroneEvaluateSettings,
    FinetuneSettings,
    ScanSettings,
    TrainSettings,
    TuneSettings,
)
from vbd.workflows.notebook import open_dataset, open_folds, open_map, open_table
from vbd.workflows.satellite.settings import (
    CompareSettings,
    EvaluateSettings,
    ExtractSettings,
    InspectSettings,
    MapSettings,
    PredictSettings,
    SatelliteTrainSettings,
)
from vbd.workflows.settings import DemoSettings, RegisterSettings, Settings

if TYPE_CHECKING:
    from vbd.workflows.run_demo import DemoResult
    from vbd.workflows.run_register import RegisterResult

__all__ = [
    "CalibrateSettings",
    "CompareSettings",
    "DemoSettings",
    "DroneCompareSettings",
    "DroneEvaluateSettings",
    "EvaluateSettings",
    "ExtractSettings",
    "FinetuneSettings",
    "InspectSettings",
    "MapSettings",
    "PredictSettings",
    "RegisterSettings",
    "ReviewSettings",
    "SatelliteTrainSettings",
    "ScanSettings",
    "Summary",
    "TrainSettings",
    "TuneSettings",
    "demo",
    "drone_calibrate",
    "drone_compare",
    "drone_evaluate",
    "drone_finetune",
    "drone_review",
    "drone_scan",
    "drone_train",
    "drone_tune",
    "inspect",
    "open_dataset",
    "open_folds",
    "open_map",
    "open_table",
    "register",
    "satellite_compare",
    "satellite_evaluate",
    "satellite_extract",
    "satellite_predict",
    "satellite_scan",
    "satellite_train",
]


def drone_train(settings: TrainSettings) -> Summary:
    """Cross-validate a detector on labeled images or videos, tune it, and register it in MLflow."""
    return _run_job("drone.train", settings)


def drone_tune(settings: TuneSettings) -> Summary:
    """Tune the detection thresholds again on a training's held-out detections, and register the result."""
    return _run_job("drone.tune", settings)


def drone_scan(settings: ScanSettings) -> Summary:
    """Find breeding sites in videos, photos or orthophotos, and write their map, report and visit list."""
    return _run_job("drone.scan", settings)


def drone_review(settings: ReviewSettings) -> Summary:
    """Apply verdicts and visit outcomes to a scan, and rewrite its lists and report."""
    return _run_job("drone.review", settings)


def drone_finetune(settings: FinetuneSettings) -> Summary:
    """Improve a model with the verdicts on its scans, and register it in MLflow."""
    return _run_job("drone.finetune", settings)


def drone_compare(settings: DroneCompareSettings) -> Summary:
    """Compare two scans of one area, and list which sites are new, remain or are gone."""
    return _run_job("drone.compare", settings)


def drone_evaluate(settings: DroneEvaluateSettings) -> Summary:
    """Evaluate a scan against labels or surveyed sites, and show its worst errors."""
    return _run_job("drone.evaluate", settings)


@scoped_environment()
def drone_calibrate(settings: CalibrateSettings) -> dict[str, Any]:
    """Measure a camera's focal length and distortion from a video of a chessboard."""
    from vbd.workflows.drone.calibrate import run

    return run(settings)


def satellite_extract(settings: ExtractSettings) -> Summary:
    """Store the catches of a trap table as a dataset, with their Sentinel-2 patches."""
    return _run_job("satellite.extract", settings)


def satellite_train(settings: SatelliteTrainSettings) -> Summary:
    """Cross-validate a model on a dataset, train it on every catch, and register it in MLflow."""
    return _run_job("satellite.train", settings)


def satellite_compare(settings: CompareSettings) -> Summary:
    """Cross-validate several inputs, heads and initial weights on the same folds."""
    return _run_job("satellite.compare", settings)


def satellite_evaluate(settings: EvaluateSettings) -> Summary:
    """Evaluate a model on another dataset."""
    return _run_job("satellite.evaluate", settings)


def satellite_predict(settings: PredictSettings) -> Summary:
    """Predict the vector's probability for each position and date in a table."""
    return _run_job("satellite.predict", settings)


def satellite_scan(settings: MapSettings) -> Summary:
    """Map the vector's probability over an area, for a date or a season."""
    return _run_job("satellite.scan", settings)


@scoped_environment()
def inspect(path: str, **settings: Any) -> dict[str, Any]:
    """Show the format and contents that vbd detects in an input, dataset or model."""
    from vbd.workflows.run_inspect import run

    return run(InspectSettings.parse({"path": path, **settings}))


@scoped_environment()
def register(settings: RegisterSettings) -> "RegisterResult":
    """Add an MLflow registry version with a model's weights and card, and the current serving code."""
    from vbd.workflows.run_register import run

    return run(settings)


@scoped_environment()
def demo(settings: DemoSettings) -> "DemoResult":
    """Train and scan with both pipelines, on small generated flights, scenes and catches."""
    from vbd.workflows.run_demo import run

    return run(settings)


@scoped_environment()
def _run_job(module_name: str, settings: Settings) -> Summary:
    start_time = time.perf_counter()  # The job's time includes its imports.
    from vbd.workflows.preloading import preload_worker

    tracking_uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    if tracking_uri.startswith("http") and not getattr(settings, "dry_run", False):
        from vbd.runtime.mlflow_tracking import require_server

        require_server(tracking_uri)  # Before planning, which may take minutes.
    preload_worker(module_name, settings)
    summary: Summary = import_module(f"{__name__}.{module_name}").run(settings, start_time)
    return summary
