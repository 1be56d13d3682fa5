"""The `mlflow.pyfunc` model of the drone pipeline. Registered versions import `DroneModel` from this path."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.pyfunc import PythonModel, PythonModelContext  # type: ignore[attr-defined]
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema, TensorSpec
from upath import UPath

from vbd.drone.detection.model_card import DroneCard
from vbd.drone.detection.resolution import ImageSpec
from vbd.drone.media.images import get_image_size, resample_image
from vbd.ml.model_card import read_weights

_FLOAT_COLUMNS = ("score", "xtl", "ytl", "xbr", "ybr")

ENTRY_SCRIPT = Path(__file__).with_name("drone_entry.py")
SIGNATURE = ModelSignature(
    inputs=Schema([TensorSpec(np.dtype(np.uint8), (-1, -1, -1, 3))]),
    outputs=Schema(
        [ColSpec("long", "image"), ColSpec("string", "label"), *(ColSpec("double", name) for name in _FLOAT_COLUMNS)]
    ),
    params=ParamSchema([ParamSpec("gsd", "double", 0.0), ParamSpec("tau", "double", 0.0)]),
)


class DroneModel(PythonModel):
    """Detects objects in RGB images."""

    _skip_type_hint_validation = True  # SIGNATURE is the schema.

    def load_context(self, context: PythonModelContext) -> None:
        """Load the card and the weights from the artifact `model`."""
        import torch

        model_directory = UPath(context.artifacts["model"])
        self.card = DroneCard.read(model_directory)
        self.detector = self.card.load_detector(read_weights(model_directory), use_gpu=torch.cuda.is_available())

    def predict(self, context: Any, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Return one row per detection in `model_input`, a uint8 array of shape (images, height, width, 3).

        The parameter `gsd` is in meters per pixel, and 0 selects the scale of the training data. `tau` is the
        confidence threshold, and 0 selects the card's frame-level thresholds. Boxes are in input pixels.
        """
        params = params or {}
        resolution = self.card.working_resolution
        gsd_m = params.get("gsd") or math.nan
        tau_by_class = self.card.get_thresholds("frame", params.get("tau")).tau
        rows = []
        for image_index, image in enumerate(model_input):
            image_spec = ImageSpec(f"image {image_index}", resolution.kind or "image", get_image_size(image), gsd_m)
            resampled_image = resample_image(image, resolution.get_scale_factor(image_spec))
            boxes = self.detector(resampled_image).resize(get_image_size(resampled_image), get_image_size(image))
            boxes = boxes[boxes.score >= tau_by_class[boxes.label]]
            for label, score, xyxy in zip(boxes.label, boxes.score.tolist(), boxes.xyxy.tolist(), strict=True):
                rows.append((image_index, self.card.classes[label], score, *xyxy))
        return pd.DataFrame(rows, columns=["image", "label", *_FLOAT_COLUMNS])
