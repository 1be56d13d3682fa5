"""The lines that all commands print."""

from vbd.runtime.progress import log_status, sanitize_for_terminal
from vbd.runtime.summary import Summary

_MAX_LISTED_ENTRIES = 10


def print_error(error: Exception) -> None:
    log_status(f"vbd: {error}")


def print_footer(summary: Summary) -> int:
    """Print the notes, skipped inputs and output directory. Return 3 if inputs were skipped, else 0."""
    for title, entries in (("Note", summary.notes), ("Skipped", summary.skipped)):
        for entry in entries[:_MAX_LISTED_ENTRIES]:
            print_line(f"{title}: {entry}")
        if len(entries) > _MAX_LISTED_ENTRIES:
            print_line(f"{title}: {len(entries) - _MAX_LISTED_ENTRIES} more, in summary.json")
    print_line(f"Results ({summary.status}): {summary.out}")
    return 3 if summary.skipped else 0


def print_line(text: str) -> None:
    print(sanitize_for_terminal(text))
