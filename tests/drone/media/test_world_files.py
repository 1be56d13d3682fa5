"""Images that take their georeference from sidecar files."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image
from pyproj import CRS

from tests.helpers.images import GRID_CRS, GRID_TRANSFORM, generate_ground
from vbd.drone.media.image_files import open_image_file
from vbd.drone.media.orthophoto import open_orthophoto
from vbd.drone.media.orthophoto_mosaic import build_mosaics
from vbd.errors import InvalidFileError

PIXELS = generate_ground(40, 60)
WORLD_FILE = "0.1\n0\n0\n-0.1\n320000.05\n7399999.95\n"
PRJ = CRS(GRID_CRS).to_wkt("WKT1_ESRI")
AUX_XML = f'<PAMDataset>\n<SRS dataAxisToSRSAxisMapping="1,2">{CRS(GRID_CRS).to_wkt("WKT1_GDAL")}</SRS>\n</PAMDataset>'


def write_image(directory, name, sidecars, pixels=PIXELS):
    Image.fromarray(pixels).save(str(directory / name), quality=95)
    for sidecar_name, content in sidecars.items():
        (directory / sidecar_name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / name


@pytest.mark.parametrize(
    ("name", "sidecars"),
    [
        ("a.tif", {"a.tfw": WORLD_FILE, "a.prj": PRJ}),
        ("a.jpg", {"a.jgw": WORLD_FILE.replace(".", ",").replace("\n", " \r\n"), "a.prj": "epsg:31983\n"}),
        ("A.JPEG", {"A.JGW": WORLD_FILE.encode("utf-16"), "A.PRJ": PRJ.encode("utf-8-sig")}),
        ("a.b.png", {"a.b.pngw": WORLD_FILE, "a.b.png.prj": CRS(GRID_CRS).to_wkt(pretty=True)}),
        ("a.png", {"a.wld": WORLD_FILE.replace("0.1", "1.0E-001"), "a.png.aux.xml": AUX_XML}),
    ],
)
def test_sidecars_give_the_georeference(tmp_directory, name, sidecars):
    orthophoto = open_image_file(write_image(tmp_directory, name, sidecars), gsd_m=0.5)
    assert orthophoto.transform.almost_equals(GRID_TRANSFORM)
    assert CRS(orthophoto.crs).to_epsg() == 31983
    assert orthophoto.pixel_m == pytest.approx((0.1, 0.1), abs=1e-4)
    pixels, _ = orthophoto.build_window_reader(1)((10, 5, 50, 35))
    assert np.abs(pixels - PIXELS[5:35, 10:50].astype(int)).mean() < 3


def test_rotated_world_file_is_read_as_gdal_writes_it(tmp_directory):
    transform = GRID_TRANSFORM @ Affine.rotation(20) @ Affine.scale(1, 1.5)
    with rasterio.open(
        str(tmp_directory / "a.png"), "w", "PNG", 60, 40, 3, GRID_CRS, transform, "uint8", worldfile="yes"
    ) as file:
        file.write(PIXELS.transpose(2, 0, 1))
    assert open_orthophoto(tmp_directory / "a.png").transform.almost_equals(transform)


def test_jpeg_and_png_with_differently_spelled_crs_form_one_mosaic(tmp_directory):
    west = write_image(tmp_directory, "a.png", {"a.pgw": WORLD_FILE, "a.prj": PRJ})
    east = write_image(tmp_directory, "b.jpg", {"b.jgw": WORLD_FILE.replace("320000", "320006"), "b.prj": GRID_CRS})
    [mosaic] = build_mosaics([open_orthophoto(west), open_orthophoto(east)])
    assert mosaic.size_wh == (120, 40)


@pytest.mark.parametrize(
    ("sidecars", "cause"),
    [
        ({"a.jgw": WORLD_FILE}, "add a.prj"),
        ({"a.jgw": WORLD_FILE[4:], "a.prj": PRJ}, "a.jgw has 5 values"),
        ({"a.jgw": WORLD_FILE.replace("320000", "320,000"), "a.prj": PRJ}, "has '320,000.05'; expected a number"),
        ({"a.jgw": WORLD_FILE.replace("-0.1", "0"), "a.prj": PRJ}, "no area"),
        ({"a.jgw": WORLD_FILE, "a.prj": "UTM"}, "a.prj holds no CRS"),
        ({"a.jgw": WORLD_FILE, "a.prj": "EPSG:4326"}, "do not fit its CRS"),
    ],
)
def test_invalid_sidecar_error_names_cause(tmp_directory, sidecars, cause):
    with pytest.raises(InvalidFileError, match=cause):
        open_image_file(write_image(tmp_directory, "a.jpg", sidecars))


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_truncated_image_is_an_error(tmp_directory, name):
    path = write_image(tmp_directory, name, {"a.wld": WORLD_FILE, "a.prj": PRJ}, generate_ground(300, 300))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InvalidFileError, match="cannot be read"):
        open_orthophoto(path).build_window_reader(1)((0, 0, 300, 300))
