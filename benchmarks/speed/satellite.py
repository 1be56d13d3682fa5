"""Risk maps and patches, from two tiles of the real size."""

import json
from collections import defaultdict

import numpy as np
import rasterio

from benchmarks.archives import prepare_full_size_archive, prepare_standard_model, write_trap_subset
from benchmarks.commands import read_summary
from benchmarks.speed.rows import ComparisonRow, Timing, run_peer, run_vbd
from vbd.satellite.scenes.product import parse_sensing_date


def build_map_arguments(args, items):
    area = prepare_full_size_archive(args) / "districts.geojson"
    model = "--model", prepare_standard_model(args), "--allow-unskilled"
    return "satellite", "scan", "--area", area, "--date", "latest", "--scenes", items, *model


def compare_with_torchgeo(args):
    scenes = prepare_full_size_archive(args)
    output_directory = args.out / "speed-map"
    catalog = json.loads((scenes / "items.json").read_text())
    earlier_items = scenes / "five-passes.json"
    earlier_items.write_text(json.dumps(catalog | {"features": catalog["features"][:-2]}))
    first_timing = run_vbd(output_directory, *build_map_arguments(args, earlier_items))
    cell_count = read_summary(output_directory)["metrics"]["cells"]
    update_timing = run_vbd(output_directory, *build_map_arguments(args, scenes / "items.json"), keep_output=True)
    products = [scenes / item["id"] for item in catalog["features"]]
    peer_timings = [
        run_peer(args, "torchgeo_scan", products=products, cells=cell_count, readers=count)[0] for count in (0, 1)
    ]
    peer_timing = min(peer_timings, key=lambda timing: timing.seconds)
    workload = f"Risk map of {cell_count:,} cells"
    yield ComparisonRow(workload, "TorchGeo's grid sampler", first_timing, peer_timing, 50)
    yield ComparisonRow("The same after one new pass", "TorchGeo's grid sampler", update_timing, peer_timing, 150)
    network_timing = Timing(run_peer(args, "network_alone")[1]["cell_s"] * cell_count, projected=True)
    yield ComparisonRow(workload, "The network alone", first_timing, network_timing, 0.55)


def compare_with_odc(args):
    scenes = prepare_full_size_archive(args)
    output_directory = args.out / "speed-patches"
    peer_directory = args.out / "odc-patches"
    vbd_timing = run_vbd(
        output_directory,
        "satellite",
        "extract",
        "--traps",
        write_trap_subset(args, 150),
        "--scenes",
        scenes / "items.json",
    )
    sites = defaultdict(dict)
    for path in sorted((output_directory / "patches").iterdir()):
        with rasterio.open(path) as tiff:
            day = f"{parse_sensing_date(tiff.tags()['products']):%Y%m%d}"
            sites[str(tiff.crs), tiff.transform[:6]][day] = path
            side_px = tiff.width
            bands = tiff.descriptions
    peer_directory.mkdir(exist_ok=True)
    site_specs = [{"crs": crs, "transform": transform, "days": list(days)} for (crs, transform), days in sites.items()]
    task = {
        "items": scenes / "items.json",
        "sites": site_specs,
        "side_px": side_px,
        "bands": bands,
        "out": peer_directory,
    }
    peer_timing, _ = run_peer(args, "odc_patches", **task)
    differences = []
    for path in peer_directory.iterdir():
        site_index, day = path.stem.split("-")
        with rasterio.open(path) as peer_patch, rasterio.open(list(sites.values())[int(site_index)][day]) as vbd_patch:
            differences.append(abs(peer_patch.read(4).astype(int) - vbd_patch.read(4)).mean() / 10_000)
        path.unlink()
    workload = f"{read_summary(output_directory)['metrics']['patches']} patches at {len(sites)} sites"
    yield ComparisonRow(
        workload,
        "odc-stac, site by site",
        vbd_timing,
        peer_timing,
        3,
        f"Red differs by {np.mean(differences):.4f} on average",
    )
