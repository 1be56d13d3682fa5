"""SAHI's sliced prediction over an orthophoto, resampled to the model's resolution."""

import cv2
import rasterio
import torch
from PIL import Image
from sahi.models.torchvision import TorchVisionDetectionModel
from sahi.predict import get_sliced_prediction
from stock import build_compact_detector, optimize_for_inference
from task import task, write_result

Image.MAX_IMAGE_PIXELS = None
with rasterio.open(task.image, num_threads="all_cpus") as raster:
    image = cv2.resize(raster.read().transpose(1, 2, 0), None, fx=task.factor, fy=task.factor)
network = optimize_for_inference(build_compact_detector(task.weights, task.class_count))
model = TorchVisionDetectionModel(model=network, confidence_threshold=task.tau, device="cpu")
overlap = task.largest_object_px / task.slice_px
with torch.inference_mode():
    result = get_sliced_prediction(
        image, model, task.slice_px, task.slice_px, overlap, overlap, perform_standard_pred=False, verbose=0
    )
write_result(
    boxes=[
        [float(edge) / task.factor for edge in prediction.bbox.to_xyxy()]
        for prediction in result.object_prediction_list
    ]
)
