"""Time short commands against the import of their libraries, and check that both executors give the same files.

Each time is the median of --repeats rounds, in which the commands alternate.
"""

import shutil
import statistics
import sys
from collections import defaultdict
from itertools import takewhile
from pathlib import Path

import av

from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary
from benchmarks.site_accuracy import prepare_flight, prepare_model

BASELINE = "Importing av, cv2, mlflow and torchvision"
CLIP_SECONDS = 10
DRONE_FILES = ("sites.geojson", "sites.csv", "coverage.geojson")
MAP_FILES = ("*/risk.tif", "*/zones.csv")


def write_clip(video, path):
    """Copy the first `CLIP_SECONDS` of `video` to `path`, with its log."""
    with av.open(video) as source, av.open(path, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in takewhile(lambda packet: packet.dts * packet.time_base < CLIP_SECONDS, source.demux(video=0)):
            packet.stream = stream
            target.mux(packet)
    shutil.copy(video.with_suffix(".srt"), path.with_suffix(".srt"))
    return path


def time_commands(scan_command, video_4k, output_directory, repeat_count):
    commands = {
        BASELINE: [sys.executable, "-c", "import av, cv2, mlflow, torchvision"],
        f"A scan of {CLIP_SECONDS} s at 720p": [*scan_command, "--out", str(output_directory)],
        "Its rescan with another τ": [*scan_command, "--out", str(output_directory), "--tau", "0.6"],
        "`vbd inspect` of a 4K flight and its log": build_vbd_command("inspect", video_4k),
    }
    seconds = defaultdict(list)
    for _ in range(repeat_count):
        shutil.rmtree(output_directory, ignore_errors=True)
        for name, command in commands.items():
            seconds[name].append(measure_command(command).seconds)
    return {name: statistics.median(values) for name, values in seconds.items()}


def build_demo_map_command(demo_directory):
    """Return the command that maps the satellite data of `vbd demo` with its model, in several shards."""
    data_directory = demo_directory / "satellite/data"
    districts_path = data_directory / "districts.geojson"
    inputs = ["--area", districts_path, "--zones", districts_path, "--scenes", data_directory / "scenes"]
    options = ["--date", "latest", "--model", demo_directory / "satellite/train", "--block-km", 10]
    return build_vbd_command("satellite", "scan", *inputs, *options)


def check_executors(scan_command, output_directory, file_patterns):
    """Scan with each executor, then finish that scan with the other after removing one shard.

    Prints how many distinct versions of the files result. Each of `file_patterns` must match exactly one file.
    """
    contents = set()
    for first, second in (("ray", "local"), ("local", "ray")):
        shutil.rmtree(output_directory, ignore_errors=True)
        for executor in (first, second):
            measure_command([*scan_command, "--executor", executor, "--out", str(output_directory)])
            contents.add(tuple(_read_single_match(output_directory, pattern) for pattern in file_patterns))
            min((output_directory / "work/scanning").iterdir()).unlink()
        shards = read_summary(output_directory)["shards"]
        print(f"{second} reused {shards['reused']} of {shards['total']} shards after {first}.")
    print(f"The four scans gave {len(contents)} distinct version(s) of {', '.join(file_patterns)}.")


def _read_single_match(directory, pattern):
    (path,) = directory.glob(pattern)
    return path.read_bytes()


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("--model", type=Path, help="a `compact` model; by default, that of benchmarks.site_accuracy")
    parser.add_argument(
        "--demo", type=Path, help="the output of `vbd demo`; also compare the executors on its risk map"
    )
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    clip = write_clip(prepare_flight(args, "v0"), args.out / "clip.mp4")
    scan_command = build_vbd_command("drone", "scan", clip, "--model", args.model or prepare_model(args))
    medians = time_commands(scan_command, prepare_flight(args, "test"), args.out / "startup", args.repeats)
    print("| Command | Time | Ratio to the import |\n|---|---|---|")
    for name, seconds in medians.items():
        print(f"| {name} | {seconds:.1f} s | {seconds / medians[BASELINE]:.2f} |")
    check_executors([*scan_command, "--shard-seconds", "4"], args.out / "startup", DRONE_FILES)
    if args.demo:
        check_executors(build_demo_map_command(args.demo), args.out / "startup-map", MAP_FILES)
