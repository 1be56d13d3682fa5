"""What a training plans before Ray starts: each file's scale, the test data, and each worker's batch."""

import math
import shutil
import subprocess
import sys

import numpy as np
import pytest
import rasterio
import torch
from affine import Affine
from safetensors.torch import save

from tests.drone.annotations.test_reader import build_box_xml, build_task_xml, write_cvat, write_image, write_voc
from tests.helpers.images import write_photo
from tests.helpers.videos import make_indexed_frame, write_video
from vbd import workflows
from vbd.drone.boxes import Boxes
from vbd.drone.media.images import encode_jpeg
from vbd.drone.training.config import DetectorTrainingConfig
from vbd.drone.training.train_step import compute_batch_loss
from vbd.errors import InputError
from vbd.io.npz import add_prefix, pack_blobs, write_arrays
from vbd.ml.optimization import LearningRateSchedule
from vbd.runtime.distributed.resources import WorkerResources
from vbd.runtime.distributed.training import WorkerContext
from vbd.runtime.mlflow_privacy import PrivacyFilter
from vbd.workflows.drone.training.plan import DroneTrainingPlan
from vbd.workflows.drone.training.trainable import DetectorTrainable

TANK = ("tank", (10, 10, 40, 40))


def write_chip(path):
    write_image(path)
    write_voc(path.with_suffix(".xml"), TANK)


def plan_training(data, **settings):
    return DroneTrainingPlan(
        workflows.TrainSettings.parse({"data": data, "out": "unused", "recipe": "standard", **settings})
    )


def get_gsd_by_name(samples):
    return {sample.path.name: sample.get_median_spec().gsd_m for sample in samples}


def test_geotiff_and_geotagged_photo_keep_their_gsd(tmp_directory):
    write_chip(tmp_directory / "chip.png")
    transform = Affine(0.03, 0, 330_000, 0, -0.03, 7_390_000)
    with rasterio.open(
        str(tmp_directory / "ortho.tif"), "w", "GTiff", 100, 50, 3, "EPSG:31983", transform, "uint8"
    ) as raster:
        raster.write(np.full((3, 50, 100), 90, np.uint8))
    write_photo(tmp_directory / "photo.jpg", np.zeros((50, 100, 3), np.uint8), -47, -23, RelativeAltitude=4)
    write_photo(tmp_directory / "no_height.jpg", np.zeros((50, 100, 3), np.uint8), -47, -23)
    for stem in ("ortho", "photo", "no_height"):
        write_voc(tmp_directory / f"{stem}.xml", TANK)
    # At 24 mm, a photo is 1.5 times as wide as the camera is high.
    expected = {"chip.png": 0.09, "ortho.tif": 0.03, "photo.jpg": 0.06, "no_height.jpg": 0.09}
    for gsd in (0.09, f"{tmp_directory}=0.09"):
        samples = plan_training(tmp_directory, gsd=gsd).training_data.samples
        assert get_gsd_by_name(samples) == pytest.approx(expected, rel=1e-3)
    with pytest.raises(InputError, match=r"chip\.png: its scale is unknown; give --gsd"):
        plan_training(tmp_directory)


def test_each_dataset_has_its_own_gsd(tmp_directory):
    for name in ("set/a.png", "set/near/b.png", "set2/c.png", "test/d.png", "packed/e.png"):
        write_chip(tmp_directory / name)
    archive = shutil.make_archive(str(tmp_directory / "packed"), "zip", str(tmp_directory / "packed"))
    video = tmp_directory / "v.mp4"
    write_video(video, map(make_indexed_frame, range(30)))
    write_cvat(tmp_directory / "v.xml", build_task_xml(), f'<track label="tank">{build_box_xml(0)}</track>')
    gsd_by_path = {
        tmp_directory / "set": 0.02,
        tmp_directory / "set/near": 0.01,
        tmp_directory / "test": 0.04,
        archive: 0.05,
        video: 0.06,
    }
    gsd = ["0.03", *(f"{path}={gsd_m}" for path, gsd_m in gsd_by_path.items())]
    training_plan = plan_training(
        [tmp_directory / "set", tmp_directory / "set2", archive, video], test=tmp_directory / "test", gsd=gsd
    )
    assert get_gsd_by_name(training_plan.training_data.samples + training_plan.test_data.samples) == pytest.approx(
        {"a.png": 0.02, "b.png": 0.01, "c.png": 0.03, "d.png": 0.04, "e.png": 0.05, "v.mp4": 0.06}
    )


@pytest.mark.parametrize(
    ("gsd", "message"),
    [
        ("elsewhere=0.1", "elsewhere, which holds none of the labelled files"),
        (["0.1", "0.2"], "two values for the same data"),
        ("chips=9", "expected 0.0005 to 1 metres"),
        ("nan", "expected 0.0005 to 1 metres"),
        ("9cm", "expected a number"),
    ],
)
def test_invalid_gsd_is_rejected(tmp_directory, gsd, message):
    write_chip(tmp_directory / "a.png")
    with pytest.raises(InputError, match=message):
        plan_training(tmp_directory, gsd=gsd)


@pytest.mark.parametrize("gsd", [None, 0.02, ["0.02", "chips=0.09"]])
def test_gsd_is_logged_as_it_was_given(gsd):
    settings = workflows.TrainSettings(data="chips", out="unused", gsd=gsd)
    assert PrivacyFilter().filter_settings(settings.model_dump())["gsd"] == gsd


@pytest.mark.slow
def test_leaked_files_are_reported_before_importing_torch_and_ray(tmp_directory):
    for name in ("train/a.png", "train/b.png", "train/c.png", "test/x.png", "test/y.png", "test/z.png"):
        write_chip(tmp_directory / name)
    shutil.copy(tmp_directory / "train/a.png", tmp_directory / "test/x.png")
    shutil.copy(tmp_directory / "train/b.png", tmp_directory / "test/y.png")
    arguments = ["train", "--test", "test", "--test", "train/c.png", "--test", "train/c.xml", "--out", "out"]
    command = [sys.executable, "-X", "importtime", "-m", "vbd", "drone", "train", *arguments]
    result = subprocess.run(command, cwd=tmp_directory, capture_output=True, text=True, check=False)
    *import_lines, message = result.stderr.splitlines()
    assert result.returncode == 2
    assert message.endswith(
        f"{tmp_directory}/test/x.png (a copy of {tmp_directory}/train/a.png), "
        f"{tmp_directory}/test/y.png (a copy of {tmp_directory}/train/b.png), "
        f"{tmp_directory}/train/c.png"
    )
    modules = {line.rpartition("|")[2].strip() for line in import_lines}
    assert modules & {"vbd.workflows.drone.training.plan", "torch", "ray"} == {"vbd.workflows.drone.training.plan"}


def test_three_workers_train_on_a_batch_of_four_with_equal_weights(tmp_directory):
    image = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    write_arrays(tmp_directory / "images.npz", add_prefix("pictures/", pack_blobs([encode_jpeg(image)])))
    (tmp_directory / "weights").write_bytes(save({}))
    examples = [(tmp_directory / "images.npz", {0: (Boxes.from_xyxy([(30, 30, 60, 60)]), np.array([False]), None)})]
    config = DetectorTrainingConfig(
        "resnet18-fpn",
        1,
        0,
        False,
        64,
        4,
        LearningRateSchedule("sgd-fixed", 1e-3, 1),
        0,
        "float32",
        False,
        False,
        False,
    )
    trainables = [
        DetectorTrainable(
            config, tmp_directory / "weights", examples, [], WorkerContext(rank, WorkerResources(3, 1, use_gpu=False))
        )
        for rank in range(3)
    ]
    batches = [trainable.get_batch(0) for trainable in trainables]
    assert [len(batch.boxes) for batch in batches] == [2, 1, 1]
    # The process group averages over 3 workers, so each must contribute 3 times its fraction of the crops.
    for trainable, batch, expected_weight in zip(trainables, batches, (1.5, 0.75, 0.75), strict=True):
        torch.manual_seed(0)
        loss = compute_batch_loss(trainable.network, batch)
        bias = trainable.network.rpn.head.cls_logits.bias
        [gradient] = torch.autograd.grad(loss, bias)
        accumulated = []
        bias.register_hook(lambda value, accumulated=accumulated: accumulated.append(value.clone()))
        torch.manual_seed(0)
        assert math.isclose(trainable.step_runner.step(0, batch), loss.item(), rel_tol=1e-5)
        torch.testing.assert_close(accumulated[0], expected_weight * gradient)
