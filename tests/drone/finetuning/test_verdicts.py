"""The patches, the loss and the model selection of fine-tuning."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from PIL import Image
from upath import UPath

from tests.helpers.images import write_geotiff
from tests.helpers.videos import write_video
from vbd.drone.boxes import Boxes
from vbd.drone.detection.faster_rcnn import FasterRCNNWithAttributes
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.detection.rescoring import Rescorer
from vbd.drone.detection.resolution import WorkingResolution
from vbd.drone.finetuning.model_selection import CALIBRATED_TAU, VerdictScores, recalibrate_card, split_verdicts
from vbd.drone.finetuning.verdict_loss import compute_verdict_loss
from vbd.drone.finetuning.verdict_patches import BACKGROUND, PatchRequest, read_patches
from vbd.drone.training.train_step import Batch
from vbd.errors import InvalidFileError
from vbd.ml.device import Device

RESOLUTION = WorkingResolution(0.2, None, None)
BOX = (200, 40, 240, 70)


@pytest.mark.parametrize("name", ["ortho.tif", "photo.png", "flight.mp4"])
def test_patch_shows_its_box_at_the_working_resolution(tmp_directory, name):
    pixels = np.full((320, 480, 3), 110, np.uint8)
    pixels[40:70, 200:240] = (40, 40, 220)
    path = tmp_directory / name
    frame = None
    if name == "ortho.tif":
        write_geotiff(path, pixels)
    elif name == "photo.png":
        Image.fromarray(pixels).save(str(path))
    else:
        write_video(path, [np.full_like(pixels, 110), pixels])
        frame = 1
    [(patch, box)] = read_patches(path, [PatchRequest(frame, BOX, 0.1)], RESOLUTION)
    ys, xs = np.nonzero(patch[..., 2].astype(int) - patch[..., 0] > 90)
    np.testing.assert_allclose(box.xyxy[0], [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], atol=1.1)
    np.testing.assert_allclose(box.sizes_wh[0], [20, 15], atol=0.5)
    with pytest.raises(InvalidFileError, match="changed after the scan"):
        list(read_patches(path, [PatchRequest(frame, (900, 40, 940, 70), 0.1)], RESOLUTION))


def test_reviewed_frame_beyond_the_end_of_its_video_is_refused(tmp_directory):
    path = tmp_directory / "flight.mp4"
    write_video(path, [np.zeros((320, 480, 3), np.uint8)] * 2)
    with pytest.raises(InvalidFileError, match="has no frame 2"):
        list(read_patches(path, [PatchRequest(2, BOX, 0.1)], RESOLUTION))


@pytest.mark.parametrize(("label", "expected_signs"), [(BACKGROUND, [1, 1]), (1, [1, -1])])
def test_verdict_changes_the_objectness_of_its_box_and_of_no_other_ground(label, expected_signs):
    torch.manual_seed(0)
    network = FasterRCNNWithAttributes("resnet18-fpn", 2, Device.select_device(precision="float32"))
    network.has_frozen_batch_norm = True
    old_network = deepcopy(network.train())
    outputs = []
    network.rpn.head.cls_logits.register_forward_hook(lambda _, inputs, logits: outputs.append(logits))
    pixels = np.random.default_rng(0).integers(0, 256, (1, 96, 96, 3), np.uint8)
    loss = compute_verdict_loss(network, old_network, Batch(pixels, [Boxes.from_xyxy([(8, 8, 24, 24)], label)], []))
    # The finest level has a stride of 4 px, and its channels are three anchors by two classes.
    gradients = torch.autograd.grad(loss, outputs[0])[0][0].unflatten(0, (3, 2))
    assert gradients[1, :, 4, 4].sign().tolist() == expected_signs
    assert gradients[..., 9:, :].abs().max() < 1e-7
    assert gradients[..., 9:].abs().max() < 1e-7


def test_recalibration_changes_only_classes_with_enough_verdicts(stored_models):
    card = DroneCard.read(UPath(stored_models / "drone-model"))
    scores = np.linspace(0.1, 0.6, 20)
    verdicts = VerdictScores(Boxes.from_xyxy(np.zeros((20, 4)), 0, scores), scores > 0.3)
    new_card = recalibrate_card(card, verdicts)
    assert list(new_card.score_calibration) == card.classes[:1]
    [calibration] = new_card.score_calibration.values()
    assert calibration.slope == 1
    assert calibration(scores).mean() == pytest.approx(verdicts.is_correct.mean(), abs=0.02)
    assert verdicts.compute_metrics(new_card)["f1"] > verdicts.compute_metrics(card)["f1"]
    old, new = (model.get_thresholds("site") for model in (card, new_card))
    assert new.tau.tolist() == [CALIBRATED_TAU, old.tau[1]]
    assert new.mu.tolist() == old.mu.tolist()


def test_rescorer_changes_only_its_classes_and_adds_no_detection():
    image = np.zeros((400, 400, 3), np.uint8)
    image[200:220, 300:320] = 255

    def detect_white_square(patch):
        ys, xs = np.nonzero(patch[..., 0])
        squares = [(xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)] if len(xs) else []
        return Boxes.from_xyxy([*squares, (0, 0, 9, 9)], 0, 0.9)

    boxes = Boxes.from_xyxy([(301, 201, 321, 221), (100, 100, 120, 120), (100, 300, 120, 320)], [0, 0, 1], 0.5)
    assert Rescorer(detect_white_square, [0])(image, boxes).score.tolist() == pytest.approx([0.9, 0.025, 0.5])


def test_each_half_has_half_of_each_label_from_one_side():
    labels = np.array([0, BACKGROUND] * 4)
    positions = [(lon, "") for lon in (4, 1, 3, 2, 2, 3, 1, 4)]
    assert split_verdicts(labels, positions).tolist() == [1, 0, 1, 0, 0, 1, 0, 1]
