"""`vbd demo`: both pipelines on generated data."""

from dataclasses import dataclass

from vbd.io.paths import resolve_path
from vbd.runtime.mlflow_tracking import build_ui_command
from vbd.runtime.output_directory import check_output_directory, write_job_marker
from vbd.workflows.drone import demo as drone_demo
from vbd.workflows.satellite import demo as satellite_demo
from vbd.workflows.settings import DemoSettings


@dataclass(frozen=True)
class DemoResult(drone_demo.DroneDemoResult):
    """The results of both demos, and the command that opens their MLflow runs."""

    satellite: satellite_demo.SatelliteDemoResult
    mlflow_command: str


def run(settings: DemoSettings) -> DemoResult:
    """Run the drone demo in `settings.out`, and the satellite demo in its subdirectory `satellite`."""
    output_directory = resolve_path(settings.out)
    check_output_directory(output_directory, "demo")
    write_job_marker(output_directory, "demo", None)
    drone_result = drone_demo.run(output_directory)
    satellite_result = satellite_demo.run(output_directory / "satellite")
    return DemoResult(**vars(drone_result), satellite=satellite_result, mlflow_command=build_ui_command())
