"""The `vbd` command. Each subcommand parses its settings, calls one workflow and prints the result."""

import atexit
import gc
import json
import os
import sys
from typing import Annotated

import typer
from pydantic import Field

from vbd import __version__, workflows
from vbd.cli.options import build_command
from vbd.cli.output import drone, fieldwork, general, satellite, terminal
from vbd.errors import VbdError
from vbd.runtime.environment import prepare_environment, raise_gc_threshold

app = typer.Typer(
    help="Maps of disease vectors and their breeding sites.", no_args_is_help=True, pretty_exceptions_enable=False
)
drone_app = typer.Typer(help="From drone video to a map of mosquito breeding sites.", no_args_is_help=True)
satellite_app = typer.Typer(help="From trap catches and Sentinel-2 to a map of a vector.", no_args_is_help=True)
app.add_typer(drone_app, name="drone")
app.add_typer(satellite_app, name="satellite")

app.command("demo")(build_command(workflows.demo, workflows.DemoSettings, general.print_demo))
app.command("register")(build_command(workflows.register, workflows.RegisterSettings, general.print_registration))
drone_app.command("train")(build_command(workflows.drone_train, workflows.TrainSettings, drone.print_drone_training))
drone_app.command("tune")(build_command(workflows.drone_tune, workflows.TuneSettings, drone.print_drone_training))
drone_app.command("scan")(build_command(workflows.drone_scan, workflows.ScanSettings, fieldwork.print_drone_scan))
drone_app.command("review")(build_command(workflows.drone_review, workflows.ReviewSettings, fieldwork.print_review))
drone_app.command("finetune")(
    build_command(workflows.drone_finetune, workflows.FinetuneSettings, drone.print_finetuning)
)
drone_app.command("compare")(
    build_command(workflows.drone_compare, workflows.DroneCompareSettings, fieldwork.print_changes)
)
drone_app.command("evaluate")(
    build_command(workflows.drone_evaluate, workflows.DroneEvaluateSettings, drone.print_drone_evaluation)
)
drone_app.command("calibrate")(
    build_command(workflows.drone_calibrate, workflows.CalibrateSettings, drone.print_calibration)
)
satellite_app.command("extract")(
    build_command(workflows.satellite_extract, workflows.ExtractSettings, satellite.print_extraction)
)
satellite_app.command("train")(
    build_command(workflows.satellite_train, workflows.SatelliteTrainSettings, satellite.print_satellite_training)
)
satellite_app.command("compare")(
    build_command(workflows.satellite_compare, workflows.CompareSettings, satellite.print_model_comparison)
)
satellite_app.command("evaluate")(
    build_command(workflows.satellite_evaluate, workflows.EvaluateSettings, satellite.print_satellite_evaluation)
)
satellite_app.command("predict")(
    build_command(workflows.satellite_predict, workflows.PredictSettings, satellite.print_prediction)
)
satellite_app.command("scan")(
    build_command(workflows.satellite_scan, workflows.MapSettings, satellite.print_satellite_scan)
)


class _InspectOptions(workflows.InspectSettings):
    as_json: bool = Field(False, serialization_alias="json", description="Print the result as JSON.")


def _run_inspect(settings: _InspectOptions) -> str:
    description = workflows.inspect(**settings.model_dump(exclude={"as_json"}))
    return json.dumps(description, indent=2) if settings.as_json else general.format_tree(description)


app.command("inspect", help=workflows.inspect.__doc__)(build_command(_run_inspect, _InspectOptions, general.print_text))


@app.callback(invoke_without_command=True)
def _handle_global_options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print(f"vbd {__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Run the `vbd` command.

    Exits with 0 when complete, 2 for bad input or settings, 3 when inputs were skipped, 130 on Ctrl-C, and else 1.
    """
    prepare_environment()
    raise_gc_threshold()
    atexit.register(gc.freeze)  # Skips the final garbage collection, which is the slowest.
    try:
        app(arguments, prog_name="vbd")
    except (VbdError, OSError) as error:
        if os.environ.get("VBD_DEBUG"):
            raise
        terminal.print_error(error)
        sys.exit(error.exit_code if isinstance(error, VbdError) else 1)
