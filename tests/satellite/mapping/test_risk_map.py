import json
import shutil
from datetime import date

import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely.geometry import mapping

from tests.helpers.scenes import make_patch_spec
from vbd.errors import InputError
from vbd.geo.zones import Zone, parse_bbox, read_zones, reproject_geometry
from vbd.io.tables import to_geojson
from vbd.satellite.mapping.risk_map import RiskMap
from vbd.satellite.mapping.tiling import compute_cell_centers, plan_tiling, rasterize_geometry
from vbd.satellite.mapping.trap_placement import suggest_trap_positions
from vbd.satellite.mapping.zonal_statistics import ZonalStatistics
from vbd.satellite.utm_grid import UtmGrid, locate_patches

SQUARE = shapely.box(14.0, 43.0, 14.2, 43.1)
PATCH_SPEC = make_patch_spec(window_px=224, cell_px=32)


def write_layer(path, crs, **options):
    geometries = np.array([reproject_geometry(SQUARE, "EPSG:4326", crs).wkb], object)
    columns = [np.array([7]), np.array(["Forlì"], object)]
    pyogrio.raw.write(str(path), geometries, columns, ["code", "NOME_COM"], crs=crs, geometry_type="Polygon", **options)
    return path


def build_risk_map(probability, is_out_of_distribution=0, zone=33, row=-7450):
    """Return a map of 10 rows and 20 columns. The layers are broadcast to that shape."""
    layers = np.zeros((4, 10, 20), np.float32)
    layers[0] = probability
    layers[3] = is_out_of_distribution
    grid = UtmGrid(zone, 640, 700, row, 20, 10)
    return RiskMap(grid, np.where(np.isnan(layers[0]), np.nan, layers), date(2024, 7, 1), "m")


def build_map_footprint(risk_map):
    return reproject_geometry(shapely.box(*risk_map.grid.bounds), risk_map.grid.crs, "EPSG:4326")


def test_every_format_and_crs_gives_the_same_zone(tmp_directory):
    (tmp_directory / "parts").mkdir()
    paths = [
        write_layer(tmp_directory / name, crs)
        for name, crs in (("a.gpkg", "EPSG:3035"), ("parts/a.shp", "EPSG:32633"), ("a.geojson", "EPSG:3857"))
    ]
    shutil.make_archive(str(tmp_directory / "a"), "zip", str(tmp_directory), "parts")
    (tmp_directory / "b.json").write_bytes(to_geojson([(mapping(SQUARE), {"name": "Forlì"})]).decode().encode("utf-16"))
    for path in (*paths, tmp_directory / "a.zip", tmp_directory / "b.json"):
        (zone,) = read_zones(path)
        assert zone.name == "Forlì"
        assert zone.shape.hausdorff_distance(SQUARE) < 1e-5
    assert read_zones(paths[0], "code")[0].name == "7"
    assert parse_bbox("14, 43, 14.2, 43.1").equals(SQUARE)
    assert parse_bbox("500000,4760000,510000,4770000@EPSG:32633").bounds[0] == pytest.approx(15)


def test_invalid_zone_file_is_rejected_with_its_cause(tmp_directory):
    write_layer(tmp_directory / "a.shp", "EPSG:32633")
    (tmp_directory / "a.prj").unlink()
    for layer in "xy":
        write_layer(tmp_directory / "a.gpkg", "EPSG:4326", layer=layer)
    (tmp_directory / "metres.geojson").write_text(json.dumps(mapping(shapely.box(5e5, 4e6, 6e5, 5e6))))
    (tmp_directory / "point.geojson").write_text(json.dumps(mapping(SQUARE.centroid)))
    (tmp_directory / "vrt.geojson").write_text("<OGRVRTDataSource/>")
    (tmp_directory / "null.geojson").write_bytes(to_geojson([(mapping(SQUARE), {"name": "a"}), (None, {"name": "b"})]))
    expected_messages = {
        "null.geojson": "shape for 'b'",
        "a.shp": ".prj",
        "a.gpkg": "several layers",
        "metres.geojson": "not degrees",
        "point.geojson": "no polygon",
        "vrt.geojson": "not a whole",
    }
    for name, expected_message in expected_messages.items():
        with pytest.raises(InputError, match=expected_message):
            read_zones(tmp_directory / name)


@settings(max_examples=15)
@given(st.floats(-170, 170), st.floats(-60, 70), st.floats(0.001, 1.5), st.floats(5, 85))
def test_each_pixel_maps_to_the_cell_that_predict_uses(lon, lat, extent_deg, block_km):
    area = shapely.LineString([(lon, lat), (lon + extent_deg, lat + extent_deg)]).buffer(extent_deg / 10)
    tiling = plan_tiling(area, PATCH_SPEC, block_km)
    covered_indices = np.concatenate([pixel_indices for pixel_indices, _ in tiling.pixel_cell_indices])
    assert sorted(covered_indices) == list(np.flatnonzero(rasterize_geometry(area, tiling.grid.zone, 640)[1]))
    for block, (pixel_indices, cell_indices) in zip(tiling.blocks, tiling.pixel_cell_indices, strict=True):
        assert max(block.cell_grid.shape) * 0.64 <= block_km
        center = compute_cell_centers(tiling.grid, *np.divmod(pixel_indices[-1:], tiling.grid.width))
        expected_grid = locate_patches(*center, PATCH_SPEC)[0]
        top, left = 32 * np.argwhere(block.cell_mask)[cell_indices[-1]]
        assert block.get_image_grid(PATCH_SPEC).crop(slice(top, top + 608), slice(left, left + 608)) == expected_grid


def test_blocks_exclude_the_gap_between_disjoint_areas():
    islands = shapely.union_all([shapely.Point(lon, 43).buffer(0.05) for lon in (14, 14.8)])
    assert sum(block.cell_mask.size for block in plan_tiling(islands, PATCH_SPEC, 85).blocks) < 600


@pytest.mark.parametrize("row", [-7450, 3800], ids=["north", "south"])
def test_cog_round_trip_preserves_the_map(row):
    expected = build_risk_map(np.linspace(0, 1, 20), row=row)
    actual = RiskMap.from_cog(expected.to_cog("models:/m/1", 0.5))
    assert (actual.grid, actual.day, actual.model_key) == (expected.grid, expected.day, "m")
    assert (actual.layers == expected.layers).all()


def test_zonal_statistics_exclude_invalid_and_out_of_distribution_cells():
    column = np.arange(20)
    probability = np.select([column < 5, column < 10, column < 15], [np.nan, 0.9, 0.2], 0.6)
    risk_map = build_risk_map(probability, (column >= 5) & (column < 10))
    previous_map = build_risk_map(np.where(column < 5, np.nan, 0.3))
    area = build_map_footprint(risk_map)
    west, south, east, north = risk_map.grid.bounds
    double_area = reproject_geometry(shapely.box(west, south, 2 * east - west, north), risk_map.grid.crs, "EPSG:4326")
    zones = [Zone("a", area), Zone("b", double_area), Zone("far", SQUARE)]
    row, half_outside_row = ZonalStatistics(zones, area, risk_map.grid).compute_rows(risk_map, previous_map, 0.5)
    names = ("mean_probability", "share_above_threshold", "share_not_seen", "share_unlike_training", "change")
    assert [row[name] for name in names] == pytest.approx([0.4, 0.5, 0.25, 0.25, 0.1])
    assert half_outside_row["share_not_seen"] == 0.625
    for name in ("mean_probability", "share_above_threshold", "rank", "change"):
        assert half_outside_row[name] is None


def test_change_requires_half_of_the_zone_on_both_dates():
    risk_map = build_risk_map(0.6)
    previous_map = build_risk_map(np.where(np.arange(20) < 15, np.nan, 0.5))
    area = build_map_footprint(risk_map)
    (row,) = ZonalStatistics([Zone("a", area)], area, risk_map.grid).compute_rows(risk_map, previous_map, 0.5)
    assert (row["mean_probability"], row["rank"], row["change"]) == (0.6, 1, None)


@pytest.mark.parametrize(
    "distant_part", [shapely.box(-54, 3, -52, 5), shapely.box(104, 0, 106, 1)], ids=["far", "90 off"]
)
def test_distant_parts_of_a_zone_are_ignored(distant_part):
    risk_map = build_risk_map(0.6)
    area = build_map_footprint(risk_map)
    zones = [
        Zone("mainland", area),
        Zone("country", area.union(distant_part)),
        Zone("all", shapely.box(-60, 0, 110, 60)),
    ]
    mainland, country, continent = ZonalStatistics(zones, area, risk_map.grid).compute_rows(risk_map, None, 0.5)
    assert country == mainland | {"zone": "country", "rank": 2}
    assert country["km2"] == pytest.approx(81.92, rel=0.002)
    assert continent["share_not_seen"] == 1
    assert continent["mean_probability"] is None


def test_zones_smaller_than_a_cell_have_their_true_area():
    risk_map = build_risk_map(0.6)
    west, south, *_ = risk_map.grid.bounds
    squares = [shapely.box(west + x, south, west + x + 200, south + 200) for x in range(0, 6000, 200)]
    zones = [Zone("block", reproject_geometry(square, risk_map.grid.crs, "EPSG:4326")) for square in squares]
    area = shapely.union_all([zone.shape for zone in zones])
    rows = ZonalStatistics(zones, area, risk_map.grid).compute_rows(risk_map, None, 0.5)
    assert sum(row["km2"] for row in rows) == pytest.approx(1.2, abs=0.01)


@pytest.mark.parametrize("bbox", [f"0,0,{10**20},{10**20}", "0,0,90000000,90000000", "-9000000,0,9000000,9000000"])
def test_oversized_projected_area_is_rejected(bbox):
    with pytest.raises(InputError, match=r"beyond the range of its CRS|in parts"):
        plan_tiling(parse_bbox(f"{bbox}@EPSG:32633"), PATCH_SPEC, 110)


def test_suggested_traps_are_spaced_and_in_distribution():
    column = np.arange(20)
    risk_map = build_risk_map(np.where(column < 2, 1, 0.8), is_out_of_distribution=column < 2)
    existing_traps = compute_cell_centers(risk_map.grid, np.array([0]), np.array([2]))
    suggestions = suggest_trap_positions(risk_map, existing_traps, 3, 4)
    assert [trap["probability"] for trap in suggestions] == [0.8] * 3
    assert min(trap["km_to_nearest_trap"] for trap in suggestions) >= 4
    assert suggest_trap_positions(risk_map, (np.empty(0), np.empty(0)), 1, 4)[0]["km_to_nearest_trap"] is None
