"""Run whole commands, as a user would, and measure them."""

import argparse
import json
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_gb: float


def build_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="directory with data/ and tools/")
    parser.add_argument(
        "--out", type=Path, default=Path("out/benchmarks"), help="directory for generated data and results"
    )
    return parser


def build_vbd_command(*arguments):
    return [sys.executable, "-m", "vbd", *map(str, arguments)]


def format_flags(settings):
    return [argument for name, value in settings.items() for argument in (f"--{name.replace('_', '-')}", value)]


def measure_command(command):
    """Run `command` and return its wall time and peak memory. Exit if it fails.

    Memory is the sum of its processes' proportional set sizes, so shared pages count once. It is sampled every 4 s.
    """
    start_time = time.perf_counter()
    peak_bytes = 0
    process = psutil.Popen(command, stdout=sys.stderr)
    while True:
        with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            if process.wait(4) not in (0, 3):  # With exit status 3, the summary lists what was skipped.
                sys.exit(f"failed: {' '.join(command)}")
            return Measurement(time.perf_counter() - start_time, peak_bytes / 1e9)
        with suppress(psutil.Error):
            processes = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_full_info().pss for member in processes))


def read_summary(directory):
    return json.loads((directory / "summary.json").read_text())
