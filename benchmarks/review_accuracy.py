"""Scan São Paulo with the starter model, review its west half, fine-tune, and score the pools of its east half.

`--tiles` is as for `benchmarks.mosaic_accuracy`. The verdicts come from the pool labels, in the order of `review.csv`.
Those labels cannot judge a tank, so a row of another class is skipped unless it lies on a pool.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import shapely
from pyproj import Transformer
from shapely.geometry import shape

from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary
from benchmarks.mosaic_accuracy import CRS, prepare_inputs

MAX_DISTANCE_M = 0.5


def write_verdicts(scan_directory, truth_path, verdict_count):
    pools = shapely.union_all(
        [shape(feature["geometry"]) for feature in json.loads(truth_path.read_text())["features"]]
    )
    rows = pd.read_csv(scan_directory / "review.csv", dtype={"verdict": object})
    points = shapely.points(*Transformer.from_crs("EPSG:4326", CRS, always_xy=True).transform(rows.lon, rows.lat))
    is_pool = shapely.dwithin(pools, points, MAX_DISTANCE_M)
    rows.loc[rows.label == "pool", "verdict"] = "rejected"
    rows.loc[is_pool, "verdict"] = rows.label.map(lambda label: "confirmed" if label == "pool" else "pool")
    rows.loc[rows.verdict.notna().cumsum() > verdict_count, "verdict"] = None
    rows.to_csv(scan_directory / "review.csv", index=False)


def score_east_half(data_directory, output_directory, *options):
    scan_directory = output_directory / "scan"
    truth = ["--truth", data_directory / "pools.geojson", "--out", output_directory / "scores"]
    measure_command(build_vbd_command("drone", "scan", data_directory / "whole.tif", *options, "--out", scan_directory))
    measure_command(build_vbd_command("drone", "evaluate", scan_directory, *truth))
    return read_summary(output_directory / "scores")["metrics"]["site"]["pool"]


def main(args):
    data_directory = args.out / "sao-paulo"
    if not (data_directory / "west").exists():
        prepare_inputs(args.tiles, data_directory)
    print("Starter:", score_east_half(data_directory, args.out / "east-starter"), flush=True)
    west_directory = args.out / "west"
    measure_command(build_vbd_command("drone", "scan", data_directory / "west", "--out", west_directory))
    for verdict_count in args.verdicts:
        directory = args.out / f"verdicts-{verdict_count}"
        shutil.rmtree(directory, ignore_errors=True)
        shutil.copytree(west_directory, directory / "west", ignore=shutil.ignore_patterns("work"))
        write_verdicts(directory / "west", data_directory / "pools.geojson", verdict_count)
        review = measure_command(build_vbd_command("drone", "review", directory / "west"))
        run = measure_command(build_vbd_command("drone", "finetune", directory / "west", "--out", directory / "model"))
        print(f"{verdict_count} verdicts: review {review.seconds:.0f} s, finetune {run.seconds:.0f} s")
        print(read_summary(directory / "model")["metrics"])
        print(score_east_half(data_directory, directory, "--model", directory / "model"), flush=True)


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("--tiles", type=Path, required=True, help="directory with annotations.csv, images/ and masks/")
    parser.add_argument("--verdicts", type=int, nargs="*", default=[50, 100, 200])
    main(parser.parse_args())
