"""Time `vbd drone tune` on generated detections for eight folds with the lengths and objects of MBG's training videos.

The simulated detector finds an object in 85% of its frames, detects as many distractors less often and with lower
scores, and adds a false box to each frame.
"""

import json
import shutil

import numpy as np
from pyproj import Proj
from safetensors.numpy import save
from upath import UPath

from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary
from vbd.drone.boxes import Boxes
from vbd.drone.camera.footage import Footage
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.detection.resolution import WorkingResolution
from vbd.drone.evaluation.evaluator import FrameDetections, evaluate_video
from vbd.drone.evaluation.ground_truth import GroundTruth
from vbd.drone.export import detections_file
from vbd.drone.geolocation.survey import Survey
from vbd.drone.media.video import Video
from vbd.drone.odometry.frame_processing import SampledFrames
from vbd.drone.telemetry.flight_log import Telemetry
from vbd.io.files import write_file
from vbd.ml.model_card import build_model_files

CLASSES = ["bottle", "bucket", "pool", "puddle", "tire", "watertank"]
# Seconds, and objects by class, from the paper's Tables I and II.
VIDEOS = {
    "03": (224, [0, 1, 0, 0, 0, 25]),
    "04": (126, [9, 3, 3, 0, 7, 0]),
    "06": (75, [1, 6, 5, 0, 6, 1]),
    "07": (187, [7, 4, 3, 1, 7, 0]),
    "08": (97, [11, 1, 1, 0, 6, 0]),
    "10": (327, [6, 26, 5, 0, 49, 312]),
    "11": (327, [3, 10, 8, 0, 27, 332]),
    "12": (273, [0, 2, 2, 0, 7, 3]),
}
FPS = 36
"""MBG's 79,562 frames over its 37 minutes."""
SIZE_WH = (3840, 2160)
FOCAL_PX = 2560.0
HEIGHT_M = 40.0
STEP_M = 0.39
LANE_FRAMES = 1200
LANE_GAP_M = 50.0


def build_route(frame_count):
    """Return the camera positions of a serpentine route at constant yaw, whose lanes overlap by a sixth."""
    gap_frames = round(LANE_GAP_M / STEP_M)
    lane, lane_offset = np.divmod(np.arange(frame_count), LANE_FRAMES + gap_frames)
    return np.cumsum(np.where(lane_offset < LANE_FRAMES, 1j * (-1.0) ** lane, 1)) * STEP_M


def project_objects(camera_positions, object_positions, heights_m, labels):
    """Return the boxes of objects 1.2 m wide, and each box's object index."""
    scale = FOCAL_PX / (HEIGHT_M - heights_m)
    pixels = np.conj(object_positions - camera_positions[:, None]) * scale + complex(*SIZE_WH) / 2
    frame, object_indices = np.nonzero(
        (pixels.real > 0) & (pixels.real < SIZE_WH[0]) & (abs(pixels.imag - 1080) < 1080)
    )
    xy = np.column_stack([pixels[frame, object_indices].real, pixels[frame, object_indices].imag])
    half_side_px = 0.6 * scale[object_indices, None]
    return Boxes.from_xyxy(
        np.hstack([xy - half_side_px, xy + half_side_px]).clip(0, SIZE_WH * 2), labels[object_indices], 1, frame
    ), object_indices


def simulate_evaluation(name, frame_step):
    seconds, object_counts = VIDEOS[name]
    rng = np.random.default_rng(int(name))
    frames = np.arange(seconds * FPS)
    camera_positions = build_route(len(frames))
    labels = np.tile(np.repeat(np.arange(len(CLASSES)), object_counts), 2)
    object_positions = rng.choice(camera_positions, len(labels)) + rng.uniform(-25, 25, len(labels))
    boxes, object_indices = project_objects(camera_positions, object_positions, rng.uniform(0, 5, len(labels)), labels)
    is_real = object_indices < sum(object_counts)
    truth = GroundTruth(boxes[is_real], object_indices[is_real], frames, np.ones(len(CLASSES), bool))

    xyxy = boxes.xyxy + rng.normal(0, 3, boxes.xyxy.shape)
    scores = np.where(is_real, rng.beta(6, 1, len(boxes)), rng.beta(1.5, 3, len(boxes)))
    detections = Boxes.from_xyxy(xyxy, boxes.label, scores, boxes.frame)[
        rng.random(len(boxes)) < np.where(is_real, 0.85, 0.5)
    ]
    corners = rng.uniform(0, np.subtract(SIZE_WH, 80), (len(frames), 2))
    false_positives = Boxes.from_xyxy(
        np.hstack([corners, corners + 80]), rng.choice(labels, len(frames)), rng.beta(1, 4, len(frames)), frames
    )
    detections = Boxes.concatenate([detections, false_positives])
    frame_indices = frames[::frame_step]
    detections = detections[(detections.score >= 0.05) & (detections.frame % frame_step == 0)]
    detections = detections[np.argsort(detections.frame, kind="stable")]

    shift = np.append(-np.diff(camera_positions[frame_indices]) / HEIGHT_M, np.nan)
    sampled_frames = SampledFrames(
        frame_indices,
        np.ones(len(frame_indices)),
        np.ones(len(frame_indices), complex),
        shift,
        np.conj(shift) * FOCAL_PX * 1.06,
    )
    lon, lat = Proj(proj="aeqd", lon_0=-43 + int(name) / 10, lat_0=-23)(
        camera_positions.real, camera_positions.imag, inverse=True
    )
    telemetry = Telemetry(
        frames / FPS, lon, lat, *(np.full(len(frames), value) for value in (HEIGHT_M, 0.0, -90.0, 24.0))
    )
    video = Video(UPath(f"/video{name}.avi"), SIZE_WH, 0, frames / FPS, frames[:1], frames[:1], 0, False, False)
    frame_detections = FrameDetections(frames[::24], detections)
    return evaluate_video(
        Survey(Footage(video, telemetry), sampled_frames, detections),
        truth,
        frame_detections,
        frame_detections,
        (),
        2.5,
    )


def write_training_directory(directory, recipe, frame_step):
    folds = [
        detections_file.FoldEvaluation(f"fold {number}", [simulate_evaluation(name, frame_step)], [])
        for number, name in enumerate(VIDEOS, 1)
    ]
    final = detections_file.FoldEvaluation("final", [], [])
    results = detections_file.TrainingResults("tuning-speed", {}, 2.5, folds, final)
    detections_file.write_training_results(directory, results)
    card = DroneCard(
        recipe=recipe,
        architecture="resnet18-fpn",
        classes=CLASSES,
        working_resolution=WorkingResolution(None, "video", 1333),
        tau=0.8,
        mu=0.6,
        max_object_px=64,
        use_joint_score=False,
        initial_weights="nothing",
        training_box_counts={},
    )
    for name, content in build_model_files(card.model_dump(), save({})).items():
        write_file(directory / "model" / name, content)
    (directory / "summary.json").write_text(json.dumps({}))
    records = [fold.held_out_records[0] for fold in folds]
    sizes = [
        (len(record.survey.sampled_frames), len(record.survey.boxes), len(record.ground_truth.boxes))
        for record in records
    ]
    return "{:,} examined frames, {:,} detections, {:,} true boxes".format(*np.sum(sizes, axis=0))


if __name__ == "__main__":
    output_directory = build_parser(__doc__).parse_args().out
    for recipe, frame_step in (("standard", 24), ("paper", 1)):
        training_directory = UPath(output_directory / f"detections-{recipe}")
        tuning_directory = output_directory / f"tuned-{recipe}"
        size = write_training_directory(training_directory, recipe, frame_step)
        shutil.rmtree(tuning_directory, ignore_errors=True)
        run = measure_command(build_vbd_command("drone", "tune", training_directory, "--out", tuning_directory))
        grid_s = read_summary(tuning_directory)["seconds"]["tuning"]
        print(f"{recipe}: {size}; the grid {grid_s:.0f} s, the command {run.seconds:.0f} s, {run.peak_gb:.1f} GB")
