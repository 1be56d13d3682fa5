"""Extract patches from JPEG 2000 products of real size and layout: from disk, and from a mock of Copernicus.

The mock is an S3 server on loopback that enforces the account's quota. The pixels are one real scene, mirrored.
"""

import json
import os
import shutil
import time
from itertools import pairwise

import numpy as np
import rasterio
from rasterio.transform import from_origin
from upath import UPath

from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary
from tests.helpers.object_server import DROP_CONNECTION, TRUNCATE_BODY, serve_objects
from tests.helpers.scenes import CRS, NORTH, WEST, make_stac_item, offset_to_lonlat, serve_stac
from vbd.satellite.bands import BANDS
from vbd.satellite.data.dataset import Dataset

TILE_M = 109_800
RESOLUTION_M = {band: 20 for band in (*BANDS, "SCL") if band != "B10"}
RESOLUTION_M |= dict.fromkeys(("B02", "B03", "B04", "B08"), 10) | dict.fromkeys(("B01", "B09"), 60)
BLOCK_PX = {10: 1024, 20: 640, 60: 192}
DAYS = ("2024-06-01", "2024-06-06")
OUTAGE_S = 60


def write_product(directory, real_scene):
    directory.mkdir(parents=True, exist_ok=True)
    for band, resolution_m in RESOLUTION_M.items():
        path = directory / f"{band}.jp2"
        if path.exists():
            continue
        side_px = TILE_M // resolution_m
        if band == "SCL":
            pixels = np.full((side_px, side_px), 4, np.uint8)
        else:
            with rasterio.open(real_scene / f"{band}.tif") as raster:
                pixels = np.pad(raster.read(1), (0, side_px - raster.width), "symmetric").astype(np.uint16) + 1000
        profile = {"crs": CRS, "transform": from_origin(WEST, NORTH, resolution_m, resolution_m), "dtype": pixels.dtype}
        layout = {"blockxsize": BLOCK_PX[resolution_m], "blockysize": BLOCK_PX[resolution_m], "resolutions": 5}
        partial_path = directory / "partial.jp2"
        with rasterio.open(
            partial_path, "w", "JP2OpenJPEG", side_px, side_px, 1, reversible="YES", quality=100, **profile, **layout
        ) as raster:
            raster.write(pixels, 1)
        partial_path.rename(path)


def build_items(prefix, directories):
    return [
        make_stac_item(
            f"S2A_MSIL2A_{day.replace('-', '')}T100031_N0510_R122_T33TWH",
            {
                f"{band}_{meters}m": {"href": f"{prefix}/{directory}/{band}.jp2"}
                for band, meters in RESOLUTION_M.items()
            },
            day,
            TILE_M,
        )
        for day, directory in zip(DAYS, directories, strict=True)
    ]


def extract_patches(root, name, scenes):
    """Run `satellite extract`, and return its duration in seconds and the patches in index order."""
    output_directory = root / name
    shutil.rmtree(output_directory, ignore_errors=True)
    run = measure_command(
        build_vbd_command(
            "satellite", "extract", "--traps", root / "traps.csv", "--scenes", scenes, "--out", output_directory
        )
    )
    dataset = Dataset.from_directory(UPath(output_directory))
    store = dataset.get_patch_store(dataset.metadata.patch_spec)
    return run.seconds, [store(patch) for patch in dataset.series.patch_key.ravel() if patch]


def build_fault_injector():
    """Return a fault injector: a tenth of the requests fail, and all fail for `OUTAGE_S` from the 100th."""
    rng = np.random.default_rng(0)
    outage_starts = []

    def get_fault(index):
        if index == 100:
            outage_starts.append(time.monotonic())
        if outage_starts and time.monotonic() < outage_starts[0] + OUTAGE_S:
            return DROP_CONNECTION
        return [429, 503, DROP_CONNECTION, TRUNCATE_BODY][rng.integers(4)] if rng.random() < 0.1 else None

    return get_fault


if __name__ == "__main__":
    args = build_parser(__doc__).parse_args()
    root = (args.out / "copernicus").absolute()
    bucket = root / "eodata"
    write_product(bucket / "first", next((args.shared / "data/satellite/scenes").glob("*T48QUE*")))
    for name in ("second", "cut"):
        shutil.rmtree(bucket / name, ignore_errors=True)
        shutil.copytree(bucket / "first", bucket / name, copy_function=os.link)
    (bucket / "cut/B04.jp2").unlink()
    data = (bucket / "first/B04.jp2").read_bytes()
    (bucket / "cut/B04.jp2").write_bytes(data[: len(data) // 2])
    positions = [offset_to_lonlat(*meters) for meters in np.random.default_rng(0).uniform(10_000, 100_000, (6, 2))]
    rows = [f"{lat},{lon},{DAYS[-1]},{index % 2}\n" for index, (lon, lat) in enumerate(positions)]
    (root / "traps.csv").write_text("latitude,longitude,date,count\n" + "".join(rows))
    (root / "items.json").write_text(json.dumps({"features": build_items(bucket, ["first", "second"])}))

    seconds, expected = extract_patches(root, "from-disk", root / "items.json")
    assert all(patch.all() for patch in expected)
    assert any((a != b).any() for a, b in pairwise(expected))
    product_mb = sum(path.stat().st_size for path in (bucket / "first").glob("*.jp2")) / 1e6
    print(f"Disk: {len(expected)} patches of two {product_mb:.0f} MB products in {seconds:.0f} s", flush=True)
    for name, second, get_fault in (
        ("sound", "second", None),
        ("faults", "second", build_fault_injector()),
        ("cut", "cut", None),
    ):
        with serve_objects(root) as server, serve_stac(build_items("s3://eodata", ["first", second])) as (api_url, _):
            server.get_fault = get_fault or server.get_fault
            server.latency_s = 0.03
            os.environ.update(server.get_copernicus_environment(), VBD_COPERNICUS_URL=api_url)
            seconds, patches = extract_patches(root, name, "copernicus")
        is_equal = len(patches) == len(expected) and all(map(np.array_equal, patches, expected))
        print(
            f"{name}: {len(patches)} patches in {seconds:.0f} s, equal to disk: {is_equal}; {len(server.requests)} "
            f"requests, {len(set(server.requests))} distinct, {server.sent_bytes / 1e6:.0f} MB; at most "
            f"{server.max_concurrency} at once; {server.quota_violation_count} over quota; "
            f"skipped: {read_summary(root / name)['skipped']}",
            flush=True,
        )
