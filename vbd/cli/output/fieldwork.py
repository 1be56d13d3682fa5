"""The printed results of the drone commands that write visit lists."""

from vbd.cli.output.terminal import print_footer, print_line
from vbd.runtime.summary import Summary


def print_drone_scan(summary: Summary) -> int:
    print_line(f"Found {format_site_counts(summary)} in {summary.metrics['frames_examined']} examined frames")
    return print_footer(summary)


def print_review(summary: Summary) -> int:
    """Return 0: the skipped inputs in `summary` are those of the scan."""
    print_line(
        "Applied {verdicts} verdicts, with {added} added sites, and {outcomes} outcomes".format(
            **summary.metrics["review"]
        )
    )
    print_line(
        "{site} sites: {visited} visited, {pending} pending, {larvae} with larvae, {treated} treated, "
        "{removed} removed; {rejected} more were rejected".format(**summary.metrics["campaign"])
    )
    print_footer(summary)
    return 0


def print_changes(summary: Summary) -> int:
    counts = dict(summary.metrics)
    offset_m = counts.pop("offset_m")
    print_line("; ".join(f"{change.replace('_', ' ')}: {count}" for change, count in counts.items()).capitalize())
    if counts["remains"]:
        print_line(f"The surveys' positions were {offset_m} m apart")
    return print_footer(summary)


def format_site_counts(summary: Summary) -> str:
    counts = {name: row["count"] for name, row in summary.metrics["site"].items()}
    return f"{sum(counts.values())} sites ({', '.join(f'{name}: {count}' for name, count in counts.items())})"
