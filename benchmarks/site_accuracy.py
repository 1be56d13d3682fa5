"""Cross-validate and tune on four flights over the Campinas training tanks, and scan one over the test tanks.

With --every-frame, also tune for and scan every frame, to see what examining few frames loses.
"""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd

from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary
from vbd.drone.evaluation.metrics import compute_detection_metrics, match_positions

LOGS = ("srt", "litchi", "srt-phantom")
TRAINING_FLIGHT_OPTIONS = {
    f"v{index}": f"--split train --first {26 * index} --count 26 "
    f"--lon -47.0{index + 1} --seed {index + 1} --bearing {25 + 70 * index}"
    for index in range(4)
}


def prepare_flight(args, name, log="srt"):
    """Return a rendered video with a log of format `log`. Logs other than SRT come from a small rendering of it."""
    video = args.out / "flights" / log / f"{name}.mp4"
    if not video.with_suffix(".truth.geojson").exists():
        width = 320 if log != "srt" else 3840 if name == "test" else 1280
        options = f"{TRAINING_FLIGHT_OPTIONS.get(name, '--split test')} --width {width} --log {log}".split()
        subprocess.run(
            [sys.executable, args.shared / "tools/render_flight.py", video.with_suffix(""), *options], check=True
        )
        if log != "srt":
            video.unlink()
            video.symlink_to(prepare_flight(args, name).resolve())
    return video


def prepare_model(args, *options):
    """Return the tuned model's directory, training on first use. With `options`, it reuses the default's networks."""
    output_directory = args.out / "".join(["tuned", *options])
    if not (output_directory / "summary.json").exists():
        if options and not output_directory.exists():
            shutil.copytree(prepare_model(args), output_directory, ignore=shutil.ignore_patterns("summary.json"))
        flights = [prepare_flight(args, name) for name in TRAINING_FLIGHT_OPTIONS]
        measure_command(
            build_vbd_command("drone", "train", *flights, "--recipe", "compact", *options, "--out", output_directory)
        )
    return output_directory


def read_features(path):
    return json.loads(path.read_text())["features"]


def read_positions(path):
    return np.array([feature["geometry"]["coordinates"] for feature in read_features(path)])


def evaluate_scan(scan, video):
    sites = pd.DataFrame(
        [feature["properties"] for feature in read_features(scan / "sites.geojson")], columns=["lon", "lat", "error_m"]
    )
    truth = read_positions(video.with_suffix(".truth.geojson"))
    positions = sites[["lon", "lat"]].to_numpy(float)
    indices, _, errors_m = match_positions(positions, truth)
    # Matching within 3 m caps the errors, so they are also given for a match that is wide enough not to.
    wide_indices, _, wide_errors_m = match_positions(positions, truth, max_distance_m=10)
    return compute_detection_metrics(len(indices), len(sites), len(truth)) | {
        "median_m": np.median(errors_m),
        "in_radius": np.mean(errors_m <= sites.error_m[indices]),
        "median_m_at_10": np.median(wide_errors_m),
        "in_radius_at_10": np.mean(wide_errors_m <= sites.error_m[wide_indices]),
        "radius_m": sites.error_m.median(),
    }


def run_scan(args, name, video, model_directory):
    output_directory = args.out / f"scan-{name}"
    shutil.rmtree(output_directory, ignore_errors=True)
    seconds = measure_command(
        build_vbd_command("drone", "scan", video, "--model", model_directory, "--out", output_directory)
    ).seconds
    print(
        f"\n{name}: {read_summary(output_directory)['metrics']['frames_examined']} frames examined in {seconds:.0f} s"
    )
    return output_directory


def print_level_scores(args, scan_directory, video):
    """Print each level's scores twice: against the sites derived from the tracks and log, and the generator's sites."""
    tables = []
    for name, truth in (("tracks", ".xml"), ("points", ".truth.geojson")):
        output_directory = args.out / f"levels-{scan_directory.name}-{name}"
        measure_command(
            build_vbd_command(
                "drone", "evaluate", scan_directory, "--truth", video.with_suffix(truth), "--out", output_directory
            )
        )
        tables.append(pd.read_csv(output_directory / "scores.csv").assign(truth=name))
    print(pd.concat(tables).round(3).to_string(index=False), flush=True)


def main(args):
    held_out = pd.read_csv(prepare_model(args) / "scores.csv").query("model in ('mean', 'std')")
    print(held_out.dropna(axis=1).round(3).to_string(index=False))
    videos = {log: prepare_flight(args, "test", log) for log in LOGS}
    scans = {log: run_scan(args, log, video, prepare_model(args)) for log, video in videos.items()}
    print(pd.DataFrame({log: evaluate_scan(scans[log], videos[log]) for log in LOGS}).T.round(2).to_string())
    print_level_scores(args, scans["srt"], videos["srt"])
    if args.every_frame:
        print_level_scores(
            args, run_scan(args, "every-frame", videos["srt"], prepare_model(args, "--overlap=1")), videos["srt"]
        )


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("--every-frame", action="store_true")
    main(parser.parse_args())
