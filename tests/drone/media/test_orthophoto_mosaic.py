"""Mosaics of several files, 16-bit pixels, and nodata areas."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import shapely
from affine import Affine
from PIL import Image

from tests.helpers.images import GRID_TRANSFORM, generate_ground, write_geotiff, write_tiles
from vbd.drone.boxes import Boxes
from vbd.drone.detection.resolution import WorkingResolution
from vbd.drone.fieldwork import change_detection
from vbd.drone.fieldwork.site_table import build_site_record
from vbd.drone.geolocation.point_alignment import EcefPoints
from vbd.drone.geolocation.site_clustering import cluster_sites
from vbd.drone.media.orthophoto import open_orthophoto
from vbd.drone.media.orthophoto_mosaic import build_mosaics
from vbd.geo.geodesy import compute_hectares
from vbd.io.hashing import fingerprint_file
from vbd.io.npz import read_arrays, write_arrays
from vbd.runtime.distributed.shards import INCOMPLETE_KEY
from vbd.workflows import inspect
from vbd.workflows.drone.inference import orthophoto_shards

CARD = SimpleNamespace(working_resolution=WorkingResolution(0.1, None, None), max_object_px=20)
RED = (255, 0, 0)


def detect_regions(mask):
    _, _, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    statistics = statistics[1:][statistics[1:, cv2.CC_STAT_AREA] >= 30]
    return Boxes.from_xyxy(np.hstack([statistics[:, :2], statistics[:, :2] + statistics[:, 2:4]]), 0, 0.9)


def detect_red(image):
    return detect_regions((image[..., 0] > 180) & (image[..., 1] < 50))


def detect_edges(image):
    """Return a box on every strong edge, like a detector that was not trained on orthophoto borders."""
    gradient = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
    gradient[::40] = gradient[:, ::40] = 0
    return detect_regions(gradient > 45)


def paint_squares(image, centers_xy, color=RED, radius_px=8):
    for x, y in centers_xy:
        image[y - radius_px : y + radius_px, x - radius_px : x + radius_px] = color
    return image


def open_mosaics(paths):
    return build_mosaics([open_orthophoto(path) for path in paths])


def plan_shards(mosaic, window_px=4096):
    digests = {str(file.path): fingerprint_file(file.path) for file in mosaic.files}
    return orthophoto_shards.plan_orthophoto_shards(mosaic, digests, CARD, window_px)


def scan_mosaic(mosaic, directory, detect=detect_red):
    shard_files = []
    with ThreadPoolExecutor(2) as executor:
        for shard in plan_shards(mosaic):
            shard_files.append(shard.get_result_path(directory))
            write_arrays(shard_files[-1], shard.task.process_images(detect, executor))
    skipped = []
    surveys = list(orthophoto_shards.gather_orthophoto_surveys(mosaic, skipped, shard_files))
    tubes = [tube for survey in surveys for tube in survey.build_tubes(0.5, 0.5, "parallax")]
    sites = cluster_sites(tubes, 2.5)
    return SimpleNamespace(
        surveys=surveys,
        rows=[build_site_record(site, ["tank"]) for site in sites],
        hectares=sum(compute_hectares(survey.compute_coverage()) for survey in surveys),
        skipped=skipped,
        shard_files=shard_files,
    )


def list_positions(scan):
    return sorted((row.lon, row.lat) for row in scan.rows)


def read_full_extent(orthophoto):
    return orthophoto.build_window_reader(1)((0, 0, *orthophoto.size_wh))


def list_file_names(mosaics):
    return [[file.path.name for file in mosaic.files] for mosaic in mosaics]


def compare_with_scan(scan, orthophoto, centers_xy):
    """Return the change status that `scan` gives to previous sites at the pixels `centers_xy` of `orthophoto`."""
    footprints = [footprint for survey in scan.surveys for footprint in survey.compute_reliable_footprints()]
    coverage = shapely.union_all([survey.compute_coverage() for survey in scan.surveys])
    evidence = change_detection.SearchEvidence(
        ["tank"], coverage, footprints, np.ones(len(footprints)), EcefPoints.from_rows([])
    )
    lon_lat = orthophoto.pixels_to_lonlat(np.array(centers_xy))
    previous_sites = EcefPoints.from_rows([("tank", lon, lat, 2.5) for lon, lat in lon_lat])
    return change_detection.detect_changes(previous_sites, EcefPoints.from_rows([]), evidence)[0]


@pytest.mark.parametrize("buffer_px", [0, 30])
def test_tiles_give_the_sites_of_one_file(tmp_directory, buffer_px):
    # On a seam, on a corner of four files, and two neighbors within 0.9 m of a seam.
    centers_xy = [(200, 60), (90, 203), (400, 200), (391, 330), (409, 330)]
    image = paint_squares(generate_ground(400, 600), centers_xy)
    untiled = scan_mosaic(open_orthophoto(write_geotiff(tmp_directory / "whole.tif", image)), tmp_directory)
    [mosaic] = open_mosaics(write_tiles(tmp_directory / "tiles", image, 200, buffer_px))
    tiled = scan_mosaic(mosaic, tmp_directory)
    assert np.array_equal(read_full_extent(mosaic)[0], image)
    assert len(tiled.rows) == len(centers_xy)
    assert list_positions(tiled) == list_positions(untiled)
    assert tiled.hectares == pytest.approx(0.24, rel=0.001)


def test_site_refers_to_its_file_and_pixel(tmp_directory):
    [mosaic] = open_mosaics(write_tiles(tmp_directory, paint_squares(generate_ground(400, 400), [(250, 330)]), 200))
    [row] = scan_mosaic(mosaic, tmp_directory).rows
    assert (row.source, row.center_x_px, row.center_y_px) == (str(tmp_directory / "r1_c1.tif"), 50, 130)


def test_ground_on_a_seam_counts_as_searched(tmp_directory):
    [mosaic] = open_mosaics(write_tiles(tmp_directory, generate_ground(400, 400), 200))
    statuses = compare_with_scan(scan_mosaic(mosaic, tmp_directory), mosaic, [(198, 203), (10, 200), (500, 200)])
    assert statuses == ["gone", "unconfirmed", "not_flown"]


def test_missing_tile_is_not_flown(tmp_directory):
    [mosaic] = open_mosaics(write_tiles(tmp_directory, generate_ground(400, 400), 200)[1:])
    assert mosaic.size_wh == (400, 400)
    assert scan_mosaic(mosaic, tmp_directory).hectares == pytest.approx(0.12, rel=0.01)


def test_tiles_off_the_grid_by_a_fraction_of_a_pixel_leave_no_gap(tmp_directory):
    image = generate_ground(100, 200)
    west = write_geotiff(tmp_directory / "west.tif", image[:, :100])
    east = write_geotiff(
        tmp_directory / "east.tif", image[:, 100:], transform=GRID_TRANSFORM @ Affine(1.002, 0, 100.3, 0, 1, 0.2)
    )
    [mosaic] = open_mosaics([west, east])
    assert read_full_extent(mosaic)[1].all()


def test_reduced_windows_of_tiles_match_those_of_one_file(tmp_directory):
    image = generate_ground(400, 400)
    [mosaic] = open_mosaics(write_tiles(tmp_directory, image, 200))
    untiled = open_orthophoto(write_geotiff(tmp_directory / "whole.tif", image))
    (tiled_pixels, valid_mask), (untiled_pixels, _) = (
        orthophoto.build_window_reader(0.1)((33, 47, 383, 397)) for orthophoto in (mosaic, untiled)
    )
    assert valid_mask.shape == (105, 105)
    assert valid_mask.all()
    assert np.abs(tiled_pixels.astype(int) - untiled_pixels).mean() < 1


@pytest.mark.parametrize("layout", ["{year}/", "city_{year}_"])
def test_two_surveys_on_one_grid_stay_separate(tmp_directory, layout):
    paths_by_year = {}
    for year in (2023, 2024):
        directory, _, prefix = layout.format(year=year).rpartition("/")
        paths_by_year[year] = write_tiles(tmp_directory / directory, generate_ground(80, 440, year), 40, prefix=prefix)
    del paths_by_year[2023][3], paths_by_year[2024][7]
    mosaics = open_mosaics([*paths_by_year[2023], *paths_by_year[2024]])
    assert [{file.path for file in mosaic.files} for mosaic in mosaics] == list(map(set, paths_by_year.values()))


@pytest.mark.parametrize(
    ("seed", "left", "options"),
    [
        (1, 150, {}),
        (0, 0, {}),
        (0, 200, {"transform": GRID_TRANSFORM @ Affine(2, 0, 200, 0, 2, 0)}),
        (0, 200, {"crs": "EPSG:31984"}),
        (0, 210, {}),
    ],
    ids=["other pixels", "same ground", "other scale", "other CRS", "apart"],
)
def test_files_of_different_surveys_are_not_joined(tmp_directory, seed, left, options):
    first = write_geotiff(tmp_directory / "a.tif", generate_ground(200, 420)[:, :200])
    second = write_geotiff(
        tmp_directory / "b.tif", generate_ground(200, 420, seed)[:, left : left + 200], left, **options
    )
    assert list_file_names(open_mosaics([first, second])) == [["a.tif"], ["b.tif"]]


def test_partly_conflicting_overlap_is_not_joined(tmp_directory):
    west = generate_ground(1500, 100)
    west[200:, 50:] = 0
    paths = [
        write_geotiff(tmp_directory / "a.tif", west),
        write_geotiff(tmp_directory / "b.tif", generate_ground(1500, 100, 1), 60),
    ]
    assert list_file_names(open_mosaics(paths)) == [["a.tif"], ["b.tif"]]


def test_buffered_tiles_with_lossy_compression_are_joined(tmp_directory):
    image = paint_squares(generate_ground(400, 400), [(210, 100)])
    [mosaic] = open_mosaics(write_tiles(tmp_directory, image, 203, 30, compress="jpeg", photometric="ycbcr"))
    assert len(mosaic.files) == 4


def test_overlapping_files_fill_white_collars(tmp_directory):
    image = generate_ground(200, 400)
    west = image[:, :240].copy()
    east = image[:, 160:].copy()
    west[:, 200:] = east[:, :40] = 255
    [mosaic] = open_mosaics(
        [write_geotiff(tmp_directory / "a.tif", west), write_geotiff(tmp_directory / "b.tif", east, 160)]
    )
    assert np.array_equal(read_full_extent(mosaic)[0], image)


def test_unreadable_tile_is_listed_and_its_neighbors_are_searched(tmp_directory):
    paths = write_tiles(
        tmp_directory, paint_squares(generate_ground(200, 600), [(100, 100), (300, 100), (500, 100)]), 200
    )
    paths[1].write_bytes(paths[1].read_bytes()[:50_000])
    [mosaic] = open_mosaics(paths)
    scan = scan_mosaic(mosaic, tmp_directory)
    assert [entry.input for entry in scan.skipped] == [str(paths[1])]
    assert [row.source for row in scan.rows] == [str(paths[0]), str(paths[2])]
    assert scan.hectares == pytest.approx(0.08, rel=0.01)
    assert INCOMPLETE_KEY in read_arrays(scan.shard_files[0])


def test_changed_tile_invalidates_only_the_shards_near_it(tmp_directory):
    paths = write_tiles(tmp_directory, generate_ground(8, 6000), 1000)
    keys = [shard.key for shard in plan_shards(*open_mosaics(paths), 1024)]
    write_geotiff(paths[0], generate_ground(8, 1000, seed=1))
    new_keys = [shard.key for shard in plan_shards(*open_mosaics(paths), 1024)]
    assert [old == new for old, new in zip(keys, new_keys, strict=True)] == [False] * 3 + [True] * 3


@pytest.mark.parametrize("white_level", [4095, 65_535])
def test_16_bit_tiles_share_one_stretch(tmp_directory, white_level):
    image = generate_ground(200, 400)
    image[:, :200] //= 3
    image[50:90, 250:290] = 240
    pixels = (image * (white_level / 255)).round().astype(np.uint16)
    [mosaic] = open_mosaics(write_tiles(tmp_directory, pixels, 200))
    assert np.array_equal(read_full_extent(mosaic)[0], image)


def test_16_bit_reflectance_is_stretched_by_its_valid_pixels_only(tmp_directory):
    image = generate_ground(200, 400)
    image[50:90, 50:90] = 204
    pixels = np.dstack([image.astype(np.uint16) * 25, np.full((200, 400), 65_535, np.uint16)])
    pixels[:, 300:] = (60_000, 60_000, 60_000, 0)
    stretched, valid_mask = read_full_extent(
        open_orthophoto(write_geotiff(tmp_directory / "a.tif", pixels, alpha="yes"))
    )
    assert np.array_equal(stretched[:, :300], image[:, :300])
    assert valid_mask.mean() == 0.75


@pytest.mark.parametrize("options", [{}, {"compress": "jpeg", "photometric": "ycbcr"}], ids=["lossless", "JPEG"])
def test_white_collar_is_not_flown_but_white_roofs_are(tmp_directory, options):
    image = generate_ground(600, 2400)
    image[:, 1903:] = image[:53] = 255
    # The tiles meet at x 800 and 1600. One roof of 70 m crosses a border, and has a tank on it.
    image[200:400, 450:1150] = image[200:300, 1300:1400] = 255
    paint_squares(image, [(1000, 300)])
    orthophoto = open_orthophoto(write_geotiff(tmp_directory / "a.tif", image, **options))
    scan = scan_mosaic(orthophoto, tmp_directory)
    expected_hectares = 1903 * 547 / 1e6
    assert scan.hectares == pytest.approx(expected_hectares, rel=0.015)
    assert inspect(str(orthophoto.path))["hectares"] == pytest.approx(expected_hectares, rel=0.01)
    assert [(row.center_x_px, row.center_y_px) for row in scan.rows] == [(1000, 300)]
    statuses = compare_with_scan(scan, orthophoto, [(2200, 300), (1200, 20), (600, 300), (1350, 250)])
    assert statuses == ["not_flown", "not_flown", "gone", "gone"]


def test_white_roof_at_a_transparent_edge_is_valid(tmp_directory):
    pixels = np.dstack([generate_ground(200, 200), np.full((200, 200), 255, np.uint8)])
    pixels[:, 150:] = 0
    pixels[50:150, 100:150] = 255
    assert (
        read_full_extent(open_orthophoto(write_geotiff(tmp_directory / "a.tif", pixels, alpha="yes")))[1].mean() == 0.75
    )


@pytest.mark.parametrize("quality", [60, 90])
def test_no_site_on_black_gaps_or_white_edges_of_a_jpeg(tmp_directory, quality):
    image = paint_squares(generate_ground(500, 500), [(100, 100)])
    image[203:331, 157:299] = image[403:423, 101:121] = 0
    image[np.add.outer(np.arange(500), np.arange(500)) > 800] = 255
    Image.fromarray(image).save(str(tmp_directory / "a.jpg"), quality=quality)
    assert len(detect_edges(image)) > 10
    scan = scan_mosaic(open_orthophoto(tmp_directory / "a.jpg", 0.1), tmp_directory, detect_edges)
    assert [(row.center_x_px, row.center_y_px) for row in scan.rows] == [pytest.approx((100, 100), abs=1)]


def test_site_under_a_small_black_gap_is_not_gone(tmp_directory):
    image = paint_squares(generate_ground(200, 1000), [(300, 100)], 0, 10)
    orthophoto = open_orthophoto(write_geotiff(tmp_directory / "a.tif", image))
    statuses = compare_with_scan(scan_mosaic(orthophoto, tmp_directory), orthophoto, [(300, 100), (600, 100)])
    assert statuses == ["not_flown", "gone"]


def test_detection_on_no_data_is_dropped(tmp_directory):
    image = generate_ground(200, 200)
    image[:, 100:] = 0
    boxes = Boxes.from_xyxy([(20, 20, 40, 40), (90, 60, 110, 80), (150, 20, 170, 40)], 0, 0.9)
    scan = scan_mosaic(open_orthophoto(write_geotiff(tmp_directory / "a.tif", image)), tmp_directory, lambda _: boxes)
    assert [(row.center_x_px, row.center_y_px) for row in scan.rows] == [(30, 30)]


def test_black_tire_and_dark_tank_are_valid_ground(tmp_directory):
    image = paint_squares(generate_ground(200, 200), [(50, 50)], (0, 0, 0), radius_px=3)
    paint_squares(image, [(120, 120)], (12, 12, 14))
    assert read_full_extent(open_orthophoto(write_geotiff(tmp_directory / "a.tif", image)))[1].all()


def test_shared_cases(real_data):
    cases = real_data.parents[1] / "cases"
    assert inspect(str(cases / "ortho-white-collar/ortho.tif"))["hectares"] == pytest.approx(0.064, abs=0.002)
    assert inspect(str(cases / "ortho-16-bit/ortho.tif"))["gsd_m"] == pytest.approx(0.1, abs=0.001)
    assert inspect(str(cases / "ortho-folder"))["first"]["gsd_m"] == pytest.approx(0.1, abs=0.001)
    mosaics = open_mosaics((cases / "orthophoto-seam").iterdir())
    assert [len(mosaic.files) for mosaic in mosaics] == [2] * 8
