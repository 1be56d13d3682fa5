"""Scans on Ray, against the same scans under `--executor local`.

Start-up is left out of both: the time runs from the first stored shard to the last.
"""

import shutil

from benchmarks.archives import prepare_full_size_archive, prepare_standard_model
from benchmarks.commands import build_vbd_command, measure_command
from benchmarks.site_accuracy import prepare_flight, prepare_model
from benchmarks.speed.rows import ComparisonRow, Timing

MAX_SLOWDOWN = 1.15


def compare_with_single_process(args):
    scenes = prepare_full_size_archive(args)
    video_arguments = "drone", "scan", prepare_flight(args, "test"), "--model", prepare_model(args)
    map_options = "--area", scenes / "districts.geojson", "--date", "2018-06-01", "--scenes", scenes / "items.json"
    map_options += "--block-km", 60  # The default makes only two shards of this.
    scans = {
        "4K flight": video_arguments,
        "Risk map of one pass": ("satellite", "scan", *map_options, "--model", prepare_standard_model(args)),
    }
    for workload, arguments in scans.items():
        timings = []
        output_directory = args.out / "speed-ray"
        for executor in ("ray", "local"):
            command = build_vbd_command(*arguments, "--executor", executor)
            shutil.rmtree(output_directory, ignore_errors=True)
            peak_gb = measure_command(list(map(str, [*command, "--out", output_directory]))).peak_gb
            modification_times = [path.stat().st_mtime for path in (output_directory / "work/scanning").iterdir()]
            timings.append(Timing(max(modification_times) - min(modification_times), peak_gb))
        yield ComparisonRow(
            f"{workload}, start-up aside", "One process without Ray", *timings, round(1 / MAX_SLOWDOWN, 2)
        )
