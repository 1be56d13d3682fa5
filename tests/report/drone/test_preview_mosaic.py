import numpy as np

from vbd.drone.media.images import decode_jpeg, encode_jpeg
from vbd.report.drone.preview_mosaic import build_preview_mosaic


def test_mosaic_warps_images_and_separates_distant_clusters():
    image = np.zeros((40, 80, 3), np.uint8)
    image[:, :40, 0] = image[:, 40:, 2] = 255
    upright = np.array([(0, 0), (80, 0), (80, 40), (0, 40)], float)
    corners = np.array([upright, np.roll(upright, 2, axis=0) + 5000])
    layers = sorted(build_preview_mosaic(corners, [encode_jpeg(image)] * 2), key=lambda layer: layer.x)
    assert [(layer.x, round(layer.width)) for layer in layers] == [(0, 80), (5000, 80)]
    assert [decode_jpeg(layer.image)[20, 10, :3].argmax() for layer in layers] == [0, 2]
