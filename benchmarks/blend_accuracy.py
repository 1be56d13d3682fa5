"""Cross-validate the blend through `vbd`: on two real trap tables, and on a generated archive with a raster."""

import json
import os
import shutil
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from upath import UPath

from benchmarks.archives import prepare_archive
from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary
from tests.helpers.surveillance import generate_temperatures, write_layer
from vbd import workflows
from vbd.satellite.evaluation.ranking import WithinFoldRanking

TRENTINO_COLUMNS = ["--species", "Aedes albopictus", "--column", "date=dt_placement_original"]
TRENTINO_COLUMNS += ["--column", "latitude=y", "--column", "longitude=x"]
TRENTINO_COVARIATES = [
    "ndvi",
    "ndmi",
    "ndwi",
    "ndbi",
    "lst_day",
    "lst_night",
    "acc_rainfall_1week",
    "acc_rainfall_2week",
]
HAWAII_CLIMATE = [name + lag for name in ("precip", "tmean", "tmax", "tmin") for lag in ("", "lag1", "lag2", "lag3")]
ARCHIVE_OPTIONS = ["--km", 24, "--farms", 300, "--dates", 10, "--seed", 5]
SMALL_PATCH_OPTIONS = ["--recipe", "compact", "--window-px", 24, "--bands", "B02,B04,B8A,B11,B12"]
SMALL_NETWORK_OPTIONS = ["--weights", "random", "--epochs", 2, "--batch-size", 8]
FIRST_LAYER_DAY = date(2018, 4, 20)
LAYER_COUNT = 98
MAP_DAY = "2018-07-06"
LATER_DAY = "2018-07-14"


def run_vbd(command, output_directory, *arguments):
    """Run a satellite command and print its cost. It resumes an unfinished run, and replaces a finished one."""
    if (output_directory / "summary.json").exists():
        shutil.rmtree(output_directory)
    start_cpu_s = sum(os.times()[2:4])
    measurement = measure_command(build_vbd_command("satellite", command, *arguments, "--out", output_directory))
    cpu_s = sum(os.times()[2:4]) - start_cpu_s
    cost = f"{measurement.seconds:.0f} s, {cpu_s:.1f} CPU s, {measurement.peak_gb:.1f} GB"
    print(f"  {command} {output_directory.name}: {cost}", flush=True)
    return output_directory


def prepare_dataset(directory, traps, scenes, *options):
    if not (directory / "summary.json").exists():
        arguments = "--traps", traps, "--scenes", scenes, "--out", directory, *options
        measure_command(build_vbd_command("satellite", "extract", *arguments))
    return directory


def format_covariates(values):
    return [argument for value in values for argument in ("--covariate", value)]


def print_scores(directory):
    metrics = read_summary(directory)["metrics"]
    for name, row in {"blend": metrics, **metrics["components"], **metrics["baselines"]}.items():
        print(f"  {name}: ROC AUC {row['roc_auc']:.4f}, AUPRC {row['auprc']:.4f}")
    details = {name: metrics[name] for name in ("has_skill", "weights", "counts", "folds")}
    print(f"  interval {np.round(metrics['intervals']['roc_auc'], 3)}; {json.dumps(details)}", flush=True)


def check_trentino(args, folds):
    dataset = prepare_dataset(args.out / "trentino", args.trentino, "none", *TRENTINO_COLUMNS)
    options = "--folds", folds, *format_covariates(TRENTINO_COVARIATES)
    print_scores(run_vbd("train", args.out / f"trentino-{folds}", dataset, *options))


def check_hawaii(args):
    """Compare with scikit-learn's default forests, on the same folds and on all that the blend reads."""
    dataset = prepare_dataset(args.out / "hawaii", args.shared / "data/satellite/traps/hawaii_culex.csv", "none")
    names = ["trap_type", "elevation", *HAWAII_CLIMATE]
    training = run_vbd("train", args.out / "hawaii-site", dataset, "--folds", "site", *format_covariates(names))
    print_scores(training)
    catches = workflows.open_dataset(dataset)
    held_out = workflows.open_table(training, "held_out")
    is_present = held_out.present.to_numpy(bool)
    for label, columns in (
        ("forest", [*names, "month"]),
        ("forest with position", [*names, "month", "latitude", "longitude"]),
    ):
        features = pd.get_dummies(catches[columns])
        probability, expected = np.zeros((2, len(catches)))
        for _, uses in workflows.open_folds(training).items():
            is_training = uses == "training"
            is_held_out = uses == "held_out"
            classifier = RandomForestClassifier(random_state=0).fit(features[is_training], catches.present[is_training])
            regressor = RandomForestRegressor(max_features="sqrt", random_state=0)
            regressor.fit(features[is_training], catches["count"][is_training])
            probability[is_held_out] = classifier.predict_proba(features[is_held_out])[:, 1]
            expected[is_held_out] = regressor.predict(features[is_held_out])
        roc_auc = WithinFoldRanking(is_present, probability, held_out.fold.to_numpy()).compute_roc_auc()
        print(f"  {label}: ROC AUC {roc_auc:.4f}, {describe_rank_correlation(held_out, expected)}", flush=True)
    print(f"  blend: {describe_rank_correlation(held_out, held_out.expected_count)}")


def describe_rank_correlation(held_out, expected):
    folds = [fold for _, fold in held_out.assign(expected=expected).groupby("fold")]
    correlations = [spearmanr(fold.expected, fold["count"]).statistic for fold in folds]
    within = np.average(correlations, weights=[len(fold) for fold in folds])
    return f"rank correlation {within:.4f} within folds, {spearmanr(expected, held_out['count']).statistic:.4f} pooled"


def prepare_warm_archive(args):
    """Add daily temperatures to an archive of dry land, and keep its catches only after a warm week."""
    archive = prepare_archive(args, "small-scenes", *ARCHIVE_OPTIONS)
    if not (archive / "traps_warm.csv").exists():
        generator = np.random.default_rng(0)
        temperatures = generate_temperatures(generator, LAYER_COUNT, 50)
        for index, layer in enumerate(temperatures):
            write_layer(
                UPath(archive / f"temperature/{FIRST_LAYER_DAY + timedelta(index)}.tif"), layer, 11.5, 43.7, 0.02
            )
        traps = pd.read_csv(archive / "traps.csv")
        days = (pd.to_datetime(traps.date) - pd.Timestamp(FIRST_LAYER_DAY)).dt.days
        rows, columns = (np.array([43.7 - traps.latitude, traps.longitude - 11.5]) / 0.02).astype(int)
        warmth = np.mean([temperatures[days - lag, rows, columns] for lag in range(1, 8)], axis=0)
        is_warm = generator.random(len(traps)) < expit(3 * (warmth - np.median(warmth)))
        traps.assign(count=traps["count"] * is_warm).to_csv(archive / "traps_warm.csv", index=False)
    return archive


def check_archive(args, name, *fold_options):
    archive = prepare_warm_archive(args)
    if name == "coin" and (args.out / "warm").exists() and not (args.out / name).exists():
        shutil.copytree(
            args.out / "warm", args.out / name
        )  # Both tables have the same visits, and so the same patches.
        (args.out / name / "summary.json").unlink()
    dataset = prepare_dataset(
        args.out / name, archive / f"traps_{name}.csv", archive / "items.json", *SMALL_PATCH_OPTIONS
    )
    options = "--covariate", f"temperature={archive / 'temperature'}", *SMALL_NETWORK_OPTIONS, *fold_options
    print_scores(run_vbd("train", args.out / f"{name}-model", dataset, *options))


def check_map(args):
    """Compare the map of the `warm` model with `predict`, and its time with that of the same network alone."""
    archive = prepare_warm_archive(args)
    model = args.out / "warm-model/model"
    network = shutil.copytree(model, args.out / "warm-network", dirs_exist_ok=True)
    card = json.loads((network / "card.json").read_text())
    (network / "card.json").write_text(json.dumps({key: value for key, value in card.items() if key != "blend"}))
    scenes = "--scenes", archive / "items.json"
    area = "--area", archive / "districts.geojson", "--date", MAP_DAY
    inputs = (
        "--model",
        model,
        "--covariate",
        f"temperature={archive / 'temperature'}",
        "--traps",
        archive / "traps_warm.csv",
    )
    run_vbd("scan", args.out / "network-map", *area, *scenes, "--model", network)
    cells = workflows.open_map(run_vbd("scan", args.out / "warm-map", *area, *scenes, *inputs))
    sample = cells.sample(200, random_state=0).reset_index(drop=True)
    sample[["latitude", "longitude", "date"]].to_csv(args.out / "cells.csv", index=False)
    points = run_vbd("predict", args.out / "warm-points", "--sites", args.out / "cells.csv", *scenes, *inputs)
    difference = abs(workflows.open_table(points, "predictions").probability - sample.probability).max(skipna=False)
    print(f"  {len(cells)} cells; predict differs from the map by at most {difference:.6f} at 200 of them")


def check_future(args):
    """Predict with the `warm` model before and after changing every catch and layer from the prediction's date on."""
    archive = prepare_warm_archive(args)
    changed = args.out / "changed-future"
    shutil.copytree(archive / "temperature", changed / "temperature", dirs_exist_ok=True)
    for path in (changed / "temperature").iterdir():
        if path.stem >= MAP_DAY:
            write_layer(UPath(path), np.full((50, 50), 12), 11.5, 43.7, 0.02)
    traps = pd.read_csv(archive / "traps_warm.csv")
    traps.assign(count=traps["count"].mask(traps.date >= MAP_DAY, 99)).to_csv(changed / "traps_warm.csv", index=False)
    sites = traps.drop_duplicates("site")[["latitude", "longitude"]][:50]
    pd.concat([sites.assign(date=MAP_DAY), sites.assign(date=LATER_DAY)]).to_csv(changed / "sites.csv", index=False)
    probabilities = []
    for directory in (archive, changed):
        options = "--covariate", f"temperature={directory / 'temperature'}", "--traps", directory / "traps_warm.csv"
        options += "--model", args.out / "warm-model", "--scenes", archive / "items.json"
        points = run_vbd("predict", args.out / f"{directory.name}-points", "--sites", changed / "sites.csv", *options)
        probabilities.append(workflows.open_table(points, "predictions").set_index("date").probability)
    print("  largest change, by date:", abs(probabilities[0] - probabilities[1]).groupby("date").max().to_dict())


def check_size(args):
    """Train on a year of weekly catches at 2,000 sites, with ten directories of daily rasters."""
    directory = args.out / "large-inputs"
    if not (directory / "traps.csv").exists():
        generator = np.random.default_rng(0)
        rows, columns = generator.uniform(0, 100, (2, 2000))
        site, week = np.divmod(np.arange(100_000), 50)
        day = 56 + 7 * week + site % 7
        logits = generator.normal(-1, 1, 2000)[site]
        for number in range(10):
            values = generate_temperatures(generator, 413, 100)
            logits += (values[day - 3 - 5 * number, rows[site].astype(int), columns[site].astype(int)] - 18) / (
                number + 2
            )
            for index, layer in enumerate(values):
                write_layer(UPath(directory / f"r{number}/{FIRST_LAYER_DAY + timedelta(index)}.tif"), layer)
        table = {"site": site, "latitude": 44 - rows[site] / 20, "longitude": 11 + columns[site] / 20}
        table |= {"date": np.datetime64(FIRST_LAYER_DAY) + day, "count": generator.poisson(np.exp(logits.clip(max=6)))}
        pd.DataFrame(table).to_csv(directory / "traps.csv", index=False)
    dataset = prepare_dataset(args.out / "large", directory / "traps.csv", "none")
    covariates = format_covariates(f"r{number}={directory / f'r{number}'}" for number in range(10))
    print_scores(run_vbd("train", args.out / "large-model", dataset, *covariates))


CHECKS = {
    "trentino-site": lambda args: check_trentino(args, "site"),
    "trentino-forward": lambda args: check_trentino(args, "forward"),
    "hawaii": check_hawaii,
    "warm": lambda args: check_archive(args, "warm", "--fold-count", 3),
    "coin": lambda args: check_archive(args, "coin"),
    "map": check_map,
    "future": check_future,
    "size": check_size,
}

if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("--trentino", type=Path, help="IT_trentino_aedes_2011_2024.csv of dsainidis/MAMOTH-Prediction")
    parser.add_argument("--check", choices=CHECKS, action="append", help="by default, all; map and future need warm")
    args = parser.parse_args()
    for check in args.check or CHECKS:
        if check.startswith("trentino") and not args.trentino:
            print(f"{check}: skipped without --trentino")
            continue
        print(f"{check}:", flush=True)
        CHECKS[check](args)
