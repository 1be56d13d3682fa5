"""The batched inference of a GPU, on CPU tensors."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from vbd.drone.detection.batch_inference import detect_batch
from vbd.drone.detection.detector import Detector, SubModel
from vbd.drone.detection.faster_rcnn import MIN_SCORE, FasterRCNNWithAttributes
from vbd.errors import VbdError
from vbd.ml.device import Device

CPU = Device.select_device(precision="float32")


def build_network(seed):
    """Return a network with random weights, for which a part of the anchors are proposals."""
    torch.manual_seed(seed)
    network = FasterRCNNWithAttributes("resnet18-fpn", 2, CPU, attribute_count=2).eval().requires_grad_(False)
    network.rpn.head.cls_logits.weight *= 30
    network.rpn.head.cls_logits.bias.fill_(-4)
    return network


def detect_with_torchvision(network, image):
    images, features = network.extract_features(torch.from_numpy(image[None]))
    network.rpn.score_thresh = MIN_SCORE
    proposals = network.select_top_proposals(images, network.predict_anchors(images, features))
    logits, deltas = network.roi_heads.box_predictor(network.extract_roi_features(features, proposals))
    columns = network.roi_heads.postprocess_detections(logits, deltas, proposals, images.image_sizes)
    return [column[0].numpy() for column in columns]


@pytest.mark.parametrize(("seed", "max_counts"), [(0, (6000, 3000, 3000)), (1, (9, 3000, 3000)), (2, (6000, 12, 7))])
def test_batch_has_the_detections_of_torchvision_for_each_image(seed, max_counts):
    network = build_network(seed)
    network.rpn._pre_nms_top_n["testing"], network.rpn._post_nms_top_n["testing"] = max_counts[:2]
    network.roi_heads.detections_per_img = max_counts[2]
    rng = np.random.default_rng(seed)
    images = [rng.integers(0, 256, (*size, 3), np.uint8) for size in ((64, 96), (40, 70), (57, 96))]
    inputs = [network.normalize_images(torch.from_numpy(image[None])) for image in images]
    for image, boxes in zip(images, detect_batch(network, inputs, use_joint_score=False), strict=True):
        xyxy, score, label = detect_with_torchvision(network, image)
        assert len(boxes) == len(xyxy) > 0
        nearest = abs(boxes.xyxy[:, None] - xyxy).max(axis=2).argmin(axis=0)
        np.testing.assert_allclose(boxes.xyxy[nearest], xyxy, atol=0.01)
        np.testing.assert_allclose(boxes.score[nearest], score, atol=1e-4)
        assert (boxes.label[nearest] + 1).tolist() == label.tolist()


def test_threads_share_forward_passes_and_get_their_own_detections():
    sub_model = SubModel([3, 5], build_network(0).state_dict(), np.array([[True, False], [True, True]]))
    reference, batching = (
        Detector("resnet18-fpn", [sub_model], device, 16, True)
        for device in (CPU, replace(CPU, batch_pixel_count=4 * 64 * 64))
    )
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 256, (64 - index, 64, 3), np.uint8) for index in range(6)]
    tile_detector = batching.tile_detectors[0]
    batch_sizes = []

    def wait_for_other_threads(_, inputs):
        batch_sizes.append(len(inputs[0]))
        while sum(batch_sizes) + len(tile_detector.batcher._pending) < len(images):
            threading.Event().wait(0.01)

    tile_detector.network.backbone.register_forward_pre_hook(wait_for_other_threads)
    with ThreadPoolExecutor(len(images)) as executor:
        for image, boxes in zip(images, executor.map(batching, images), strict=True):
            expected = reference(image)
            assert len(boxes) == len(expected) > 0
            assert set(boxes.label) <= {3, 5}
            np.testing.assert_allclose(boxes.xyxy, expected.xyxy, atol=0.01)
            np.testing.assert_allclose(boxes.attributes, expected.attributes, atol=1e-4)
    assert batch_sizes == [1, 4, 1]


def test_float16_overflow_is_an_error_and_not_an_empty_result():
    state_dict = build_network(0).state_dict()
    state_dict["backbone.body.bn1.weight"] *= 1e5
    sub_model = SubModel([0, 1], state_dict, np.ones((2, 2), bool))
    detector = Detector("resnet18-fpn", [sub_model], replace(CPU, dtype=torch.float16), 16, False)
    with pytest.raises(VbdError, match="--precision float32"):
        detector(np.full((32, 32, 3), 255, np.uint8))
