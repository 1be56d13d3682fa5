"""Progress on standard error: bars on a terminal, plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from vbd.redaction import redact

_LOG_INTERVAL_S = 15.0


class _StderrHandler(logging.Handler):
    """Prints each record as one sanitized line. It follows `sys.stderr`, which a progress bar replaces."""

    def emit(self, record: logging.LogRecord) -> None:
        print(sanitize_for_terminal(record.getMessage()), file=sys.stderr, flush=True)


_logger = logging.getLogger("vbd.status")
_logger.addHandler(_StderrHandler())
_logger.setLevel(_logger.level or logging.INFO)
_logger.propagate = False


def log_status(message: str) -> None:
    """Log `message` to the logger `vbd.status`, which prints it on standard error unless it is configured otherwise."""
    _logger.info(message)


def sanitize_for_terminal(text: str) -> str:
    """Redact secrets, and replace control characters, which a file name may contain, with spaces."""
    return "".join(character if character.isprintable() else " " for character in redact(text))


@contextmanager
def track_progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that reports the completed count, out of `total`."""
    if not sys.stderr.isatty():
        yield _ProgressLogger(title, total)
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), speed_estimate_period=600) as bar:
        task = bar.add_task(title, total=total)
        yield lambda completed_count: bar.update(task, completed=completed_count)


class _ProgressLogger:
    """Logs the first and last count, and otherwise at most one line every `_LOG_INTERVAL_S`."""

    def __init__(self, title: str, total: int) -> None:
        self.title = title
        self.total = total
        self.first_update: tuple[float, int] | None = None
        self.last_log_time = 0.0
        self.last_logged_count = -1

    def __call__(self, completed_count: int) -> None:
        now = time.monotonic()
        is_throttled = self.first_update and completed_count < self.total and now - self.last_log_time < _LOG_INTERVAL_S
        if completed_count == self.last_logged_count or is_throttled:
            return
        self.first_update = self.first_update or (now, completed_count)
        start_time, initial_count = self.first_update
        estimate = ""
        if initial_count < completed_count < self.total:
            remaining_s = (now - start_time) * (self.total - completed_count) / (completed_count - initial_count)
            estimate = f", about {timedelta(seconds=round(remaining_s))} left"
        log_status(f"{self.title}: {completed_count}/{self.total}{estimate}")
        self.last_log_time = now
        self.last_logged_count = completed_count
