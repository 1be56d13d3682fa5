"""The two photos of a detection, each with the object marked."""

from typing import NamedTuple

import cv2
import numpy as np

from vbd.arrays import FloatArray, IntArray
from vbd.drone.boxes import RgbImage
from vbd.drone.media.images import get_image_size, resample_image

CLOSE_PHOTO_PX = 192
WIDE_PHOTO_PX = 288
_CLOSE_SIDE_PER_BOX_SIDE = 2.5
_WIDE_SIDE_PER_BOX_SIDE = 4
_MIN_CLOSE_SIDE_PX = 96
_MARK_MARGIN_PX = 5
_JPEG_QUALITY = 75
_PADDING_GRAY = 128


class SitePhotos(NamedTuple):
    """JPEG images. `close` shows the object, and `wide` the house around it. A missing photo is empty."""

    close: bytes
    wide: bytes


def encode_site_photos(image: RgbImage, working_image: RgbImage, box_xyxy: FloatArray) -> SitePhotos:
    """Encode the photos of a box in the pixels of `image`. `working_image` is `image` at the model's resolution."""
    box_side_px = float(max(box_xyxy[2:] - box_xyxy[:2]))
    center_xy = (box_xyxy[:2] + box_xyxy[2:]) / 2
    close_wh = np.full(2, round(max(_CLOSE_SIDE_PER_BOX_SIDE * box_side_px, _MIN_CLOSE_SIDE_PX)))
    close_photo = _encode_marked_crop(image, box_xyxy, center_xy - close_wh / 2, close_wh, CLOSE_PHOTO_PX)

    # The close photo is centered on the object, whereas the wide one is shifted to lie inside the image.
    working_wh = np.array(get_image_size(working_image))
    scale_factor = working_image.shape[1] / image.shape[1]
    wide_wh = np.minimum(round(max(_WIDE_SIDE_PER_BOX_SIDE * box_side_px * scale_factor, WIDE_PHOTO_PX)), working_wh)
    wide_origin_xy = np.clip(center_xy * scale_factor - wide_wh / 2, 0, working_wh - wide_wh)
    wide_photo = _encode_marked_crop(working_image, box_xyxy * scale_factor, wide_origin_xy, wide_wh, WIDE_PHOTO_PX)
    return SitePhotos(close_photo, wide_photo)


def _encode_marked_crop(
    image: RgbImage, box_xyxy: FloatArray, origin_xy: FloatArray, crop_wh: IntArray, output_side_px: int
) -> bytes:
    """Crop a window, which is gray outside the image, and resample its longer side to `output_side_px`."""
    origin_xy = origin_xy.round()
    left, top = origin_xy.astype(int).tolist()
    width, height = crop_wh.tolist()
    inside = image[max(top, 0) : top + height, max(left, 0) : left + width]
    window = np.full((height, width, 3), _PADDING_GRAY, np.uint8)
    window[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    scale_factor = output_side_px / int(crop_wh.max())
    crop = np.asarray(cv2.cvtColor(resample_image(window, scale_factor), cv2.COLOR_RGB2BGR), np.uint8)
    _draw_corner_marks(crop, (box_xyxy - np.tile(origin_xy, 2)) * scale_factor)
    return cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def _draw_corner_marks(bgr_image: RgbImage, box_xyxy: FloatArray) -> None:
    """Draw yellow brackets with a black outline outside the corners of the box, so that the object stays visible."""
    left, top, right, bottom = (box_xyxy + _MARK_MARGIN_PX * np.array([-1, -1, 1, 1])).round().astype(int).tolist()
    length_px = min(right - left, bottom - top) // 4
    brackets = [
        np.array([(x + x_step, y), (x, y), (x, y + y_step)], np.int32)
        for x, x_step in ((left, length_px), (right, -length_px))
        for y, y_step in ((top, length_px), (bottom, -length_px))
    ]
    cv2.polylines(bgr_image, brackets, False, (0, 0, 0), 3)
    cv2.polylines(bgr_image, brackets, False, (0, 255, 255), 2)
