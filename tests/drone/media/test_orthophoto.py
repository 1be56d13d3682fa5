"""Georeferencing of a single orthophoto, and detection across the borders of its tiles."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image

from tests.helpers.images import write_orthophoto
from vbd.drone.boxes import Boxes
from vbd.drone.detection.resolution import WorkingResolution
from vbd.drone.geolocation.site_clustering import cluster_sites
from vbd.drone.media.orthophoto import open_orthophoto
from vbd.errors import InvalidFileError
from vbd.geo.geodesy import compute_hectares
from vbd.io.npz import write_arrays
from vbd.synthetic.drone_flight import LOCAL_PROJECTION
from vbd.workflows.drone.inference import orthophoto_shards

CARD = SimpleNamespace(working_resolution=WorkingResolution(0.1, None, None), max_object_px=20)
SIDE_PX = 2100
# On, beside and far from the borders of the tiles, which are at 700 and 1400.
CENTERS_XY = [(x, y) for x in (90, 660, 700, 1393, 1440) for y in (300, 692, 740, 1400, 2000)]


def detect_red_squares(image):
    _, _, stats, _ = cv2.connectedComponentsWithStats((image[..., 0] > 180).astype(np.uint8))
    return Boxes.from_xyxy(np.hstack([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]]), 0, 0.9)


@pytest.fixture(scope="module")
def pixels():
    image = np.full((SIDE_PX, SIDE_PX, 3), 90, np.uint8)
    for x, y in CENTERS_XY:
        image[y - 8 : y + 8, x - 8 : x + 8] = 255, 0, 0
    return image


def scan_orthophoto(orthophoto, directory, window_px):
    files = []
    with ThreadPoolExecutor(2) as executor:
        for shard in orthophoto_shards.plan_orthophoto_shards(orthophoto, {str(orthophoto.path): ""}, CARD, window_px):
            path = shard.get_result_path(directory)
            write_arrays(path, shard.task.process_images(detect_red_squares, executor))
            files.append(path)
    [survey] = orthophoto_shards.gather_orthophoto_surveys(orthophoto, [], files)
    return survey, len(files)


def test_tile_borders_neither_drop_nor_duplicate_objects(pixels, tmp_directory):
    Image.fromarray(pixels).save(str(tmp_directory / "a.png"))
    results = [
        scan_orthophoto(open_orthophoto(tmp_directory / "a.png", 0.1), tmp_directory, window_px)
        for window_px in (1024, 2048, 4096)
    ]
    assert [shard_count for _, shard_count in results] == [9, 4, 1]
    for survey, _ in results:
        assert survey.boxes.centers_xy.tolist() == [[x, y] for y, x in sorted((y, x) for x, y in CENTERS_XY)]
        assert not any(tube.position for tube in survey.build_tubes(0.5, 0.5, "parallax"))
        assert survey.compute_coverage().is_empty


@pytest.mark.parametrize(
    ("crs", "options"),
    [
        ("EPSG:31983", {"tiled": True}),
        ("EPSG:4326", {"compress": "deflate"}),
        ("EPSG:3857", {}),
        ("EPSG:32722", {"alpha": False}),
    ],
)
def test_any_crs_gives_same_positions_and_excludes_blank_corners(pixels, tmp_directory, crs, options):
    orthophoto = open_orthophoto(
        write_orthophoto(tmp_directory / "a.tif", pixels, Affine.scale(0.1, -0.1), crs, **options)
    )
    survey, _ = scan_orthophoto(orthophoto, tmp_directory, 2048)
    tubes = survey.build_tubes(0.5, 0.5, "parallax")
    positions_m = [complex(*LOCAL_PROJECTION(tube.position.lon, tube.position.lat)) for tube in tubes]
    distances_m = abs(np.subtract.outer(positions_m, [complex(x, -y) / 10 for x, y in CENTERS_XY]))
    assert len(positions_m) == len(CENTERS_XY)
    assert distances_m.min(axis=0).max() < 0.15
    assert survey.boxes.sizes_wh * orthophoto.pixel_m == pytest.approx(1.6, abs=0.25)
    assert compute_hectares(survey.compute_coverage()) == pytest.approx(4.41, rel=0.01)


@pytest.mark.parametrize(
    ("band_count", "dtype", "crs", "cause"),
    [
        (1, "float32", "EPSG:31983", "1 bands of float32"),
        (3, "float32", "EPSG:31983", "8 or 16 bits"),
        (3, "uint8", None, "but no CRS"),
        (3, "uint8", "EPSG:4326", "do not fit its CRS"),
        (3, "uint8", 'LOCAL_CS["site",UNIT["metre",1]]', "local CRS"),
    ],
)
def test_invalid_raster_error_names_cause(tmp_directory, band_count, dtype, crs, cause):
    transform = Affine(0.1, 0, 3e5, 0, -0.1, 7e6)
    with rasterio.open(str(tmp_directory / "a.tif"), "w", "GTiff", 8, 8, band_count, crs, transform, dtype):
        pass
    with pytest.raises(InvalidFileError, match=cause):
        open_orthophoto(tmp_directory / "a.tif")


def test_seam_between_files_merges_split_object_but_not_neighbors(tmp_directory):
    image = np.full((600, 400, 3), 90, np.uint8)
    for x, y in ((200, 100), (185, 500), (215, 500)):
        image[y - 8 : y + 8, x - 8 : x + 8] = 255, 0, 0
    tubes = []
    for left in (0, 200):
        transform = Affine.scale(0.1, -0.1) @ Affine.translation(left, 0)
        directory = tmp_directory / str(left)
        directory.mkdir()
        path = write_orthophoto(directory / "a.tif", image[:, left : left + 200], transform)
        survey, _ = scan_orthophoto(open_orthophoto(path), directory, 1024)
        tubes += survey.build_tubes(0.5, 0.5, "parallax")
    assert sorted(len(site.tubes) for site in cluster_sites(tubes, 2.5)) == [1, 1, 2]
