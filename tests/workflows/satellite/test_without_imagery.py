"""A model of covariates and recent catches, from extraction to the map. These tests start no Ray."""

import json
import shutil
from datetime import date
from types import SimpleNamespace

import mlflow
import numpy as np
import pandas as pd
import pytest
import rasterio

from tests.cli.test_app import run_cli
from tests.helpers.surveillance import write_layer, write_surveillance
from vbd import workflows
from vbd.errors import InputError

AREA = "11.4,43.4,11.6,43.5"
DAY = "2020-06-25"
LAYER_NAMES = ["probability", "expected_count", "count_low", "count_high", "spread"]


def extract_and_train(directory, traps, covariate, **options):
    extraction = workflows.ExtractSettings(traps=traps, scenes="none", out=directory / "dataset")
    dataset = workflows.satellite_extract(extraction).out
    settings = workflows.SatelliteTrainSettings(
        dataset=dataset, out=directory / "train", covariate=covariate, **options
    )
    return workflows.satellite_train(settings)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    traps = write_surveillance(directory)
    covariate = [f"temperature={directory / 'temperature'}"]
    training = extract_and_train(directory, traps, covariate, folds="forward", fold_count=2, name="no-imagery")
    inputs = {"model": training.out, "covariate": covariate, "traps": traps}
    return SimpleNamespace(directory=directory, traps=traps, training=training, inputs=inputs)


def predict(study, directory, sites, **overrides):
    settings = workflows.PredictSettings(sites=sites, out=directory, **study.inputs | overrides)
    return workflows.open_table(workflows.satellite_predict(settings), "predictions")


def test_blend_uses_the_raster_and_the_earlier_catches(study):
    metrics = study.training.metrics
    assert metrics["roc_auc"] > 0.75
    assert metrics["differences"]["place_and_season"]["roc_auc"][0] > 0
    assert sum(metrics["weights"].values()) == pytest.approx(1)
    assert list(metrics["components"]) == ["covariates", "recent_catches"]
    assert metrics["intervals"]["tss"][0] < metrics["tss"] < metrics["intervals"]["tss"][1]
    held_out = workflows.open_table(study.training, "held_out")
    coverage = held_out["count"].between(held_out.count_low, held_out.count_high).mean()
    assert metrics["counts"]["interval_coverage"] == pytest.approx(coverage)
    assert 0.85 < coverage < 0.97
    importances = workflows.open_table(study.training, "importance").query("kind == 'lag'")
    assert importances.name[importances.importance.idxmax()] == "temperature 1-7 d"
    curve = workflows.open_table(study.training, "response_curves").query("name == 'temperature'")
    assert curve.probability.iloc[-1] > curve.probability.iloc[0] + 0.3


def test_dataset_and_folds_open_as_data_frames(study):
    catches = workflows.open_dataset(study.directory / "dataset").join(workflows.open_folds(study.training))
    assert catches["count"].tolist() == study.traps["count"].tolist()
    assert catches.effort.tolist() == study.traps.trap_nights.tolist()
    assert catches.date[catches.fold_1 == "training"].max() < catches.date[catches.fold_1 == "held_out"].min()
    assert catches.date[catches.fold_1 == "held_out"].max() < catches.date[catches.fold_1 == "excluded"].min()


def test_map_predict_and_pyfunc_are_equal(study, tmp_directory):
    settings = workflows.MapSettings(area=AREA, date=DAY, out=tmp_directory / "map", **study.inputs)
    summary = workflows.satellite_scan(settings)
    cells = workflows.open_map(summary)
    assert (summary.status, len(cells)) == ("complete", summary.metrics["cells"])
    assert cells.probability.std() > 0.05
    assert (cells.clear_views == 0).all()
    assert (cells.spread > 0).all()
    assert json.loads((tmp_directory / "map/latest.json").read_text())["imagery_date"] is None
    sites = cells[["latitude", "longitude", "date"]].round(5)
    study.traps.to_csv(tmp_directory / "traps.csv", index=False)
    params = {"covariate": study.inputs["covariate"], "traps": str(tmp_directory / "traps.csv")}
    pyfunc_model = mlflow.pyfunc.load_model(study.training.model)
    for table in (predict(study, tmp_directory / "p", sites), pyfunc_model.predict(sites, params)):
        np.testing.assert_allclose(table[LAYER_NAMES], cells[LAYER_NAMES], atol=1e-4)
    longer = pyfunc_model.predict(sites.assign(effort=3), params)
    assert longer.expected_count.mean() > 1.2 * cells.expected_count.mean()
    tags = mlflow.MlflowClient().get_model_version(*study.training.model.split("/")[1:]).tags
    assert (tags["vbd.catches"], tags["vbd.sites"]) == (str(len(study.traps)), "40")


def test_prediction_ignores_catches_and_layers_from_its_date_on(study, tmp_directory):
    day = "2020-06-14"
    sites = study.traps.query("date == @day")[["latitude", "longitude", "date"]]
    later_sites = sites.assign(date="2020-06-22")
    raster_directory = shutil.copytree(study.directory / "temperature", tmp_directory / "temperature")
    for path in raster_directory.iterdir():
        if path.stem >= f"t_{day}":
            write_layer(path, np.full((20, 20), 12))
    is_later = study.traps.date >= day
    new_traps = study.traps[is_later].assign(site="new", longitude=study.traps.longitude + 0.02)
    traps = pd.concat([study.traps.assign(count=study.traps["count"].mask(is_later, 0)), new_traps])
    all_sites = pd.concat([sites, later_sites])
    expected = predict(study, tmp_directory / "a", all_sites)
    actual = predict(study, tmp_directory / "b", all_sites, traps=traps, covariate=f"temperature={raster_directory}")
    pd.testing.assert_frame_equal(actual[:40], expected[:40])
    assert abs(actual.probability - expected.probability)[40:].mean() > 0.1


@pytest.mark.slow
def test_held_out_catches_do_not_inform_the_components_of_their_fold(study, tmp_directory):
    is_first_fold = study.traps.fold == 0
    flipped = study.traps.assign(count=study.traps["count"].mask(is_first_fold, (study.traps["count"] == 0) * 9))
    ranks = []
    for name, traps in (("original", study.traps), ("flipped", flipped)):
        training = extract_and_train(tmp_directory / name, traps, [], folds="column", components="recent_catches")
        ranks.append(workflows.open_table(training, "held_out").groupby("fold").probability.rank()[is_first_fold])
    assert ranks[0].nunique() > 10
    assert ranks[0].tolist() == ranks[1].tolist()


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"covariate": []}, "needs the covariate temperature"),
        ({"date": "2020-08-20"}, "is stale for 2020-08-20"),
        ({"date": "2019-08-20"}, "starts on 2020-03-01"),
        ({"date": "2020-03-10"}, "must go back 56 days"),
        ({"area": "13,43,13.1,43.1"}, "no value at any of the positions"),
    ],
)
def test_missing_or_stale_covariate_is_rejected(study, tmp_directory, overrides, expected_message):
    settings = {"area": AREA, "date": DAY, "out": tmp_directory} | study.inputs | overrides
    with pytest.raises(InputError, match=expected_message):
        workflows.satellite_scan(workflows.MapSettings(**settings))
    assert not list(tmp_directory.rglob("risk.tif"))


def test_season_matches_the_maps_of_its_dates(study, tmp_directory):
    settings = workflows.MapSettings(
        area="11.1,43.4,11.9,43.45", date="2020-06-01/2020-06-21", step_days=10, out=tmp_directory, **study.inputs
    )
    summary = workflows.satellite_scan(settings)
    days = [date(2020, 6, day) for day in (1, 11, 21)]
    threshold = study.training.metrics["threshold"]
    is_above = np.array([workflows.open_map(summary, day).probability >= threshold for day in days])
    with rasterio.open(str(tmp_directory / "season.tif")) as cog:
        season = dict(zip(cog.descriptions, cog.read()[:, np.isfinite(cog.read(4))], strict=True))
    start = np.where(is_above.any(axis=0), 153 + 10 * is_above.argmax(axis=0), np.nan)
    end = np.where(is_above.any(axis=0), 173 - 10 * is_above[::-1].argmax(axis=0), np.nan)
    assert len(np.unique(end - start)) > 1
    np.testing.assert_array_equal(season["start_day"], start)
    np.testing.assert_array_equal(season["length_days"], np.nan_to_num(end - start + 10))
    assert any("not an official vector-free period" in note for note in summary.notes)


def test_evaluate_equals_predict_on_new_sites(study, tmp_directory, capsys):
    traps = study.traps[-80:].assign(longitude=study.traps.longitude + 0.01)
    traps.to_csv(tmp_directory / "traps.csv", index=False)
    arguments = ["--traps", tmp_directory / "traps.csv", "--scenes", "none", "--out", tmp_directory / "dataset"]
    assert run_cli(capsys, "satellite", "extract", *arguments, "--dry-run")[0] == 0
    assert not (tmp_directory / "dataset").exists()
    assert run_cli(capsys, "satellite", "extract", *arguments)[0] == 0
    settings = workflows.EvaluateSettings(dataset=tmp_directory / "dataset", out=tmp_directory / "e", **study.inputs)
    evaluated = workflows.open_table(workflows.satellite_evaluate(settings), "predictions")
    pairs = evaluated.merge(predict(study, tmp_directory / "p", traps), on=["site", "date"])
    assert len(pairs) > 75
    np.testing.assert_allclose(pairs.probability_x, pairs.probability_y, atol=1e-5)
    np.testing.assert_allclose(pairs.expected_count_x, pairs.expected_count_y, atol=1e-4)


def test_scan_rejects_ambiguous_catches_but_accepts_positions_alone(study, tmp_directory):
    def scan(traps):
        settings = {"area": AREA, "date": DAY, "out": tmp_directory, "allow_unskilled": True}
        return workflows.satellite_scan(workflows.MapSettings(**settings | study.inputs | {"traps": traps}))

    with pytest.raises(InputError, match="--date-order"):
        scan(study.traps.assign(date="05/06/2020"))
    assert "--traps has no dates, so it gives no recent catches" in scan(study.traps[["latitude", "longitude"]]).notes
