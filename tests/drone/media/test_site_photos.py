import numpy as np
import pytest

from vbd.drone.media.images import decode_jpeg, resample_image
from vbd.drone.media.site_photos import encode_site_photos


@pytest.mark.parametrize("left", [600, 4], ids=["inside", "at the edge"])
def test_both_photos_have_full_size_and_mark_the_object(left):
    image = np.full((900, 1200, 3), 90, np.uint8)
    image[400:430, left : left + 30] = (0, 0, 255)
    photos = encode_site_photos(image, resample_image(image, 0.5), np.array([left, 400, left + 30, 430], float))
    for pixels, side_px, object_px in zip(map(decode_jpeg, photos), (192, 288), (60, 15), strict=True):
        red, green, blue = pixels.astype(int).transpose(2, 0, 1)
        object_xy = np.argwhere(blue - red > 128)
        mark_xy = np.argwhere((green > 170) & (green - blue > 60))
        assert pixels.shape == (side_px, side_px, 3)
        assert np.ptp(object_xy, axis=0) + 1 == pytest.approx([object_px] * 2, abs=3)
        assert mark_xy.min(axis=0)[0] == pytest.approx(object_xy.min(axis=0)[0] - 5, abs=3)
        assert mark_xy.max(axis=0) == pytest.approx(object_xy.max(axis=0) + 5, abs=3)
