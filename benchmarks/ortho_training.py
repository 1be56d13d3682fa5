"""Measure the peak memory of a training on one orthophoto of 225 Mpx that a GeoPackage labels.

The orthophoto is made of 225 tiles from `dataset_v2/train` of github.com/rafael-b-g/sp-pools, labeled by its author.
It is trained on at full resolution, which needs the most memory.
"""

from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from affine import Affine
from PIL import Image
from shapely.affinity import affine_transform

from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary

CRS = "EPSG:31983"
TRANSFORM = Affine(0.1, 0, 330_000, 0, -0.1, 7_390_000)
TILE_PX = 1000
TILES_PER_SIDE = 15


def write_labeled_orthophoto(source_directory, output_directory):
    output_directory.mkdir(parents=True, exist_ok=True)
    side_px = TILE_PX * TILES_PER_SIDE
    profile = {"crs": CRS, "transform": TRANSFORM, "dtype": "uint8", "tiled": True}
    polygons = []
    with rasterio.open(output_directory / "ortho.tif", "w", "GTiff", side_px, side_px, 3, **profile) as raster:
        for index, path in enumerate(sorted(source_directory.glob("images/*.jpg"))[: TILES_PER_SIDE**2]):
            top, left = np.multiply(divmod(index, TILES_PER_SIDE), TILE_PX).tolist()
            pixels = np.asarray(Image.open(path).convert("RGB").resize((TILE_PX, TILE_PX)))
            raster.write(pixels.transpose(2, 0, 1), window=((top, top + TILE_PX), (left, left + TILE_PX)))
            to_map = TRANSFORM @ Affine.translation(left, top) @ Affine.scale(TILE_PX)
            for row in (source_directory / f"labels/{path.stem}.txt").read_text().splitlines():
                polygon = shapely.Polygon(np.array(row.split()[1:], float).reshape(-1, 2))
                polygons.append(affine_transform(polygon, to_map.to_shapely()))
    options = {"layer": "pool", "crs": CRS, "geometry_type": "Polygon"}
    pyogrio.raw.write(output_directory / "labels.gpkg", shapely.to_wkb(polygons), [], [], **options)


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("dataset", type=Path, help="the dataset_v2 directory")
    parser.add_argument("--steps", default=150, help="enough to fill the crop cache")
    args = parser.parse_args()
    directory = args.out / "ortho-training"
    write_labeled_orthophoto(args.dataset / "train", directory / "data")
    options = ["--recipe", "compact", "--working-gsd", 0.1, "--steps", args.steps, "--out", directory / "model"]
    run = measure_command(build_vbd_command("drone", "train", directory / "data", *options))
    result = read_summary(directory / "model")
    print(result["status"], result["seconds"])
    print(f"{run.seconds:.0f} s, {run.peak_gb:.2f} GB")
