"""The R50-FPN detector: frames beside stock batched torchvision, and training steps beside its bare backbone."""

import os

import numpy as np
import torch
from torchvision.models.detection import fasterrcnn_resnet50_fpn

from benchmarks.gpu.measuring import CPU, measure_rate, measure_relative_error
from vbd.drone.boxes import Boxes
from vbd.drone.detection.detector import Detector, SubModel
from vbd.drone.detection.faster_rcnn import MIN_SCORE, FasterRCNNWithAttributes
from vbd.drone.training.train_step import Batch, TrainStep
from vbd.ml.optimization import LearningRateSchedule

ARCHITECTURE = "resnet50-fpn"
SCHEDULE = LearningRateSchedule("adamw", 1e-4, 10_000)
PROPOSAL_FRACTION = 0.002
"""Of the anchors, the fraction that random weights are made to propose: about 500 in a frame."""


def generate_pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)


@torch.no_grad()
def generate_weights():
    torch.manual_seed(0)
    network = FasterRCNNWithAttributes(ARCHITECTURE, 1, CPU).eval()
    for name, parameter in network.named_parameters():
        if name.endswith("bn3.weight"):
            parameter *= 0.2  # Keeps the activations as small as a trained network's.
    logits = network.predict_anchors(*network.extract_features(torch.from_numpy(generate_pixels(1, 384, 384)))).logits
    network.rpn.head.cls_logits.bias += torch.tensor(MIN_SCORE).logit() - logits.quantile(1 - PROPOSAL_FRACTION)
    return network.state_dict()


def build_detector(weights, device):
    return Detector(ARCHITECTURE, [SubModel([0], weights, np.zeros((1, 2), bool))], device, 100, False)


def build_train_step(weights, device):
    network = FasterRCNNWithAttributes(ARCHITECTURE, 1, device)
    network.load_state_dict(weights)
    network.freeze_pretrained_layers()
    return TrainStep(network, SCHEDULE)


def build_batch(batch_size, side_px):
    boxes = Boxes.from_xyxy([(10, 10, 50, 50), (70, 60, 120, 100)])
    return Batch(generate_pixels(batch_size, side_px, side_px), [boxes] * batch_size, [np.array([False])] * batch_size)


def measure_errors(device):
    """Random weights detect boxes anywhere, so only the best scores are compared, and not the boxes' positions."""
    weights = generate_weights()
    frame = generate_pixels(384, 384)

    def compute_deltas(target):
        network = build_detector(weights, target).tile_detectors[0].network
        return network.predict_anchors(*network.extract_features(torch.from_numpy(frame[None]))).deltas

    def compute_loss(target):
        return build_train_step(weights, target).step(0, build_batch(2, 128))

    return {
        "Detector's proposals": measure_relative_error(compute_deltas, device),
        "Detector's scores": measure_relative_error(
            lambda target: build_detector(weights, target)(frame).score[:5], device
        ),
        "Detector's training loss": measure_relative_error(compute_loss, device),
    }


def measure_rates(device, is_small):
    weights = generate_weights()
    frames = generate_pixels(2, 256, 256) if is_small else generate_pixels(16, 750, 1333)
    height, width = frames.shape[1:3]
    detector = build_detector(weights, device)
    torch_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)  # As in a scan's worker.
    rate = measure_rate(lambda index: detector(frames[index % len(frames)]), os.cpu_count())
    torch.set_num_threads(torch_thread_count)

    options = {"num_classes": 2, "rpn_score_thresh": MIN_SCORE, "min_size": height, "max_size": width}
    stock = fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None, **options)
    stock.load_state_dict(weights)
    stock.eval().requires_grad_(False).to(device.torch_device, memory_format=torch.channels_last)

    def run_stock(_):
        images = torch.from_numpy(frames).to(device.torch_device).permute(0, 3, 1, 2) / 255
        with torch.autocast(device.torch_device.type, torch.float16, enabled=not is_small):
            return [detections["boxes"].cpu() for detections in stock(list(images))]

    yield "Detector", "frames/s", rate, "stock batched torchvision", measure_rate(run_stock) * len(frames)
    network = detector.tile_detectors[0].network
    images = network.normalize_images(torch.from_numpy(frames))
    bare_rate = measure_rate(lambda _: network.rpn.head(list(network.run_backbone(images).values()))) * len(frames)
    yield "Detector", "frames/s", rate, "its bare convolutions", bare_rate

    train_step = build_train_step(weights, device)
    batch = build_batch(2, 128) if is_small else build_batch(8, 512)
    rate = measure_rate(lambda step: train_step.step(step, batch))
    network = train_step.network
    images = network.normalize_images(torch.from_numpy(batch.pixels_nhwc))

    def run_bare_step(_):
        train_step.optimizer.zero_grad()
        logits, deltas = network.rpn.head(list(network.run_backbone(images).values()))
        sum(level.mean() for level in logits + deltas).backward()
        train_step.optimizer.step()

    yield "Detector training", "steps/s", rate, "its bare convolutions", measure_rate(run_bare_step)
