"""Check the risk map against `predict` and against the truth, and scan a real scene."""

import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import rasterio
import ray
import torch
from rasterio.warp import transform, transform_bounds
from safetensors.torch import load
from sklearn.metrics import roc_auc_score

from benchmarks.archives import IMAGERY_ONLY, build_scan_command, prepare_archive, prepare_compact_model
from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary
from vbd.ml.device import Device
from vbd.runtime.distributed.cluster import restrict_to_loopback
from vbd.runtime.distributed.resources import plan_workers
from vbd.satellite.mapping.features import extract_view_features, predict_risk_layers
from vbd.satellite.modeling.predictor import Predictor
from vbd.satellite.scenes.composite import build_composite
from vbd.workflows import MapSettings, satellite_scan
from vbd.workflows.satellite.inference.map_plan import plan_map
from vbd.workflows.satellite.inference.model_loading import fetch_trained_model

HOME = os.path.expanduser("~")


def read_cells(output_directory):
    """Return a table of the position, date and layers of each mapped cell of the latest map."""
    with rasterio.open(max(output_directory.glob("*/risk.tif"))) as cog:
        layers = cog.read()
        rows, columns = np.nonzero(np.isfinite(layers[0]))
        lon, lat = transform(cog.crs, "EPSG:4326", *cog.xy(rows, columns))
        values = dict(zip(cog.descriptions, layers[:, rows, columns], strict=True))
        return pd.DataFrame({"longitude": lon, "latitude": lat, "date": cog.tags()["date"], **values})


def run_scan(output_directory, scenes, model, *options):
    shutil.rmtree(output_directory, ignore_errors=True)
    run = measure_command(
        build_scan_command(output_directory, scenes / "districts.geojson", scenes / "items.json", model, *options)
    )
    return read_cells(output_directory), run


def print_accuracy(name, scenes, cells, run):
    with rasterio.open(scenes / "truth.tif") as truth:
        positions = zip(*transform("EPSG:4326", truth.crs, cells.longitude, cells.latitude), strict=True)
        expected = np.concatenate(list(truth.sample(positions)))
    print(
        f"{name}: {len(cells)} cells in {run.seconds:.0f} s, "
        f"ROC AUC {roc_auc_score(expected > 0.5, cells.probability):.3f}, "
        f"mean absolute error {abs(expected - cells.probability).mean():.3f}, "
        f"{cells.unlike_training.mean():.1%} unlike training"
    )


def kill_and_resume_scan(output_directory, scenes, model):
    """Kill a scan after five shards, and resume it. In its blocks of 10 km, about one cell in four is on a border."""
    shutil.rmtree(output_directory, ignore_errors=True)
    command = build_scan_command(
        output_directory, scenes / "districts.geojson", scenes / "items.json", model, "--block-km", 10
    )
    process = subprocess.Popen(command, start_new_session=True)
    while len(list(output_directory.glob("work/scanning/*.npz"))) < 5 and process.poll() is None:
        time.sleep(0.1)
    os.killpg(process.pid, signal.SIGKILL)
    measure_command(command)
    return read_cells(output_directory)


def predict_cells(output_directory, cells, scenes, model):
    shutil.rmtree(output_directory, ignore_errors=True)
    sites = output_directory.with_suffix(".csv")
    cells[["latitude", "longitude", "date"]].to_csv(sites, index=False)
    options = ["--sites", sites, "--scenes", scenes / "items.json", "--model", model, "--out", output_directory]
    measure_command(build_vbd_command("satellite", "predict", *options))
    return pd.read_csv(output_directory / "predictions.csv").probability.to_numpy()


def scan_with_two_workers(output_directory, scenes, model):
    """Scan on a Ray instance that declares nine CPUs, which gives two workers on any machine."""
    shutil.rmtree(output_directory, ignore_errors=True)
    with restrict_to_loopback():
        ray.init(num_cpus=9, include_dashboard=False, log_to_driver=False, runtime_env={"env_vars": {"HOME": HOME}})
    assert plan_workers("cpu", None).count == 2
    area = scenes / "districts.geojson"
    satellite_scan(MapSettings(area=area, date="latest", scenes=scenes, model=model, out=output_directory, block_km=30))
    ray.shutdown()
    return read_cells(output_directory)


def describe_bfloat16_error(cells, scenes, model_directory):
    """Compare bfloat16 with float32 on the 15 × 15 cells around the least certain one. A CPU may emulate bfloat16."""
    model = fetch_trained_model(str(model_directory))
    center_cell = cells.loc[abs(cells.probability - 0.5).idxmin()]
    box = np.tile([center_cell.longitude, center_cell.latitude], 2) + np.array([-0.06, -0.043, 0.06, 0.043])
    settings = MapSettings(area=",".join(map(str, box)), date="latest", scenes=scenes, model="-", out="-")
    plan = plan_map(settings, model.card.config.patch_spec, None).block_plans[0]
    maps = []
    for dtype in (torch.float32, torch.bfloat16):
        predictor = Predictor(model.card.config, load(model.weights), Device(torch.device("cpu"), dtype))
        images = (build_composite(view.products, view.grid, view.patch_spec) for view in plan.views)
        views = dict(enumerate(extract_view_features(predictor, image, plan.block.cell_mask) for image in images))
        view_indices = plan.view_indices[0][plan.pass_pattern_index]
        maps.append(predict_risk_layers(predictor, model.card, view_indices, views, plan.dates[0])[0])
    return f"bfloat16 differs by {abs(maps[0] - maps[1]).max():.3f} on {len(maps[0])} cells"


def scan_real_scene(args, dataset):
    """Map a real scene. The model is trained on synthetic data, so only the map's bounds are checked."""
    scene = next((args.shared / "data/satellite/scenes").glob("*T48QUE*"))
    output_directory = args.out / "real-scene"
    options = ["--head", "single", "--epochs", 1, "--fold-count", 2, "--out", output_directory / "model"]
    measure_command(build_vbd_command("satellite", "train", dataset, *IMAGERY_ONLY, *options))
    with rasterio.open(scene / "B04.tif") as red:
        bounds = np.array(transform_bounds(red.crs, "EPSG:4326", *red.bounds))
    area = ",".join(map(str, bounds + np.array([-0.05, -0.05, 0.05, 0.05])))
    measure_command(
        build_scan_command(output_directory / "map", area, scene, output_directory / "model", "--min-seen", 0)
    )
    cells = read_cells(output_directory / "map")[["longitude", "latitude"]]
    print(f"T48QUE: scene {bounds.round(3)}, {len(cells)} cells in {np.round([*cells.min(), *cells.max()], 3)}")


if __name__ == "__main__":
    args = build_parser(__doc__).parse_args()
    model = prepare_compact_model(args)
    scenes = prepare_archive(args, "scenes")
    other_scenes = prepare_archive(args, "scenes-seed-2", "--seed", 2)
    reference_cells, run = run_scan(args.out / "map", scenes, model, "--zones", scenes / "districts.geojson")
    print_accuracy("training archive", scenes, reference_cells, run)
    print_accuracy("seed 2", other_scenes, *run_scan(args.out / "map-seed-2", other_scenes, model))

    resumed_cells = kill_and_resume_scan(args.out / "map-small-blocks", scenes, model)
    shards = read_summary(args.out / "map-small-blocks")["shards"]
    difference = abs(resumed_cells.probability - reference_cells.probability).max()
    print(f"blocks of 10 km, {shards}: differs by {difference:.1e}")
    in_overlap = abs(reference_cells.longitude - 12) < 0.06
    sample = pd.concat(
        [
            reference_cells[in_overlap].sample(100, random_state=0),
            reference_cells[~in_overlap].sample(100, random_state=0),
        ]
    )
    predictions = predict_cells(args.out / "map-predict", sample, scenes, model)
    print(
        "predict differs by",
        *(
            f"{abs(predictions - cells.probability[sample.index]).max():.1e}"
            for cells in (reference_cells, resumed_cells)
        ),
    )
    two_worker_cells = scan_with_two_workers(args.out / "map-two-workers", scenes, model)
    print(f"two workers: differs by {abs(two_worker_cells.probability - reference_cells.probability).max():.1e}")
    print(describe_bfloat16_error(reference_cells, scenes, model))
    scan_real_scene(args, model.parent / "dataset")
