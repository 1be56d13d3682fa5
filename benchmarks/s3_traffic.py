"""Scan a flight and a pass from MinIO behind 30 ms of delay, and compare the bytes read with those needed.

A video needs its index, and its packets from a keyframe to each examined frame. A band needs its tiles under a block.
"""

import os
import shutil
from itertools import product

import av
import numpy as np
import rasterio
from rasterio.warp import transform_bounds
from s3fs import S3FileSystem
from upath import UPath

from benchmarks.archives import prepare_full_size_archive, prepare_standard_model
from benchmarks.commands import build_parser, build_vbd_command, format_flags, measure_command
from benchmarks.site_accuracy import prepare_flight, prepare_model
from cluster.local import LocalCluster
from tests.helpers.relay import serve_relay
from vbd.satellite.modeling.model_card import SatelliteCard
from vbd.workflows import MapSettings
from vbd.workflows.drone.inference.shard_files import read_sampled_frames
from vbd.workflows.satellite.inference.map_plan import plan_map

DELAY_S = 0.03
FIRST_PASS = "2018-06-01"


def measure_scan(cluster, output_directory, *arguments):
    """Return a scan's seconds, request count and bytes read. Its output is local, so all the traffic is input."""
    shutil.rmtree(output_directory, ignore_errors=True)
    with serve_relay(cluster.ports["s3"], DELAY_S) as traffic:
        os.environ |= {name: value for name, value in cluster.variables.items() if name.startswith("AWS_")}
        os.environ["AWS_ENDPOINT_URL"] = traffic.address
        seconds = measure_command(build_vbd_command(*arguments, "--out", output_directory)).seconds
    return seconds, traffic.sent.count(b" HTTP/1.1\r\n"), sum(traffic.received)


def count_needed_video_bytes(video, output_directory):
    frames = np.concatenate(
        [read_sampled_frames(UPath(path)).frame for path in (output_directory / "work/scanning").iterdir()]
    )
    with av.open(video) as container:
        sizes, is_key = np.array(
            [(entry.size, entry.is_keyframe) for entry in container.streams.video[0].index_entries]
        ).T
    previous_keyframe = np.maximum.accumulate(np.arange(len(sizes)) * is_key)
    packets = list({packet for frame in frames for packet in range(previous_keyframe[frame], frame + 1)})
    return sizes[packets].sum() + video.stat().st_size - sizes.sum() + video.with_suffix(".srt").stat().st_size


def count_needed_scene_bytes(settings):
    patch_spec = SatelliteCard.read(UPath(settings.model, "model")).config.patch_spec
    tiles = {}
    for view in (view for block in plan_map(settings, patch_spec, None).block_plans for view in block.views):
        for asset in (asset for scene in view.products for asset in scene.assets.values()):
            with rasterio.open(asset.uri) as raster:
                level = {"overview_level": 0} if raster.res[0] < view.grid.pixel_m else {}
            with rasterio.open(asset.uri, **level) as band:
                west, south, east, north = transform_bounds(view.grid.crs, band.crs, *view.grid.bounds)
                corners = np.array([band.index(west, north), band.index(east, south)])
                if (corners[1] >= 0).all() and (corners[0] < band.shape).all():
                    first, last = corners.clip(0, np.subtract(band.shape, 1)) // band.block_shapes[0]
                    for tile in product(*map(range, first, last + 1)):
                        tiles[asset.uri, tile] = band.block_size(1, *tile)
    return sum(tiles.values())


def print_row(name, run, needed_bytes):
    seconds, request_count, read_bytes = run
    print(
        f"| {name} | {seconds:.0f} s | {request_count:,} | {read_bytes / 1e6:.0f} MB | "
        f"{needed_bytes / 1e6:.0f} MB | {read_bytes / needed_bytes:.2f} |",
        flush=True,
    )


def main(args, cluster):
    cluster.start("s3")
    s3 = S3FileSystem(key="vbd", secret=cluster.secrets["s3"], endpoint_url=cluster.variables["AWS_ENDPOINT_URL"])
    s3.mkdir("vbd")
    video = prepare_flight(args, "test")
    scenes = prepare_full_size_archive(args)
    output_directory = args.out / "from-s3"
    for path in (video, video.with_suffix(".srt"), scenes / "items.json"):
        s3.put_file(str(path), f"vbd/{path.name}")
    for directory in scenes.glob(f"*_{FIRST_PASS.replace('-', '')}T*"):
        s3.put(str(directory), f"vbd/{directory.name}", recursive=True)

    print("| Scan | Time | Requests | Read | Needed | Ratio |\n|---|---|---|---|---|---|")
    run = measure_scan(
        cluster, output_directory, "drone", "scan", f"s3://vbd/{video.name}", "--model", prepare_model(args)
    )
    print_row("4K flight", run, count_needed_video_bytes(video, output_directory))
    options = {"area": scenes / "districts.geojson", "date": FIRST_PASS, "model": prepare_standard_model(args)}
    run = measure_scan(
        cluster,
        output_directory,
        "satellite",
        "scan",
        *format_flags(options),
        "--scenes",
        "s3://vbd/items.json",
        "--allow-unskilled",
    )
    print_row(
        "Risk map of one pass",
        run,
        count_needed_scene_bytes(MapSettings(**options, scenes=scenes / "items.json", out=output_directory)),
    )


if __name__ == "__main__":
    args = build_parser(__doc__).parse_args()
    cluster = LocalCluster.create()
    try:
        main(args, cluster)
    finally:
        cluster.down()
