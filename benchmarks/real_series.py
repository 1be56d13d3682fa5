"""Extract, train and map a season on a real Sentinel-2 series: 23 dates of 2022 over Rondônia, Brazil.

No trap stood there. The catches are model-labelled by a rule on the imagery: a position is positive on a date if dry,
cleared ground covers enough of the 2 km square around it. So the scores test the software, and say nothing of a vector.
"""

import csv
import json
from datetime import date
from pathlib import Path

import numpy as np
import rasterio
from rasterio.warp import transform
from scipy.ndimage import uniform_filter
from sklearn.metrics import roc_auc_score

from benchmarks.archives import extract_and_train
from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary

SITE_COUNT = 150
VISIT_COUNT = 4
NEIGHBORHOOD_PX = 100
MAX_CLEARED_NBR = 0.35
MIN_CLEARED_FRACTION = 0.25


def get_band_path(scenes, band, day):
    return scenes / f"SENTINEL-2_MSI_20LMR_{band}_{day}.tif"


def compute_labels(scenes, day):
    """Return each pixel's label: 1, 0, or NaN where cloud hides a fifth of the square."""
    with (
        rasterio.open(get_band_path(scenes, "B08", day)) as nir,
        rasterio.open(get_band_path(scenes, "B12", day)) as swir,
    ):
        nir_pixels = nir.read(1).astype(float)
        swir_pixels = swir.read(1).astype(float)
    is_valid = (nir_pixels > 0) & (swir_pixels > 0)
    is_cleared = (
        is_valid & (swir_pixels > 800) & (nir_pixels - swir_pixels < MAX_CLEARED_NBR * (nir_pixels + swir_pixels))
    )
    valid_fraction, cleared_fraction = (uniform_filter(mask * 1.0, NEIGHBORHOOD_PX) for mask in (is_valid, is_cleared))
    return np.where(valid_fraction > 0.8, cleared_fraction >= MIN_CLEARED_FRACTION * valid_fraction, np.nan)


def write_traps(path, raster, labels_by_day):
    rng = np.random.default_rng(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["site", "latitude", "longitude", "date", "presence"])
        for site, (row, column) in enumerate(rng.integers(50, raster.width - 50, (SITE_COUNT, 2))):
            (lon,), (lat,) = transform(raster.crs, "EPSG:4326", *zip(raster.xy(row, column), strict=True))
            days = [day for day, labels in labels_by_day.items() if np.isfinite(labels[row, column])]
            for day in rng.permutation(days)[:VISIT_COUNT]:
                writer.writerow([f"site {site}", f"{lat:.5f}", f"{lon:.5f}", day, int(labels_by_day[day][row, column])])


def score_map(path, raster, labels):
    """Return the ROC AUC of the map's cells against the rule. It includes the cells around training sites."""
    with rasterio.open(path) as cog:
        probability = cog.read(1)
        rows, columns = np.nonzero(np.isfinite(probability))
        expected = labels[rasterio.transform.rowcol(raster.transform, *cog.xy(rows, columns))]
    is_known = np.isfinite(expected)
    return roc_auc_score(expected[is_known], probability[rows, columns][is_known]) if is_known.any() else np.nan


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("scenes", type=Path, help="inst/extdata/Rondonia-20LMR of e-sensing/sitsdata")
    parser.add_argument("--recipe", choices=["compact", "standard"], default="compact")
    args = parser.parse_args()
    output_directory = args.out / f"real-series-{args.recipe}"
    output_directory.mkdir(parents=True, exist_ok=True)
    days = sorted(date.fromisoformat(path.stem[-10:]) for path in args.scenes.glob("*_B04_*.tif"))
    labels_by_day = {day: compute_labels(args.scenes, day) for day in days}
    with rasterio.open(get_band_path(args.scenes, "B04", days[0])) as raster:
        write_traps(output_directory / "traps.csv", raster, labels_by_day)
    runs = extract_and_train(
        output_directory, output_directory / "traps.csv", args.scenes, ["--recipe", args.recipe, "--level", "L2A"]
    )
    area = f"{','.join(f'{bound:.0f}' for bound in raster.bounds)}@{raster.crs}"
    season = (
        "--date",
        f"{days[0]}/{days[-1]}",
        "--step-days",
        16,
        "--scenes",
        args.scenes,
        "--model",
        output_directory / "model",
    )
    runs.append(
        measure_command(
            build_vbd_command("satellite", "scan", "--area", area, *season, "--out", output_directory / "maps")
        )
    )

    scores = read_summary(output_directory / "model")["metrics"]
    print("Dataset:", read_summary(output_directory / "dataset")["metrics"])
    print(f"Held-out ROC AUC {scores['roc_auc']:.3f}, interval {scores['intervals']['roc_auc']}")
    print(f"Place and season: {scores['baselines']['place_and_season']['roc_auc']:.3f}")
    for path in sorted(output_directory.glob("maps/*/risk.tif")):
        day = date.fromisoformat(path.parent.name)
        print(f"{day}: ROC AUC against the rule {score_map(path, raster, labels_by_day[day]):.3f}")
    for entry in read_summary(output_directory / "maps")["skipped"]:
        print("{input}: {reason}".format_map(entry))
    print("latest.json:", json.loads((output_directory / "maps/latest.json").read_text()))
    print("Extract, train and scan:", ", ".join(f"{run.seconds:.0f} s in {run.peak_gb:.1f} GB" for run in runs))
