import json
import shutil
from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest
import rasterio
from pyproj import Geod
from sklearn import metrics

from tests.cli.test_app import run_cli
from tests.helpers.scenes import serve_stac
from vbd import workflows
from vbd.errors import InputError
from vbd.satellite.data.dataset import Dataset
from vbd.workflows.satellite.training.fold_evaluation import list_fold_notes
from vbd.workflows.satellite.training.plan import SatelliteTrainingPlan


def list_child_runs(run_id):
    runs = mlflow.search_runs(
        experiment_names=["vbd"], filter_string=f"tags.mlflow.parentRunId = '{run_id}'", output_format="list"
    )
    return sorted(runs, key=lambda run: run.info.run_name)


def test_metrics_match_scikit_learn_on_the_held_out_table_and_exceed_both_baselines(demo, countryside):
    table = pd.read_csv(countryside / "train/held_out.csv")
    actual = demo.satellite.training.metrics
    for name in ("accuracy", "precision", "recall", "f1"):
        assert actual[name] == pytest.approx(getattr(metrics, f"{name}_score")(table.present, table.predicted))
    folds = [fold for _, fold in table.groupby("fold")]
    auprcs = [metrics.average_precision_score(fold.present, fold.probability) for fold in folds]
    assert actual["auprc"] == pytest.approx(np.average(auprcs, weights=[len(fold) for fold in folds]))
    roc_aucs = [metrics.roc_auc_score(fold.present, fold.probability) for fold in folds]
    pair_counts = [fold.present.sum() * (1 - fold.present).sum() for fold in folds]
    assert actual["roc_auc"] == pytest.approx(np.average(roc_aucs, weights=pair_counts))
    assert actual["roc_auc"] > 0.9
    assert max(actual["baselines"][name]["roc_auc"] for name in ("random", "place_and_season")) < 0.7
    assert actual["baselines"]["band_means"]["roc_auc"] > 0.9
    assert actual["roc_auc"] > max(component["roc_auc"] for component in actual["components"].values()) - 0.005
    assert demo.satellite.training.notes[-1].startswith("The imagery improves the model")
    assert len(table) == 160
    assert (table.groupby("site").fold.nunique() == 1).all()


def test_summary_card_report_and_registry_agree_on_skill(demo, countryside):
    summary = demo.satellite.training
    lower, upper = summary.metrics["intervals"]["roc_auc"]
    assert summary.metrics["has_skill"] is True
    assert 0.5 < lower < summary.metrics["roc_auc"] <= upper
    card = json.loads((countryside / "train/model/card.json").read_text())
    assert (card["has_skill"], card["intervals"]) == (True, {"roc_auc": [lower, upper]})
    assert f"{lower:.2f} to {upper:.2f}" in (countryside / "train/report.html").read_text()
    client = mlflow.MlflowClient()
    assert client.get_model_version(*summary.model.split("/")[1:]).tags["vbd.has_skill"] == "true"
    logged_metrics = client.get_run(summary.mlflow_run_id).data.metrics
    assert logged_metrics["has_skill"] == 1
    assert logged_metrics["intervals/roc_auc/lower"] == lower
    assert logged_metrics["intervals/roc_auc/upper"] == upper


def test_mlflow_has_a_parent_run_with_fold_statistics_and_a_child_run_per_fold(demo):
    client = mlflow.MlflowClient()
    run_id = demo.satellite.training.mlflow_run_id
    parent_run = client.get_run(run_id)
    fold_runs = list_child_runs(run_id)
    assert [run.info.run_name for run in fold_runs] == ["fold 1", "fold 2"]
    assert [run.info.status for run in fold_runs] == ["FINISHED", "FINISHED"]
    fold_auprcs = [run.data.metrics["fold/auprc"] for run in fold_runs]
    assert parent_run.data.metrics["fold_mean/auprc"] == pytest.approx(np.mean(fold_auprcs))
    assert parent_run.data.metrics["fold_std/auprc"] == pytest.approx(np.std(fold_auprcs, ddof=1))
    for run in (parent_run, *fold_runs):
        artifact_paths = {artifact.path for artifact in client.list_artifacts(run.info.run_id)}
        assert {"precision_recall.png", "calibration.png"} <= artifact_paths
        assert "held_out.csv" not in artifact_paths
        assert len(client.get_metric_history(run.info.run_id, "loss")) > 10
        for tag in ("vbd.data", "vbd.folds"):
            assert run.data.tags[tag] == parent_run.data.tags[tag]


@pytest.mark.slow
def test_compare_writes_a_table_and_prefixes_leaky_metrics(demo, countryside, tmp_directory, capsys):
    options = "--folds paper --fold-count 2 --inputs indices --heads single --weights random --epochs 0.5"
    exit_code, stdout, _ = run_cli(
        capsys, "satellite", "compare", countryside / "dataset", "--out", tmp_directory, *options.split()
    )
    assert exit_code == 0
    assert "optimistically" in stdout
    table = pd.read_csv(tmp_directory / "table.csv").fillna("")
    assert table.model.tolist() == ["random", "place_and_season", "band_means", "network"]
    assert table.inputs.tolist() == ["", "", "", "indices"]
    (variant_run,) = list_child_runs(json.loads((tmp_directory / "summary.json").read_text())["mlflow_run_id"])
    assert variant_run.data.metrics["leaky/f1"] == pytest.approx(table.f1[3], abs=1e-4)
    for run in (variant_run, *list_child_runs(variant_run.info.run_id)):
        assert all(name.startswith("leaky/") or name == "loss" for name in run.data.metrics)
    demo_run = mlflow.get_run(demo.satellite.training.mlflow_run_id)
    assert variant_run.data.tags["vbd.folds"] != demo_run.data.tags["vbd.folds"]


def test_extract_reads_only_new_patches_and_reports_dropped_catches(demo, countryside, tmp_directory, capsys):
    dataset_directory = tmp_directory / "dataset"
    shutil.copytree(countryside / "dataset", dataset_directory)
    shutil.rmtree(dataset_directory / "work")
    new_rows = (
        "=new,west,43.1,11.9,2024-06-08,,3\r\nfar,west,50,11.9,2024-06-08,,0\r\nblank,west,43.1,11.9,2024-06-09,,\r\n"
    )
    traps_path = tmp_directory / "traps.csv"
    traps_path.write_bytes((countryside / "data/traps.csv").read_bytes() + new_rows.encode())
    options = ["--scenes", countryside / "data/scenes", "--recipe", "compact", "--window-px", 24]
    arguments = ["satellite", "extract", "--traps", traps_path, "--out", dataset_directory, *options]
    # Each of the 2 new patches has 480 × 480 pixels of 20 m, in 5 bands of 2 bytes.
    assert "patches are to be read, with up to 0.005 GB" in run_cli(capsys, *arguments, "--dry-run")[1]
    exit_code, _, _ = run_cli(capsys, *arguments)
    summary = json.loads((dataset_directory / "summary.json").read_text())
    assert exit_code == 3
    assert [entry["input"] for entry in summary["skipped"]] == ["traps.csv, row 164", "traps.csv, row 163"]
    assert (summary["metrics"]["catches"], summary["metrics"]["patches_read"]) == (161, 2)
    patch_count = len(list((dataset_directory / "patches").iterdir()))
    assert patch_count == demo.satellite.extraction.metrics["patches"] + 2
    assert patch_count < 160 * 4
    new_catch, far_catch = pd.read_csv(dataset_directory / "catches.csv").tail(2).itertuples()
    assert (new_catch.site, new_catch.used, new_catch.slot_1) == ("'=new", "yes", "no pass")
    assert far_catch.used == "no"


def test_extract_reads_a_real_earth_search_item_without_credentials(
    ray_cluster, real_satellite, tmp_directory, monkeypatch, capsys
):
    item_directory = real_satellite / "stac/earthsearch_v1_l2a_33TWL_with_pixels"
    item = json.loads(next(item_directory.glob("*.json")).read_text())
    item["assets"] = {key: item["assets"][key] for key in ("red", "scl")}  # The other assets are remote.
    (tmp_directory / "traps.csv").write_text("lat,lon,date,count\n45.5,15.5,2023-08-16,1")
    with serve_stac([item], item_directory) as (url, _):
        monkeypatch.setenv("VBD_EARTH_SEARCH_URL", url)
        options = ["--traps", tmp_directory / "traps.csv", "--scenes", "earth-search", "--out", tmp_directory / "out"]
        assert run_cli(capsys, "satellite", "extract", *options)[0] == 0
    (patch_path,) = tmp_directory.glob("out/patches/*")
    with rasterio.open(str(patch_path)) as tiff:
        assert (tiff.shape, tiff.res, tiff.descriptions) == ((608, 608), (20, 20), ("B04",))
        assert np.ma.median(tiff.read(masked=True)) * tiff.scales[0] == pytest.approx(0.032, abs=0.01)


def test_evaluate_rejects_a_subset_of_the_training_catches_with_new_patch_keys(demo, countryside, tmp_directory):
    dataset = Dataset.from_directory(countryside / "dataset")
    series = replace(dataset.series, patch_key=np.char.upper(dataset.series.patch_key))
    for name, data in replace(dataset, catches=dataset.catches[1:], series=series[1:]).serialize_files().items():
        (tmp_directory / name).write_bytes(data)
    settings = workflows.EvaluateSettings(dataset=tmp_directory, model=countryside / "train", out=tmp_directory / "out")
    with pytest.raises(InputError, match=r"all 159 catches .* the model trained on them"):
        workflows.satellite_evaluate(settings)


def test_summary_reports_the_blocks_and_the_distance_to_training_sites(demo, countryside):
    summary = demo.satellite.training
    sites = pd.read_csv(countryside / "train/held_out.csv").drop_duplicates("site")
    pairs = sites.merge(sites, how="cross").query("fold_x != fold_y")
    distances_m = Geod(ellps="WGS84").inv(pairs.longitude_x, pairs.latitude_x, pairs.longitude_y, pairs.latitude_y)[2]
    statistics = summary.metrics["folds"]
    assert (statistics["count"], statistics["held_out_catches"], statistics["block_km"]) == (2, 160, 10)
    # Sites whose windows of 1.92 km overlap are excluded from training.
    assert distances_m.min() / 1000 - 0.05 <= statistics["min_distance_km"] < 1.92 * 2
    assert f"{statistics['block_count']} blocks of 10 km" in summary.notes[0]


def test_year_folds_note_the_unscored_catches_and_an_unused_block_size(countryside):
    dataset = Dataset.from_directory(countryside / "dataset")
    catches = replace(dataset.catches, day_ordinal=dataset.catches.day_ordinal - 365 * (np.arange(160) < 60))
    settings = workflows.SatelliteTrainSettings(dataset="d", out="o", recipe="compact", folds="year", block_km=20)
    assert list_fold_notes(SatelliteTrainingPlan(replace(dataset, catches=catches), settings))[:2] == [
        "--block-km has no effect with --folds year",
        "60 catches precede the first held-out year, so they have no held-out prediction",
    ]


@pytest.mark.slow
def test_evaluate_predict_and_pyfunc_give_the_same_predictions(demo, countryside, tmp_directory, capsys):
    model_uri = demo.satellite.training.model
    scenes_directory = countryside / "data/scenes"
    # The table has 30 training catches under another site name, and 60 new ones a day after a training catch.
    traps = pd.read_csv(countryside / "data/traps.csv")
    next_day_traps = traps.assign(date=pd.to_datetime(traps.date).add(pd.Timedelta(days=1)).dt.strftime("%Y-%m-%d"))
    traps_path = tmp_directory / "traps.csv"
    pd.concat([traps[:30].assign(site="renamed"), next_day_traps[:60]]).to_csv(traps_path, index=False)
    extract_settings = workflows.ExtractSettings(
        traps=traps_path, scenes=scenes_directory, out=tmp_directory / "dataset", recipe="compact", window_px=24
    )
    workflows.satellite_extract(extract_settings)
    summary = workflows.satellite_evaluate(
        workflows.EvaluateSettings(dataset=tmp_directory / "dataset", model=model_uri, out=tmp_directory / "e")
    )
    assert (summary.metrics["catches"], summary.metrics["excluded_catches"]) == (60, 30)
    assert summary.notes[0] == "30 of 90 catches are excluded: the model trained on them"
    evaluate_table = pd.read_csv(tmp_directory / "e/predictions.csv")
    assert evaluate_table.date.tolist() == next_day_traps.date[:60].tolist()
    expected_roc_auc = metrics.roc_auc_score(evaluate_table.present, evaluate_table.probability)
    assert summary.metrics["roc_auc"] == pytest.approx(expected_roc_auc)

    sites = evaluate_table[["site", "latitude", "longitude", "date"]][:40].assign(elevation=traps.elevation)
    unscorable_sites = [sites[:1].assign(elevation=None), sites[:1].assign(latitude="?")]
    sites_path = tmp_directory / "sites.csv"
    pd.concat([sites, *unscorable_sites]).to_csv(sites_path, sep=";", index=False)
    options = ["--sites", sites_path, "--scenes", scenes_directory, "--model", model_uri, "--out", tmp_directory / "p"]
    exit_code, _, _ = run_cli(capsys, "satellite", "predict", *options)
    predict_table = pd.read_csv(tmp_directory / "p/predictions.csv")
    assert exit_code == 3
    imagery_columns = ["probability", "clear_views", "age_days", "unlike_training"]
    assert list(predict_table) == [*sites, *imagery_columns, "expected_count", "count_low", "count_high", "spread"]
    assert predict_table.probability[40:].isna().all()
    assert predict_table.clear_views[40:].tolist() == [0, 0]

    pyfunc_model = mlflow.pyfunc.load_model(model_uri)
    pyfunc_table = pyfunc_model.predict(sites.drop(columns="site"), {"scenes": str(scenes_directory)})
    for column in ("clear_views", "age_days", "unlike_training"):
        assert pyfunc_table[column].tolist() == predict_table[column][:40].tolist()
    for table in (evaluate_table, pyfunc_table):
        assert predict_table.probability[:40].tolist() == pytest.approx(table.probability[:40].tolist(), abs=0.02)


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [("11.9,43.1,2024-06-20,1", "swapped"), ("43.1,11.9,2019-06-20,1", "scenes are from 2024-06-01")],
)
def test_extract_rejects_a_table_that_no_scene_covers(countryside, tmp_directory, row, expected_message):
    (tmp_directory / "traps.csv").write_text(f"lat,lon,date,count\n{row}")
    settings = workflows.ExtractSettings(
        traps=tmp_directory / "traps.csv", scenes=countryside / "data/scenes", out=tmp_directory / "out"
    )
    with pytest.raises(InputError, match=expected_message):
        workflows.satellite_extract(settings)
    assert not (tmp_directory / "out").exists()


def test_dataset_supplies_recipe_defaults_and_rejects_incompatible_requests(countryside, tmp_directory):
    dataset = Dataset.from_directory(countryside / "dataset")
    settings = workflows.SatelliteTrainSettings.parse({"dataset": "d", "out": "o", "epochs": "3"})
    paper_settings = settings.apply_recipe_defaults("paper")
    assert paper_settings.model_dump(include={"epochs", "positive_weight"}) == {"epochs": 3, "positive_weight": 7}
    config = SatelliteTrainingPlan(dataset, settings).build_variant("rgb", "mean", "random").config
    assert config.patch_spec.bands == ("B04", "B03", "B02")
    for overrides, expected_message in (
        ({"bands": ("B10",)}, "no band B10"),
        ({"level": "L1C"}, "level L2A"),
        ({"pixel_m": 20}, "pixel-m 80"),
    ):
        with pytest.raises(InputError, match=expected_message):
            dataset.get_patch_store(replace(config.patch_spec, **overrides))
    (tmp_directory / "dataset.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="upgrade vbd"):
        Dataset.from_directory(tmp_directory)
