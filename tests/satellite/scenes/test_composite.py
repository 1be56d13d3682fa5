from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio.warp import transform
from upath import UPath

from tests.helpers.scenes import NORTH, WEST, make_patch_spec, write_product, write_raster
from vbd.satellite.data.patches import decode_patch, encode_patch, extract_patches
from vbd.satellite.data.views import get_slot_index, plan_views, select_pass_dates
from vbd.satellite.scenes.catalog import Catalog
from vbd.satellite.scenes.composite import build_composite, downsample_valid_pixels
from vbd.satellite.scenes.sources import read_stored_products
from vbd.satellite.utm_grid import UtmGrid, locate_patches

FULL_GRID = UtmGrid(33, 20, WEST // 20, -NORTH // 20, 200, 200)
COLUMN_INDICES = np.arange(200)


def read_products(directory):
    return read_stored_products(str(directory))[0]


def write_coordinate_tile(directory, crs, lon, lat, east_km, pixel_m=20):
    """Write a tile whose B04 and B03 encode each pixel's longitude and latitude, in units of 0.0001 degrees."""
    (x,), (y,) = transform("EPSG:4326", crs, [lon], [lat])
    west = (x + 1000 * east_km) // 60 * 60
    north = y // 60 * 60 + 3000
    offsets_m = (np.arange(6000 // pixel_m) + 0.5) * pixel_m
    xs, ys = np.meshgrid(west + offsets_m, north - offsets_m)
    lons, lats = np.reshape(transform(crs, "EPSG:4326", xs.ravel(), ys.ravel()), (2, len(offsets_m), -1))
    layers = [((lons - lon + 180) % 360 - 180) * 1e4 + 5000, (lats - lat) * 1e4 + 5000]
    path = directory / f"L2A_20180601_N0214_T{crs[-2:]}_{east_km}.tif"
    write_raster(path, np.rint(layers), pixel_m, west, north, crs, ("B04", "B03"))


@pytest.mark.parametrize(
    ("lon", "lat", "west_epsg", "east_epsg"),
    [(14, 43, 32633, 32633), (12, 43, 32632, 32633), (-48, -22, 32722, 32723), (180, -17, 32760, 32701)],
    ids=["tile edge", "zone edge", "southern", "antimeridian"],
)
def test_patch_across_tile_edge_is_complete_and_georeferenced(tmp_directory, lon, lat, west_epsg, east_epsg):
    write_coordinate_tile(tmp_directory, f"EPSG:{west_epsg}", lon, lat, -5.6)
    write_coordinate_tile(tmp_directory, f"EPSG:{east_epsg}", lon, lat, -0.4, pixel_m=10)
    patch_spec = make_patch_spec(bands=("B04", "B03"), clouds="keep")
    location = np.array([lon - 0.001]), np.array([lat + 0.0]), np.array([date(2018, 6, 1).toordinal()])
    (series,) = plan_views(*location, Catalog(read_products(tmp_directory), None, None), patch_spec)
    (patch,) = extract_patches(filter(None, series))
    grid = patch.view.grid
    pixel_centers = np.arange(patch_spec.patch_px) + 0.5
    xs, ys = grid.transform @ tuple(np.meshgrid(pixel_centers, pixel_centers))
    lons, lats = np.array(transform(grid.crs, "EPSG:4326", xs.ravel(), ys.ravel()))
    expected = np.array([(lons - lon + 180) % 360 - 180, lats - lat]) * 1e4 + 5000
    assert abs(patch.pixels.reshape(2, -1) - expected).max() < 2.5
    assert abs(patch.pixels[:, 60, 60] - np.array([4990, 5000])).max() < 13
    assert (decode_patch(encode_patch(patch.pixels, patch.view)) == patch.pixels).all()


@pytest.fixture(scope="module")
def mixed_zone_scene(tmp_path_factory):
    """Return two products of different UTM zones and resolutions, a grid over both, and its composite."""
    directory = UPath(tmp_path_factory.mktemp("mixed"))
    generator = np.random.default_rng(0)
    for crs, west, north, pixel_m in ((32632, 741_000, 4_768_020, 10), (32633, 254_003, 4_768_007, 20.01)):
        noise = generator.integers(1, 2000, (300, 300)) * (np.tri(300, k=150) > 0)
        write_raster(directory / f"L2A_20180601_N0214_T{crs % 100}_B04.tif", noise, pixel_m, west, north, f"EPSG:{crs}")
    (grid,) = locate_patches(np.array([11.99]), np.array([43.01]), make_patch_spec(window_px=312))
    return read_products(directory), grid, build_composite(read_products(directory), grid, make_patch_spec())


@given(st.integers(0, 380), st.integers(0, 380), st.integers(1, 28))
def test_pixel_value_is_independent_of_window(mixed_zone_scene, top, left, side):
    products, grid, full_composite = mixed_zone_scene
    assert 0.3 < (full_composite.pixels > 0).mean() < 0.9
    window = slice(top, top + side), slice(left, left + side)
    assert (
        build_composite(products, grid.crop(*window), make_patch_spec()).pixels == full_composite.pixels[:, *window]
    ).all()


def test_composite_uses_newest_clear_pixel_and_merges_products_of_one_pass(tmp_directory):
    write_product(tmp_directory, "20180601", B04=100, SCL=np.where(COLUMN_INDICES < 190, 4, 3))
    write_product(
        tmp_directory,
        "20180603",
        "0214",
        B04=np.where(COLUMN_INDICES < 100, 200, 0),
        SCL=np.where(COLUMN_INDICES < 100, 4, 0),
    )
    write_product(
        tmp_directory,
        "20180603",
        "0500",
        B04=np.where(COLUMN_INDICES < 100, 1300, 0),
        SCL=np.select([COLUMN_INDICES < 50, COLUMN_INDICES < 100], [4, 9]),
    )
    write_product(
        tmp_directory,
        "20180603",
        "0500",
        "130000",
        B04=np.where((COLUMN_INDICES >= 100) & (COLUMN_INDICES < 150), 1400, 0),
        SCL=np.where((COLUMN_INDICES >= 100) & (COLUMN_INDICES < 150), 5, 0),
    )
    composite = build_composite(read_products(tmp_directory), FULL_GRID, make_patch_spec())
    assert composite.pixels[0, 9, [25, 75, 125, 175, 195]].tolist() == [300, 100, 400, 100, 0]
    assert (composite.day_ordinal[9, [25, 75]] - date(2018, 6, 1).toordinal()).tolist() == [2, 0]


def test_untagged_zeros_at_swath_edge_are_not_averaged(tmp_directory):
    write_raster(tmp_directory / "L2A_20180601_N0214_B04.tif", np.tri(400) * 1500, pixel_m=10)
    for pixel_m in (20, 80):
        pixels = build_composite(
            read_products(tmp_directory), FULL_GRID.to_resolution(pixel_m), make_patch_spec(pixel_m=pixel_m)
        ).pixels
        assert set(pixels.ravel()) == {0, 1500}
        assert (pixels > 0).mean() == pytest.approx(0.5, abs=0.04)


def test_downsampled_patch_equals_coarse_composite(mixed_zone_scene):
    products, grid, full_composite = mixed_zone_scene
    expected = build_composite(products, grid.to_resolution(80), make_patch_spec(pixel_m=80)).pixels
    assert (downsample_valid_pixels(full_composite.pixels, 4) == expected).all()


def test_unreadable_product_is_omitted_and_reported(tmp_directory):
    write_product(tmp_directory, "20180601", B04=100, B03=100, SCL=np.where(COLUMN_INDICES < 150, 4, 9))
    unreadable_product = write_product(tmp_directory, "20180603", B04=200, B03=200)
    products = read_products(tmp_directory)
    (unreadable_product / "B03.tif").unlink()
    composite = build_composite(products, FULL_GRID, make_patch_spec(bands=("B04", "B03")))
    assert (composite.pixels == 100 * (COLUMN_INDICES < 150)).all()
    assert [entry.input for entry in composite.unreadable_products.values()] == [unreadable_product.name]


@pytest.mark.parametrize("is_missing", [COLUMN_INDICES == 7, COLUMN_INDICES[:, None] == 7, COLUMN_INDICES >= 0])
def test_pixel_missing_in_one_band_falls_back_to_older_pass_in_all_bands(tmp_directory, is_missing):
    write_product(tmp_directory, "20180601", B04=100, B03=np.where(COLUMN_INDICES[:, None] < 150, 101, 0))
    write_product(tmp_directory, "20180603", B04=200, B03=np.where(is_missing, 0, 201))
    composite = build_composite(read_products(tmp_directory), FULL_GRID, make_patch_spec(bands=("B04", "B03")))
    older = np.array([100, 101])[:, None, None] * (COLUMN_INDICES[:, None] < 150)
    assert (composite.pixels == np.where(is_missing, older, np.array([200, 201])[:, None, None])).all()


@given(st.sets(st.dates(date(2018, 4, 1), date(2018, 7, 1))).map(sorted), st.dates(date(2018, 5, 1), date(2018, 7, 1)))
def test_slot_timing_uses_past_passes_and_closest_timing_uses_nearest_pass(days, day):
    slots = select_pass_dates(days, day, make_patch_spec())
    assert [pass_date for slot in slots for pass_date in slot] == [
        pass_date for pass_date in days if pass_date <= day and get_slot_index(day) - get_slot_index(pass_date) < 5
    ]
    assert all(
        get_slot_index(pass_date) == get_slot_index(day) - 4 + index
        for index, slot in enumerate(slots)
        for pass_date in slot
    )
    passes = select_pass_dates(days, day, make_patch_spec(timing="closest"))
    if any(abs(pass_date - day).days <= 15 for pass_date in days):
        selected_dates = [pass_date for (pass_date,) in filter(None, passes)]
        assert abs(selected_dates[-1] - day) == min(abs(pass_date - day) for pass_date in days)
        assert selected_dates == [
            pass_date for pass_date in days if selected_dates[0] <= pass_date <= selected_dates[-1]
        ]
    else:
        assert passes == [()] * 5
