"""Time a scan's pixel processing in formats that decode slowly: HEVC, few keyframes, B-frames and JPEG 2000."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import av
import cv2
import rasterio
import torch
from rasterio.windows import Window
from upath import UPath

from benchmarks.archives import prepare_full_size_archive
from benchmarks.commands import build_parser
from benchmarks.site_accuracy import prepare_flight, prepare_model
from vbd.drone.camera.footage import Overrides, load_footage
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.odometry.frame_processing import process_frames
from vbd.ml.model_card import read_weights
from vbd.satellite.patch_spec import PatchSpec
from vbd.satellite.scenes.composite import build_composite
from vbd.satellite.scenes.sources import read_stored_products
from vbd.satellite.utm_grid import UtmGrid
from vbd.workflows.drone.inference import video_shards

FRAME_COUNT = 240
SIDE_M = 41_040
ENCODINGS = {
    "H.264, a keyframe a second": ("libx264", {"g": "24", "bf": "0", "coder": "1"}),
    "H.264 with B-frames": ("libx264", {"g": "24", "bf": "2", "coder": "1"}),
    "H.264, a keyframe in 5 s": ("libx264", {"g": "120", "bf": "0", "coder": "1"}),
    "HEVC, a keyframe a second": ("libx265", {"x265-params": "keyint=24:bframes=0:log-level=none"}),
}


def transcode_flight(args, index, codec, options):
    """Return ten seconds of the test flight, transcoded at 100 Mbit/s."""
    source = prepare_flight(args, "test")
    path = args.out / f"coding-{index}.mp4"
    if not path.with_suffix(".srt").exists():
        with av.open(source) as reader, av.open(path, "w") as writer:
            reader.streams.video[0].codec_context.thread_type = "AUTO"
            stream = writer.add_stream(
                codec, 24, {"preset": "ultrafast"} | options, width=3840, height=2160, bit_rate=10**8
            )
            for frame in islice(reader.decode(video=0), FRAME_COUNT):
                frame.pict_type = 0
                writer.mux(stream.encode(frame))
            writer.mux(stream.encode())
        shutil.copy(source.with_suffix(".srt"), path.with_suffix(".srt"))
    return UPath(path)


def time_videos(args):
    paths = {name: transcode_flight(args, index, *encoding) for index, (name, encoding) in enumerate(ENCODINGS.items())}
    model_directory = UPath(prepare_model(args), "model")
    card = DroneCard.read(model_directory)
    thread_pool = ThreadPoolExecutor(torch.get_num_threads())
    detect = card.load_detector(read_weights(model_directory))
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    for name, path in [next(iter(paths.items())), *paths.items()]:
        start_time = time.perf_counter()
        (footage,), _ = load_footage([path], Overrides())
        (shard,) = video_shards.plan_video_shards(
            footage, "", card.working_resolution, video_shards.FrameSamplingConfig(card.frame_overlap, False, 30)
        )
        sampled_frames = process_frames(shard.task, detect, thread_pool)[0]
        yield name, f"{time.perf_counter() - start_time:.1f} s for {len(sampled_frames)} frames"


def time_scenes(args):
    """Time the composite of one product's corner, as stored and in lossless JPEG 2000 with ESA's tile sizes."""
    product = read_stored_products(str(prepare_full_size_archive(args) / "items.json"))[0][0]
    assets = {}
    for name, asset in product.assets.items():
        assets[name] = replace(asset, uri=str(args.out / f"corner-{name}.jp2"))
        with rasterio.open(asset.uri) as band:
            side_px = int(SIDE_M / band.res[0])
            profile = {"crs": band.crs, "transform": band.transform, "dtype": band.dtypes[0]}
            tile_px = {10: 1024, 20: 640, 60: 192}[band.res[0]]
            creation_options = {"reversible": True, "quality": 100, "blockxsize": tile_px, "blockysize": tile_px}
            with rasterio.open(
                assets[name].uri, "w", "JP2OpenJPEG", side_px, side_px, 1, **profile, **creation_options
            ) as copy:
                copy.write(band.read(window=Window(0, 0, side_px, side_px)))
    grid = UtmGrid(band.crs.to_epsg() % 100, 20, int(band.bounds.left / 20), int(-band.bounds.top / 20), 2048, 2048)
    patch_spec = PatchSpec("L2A", product.bands, 20, 224, 32, "real", "slots", "mask")
    for name, variant in (("Cloud-Optimized GeoTIFF", product), ("JPEG 2000", replace(product, assets=assets))):
        start_time = time.perf_counter()
        build_composite([variant], grid, patch_spec)
        yield name, f"{time.perf_counter() - start_time:.1f} s for 41 km square"


if __name__ == "__main__":
    args = build_parser(__doc__).parse_args()
    for name, result in (dict(time_scenes(args)) | dict(time_videos(args))).items():
        print(f"| {name} | {result} |")
