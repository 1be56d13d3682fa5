import json
import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
import rasterio
from rasterio.warp import transform
from safetensors.torch import load, save
from sklearn.metrics import roc_auc_score

from tests.cli.test_app import run_cli
from vbd import workflows
from vbd.errors import InputError
from vbd.io.npz import write_arrays
from vbd.ml.device import Device
from vbd.runtime.distributed.resources import WorkerResources
from vbd.satellite.data.views import plan_views
from vbd.satellite.mapping.feature_store import FeatureStore
from vbd.satellite.mapping.tiling import compute_cell_centers
from vbd.satellite.modeling.model_card import SatelliteCard, load_predictor
from vbd.satellite.modeling.model_reference import ModelReference
from vbd.satellite.modeling.network import TemporalResNet
from vbd.satellite.modeling.scene_inference import score_views
from vbd.synthetic.satellite_scenes import BOUNDS, compute_presence_probability
from vbd.workflows.satellite.inference.map_outputs import MapWriter
from vbd.workflows.satellite.inference.map_plan import plan_map
from vbd.workflows.satellite.inference.map_worker import BlockScanWorker
from vbd.workflows.satellite.inference.model_loading import fetch_trained_model

LAST_PASS = "2024-07-01"


def build_scan_settings(demo, **overrides):
    return workflows.MapSettings(**demo.satellite.scan.settings | overrides)


def copy_network(countryside, directory):
    """Copy the demo's model without its blend, which leaves a model of imagery alone."""
    shutil.copytree(countryside / "train/model", directory)
    card = json.loads((directory / "card.json").read_text())
    del card["blend"]
    (directory / "card.json").write_text(json.dumps(card))
    return directory


def read_map_cells(path):
    """Return a table with the position and the layers of each valid cell."""
    with rasterio.open(str(path)) as cog:
        rows, columns = np.nonzero(np.isfinite(cog.read(1)))
        lon, lat = np.array(transform(cog.crs, "EPSG:4326", *cog.xy(rows, columns)))
        layers = dict(zip(cog.descriptions, cog.read()[:, rows, columns], strict=True))
    return pd.DataFrame({"lon": lon, "lat": lat, **layers})


def test_map_zones_and_traps_match_the_synthetic_ground_truth(countryside):
    directory = countryside / "map" / LAST_PASS
    with rasterio.open(str(directory / "risk.tif")) as cog:
        assert cog.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert cog.res == (640, 640)
        assert np.isnan(cog.nodata)
    cells = read_map_cells(directory / "risk.tif")
    assert roc_auc_score(compute_presence_probability(cells.lon, cells.lat) > 0.5, cells.probability) > 0.97
    assert cells.clear_views.between(0, 5).all()
    assert (cells.clear_views > 0).mean() > 0.99
    assert set(cells.age_days[cells.clear_views > 0]) <= {0, 5, 10, 15, 20}
    assert cells.lon.between(BOUNDS[0], BOUNDS[2]).all()
    assert cells.lat.between(BOUNDS[1], BOUNDS[3]).all()

    zones = pd.read_csv(directory / "zones.csv", index_col="zone")
    inliers = cells[cells.unlike_training == 0]
    assert zones.mean_probability["west"] == pytest.approx(inliers.probability[inliers.lon < 12].mean(), abs=0.002)
    new_traps = pd.read_csv(directory / "new_traps.csv")
    assert new_traps.score.is_monotonic_decreasing
    assert (compute_presence_probability(new_traps.longitude, new_traps.latitude) > 0.3).all()
    assert json.loads((countryside / "map/latest.json").read_text())["risk"] == f"{LAST_PASS}/risk.tif"


@pytest.mark.parametrize(
    ("head", "patch_overrides"),
    [
        ("mean", {}),
        ("single", {}),
        ("attention", {}),
        ("conv", {}),
        ("conv", {"context": "none", "timing": "closest", "clouds": "keep"}),
    ],
)
def test_map_equals_point_predictions_across_blocks_tiles_and_zones(demo, tmp_directory, head, patch_overrides):
    model = fetch_trained_model(demo.satellite.training.out)
    patch_spec = replace(model.card.config.patch_spec, **patch_overrides)
    config = replace(model.card.config, head=head, patch_spec=patch_spec)
    network = TemporalResNet(config, Device.select_device())
    network.load_state_dict(load(model.weights), strict=False)
    weights = save({name: tensor.contiguous() for name, tensor in network.state_dict().items()})
    write_arrays(tmp_directory / "weights.npz", {"weights": np.frombuffer(weights, np.uint8)})
    card = SatelliteCard.model_validate(model.card.model_dump() | {"design": config})
    worker = BlockScanWorker(
        ModelReference(config, tmp_directory / "weights.npz", "float32"),
        card,
        FeatureStore(tmp_directory, ""),
        WorkerResources(1, 2, False),
    )

    settings = build_scan_settings(demo, area="11.97,43.02,12.03,43.05", date="2024-06-29", block_km=3)
    plan = plan_map(settings, patch_spec, None)
    assert len(plan.block_plans) >= 4
    assert {block_plan.block.cell_grid.zone for block_plan in plan.block_plans} == {32, 33}
    grid = plan.tiling.grid
    layers = np.full((4, np.prod(grid.shape)), np.nan)
    for block_plan, (pixel_indices, cell_indices) in zip(plan.block_plans, plan.tiling.pixel_cell_indices, strict=True):
        layers[:, pixel_indices] = worker(block_plan)["2024-06-29/layers"][:, cell_indices]

    valid_indices = np.flatnonzero(np.isfinite(layers[0]))
    lon, lat = compute_cell_centers(grid, *np.divmod(valid_indices, grid.width))
    if patch_overrides:
        # A window without context is centered on the position, so it aligns with a cell only in the raster's zone.
        is_in_zone = (lon >= 12) == (grid.zone == 33)
        valid_indices, lon, lat = (array[is_in_zone] for array in (valid_indices, lon, lat))
    day_ordinals = np.full(len(lon), date(2024, 6, 29).toordinal())
    view_plan = plan_views(lon, lat, day_ordinals, plan.scenes.catalog, patch_spec)
    logits, clear_view_counts, _ = score_views(load_predictor(config, weights, precision="float32"), view_plan)
    assert len(valid_indices) > 15
    assert logits.std() > 0.01
    assert (layers[1, valid_indices] == clear_view_counts).all()
    assert abs(layers[0, valid_indices] - card.calibration(logits)).max() < 0.001


@pytest.mark.slow
def test_rescan_reads_only_new_passes_skips_a_corrupt_scene_and_resumes_with_its_original_model(
    demo, countryside, tmp_directory, capsys, monkeypatch
):
    scenes_directory, output_directory, model_directory = (
        shutil.copytree(countryside / name, tmp_directory / name) for name in ("data/scenes", "map", "train/model")
    )
    original_features = {path.name for path in (tmp_directory / "map/features").glob("*.npz")}
    for zone in (32, 33):
        shutil.copy(
            next(tmp_directory.glob(f"data/scenes/*0601*T{zone}*")),
            f"{scenes_directory}/S2A_MSIL2A_20240706_N0214_T{zone}TXX.tif",
        )
    corrupt_scene = tmp_directory / "data/scenes/S2A_MSIL2A_20240706_N0214_T33TXX.tif"
    corrupt_scene.write_bytes(corrupt_scene.read_bytes()[:20_000].ljust(corrupt_scene.stat().st_size, b"x"))
    districts_path = countryside / "data/districts.geojson"
    arguments = ["satellite", "scan", "--area", districts_path, "--zones", districts_path, "--date", "latest"]
    arguments += ["--scenes", scenes_directory, "--model", model_directory, "--out", output_directory]
    arguments += ["--covariate", *demo.satellite.scan.settings["covariate"], "--traps", countryside / "data/traps.csv"]

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(MapWriter, "write_map", raise_interrupt)
        assert run_cli(capsys, *arguments)[0] != 0
    assert json.loads((tmp_directory / "map/latest.json").read_text())["date"] == LAST_PASS
    assert not (tmp_directory / "map/2024-07-06").exists()

    shutil.copy(corrupt_scene, f"{scenes_directory}/S2A_MSIL2A_20240711_N0214_T33TXX.tif")
    shutil.rmtree(model_directory)
    exit_code, stdout, _ = run_cli(capsys, *arguments)
    summary = json.loads((tmp_directory / "map/summary.json").read_text())
    # Both blocks overlap the corrupt scene, so neither result of the interrupted scan may be reused.
    assert (exit_code, summary["status"], summary["shards"]["reused"]) == (0, "partial", 0)
    assert "resumed" in stdout
    assert [entry["input"] for entry in summary["skipped"]] == [corrupt_scene.stem]
    assert summary["metrics"]["views_read"] == 2
    assert 0.8 < summary["metrics"]["readable"] < 1
    retained_features = {path.name for path in (tmp_directory / "map/features").glob("*.npz")}
    assert len(retained_features) == 8
    assert retained_features < original_features

    cells = read_map_cells(tmp_directory / "map/2024-07-06/risk.tif")
    previous_cells = read_map_cells(tmp_directory / f"map/{LAST_PASS}/risk.tif")
    assert cells.age_days[cells.lon > 12.1].min() == 5
    assert cells.age_days[cells.lon < 11.9].min() == 0
    zones = pd.read_csv(tmp_directory / "map/2024-07-06/zones.csv", index_col="zone")
    assert zones.compared_with["west"] == LAST_PASS
    expected_change = (cells.probability - previous_cells.probability)[cells.lon < 12].mean()
    assert zones.change["west"] == pytest.approx(expected_change, abs=0.002)


@pytest.mark.slow
def test_season_has_a_map_per_date_and_flags_invalid_and_out_of_distribution_cells(demo, countryside, tmp_directory):
    settings = build_scan_settings(
        demo,
        out=tmp_directory / "map",
        area="12.0,43.0,12.45,43.17",
        date="2024-05-29/2024-07-28",
        step_days=20,
        model=copy_network(countryside, tmp_directory / "model"),
        covariate=[],
    )
    summary = workflows.satellite_scan(settings)
    assert [path.parent.name for path in sorted(tmp_directory.glob("map/*/risk.tif"))] == ["2024-06-18", "2024-07-08"]
    assert 12.265 < read_map_cells(tmp_directory / "map/2024-06-18/risk.tif").lon.max() < 12.3
    assert 0.3 < summary.metrics["share_not_seen"] < 0.5
    season = pd.read_csv(tmp_directory / "map/season.csv")
    assert season.zone.tolist() == ["east"] * 4
    assert season.mean_probability.isna().tolist() == [True, False, False, True]

    distribution = fetch_trained_model(demo.satellite.training.out).card.training_distribution
    desert_spectrum = [0.15, 0.22, 0.32, 0.4, 0.55]
    spectra = np.array([distribution.center, desert_spectrum])
    assert distribution.is_out_of_distribution(spectra, date(2030, 7, 1)).tolist() == [False, True]
    assert distribution.is_out_of_distribution(np.array([distribution.center]), date(2024, 11, 1)).all()


def test_cells_without_a_view_are_estimated_only_by_components_with_skill(demo, countryside, tmp_directory):
    overrides = {"area": "12.22,43.08,12.32,43.11", "zones": None, "date": LAST_PASS, "min_seen": 0.1}
    summary = workflows.satellite_scan(build_scan_settings(demo, out=tmp_directory / "a", **overrides))
    cells = workflows.open_map(summary)
    has_view = cells.clear_views > 0
    assert len(cells) == summary.metrics["cells"]
    assert 0.2 < summary.metrics["share_without_imagery"] == pytest.approx(1 - has_view.mean(), abs=1e-4)
    assert cells.age_days.isna().equals(~has_view)
    assert any("estimated without imagery" in note for note in summary.notes)

    model_directory = shutil.copytree(countryside / "train/model", tmp_directory / "model")
    card = json.loads((model_directory / "card.json").read_text())
    for blend in card["blend"]["blends"]:
        if "imagery" not in blend["weights"]:
            blend["interval"] = [0.4, 0.9]
    (model_directory / "card.json").write_text(json.dumps(card))
    settings = build_scan_settings(demo, out=tmp_directory / "b", model=model_directory, **overrides)
    unskilled_cells = workflows.open_map(workflows.satellite_scan(settings))
    assert unskilled_cells.probability.tolist() == cells.probability[has_view].tolist()
    with pytest.raises(InputError, match="without --scenes, the model has no skill"):
        workflows.satellite_scan(settings.model_copy(update={"scenes": "none"}))


def test_dry_run_writes_nothing_and_detects_a_reprocessed_product(demo, countryside, tmp_directory):
    shutil.copytree(countryside / "data/scenes", tmp_directory / "scenes")
    shutil.copytree(countryside / "map", tmp_directory / "map")
    settings = build_scan_settings(demo, scenes=tmp_directory / "scenes", out=tmp_directory / "map", dry_run=True)
    assert workflows.satellite_scan(settings).metrics["gigabytes"] == 0
    shutil.copy(
        next(tmp_directory.glob("scenes/*0621*T32*")), tmp_directory / "scenes/S2A_MSIL2A_20240621_N0215_T32TXX.tif"
    )
    assert workflows.satellite_scan(settings).metrics["views_read"] == 2

    summary = workflows.satellite_scan(settings.model_copy(update={"out": str(tmp_directory / "out")}))
    assert (summary.status, summary.metrics["passes"], summary.shards["total"]) == ("planned", 5, 2)
    assert not (tmp_directory / "out").exists()


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"date": "01/07/2024"}, "YYYY-MM-DD"),
        ({"date": "2023-07-01"}, "scenes are from 2024-06-01"),
        ({"area": "5,50,6,51"}, "no L2A scene covers"),
        ({"area": "-100,0,100,60"}, "in parts"),
        ({"area": "12.21,43.1,12.22,43.11"}, "no zone in the area"),
    ],
)
def test_invalid_settings_are_rejected_before_anything_is_written(demo, tmp_directory, overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        workflows.satellite_scan(build_scan_settings(demo, out=tmp_directory / "out", **overrides))
    assert not (tmp_directory / "out").exists()
