"""The working resolution of a model, at which an object has the same pixel size from any flight height."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from vbd.arrays import FloatArray
from vbd.drone.boxes import Boxes
from vbd.errors import InputError, InvalidFileError

MediaKind = Literal["video", "image"]
_MAX_SCALE_FACTOR = 6.0
_MAX_WORKING_SIDE_PX = 16_384
_LOG_SCALE_STEP = math.log(1.02)
"""Factors are rounded to 2%, so that barometer noise does not give every frame a different shape."""


@dataclass(frozen=True)
class ImageSpec:
    """The properties of an image or video that determine its scale factor. `gsd_m` is NaN if unknown."""

    name: str
    kind: MediaKind
    size_wh: tuple[int, int]
    gsd_m: float


@dataclass(frozen=True)
class WorkingResolution:
    """The input resolution that a model expects.

    With `gsd_m`, input of known scale is resampled to it. Other input must be of the `kind` that trained the model:
    video frames are resized to `long_side_px`, and images keep their size.
    """

    gsd_m: float | None
    kind: MediaKind | None
    long_side_px: int | None

    def get_scale_factor(self, image_spec: ImageSpec, *, is_tiled: bool = False) -> float:
        """Return the resampling factor for `image_spec`. With `is_tiled`, the resampled size is unlimited.

        Raises `InvalidFileError` if the input is too coarse, or if its scale cannot be related to the model's.
        """
        if self.gsd_m and not math.isnan(image_spec.gsd_m):
            factor = math.exp(round(math.log(image_spec.gsd_m / self.gsd_m) / _LOG_SCALE_STEP) * _LOG_SCALE_STEP)
            if factor > _MAX_SCALE_FACTOR or (factor * max(image_spec.size_wh) > _MAX_WORKING_SIDE_PX and not is_tiled):
                raise InvalidFileError(
                    image_spec.name,
                    f"has {image_spec.gsd_m:.3g} m a pixel, too coarse for a model that works at {self.gsd_m:.3g}; "
                    "fly lower, or check --gsd, which is in metres",
                )
            return factor
        if image_spec.kind == self.kind:
            if self.long_side_px and is_tiled and not math.isnan(image_spec.gsd_m):
                raise InvalidFileError(
                    image_spec.name,
                    "the model resizes whole pictures and has no ground scale; train another recipe with --gsd",
                )
            return self.long_side_px / max(image_spec.size_wh) if self.long_side_px else 1.0
        if self.gsd_m:
            raise InvalidFileError(
                image_spec.name, "its scale is unknown; give --gsd METRES, or a flight log with the height"
            )
        raise InvalidFileError(
            image_spec.name,
            f"the model was trained on {self.kind}s of unknown scale, so it does not apply to {image_spec.kind}s; "
            "train it again with --gsd METRES",
        )


def select_working_resolution(
    labeled_specs: Sequence[tuple[ImageSpec, Boxes]], object_px: int, gsd_m: float | None, long_side_px: int | None
) -> WorkingResolution:
    """Select the coarsest resolution at which a typical small object of each class measures at least `object_px`.

    `gsd_m` or `long_side_px` overrides the selection. Raises `InputError` if an input has an unknown scale, and either
    the inputs are of mixed kinds or `gsd_m` is given.
    """
    specs = [spec for spec, _ in labeled_specs]
    kinds = {spec.kind for spec in specs}
    unscaled_specs = [spec for spec in specs if math.isnan(spec.gsd_m)]
    kind = specs[0].kind if len(kinds) == 1 else None
    if unscaled_specs and (kind is None or gsd_m):
        raise InputError(
            f"{unscaled_specs[0].name}: its scale is unknown; give --gsd METRES, the ground size of its pixels"
        )
    if long_side_px and kind and not gsd_m:
        return WorkingResolution(None, kind, long_side_px)

    def compute_pixel_size(pairs: Sequence[tuple[Boxes, float]]) -> float:
        """Return the working pixel size, in the unit of the pixel sizes that `pairs` gives with each input's boxes."""
        labels = np.concatenate([boxes.label for boxes, _ in pairs])
        sides = np.concatenate([np.sqrt(boxes.sizes_wh.prod(axis=1)) * pixel_size for boxes, pixel_size in pairs])
        min_side = min(_compute_typical_side(sides[labels == label]) for label in np.unique(labels))
        return max(min_side / object_px, min(pixel_size for _, pixel_size in pairs))

    scaled_boxes = [(boxes, spec.gsd_m) for spec, boxes in labeled_specs if not math.isnan(spec.gsd_m)]
    if any(len(boxes) for boxes, _ in scaled_boxes):
        gsd_m = gsd_m or float(f"{compute_pixel_size(scaled_boxes):.3g}")
        long_side_m = np.nanmedian([spec.gsd_m * max(spec.size_wh) for spec in specs])
        if kind == "video":
            return WorkingResolution(gsd_m, "video", round(long_side_m / gsd_m))
        return WorkingResolution(gsd_m, None, None)
    if kind == "video":
        relative_pixel_size = compute_pixel_size([(boxes, 1 / max(spec.size_wh)) for spec, boxes in labeled_specs])
        return WorkingResolution(None, kind, round(1 / relative_pixel_size))
    return WorkingResolution(None, kind, None)


def _compute_typical_side(sides: FloatArray) -> float:
    """Return the median, reduced by up to a third if the smallest tenth is under three quarters of it."""
    lower_decile, median = np.percentile(sides, [10, 50])
    return float(np.clip(lower_decile / 0.75, median / 1.5, median))
