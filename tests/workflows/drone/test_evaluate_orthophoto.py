"""`vbd drone evaluate` on the scan of an orthophoto."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from shapely.geometry import mapping
from upath import UPath

from tests.helpers import images
from tests.helpers.images import GRID_CRS, GRID_TRANSFORM, generate_ground, write_tiles
from vbd import workflows
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.export import detections_file
from vbd.errors import InputError
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.io.tables import to_geojson
from vbd.synthetic import drone_scene

SCENE = drone_scene.build_scene(seed=2, row_count=5)


def to_lon_lat(shape_px):
    return shapely.transform(
        shape_px, lambda xy: np.column_stack(get_transformer(GRID_CRS, LONLAT_CRS).transform(*GRID_TRANSFORM @ xy.T))
    )


def write_ground_truth(path, shapes_px, label):
    path.write_bytes(to_geojson([(mapping(to_lon_lat(shape)), {"label": label}) for shape in shapes_px]))
    return path


def run_evaluation(scan_directory, truth, output_directory, **settings):
    return workflows.drone_evaluate(
        workflows.DroneEvaluateSettings(scan=scan_directory, truth=truth, out=output_directory, **settings)
    )


def get_counts(summary, label):
    return tuple(summary.metrics["site"][label][name] for name in ("tp", "fp", "fn"))


@pytest.fixture
def scan_directory(tmp_directory, stored_models):
    """The results of a scan of two tiles of 40 m, with pools and tanks."""
    tiles = write_tiles(tmp_directory / "tiles", generate_ground(400, 800), 400)
    # The pixel, label and score of each site.
    sites = [
        (100, 100, "pool", 0.9),
        (430, 200, "pool", 0.95),
        (470, 200, "pool", 0.85),
        (790, 50, "pool", 0.9),
        (600, 350, "pool", 0.99),
        (300, 300, "tank", 0.9),
    ]
    features = []
    for x, y, label, score in sites:
        point = to_lon_lat(shapely.Point(x, y))
        row = {"label": label, "score": score, "lon": point.x, "lat": point.y, "source": str(tiles[x // 400])}
        features.append((mapping(point), row))
    coverage = [
        (mapping(to_lon_lat(shapely.box(400 * index, 0, 400 * index + 400, 400))), {"source": str(tile)})
        for index, tile in enumerate(tiles)
    ]
    card = DroneCard.read(UPath(stored_models / "drone-model"))
    card = card.model_copy(update={"classes": ["pool", "tank"], "thresholds": {}})
    index = detections_file.ScanIndex(
        gps_error_m=2.5,
        model_uri="model",
        card=card,
        weights_hash="",
        linker="parallax",
        tau=0.8,
        mu=None,
        survey_count=0,
    )
    directory = tmp_directory / "scan"
    detections_file.write_scan_detections(directory, index, [])
    (directory / "sites.geojson").write_bytes(to_geojson(features))
    (directory / "coverage.geojson").write_bytes(to_geojson(coverage))
    counts = {"pool": {"count": 5}, "tank": {"count": 1}}
    (directory / "summary.json").write_text(json.dumps({"metrics": {"site": counts}}))
    return directory


@pytest.fixture
def truth_path(tmp_directory):
    shapes = [
        shapely.Point(120, 100),  # 2 m from a site.
        shapely.box(250, 180, 480, 220),  # Across the seam, with two sites inside that are over 3 m from its center.
        shapely.box(780, 30, 860, 70),  # Cut by the edge, with its center outside and a site inside.
        shapely.box(50, 300, 90, 330),  # Missed.
        shapely.Point(2000, 200),  # Outside the coverage.
    ]
    return write_ground_truth(tmp_directory / "pools.geojson", shapes, "Pool")


def test_ground_truth_outside_coverage_is_excluded(scan_directory, truth_path, tmp_directory):
    summary = run_evaluation(scan_directory, truth_path, tmp_directory / "out")
    assert list(summary.metrics["site"]) == ["pool"]
    assert get_counts(summary, "pool") == (2, 2, 1)
    assert summary.notes == ["2 of the 5 true sites lie outside the flown ground, and do not count"]
    errors = pd.read_csv(tmp_directory / "out/errors.csv")
    assert errors.error.tolist() == ["false alarm", "false alarm", "miss"]
    assert [UPath(source).name for source in errors.source] == ["r0_c1.tif", "r0_c1.tif", "r0_c0.tif"]
    expected_boxes = [[185, 335, 215, 365], [55, 185, 85, 215], [50, 300, 90, 330]]
    assert errors[["xtl", "ytl", "xbr", "ybr"]].to_numpy().tolist() == expected_boxes
    assert Image.open(str(tmp_directory / "out/misses.png")).width > 100


def test_higher_tau_is_scored_without_the_orthophoto(scan_directory, truth_path, tmp_directory):
    (tmp_directory / "tiles").rename(tmp_directory / "moved")
    summary = run_evaluation(scan_directory, truth_path, tmp_directory / "out", tau=0.95)
    assert get_counts(summary, "pool") == (1, 1, 2)
    assert "some errors have no picture" in summary.notes[1]
    assert pd.read_csv(tmp_directory / "out/scores.csv").tau.tolist() == [0.95]


def test_invalid_tau_ground_truth_and_edited_sites_are_rejected(scan_directory, truth_path, tmp_directory):
    with pytest.raises(InputError, match="scan again with that --tau"):
        run_evaluation(scan_directory, truth_path, tmp_directory / "out", tau=0.5)
    with pytest.raises(InputError, match="no site on the ground that was scanned"):
        run_evaluation(
            scan_directory,
            write_ground_truth(tmp_directory / "far.geojson", [shapely.Point(-50, 0)], "pool"),
            tmp_directory / "out",
        )
    sites = json.loads((scan_directory / "sites.geojson").read_text())
    del sites["features"][4]
    (scan_directory / "sites.geojson").write_text(json.dumps(sites))
    with pytest.raises(InputError, match="not as the scan wrote it"):
        run_evaluation(scan_directory, truth_path, tmp_directory / "out")


@pytest.mark.slow
def test_scan_of_16_bit_tiles_with_nodata_detects_objects(demo, tmp_directory):
    pixels, transform = images.render_orthophoto(SCENE)
    height, width = pixels.shape[:2]
    pixels[: height // 3] = 255
    pixels[height // 2 : height // 2 + 90, : width // 3] = 0
    scale = transform.a / GRID_TRANSFORM.a
    for top in range(0, height, 300):
        for left in range(0, width, 300):
            tile = pixels[top : top + 300, left : left + 300].astype(np.uint16) * 257
            tile_transform = GRID_TRANSFORM @ GRID_TRANSFORM.scale(scale) @ GRID_TRANSFORM.translation(left, top)
            images.write_geotiff(tmp_directory / f"tiles/{top}_{left}.tif", tile, transform=tile_transform)
    scan = workflows.drone_scan(
        workflows.ScanSettings(inputs=[tmp_directory / "tiles"], model=demo.training.out, out=tmp_directory / "scan")
    )
    positions_px = np.array(
        [
            ~transform @ (tank.position_m.real, tank.position_m.imag)
            for tank in SCENE.objects
            if tank.label == "watertank"
        ]
    )
    truth = write_ground_truth(tmp_directory / "tanks.geojson", shapely.points(positions_px * scale), "watertank")
    true_positives, false_positives, misses = get_counts(
        run_evaluation(scan.out, truth, tmp_directory / "out"), "watertank"
    )
    is_covered = [0 < pixels[int(y), int(x)].mean() < 255 for x, y in positions_px]
    assert scan.status == "complete"
    assert true_positives + misses == sum(is_covered) < len(is_covered)
    assert true_positives + false_positives == scan.metrics["site"]["watertank"]["count"]
    assert misses <= 1
    assert false_positives <= 1
