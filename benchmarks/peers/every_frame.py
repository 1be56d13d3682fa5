"""The paper's method: torchvision's Faster R-CNN R50-FPN and phase correlation, on every frame."""

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from stock import optimize_for_inference
from task import iter_sample, task, write_result
from torchvision.models.detection import fasterrcnn_resnet50_fpn

network = fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None, num_classes=2).eval()
network.load_state_dict(load_file(task.weights))
if task.tuned:
    optimize_for_inference(network)
video = cv2.VideoCapture(task.video)
previous_gray = None
frame_count = int(video.get(cv2.CAP_PROP_FRAME_COUNT))
with torch.inference_mode():
    for _ in iter_sample(range(frame_count), frame_count, 7):
        image = video.read()[1]
        resized = cv2.resize(image, None, fx=0.4, fy=0.4, interpolation=cv2.INTER_AREA)
        network([torch.from_numpy(cv2.cvtColor(resized, cv2.COLOR_BGR2RGB)).permute(2, 0, 1) / 255])
        gray = cv2.cvtColor(resized, cv2.COLOR_BGR2GRAY).astype(np.float32)
        if previous_gray is not None:
            cv2.phaseCorrelate(previous_gray, gray)
        previous_gray = gray
write_result()
