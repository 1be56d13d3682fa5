"""The printed results of `vbd demo`, `vbd register` and `vbd inspect`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from vbd.cli.output.drone import print_metrics_by_level
from vbd.cli.output.fieldwork import format_site_counts
from vbd.cli.output.satellite import print_metrics
from vbd.cli.output.terminal import print_line
from vbd.runtime.progress import sanitize_for_terminal

if TYPE_CHECKING:
    from vbd.workflows.run_demo import DemoResult
    from vbd.workflows.run_register import RegisterResult


def print_demo(result: "DemoResult") -> int:
    print_line("This demo ran on generated data: its scores say nothing about real flights or real vectors.")
    print_line(f"Found {format_site_counts(result.scan)}")
    print_line(
        f"{result.matched_count} of the {result.ground_truth_count} objects in the scene have a site within 3 m; "
        f"the median error is {result.median_error_m:.1f} m"
    )
    print_metrics_by_level("On that flight", result.evaluation.metrics)
    print_line(f"Open {result.scan.out}/report.html. It lies beside sites.geojson and visits.xlsx")
    print_line(f"Model: {result.training.out}, registered as {result.training.model}")
    print_metrics("Vector presence at held-out farms", result.satellite.training.metrics)
    print_line(
        f"Risk map: report.html and risk.tif under {result.satellite.scan.out}, beside zones.csv and new_traps.csv"
    )
    print_line(f"Model: {result.satellite.training.out}, registered as {result.satellite.training.model}")
    print_line(f"Open MLflow with: {result.mlflow_command}")
    return 0


def print_registration(result: "RegisterResult") -> int:
    """Print the new version's URI, and the MLflow calls that point aliases at it."""
    print_line(f"Registered {result.source} as {result.model}")
    for note in result.notes:
        print_line(f"Note: {note}")
    print_line(
        "No alias was moved. To point one at this version, use its page in MLflow, or on the same tracking URI run:"
    )
    for alias in result.source_aliases or ["champion"]:
        print_line(f"  mlflow.MlflowClient().set_registered_model_alias({result.name!r}, {alias!r}, {result.version})")
    return 0


def print_text(text: str) -> int:
    print(text)
    return 0


def format_tree(values: Mapping[str, Any], indent: str = "") -> str:
    """Format the result of `vbd inspect` as indented `key: value` lines."""
    lines = []
    for key, value in values.items():
        if isinstance(value, Mapping):
            lines += [sanitize_for_terminal(f"{indent}{key}:"), format_tree(value, indent + "  ")] if value else []
        elif key == "passes":
            lines += [format_tree({f"pass {number}": entry}, indent) for number, entry in enumerate(value, 1)]
        elif key == "skipped":
            lines += [sanitize_for_terminal(f"{indent}skipped {entry['input']}: {entry['reason']}") for entry in value]
        else:
            lines.append(sanitize_for_terminal(f"{indent}{key}: {'unknown' if value is None else value}"))
    return "\n".join(lines)
