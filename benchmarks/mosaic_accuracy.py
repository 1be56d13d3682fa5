"""Scan the east half of a real orthophoto of São Paulo as 147 GeoTIFFs and as one file, and score both on its pools.

`--tiles` is `data/annotations/jardins_seg` of github.com/skitsnygg/sao-paulo-pool-estimator, labelled by its author.
The starter model has seen only Campinas.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import rasterio.merge
from PIL import Image
from rasterio.features import shapes
from rasterio.transform import from_bounds
from shapely.geometry import shape

from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary

CRS = "EPSG:31983"
FIRST_EAST_COLUMN = 17
MIN_POOL_M2 = 1.0
"""Smaller blobs in the masks, under 100 px, are not pools."""
PROFILE = {"tiled": True, "compress": "deflate", "predictor": 2}


def prepare_inputs(source_directory, output_directory):
    """Write the east half to `tiles/` and `whole.tif`, the west to `west/`, and all pools to `pools.geojson`."""
    table = pd.read_csv(source_directory / "annotations.csv").set_index("chip_id").drop("r0000_c0000")
    pixel_m = (table.xmax - table.xmin).iloc[0] / table.width_px.iloc[0]
    bounds = table.xmin.min(), table.ymin.min(), table.xmax.max(), table.ymax.max()
    width = round((bounds[2] - bounds[0]) / pixel_m)
    height = round((bounds[3] - bounds[1]) / pixel_m)
    mask = np.zeros((height, width), np.uint8)
    for tile in table.itertuples():
        tile_mask = np.asarray(Image.open(source_directory / f"masks/{tile.Index}.png").convert("L")) > 0
        left = round((tile.xmin - bounds[0]) / pixel_m)
        top = round((bounds[3] - tile.ymax) / pixel_m)
        mask[top : top + tile.height_px, left : left + tile.width_px] = tile_mask
        half = "tiles" if int(tile.Index.partition("_c")[2]) >= FIRST_EAST_COLUMN else "west"
        pixels = np.asarray(Image.open(source_directory / f"images/{tile.Index}.png").convert("RGB"))
        transform = from_bounds(tile.xmin, tile.ymin, tile.xmax, tile.ymax, tile.width_px, tile.height_px)
        path = output_directory / half / f"{tile.Index}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        with rasterio.open(path, "w", "GTiff", *pixels.shape[1::-1], 3, CRS, transform, "uint8", **PROFILE) as file:
            file.write(pixels.transpose(2, 0, 1))
    tile_paths = sorted(output_directory.glob("tiles/*.tif"))
    rasterio.merge.merge(tile_paths, dst_path=output_directory / "whole.tif", dst_kwds=PROFILE)
    features = [
        {"type": "Feature", "geometry": outline, "properties": {"label": "pool"}}
        for outline, _ in shapes(mask, mask.view(bool), transform=from_bounds(*bounds, width, height))
        if shape(outline).area >= MIN_POOL_M2
    ]
    crs = {"type": "name", "properties": {"name": CRS}}
    collection = {"type": "FeatureCollection", "crs": crs, "features": features}
    (output_directory / "pools.geojson").write_text(json.dumps(collection))


def main(args):
    data_directory = args.out / "sao-paulo"
    truth_path = data_directory / "pools.geojson"
    if not truth_path.exists():
        prepare_inputs(args.tiles, data_directory)
    site_lists = []
    for name in ("tiles", "whole.tif"):
        scan_directory = args.out / f"scan-{Path(name).stem}"
        scores_directory = args.out / f"scores-{Path(name).stem}"
        shutil.rmtree(scan_directory, ignore_errors=True)
        options = ["--model", args.model, "--out", scan_directory]
        print(f"{name}:", measure_command(build_vbd_command("drone", "scan", data_directory / name, *options)))
        measure_command(
            build_vbd_command("drone", "evaluate", scan_directory, "--truth", truth_path, "--out", scores_directory)
        )
        print(read_summary(scan_directory)["metrics"]["site"], read_summary(scores_directory)["metrics"]["site"])
        sites = pd.read_csv(scan_directory / "sites.csv")
        site_lists.append(sorted(sites[["label", "score", "lon", "lat"]].itertuples(index=False)))
    if site_lists[0] != site_lists[1]:
        sys.exit("The two scans give different sites")
    print(f"Both scans give the same {len(site_lists[0])} sites")


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("--tiles", type=Path, required=True, help="directory with annotations.csv, images/ and masks/")
    parser.add_argument("--model", default="starter")
    main(parser.parse_args())
