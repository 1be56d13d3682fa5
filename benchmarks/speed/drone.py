"""Scans of video and of an orthophoto."""

import json
import re

import av
import numpy as np
import pandas as pd
import rasterio
from PIL import Image
from rasterio.transform import from_origin
from scipy.spatial import KDTree

from benchmarks.commands import build_vbd_command, measure_command, read_summary
from benchmarks.site_accuracy import evaluate_scan, prepare_flight, prepare_model, read_positions
from benchmarks.speed.rows import ComparisonRow, run_peer, run_vbd
from vbd.drone.evaluation.metrics import compute_detection_metrics, match_positions

WEIGHTS = "model/weights.safetensors"
ORTHO_GSD_M = 0.09


def compare_with_paper(args):
    """Run vbd and the peer on frames of 1,333 px, with the same briefly trained network."""
    video = prepare_flight(args, "test")
    model_directory = args.out / "resnet50"
    output_directory = args.out / "speed-paper"
    if not (model_directory / "summary.json").exists():
        options = "--weights imagenet --long-side-px 1333 --crop-px 160 --batch-size 2 --steps 100 --frame-step 48"
        measure_command(
            build_vbd_command("drone", "train", prepare_flight(args, "v0"), *options.split(), "--out", model_directory)
        )
    vbd_timing = run_vbd(output_directory, "drone", "scan", video, "--model", model_directory)
    for description, tuned, target in (("float32", False, 50), ("its best settings", True, 50)):
        peer_timing, _ = run_peer(args, "every_frame", video=video, weights=model_directory / WEIGHTS, tuned=tuned)
        yield ComparisonRow("4K flight, R50-FPN", f"The paper's way, {description}", vbd_timing, peer_timing, target)


def compare_with_tracker(args):
    """Compare time and site F1 with BoT-SORT, which gets the best threshold for the test flight itself."""
    video = prepare_flight(args, "test")
    output_directory = args.out / "speed-flight"
    vbd_timing = run_vbd(output_directory, "drone", "scan", video, "--model", prepare_model(args))
    truth = read_positions(video.with_suffix(".truth.geojson"))
    long_side_px = _read_card(prepare_model(args))["scale"]["long_side_px"]
    for stride in (12, 24):
        peer_timing, result = run_peer(
            args,
            "botsort",
            video=video,
            weights=prepare_model(args) / WEIGHTS,
            stride=stride,
            long_side_px=long_side_px,
        )
        sites = np.array(result["sites"])
        candidates = [sites[sites[:, 2] >= min_score, :2] for min_score in sites[:, 2]]
        f1 = max(
            compute_detection_metrics(len(match_positions(positions, truth)[0]), len(positions), len(truth))["f1"]
            for positions in candidates
        )
        accuracy = f"Site F1 {evaluate_scan(output_directory, video)['f1']:.2f} and {f1:.2f}"
        yield ComparisonRow(
            "4K flight, `compact`", f"BoT-SORT on every {stride}th frame", vbd_timing, peer_timing, 2, accuracy
        )


def compare_with_decoding(args):
    video = write_repeated_video(prepare_flight(args, "test"), 3, args.out / "long.mp4")
    vbd_timing = run_vbd(args.out / "speed-long", "drone", "scan", video, "--model", prepare_model(args))
    peer_timing, result = run_peer(args, "decode", video=video)
    video.unlink()
    yield ComparisonRow(
        f"{result['frames'] / 24 / 60:.1f} minutes of 4K, `compact`", "Decoding every frame", vbd_timing, peer_timing, 2
    )


def compare_with_sahi(args):
    """Scan an unlabeled orthophoto with `args.model`, or with the default model.

    The peer has no joint score, so the same threshold gives it different boxes. It takes one threshold for all classes,
    and gets the lowest.
    """
    model_directory = args.model or prepare_model(args)
    card = _read_card(model_directory)
    image_path = _prepare_orthophoto(args)
    output_directory = args.out / "speed-ortho"
    vbd_timing = run_vbd(output_directory, "drone", "scan", image_path, "--model", model_directory)
    thresholds = read_summary(output_directory)["metrics"]["thresholds"]["frame"]
    peer_timing, result = run_peer(
        args,
        "sahi_scan",
        image=image_path,
        weights=model_directory / WEIGHTS,
        class_count=len(card["classes"]),
        factor=ORTHO_GSD_M / card["scale"]["gsd_m"],
        tau=min(threshold["tau"] for threshold in thresholds.values()),
        slice_px=1024,
        largest_object_px=card["largest_object_px"],
    )
    sites = pd.read_csv(output_directory / "sites.csv")[["x", "y"]]
    centers = np.reshape(result["boxes"], (-1, 2, 2)).mean(1)
    shared_fraction = np.mean(KDTree(centers).query(sites)[0] < 1 / ORTHO_GSD_M)
    accuracy = f"{len(sites):,} and {len(centers):,} sites; the peer has {shared_fraction:.0%} of vbd's"
    yield ComparisonRow("Orthophoto of 12,000 px", "SAHI", vbd_timing, peer_timing, 2, accuracy)


def write_repeated_video(video, repeat_count, path):
    """Concatenate `repeat_count` copies of the video's packets and of its log, with shifted timestamps."""
    with av.open(path, "w") as target:
        with av.open(video) as source:
            source_stream = source.streams.video[0]
            stream = target.add_stream_from_template(source_stream)
            duration = source_stream.duration
            duration_s = float(duration * source_stream.time_base)
        for repetition in range(repeat_count):
            with av.open(video) as source:
                for packet in source.demux(video=0):
                    if packet.size:
                        packet.pts += repetition * duration
                        packet.dts += repetition * duration
                        packet.stream = stream
                        target.mux(packet)

    def shift_timestamp(match, repetition):
        minutes, seconds = divmod(60 * int(match[1]) + float(f"{match[2]}.{match[3]}") + repetition * duration_s, 60)
        return f"00:{minutes:02.0f}:{seconds:06.3f}"

    log = video.with_suffix(".srt").read_text()
    logs = (
        re.sub(
            r"00:(\d\d):(\d\d),(\d{3})", lambda match, repetition=repetition: shift_timestamp(match, repetition), log
        )
        for repetition in range(repeat_count)
    )
    path.with_suffix(".srt").write_text("\n".join(logs))
    return path


def _read_card(model_directory):
    return json.loads((model_directory / "model/card.json").read_text())


def _prepare_orthophoto(args):
    """Return a real neighborhood of Campinas, mirrored to four times its area, as a tiled GeoTIFF."""
    path = args.out / "ortho.tif"
    if not path.exists():
        image = np.asarray(Image.open(args.shared / "data/drone/campinas/mosaic_alto.jpg"))
        image = np.pad(image, [(0, len(image)), (0, image.shape[1]), (0, 0)], "symmetric").transpose(2, 0, 1)
        profile = {"crs": "EPSG:32723", "transform": from_origin(288_000, 7_466_000, ORTHO_GSD_M, ORTHO_GSD_M)}
        creation_options = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 92}
        with rasterio.open(
            path, "w", "GTiff", *image.shape[:0:-1], 3, dtype="uint8", **profile, **creation_options
        ) as tiff:
            tiff.write(image)
    return path
