"""The windows in which a labeled orthophoto is trained on and scored."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask
from shapely.geometry.base import BaseGeometry

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.drone.boxes import Boxes, RgbImage, compute_areas
from vbd.drone.media.images import resample_image
from vbd.drone.media.nodata import inpaint_nodata
from vbd.drone.media.orthophoto import TILE_PX, Orthophoto
from vbd.drone.media.orthophoto_reader import PixelWindow, pad_window

MIN_VISIBLE_FRACTION = 0.3
"""A box with less of its area in view is not used."""
_MARGIN_PX = 32
"""At the working resolution, beyond half of the largest object."""


@dataclass(frozen=True)
class TrainingWindow:
    """The `bounds` of `orthophoto`, resized by `scale_factor`: a `tile` plus a margin for objects on its edge.

    Pixels outside `checked_area` count as nodata. All geometry is in the pixels of `orthophoto`.
    """

    orthophoto: Orthophoto
    scale_factor: float
    tile: PixelWindow
    bounds: PixelWindow
    checked_area: BaseGeometry | None

    @property
    def source_size_wh(self) -> tuple[int, int]:
        left, top, right, bottom = self.bounds
        return right - left, bottom - top

    @property
    def size_wh(self) -> tuple[int, int]:
        """The size at the working resolution, where pixels are square on the ground."""
        scaled_wh = self.source_size_wh * self.orthophoto.pixel_aspect_scale * self.scale_factor
        width, height = np.maximum(scaled_wh, 1).round().tolist()
        return int(width), int(height)

    def read_pixels(self) -> tuple[RgbImage, BoolArray] | None:
        """Return the image, with nodata filled as in a scan, and its validity mask. None if no pixel is valid."""
        pixels = self.orthophoto.build_window_reader(self.scale_factor)(self.bounds)
        if pixels is None:
            return None
        resampled = resample_image(pixels[0], self.size_wh[0] / pixels[0].shape[1])
        image = np.asarray(cv2.resize(resampled, self.size_wh), np.uint8)
        valid_mask = cv2.resize(pixels[1].astype(np.uint8), self.size_wh, interpolation=cv2.INTER_NEAREST_EXACT) > 0
        if self.checked_area is not None:
            pixel_size_wh = np.divide(self.source_size_wh, self.size_wh)
            transform = Affine.translation(*self.bounds[:2]) @ Affine.scale(*pixel_size_wh)
            valid_mask &= geometry_mask([self.checked_area], valid_mask.shape, transform, invert=True)
        return (inpaint_nodata(image, valid_mask), valid_mask) if valid_mask.any() else None

    def crop_boxes(self, boxes: Boxes) -> Boxes:
        """Convert the orthophoto's `boxes` to those in view, in the pixels of the working resolution."""
        visible = (boxes.xyxy - np.tile(self.bounds[:2], 2)).clip(0, self.source_size_wh * 2)
        is_visible = compute_areas(visible) > MIN_VISIBLE_FRACTION * compute_areas(boxes.xyxy)
        return replace(boxes, xyxy=visible)[is_visible].resize(self.source_size_wh, self.size_wh)

    def select_tile_boxes(self, boxes: Boxes, tolerance_px: float = 0) -> Boxes:
        """Move `boxes` from the unresized window to the orthophoto, and keep those centered in `tile`.

        `tolerance_px` widens the tile, in pixels of the working resolution.
        """
        boxes = replace(boxes, xyxy=boxes.xyxy + np.tile(self.bounds[:2], 2))
        tolerance = tolerance_px / self.scale_factor
        centers = boxes.centers_xy.round(2)
        is_inside = (centers + tolerance >= self.tile[:2]) & (centers - tolerance < self.tile[2:])
        return boxes[is_inside[:, 0] & is_inside[:, 1]]


def plan_windows(
    orthophoto: Orthophoto, scale_factor: float, boxes: Boxes, checked_area: BaseGeometry | None
) -> list[TrainingWindow]:
    """Return a window for each of a scan's tiles that has both a file and checked ground."""
    largest_object_px = (boxes.sizes_wh * orthophoto.pixel_aspect_scale).max(initial=0) * scale_factor
    margin_xy = min(largest_object_px / 2 + _MARGIN_PX, TILE_PX / 2) / scale_factor / orthophoto.pixel_aspect_scale
    footprints = orthophoto.index_footprints()
    windows = []
    for (tile,) in orthophoto.plan_tile_groups(scale_factor, 1):
        outline = shapely.box(*tile)
        if len(footprints.query(outline)) and (checked_area is None or (checked_area & outline).area):
            bounds = pad_window(tile, margin_xy, orthophoto.size_wh)
            # The buffer drops the lines where the two only touch.
            area = checked_area and (checked_area & shapely.box(*bounds)).buffer(0)
            windows.append(TrainingWindow(orthophoto, scale_factor, tile, bounds, area))
    return windows


def convert_to_file_pixels(orthophoto: Orthophoto, xyxy: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the index of the file under the center of each box, and the box in the pixels of that file."""
    corners = xyxy.reshape(-1, 2, 2)
    centers = np.asarray(shapely.points(corners.mean(axis=1)))
    _, indices = orthophoto.index_footprints().query_nearest(centers, all_matches=False)
    converted = [orthophoto.files[index].to_file_pixels(box) for index, box in zip(indices, corners, strict=True)]
    return indices, np.array(converted, np.float32).reshape(-1, 4)


def select_visible_boxes(boxes: Boxes, valid_mask: BoolArray) -> Boxes:
    """Return the boxes that do not lie mostly on invalid pixels."""
    corners = np.hstack([np.floor(boxes.xyxy[:, :2]), np.ceil(boxes.xyxy[:, 2:])]).clip(0).astype(int)
    patches = (valid_mask[top:bottom, left:right] for left, top, right, bottom in corners)
    return boxes[np.array([patch.sum() > MIN_VISIBLE_FRACTION * patch.size for patch in patches], bool)]
