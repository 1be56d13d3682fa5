"""Compare a generated flight over the Campinas test tanks with one that lacks some, and with a shorter one.

The later flights have another seed, and their GPS is off by a further 4 m. The model is that of site_accuracy.
"""

import json
import subprocess
import sys

import numpy as np
import pandas as pd

from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary
from benchmarks.site_accuracy import prepare_model, run_scan
from vbd.drone.evaluation.metrics import match_positions

SHIFT_DEG = 0.00004
FLIGHTS = {
    "first": "",
    "without": f"--seed 5 --lon {-47.06 + SHIFT_DEG} --without 2 9 13 20 27 31 36 41",
    "shorter": f"--seed 6 --lon {-47.06 + SHIFT_DEG} --count 21",
}


def scan_flight(args, name):
    """Return the flight's scan directory, and its true tank positions without the GPS offset."""
    video = args.out / "flights/again" / f"{name}.mp4"
    truth = video.with_suffix(".truth.geojson")
    if not truth.exists():
        options = f"--split test --width 1280 {FLIGHTS[name]}".split()
        subprocess.run(
            [sys.executable, args.shared / "tools/render_flight.py", video.with_suffix(""), *options], check=True
        )
    tanks = np.array([feature["geometry"]["coordinates"] for feature in json.loads(truth.read_text())["features"]])
    return run_scan(args, name, video, prepare_model(args)), tanks - (0 if name == "first" else SHIFT_DEG, 0)


def main(args):
    first_scan, tanks = scan_flight(args, "first")
    sites = pd.read_csv(first_scan / "sites.csv")
    site_indices, tank_indices, _ = match_positions(sites[["lon", "lat"]].to_numpy(), tanks)
    for name in list(FLIGHTS)[1:]:
        later_scan, remaining_tanks = scan_flight(args, name)
        output_directory = args.out / f"changes-{name}"
        seconds = measure_command(
            build_vbd_command("drone", "compare", first_scan, later_scan, "--out", output_directory)
        ).seconds
        changes = pd.read_csv(output_directory / "changes.csv").set_index("id")
        truth = pd.Series("false alarm", sites.id).reindex(changes.index, fill_value="not in the first scan")
        is_remaining = np.isin(tank_indices, match_positions(tanks, remaining_tanks, max_distance_m=0.3)[0])
        truth[sites.id[site_indices]] = np.where(is_remaining, "tank, still there", "tank, left out")
        offset_m = read_summary(output_directory)["metrics"]["offset_m"]
        print(f"{seconds:.0f} s; offset {offset_m} m; {len(remaining_tanks)} of {len(tanks)} tanks")
        print(pd.crosstab(truth.rename(None), changes.change).to_string())


if __name__ == "__main__":
    main(build_parser(__doc__).parse_args())
