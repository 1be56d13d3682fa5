"""`vbd drone train`, and the model that the demo trained."""

import json
import pickle
import shlex

import mlflow
import numpy as np
import pytest
import torch
from upath import UPath

from vbd import workflows
from vbd.cli import main
from vbd.cli.output.general import print_demo
from vbd.drone.boxes import compute_pairwise_iou
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.media.images import encode_jpeg, resample_image
from vbd.drone.tracking.assignment import solve_linear_assignment
from vbd.errors import InputError
from vbd.ml.device import Device
from vbd.ml.model_card import read_weights
from vbd.synthetic import drone_flight, drone_scene
from vbd.workflows.drone.inference.shard_files import read_encoded_images

SCENE = drone_scene.build_scene(seed=5, row_count=3)
TANK = next(
    scene_object
    for scene_object in SCENE.objects
    if scene_object.label == "watertank"
    and sum(abs(other.position_m - scene_object.position_m) < 4 for other in SCENE.objects) == 1
)
ROUTE = drone_flight.Route(np.array([TANK.position_m]), [0.0])
"""A camera position directly above an isolated tank."""
FRAME = drone_flight.render_frame(SCENE, ROUTE, 0)
GROUND_TRUTH = list(drone_flight.iter_ground_truth_boxes(SCENE, ROUTE))


@pytest.fixture(scope="module")
def model(demo):
    directory = UPath(demo.training.out) / "model"
    return DroneCard.read(directory), read_weights(directory)


def test_demo_detects_objects_and_reports_synthetic_data(demo, capsys):
    assert demo.matched_count >= 0.9 * demo.ground_truth_count
    assert demo.median_error_m < 1
    assert sum(row["count"] for row in demo.scan.metrics["site"].values()) <= demo.ground_truth_count + 2
    print_demo(demo)
    stdout = capsys.readouterr().out
    assert "generated data" in stdout
    assert "sites.geojson" in stdout
    *_, program, command, option, _ = shlex.split(stdout.splitlines()[-1])
    assert (UPath(program).name, command, option) == ("mlflow", "ui", "--backend-store-uri")


def test_registered_model_predicts_through_pyfunc_without_unpickling(demo, monkeypatch):
    def fail_on_unpickle(*_, **__):
        raise AssertionError("unpickled")

    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    monkeypatch.setattr(pickle, "load", fail_on_unpickle)
    monkeypatch.setattr(torch, "load", fail_on_unpickle)
    detections = mlflow.pyfunc.load_model(demo.training.model).predict(FRAME[None])
    iou = compute_pairwise_iou(
        detections[["xtl", "ytl", "xbr", "ybr"]].to_numpy(), np.array([box.xyxy for box in GROUND_TRUTH])
    )
    rows, columns = solve_linear_assignment(1 - iou, 0.5)
    assert len(rows) == len(detections) > len(GROUND_TRUTH) / 2
    assert detections.label[rows].tolist() == [GROUND_TRUTH[column].label for column in columns]


def test_tiled_detection_has_no_missing_or_duplicate_boxes(model):
    card, weights = model
    resampled = resample_image(FRAME, card.working_resolution.long_side_px / FRAME.shape[1])
    y, x = np.array(resampled.shape[:2]) // 2
    # 25 columns put one tank on the seam between the two tiles.
    detections = card.load_detector(weights)(np.tile(resampled[y - 32 : y + 32, x - 32 : x + 32], (7, 25, 1)))
    cells = (detections.centers_xy[detections.score > 0.5] // 64).tolist()
    assert len(cells) == len(set(map(tuple, cells))) == 175


def test_boxes_keep_their_precision_under_bfloat16(model, monkeypatch):
    card, weights = model
    wide_image = np.pad(FRAME[116:244], ((0, 0), (880, 0), (0, 0)), mode="edge")
    float32_detections = card.load_detector(weights, precision="float32")(wide_image)
    monkeypatch.setattr(Device, "select_device", lambda **_: Device(torch.device("cpu"), torch.bfloat16))
    bfloat16_detections = card.load_detector(weights)(wide_image)
    confident_xyxy = float32_detections.xyxy[float32_detections.score > 0.7]
    # bfloat16 coordinates would be on steps of 4 to 8 px at this distance from the origin.
    assert len(confident_xyxy)
    assert abs(confident_xyxy[:, None] - bfloat16_detections.xyxy).max(axis=2).min(axis=1).max() < 0.5


@pytest.mark.slow
def test_damaged_image_is_skipped_and_other_images_are_used(ray_cluster, tmp_directory, capsys):
    images = [{"id": index, "file_name": f"{index}.jpg"} for index in range(3)]
    boxes = [{"image_id": index, "category_id": 1, "bbox": [300, 160, 40, 40]} for index in range(3)]
    labels = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "=tank"}]}
    (tmp_directory / "labels.json").write_text(json.dumps(labels))
    for index in range(3):
        (tmp_directory / f"{index}.jpg").write_bytes(encode_jpeg(FRAME, 90 + index)[: 9000 if index == 1 else None])
    options = "--recipe paper --architecture resnet18-fpn --weights random --long-side-px 128 --steps 2 --tau 0.3"
    with pytest.raises(SystemExit, match="3"):
        main(["drone", "train", str(tmp_directory), "--out", str(tmp_directory / "out"), *options.split()])
    assert "1.jpg: cannot be read as an image" in capsys.readouterr().out
    assert len(read_encoded_images(next(tmp_directory.glob("out/work/resampling/*.npz")))) == 2
    card = workflows.inspect(str(tmp_directory / "out"))
    assert (card["classes"], card["tau"], card["mu"], card["thresholds"]) == (["=tank"], 0.3, 0.6, {})


@pytest.mark.parametrize(
    ("get_overrides", "message"),
    [
        (lambda settings: {"test": settings["data"]}, "also trained on"),
        (lambda _: {"classes": ["pool"]}, "have only tire, watertank"),
        (lambda _: {"weights": "missing.pth"}, "does not exist"),
        (lambda _: {"cv": "none", "beta": 2}, "tune on held-out data"),
        (lambda _: {"weights": "coco"}, "no COCO weights"),
    ],
)
def test_invalid_settings_are_rejected_before_any_output(demo, tmp_directory, get_overrides, message):
    values = demo.training.settings | get_overrides(demo.training.settings) | {"out": tmp_directory / "out"}
    with pytest.raises(InputError, match=message):
        workflows.drone_train(workflows.TrainSettings(**values))
    assert not (tmp_directory / "out").exists()
