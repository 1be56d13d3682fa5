"""A mosaic with world files, read from a real S3 server."""

import numpy as np

from tests.cluster.deployment import get_s3_uri
from tests.cluster.test_placement import s3_deployment  # noqa: F401
from tests.cluster.test_s3 import run_python
from tests.drone.media.test_world_files import PRJ, WORLD_FILE, write_image
from tests.helpers.images import generate_ground, write_geotiff

READ_MOSAIC = """
import sys
import numpy as np
from vbd.runtime.environment import prepare_environment
prepare_environment()
from vbd.drone.media.image_files import open_image_file
from vbd.drone.media.images import IMAGE_SUFFIXES
from vbd.drone.media.orthophoto_mosaic import build_mosaics
from vbd.io.paths import list_files, resolve_path
[mosaic] = build_mosaics([open_image_file(path) for path in list_files(resolve_path(sys.argv[1]), IMAGE_SUFFIXES)])
np.save(sys.argv[2], mosaic.build_window_reader(1)((0, 0, *mosaic.size_wh))[0])
"""


def test_tiff_png_and_jpeg_tiles_on_s3_are_one_mosaic(s3_deployment, tmp_directory):  # noqa: F811
    expected = generate_ground(100, 300)
    write_geotiff(tmp_directory / "a.tif", expected[:, :100])
    write_image(
        tmp_directory, "b.png", {"b.pgw": WORLD_FILE.replace("320000", "320010"), "b.prj": PRJ}, expected[:, 100:200]
    )
    write_image(
        tmp_directory, "c.JPG", {"c.JGW": WORLD_FILE.replace("320000", "320020"), "c.prj": PRJ}, expected[:, 200:]
    )
    s3_deployment.s3.put(str(tmp_directory), get_s3_uri("São José"), recursive=True)
    run_python(s3_deployment, READ_MOSAIC, get_s3_uri("São José"), tmp_directory / "pixels.npy")
    difference = np.abs(np.load(str(tmp_directory / "pixels.npy")).astype(int) - expected)
    assert difference[:, :200].max() == 0
    assert difference[:, 200:].mean() < 2
