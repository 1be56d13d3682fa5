"""The timings of vbd and a peer, and their row in the table."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchmarks.commands import build_vbd_command, measure_command

TABLE_HEADER = "| Work | Against | vbd | Peer | Ratio | Target | Accuracy |\n|---|---|---|---|---|---|---|"
_PEERS_DIRECTORY = Path(__file__).parents[1] / "peers"


@dataclass(frozen=True)
class Timing:
    """A command's duration and peak memory. `projected` marks a duration extrapolated from a sample."""

    seconds: float
    peak_gb: float | None = None
    projected: bool = False

    def __str__(self):
        marker = "*" if self.projected else ""
        memory = f", {self.peak_gb:.1f} GB" if self.peak_gb else ""
        return f"{self.seconds:,.0f} s{marker}{memory}"


@dataclass(frozen=True)
class ComparisonRow:
    """The ratio and its `target` are the peer's time over vbd's."""

    workload: str
    peer_name: str
    vbd_timing: Timing
    peer_timing: Timing
    target: float | None
    accuracy: str = ""

    def __str__(self):
        ratio = self.peer_timing.seconds / self.vbd_timing.seconds
        ratio_text = f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.2f}"
        target = ""
        if self.target:
            target = f"{self.target:g}, missed" if ratio < self.target else f"{self.target:g}"
        cells = (self.workload, self.peer_name, self.vbd_timing, self.peer_timing, ratio_text, target, self.accuracy)
        return f"| {' | '.join(map(str, cells))} |"


def run_vbd(output_directory, *arguments, keep_output=False):
    """Time a vbd command. `output_directory` is removed first, unless `keep_output` is set."""
    if not keep_output:
        shutil.rmtree(output_directory, ignore_errors=True)
    run = measure_command(build_vbd_command(*arguments, "--out", output_directory))
    return Timing(run.seconds, run.peak_gb)


def run_peer(args, script, **task):
    """Run a script of benchmarks/peers, and return its timing and its result."""
    task_path = args.out / "peer.json"
    task_path.write_text(json.dumps(task | {"whole": args.whole}, default=str))
    run = measure_command([str(args.peer_python), str(_PEERS_DIRECTORY / f"{script}.py"), str(task_path)])
    result = json.loads(task_path.read_text())
    return Timing(run.seconds + result["projected_s"], run.peak_gb, result["projected_s"] > 0), result
