import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.scenes import make_patch_spec, make_stac_item, offset_to_lonlat, write_product, write_raster
from tests.satellite.scenes.test_composite import COLUMN_INDICES, FULL_GRID, read_products
from vbd.errors import InputError
from vbd.satellite.scenes.composite import build_composite
from vbd.satellite.scenes.plausibility import find_implausibility
from vbd.workflows import inspect

CENTER = "{},{}".format(*offset_to_lonlat(2000, 2000))
FOREST = {"B02": 0.022, "B03": 0.05, "B04": 0.025, "B08": 0.34, "B11": 0.19}
DESERT = {"B02": 0.15, "B03": 0.22, "B04": 0.32, "B08": 0.4, "B11": 0.55}
SNOW = {"B02": 1.2, "B03": 1.2, "B04": 1.15, "B08": 1.0, "B11": 0.1}
SEA = {"B02": 0.02, "B03": 0.01, "B04": 0.002, "B08": 0.001, "B11": 0.001}


def read_reflectance(path, **settings):
    (scene_pass,) = inspect(str(path), at=CENTER, **settings)["passes"]
    return scene_pass["reflectance"]


def write_bands(directory, name, layers, dtype="uint16", **profile):
    for band, values in layers.items():
        pixels = np.broadcast_to(values, (200, 200))
        write_raster(directory / name.format(band), np.rint(pixels), dtype=dtype, **profile)


def write_item(directory, layers, **properties):
    write_bands(directory, "{}.tif", layers)
    declared = {"raster:bands": [{"scale": 0.0001, "offset": -0.1}]}
    assets = {band: {"href": f"{band}.tif", **declared} for band in layers}
    stac_item = make_stac_item("S2B_33TWH_20180601_0_L2A", assets, **{"s2:processing_baseline": "04.00"}, **properties)
    (directory / "item.json").write_text(json.dumps(stac_item))


def test_browser_export_with_16_bit_scale_and_mask_band(tmp_directory):
    for band, value in FOREST.items():
        name = f"2023-06-14-00_00_2023-06-14-23_59_Sentinel-2_L2A_{band}_(Raw).tiff"
        write_raster(tmp_directory / name, [np.full((200, 200), round(value * 65535)), np.full((200, 200), 65535)])
    assert read_reflectance(tmp_directory) == FOREST


@pytest.mark.parametrize("surface", [FOREST, DESERT], ids=["forest", "desert"])
def test_wrong_scale_error_suggests_scale_option(tmp_directory, surface):
    write_bands(tmp_directory, "L2A_20230614_{}.tif", {band: value * 65535 for band, value in surface.items()})
    with pytest.raises(InputError, match=r"implausible reflectance.*--scale"):
        read_reflectance(tmp_directory, offset=0)
    assert read_reflectance(tmp_directory, scale=65535) == surface


def test_implausible_declared_scale_is_reported_as_unreadable(tmp_directory):
    write_item(tmp_directory, {"B02": 9000, "B03": 9000, "B04": 9000, "B11": 19_000})
    composite = build_composite(read_products(tmp_directory), FULL_GRID, make_patch_spec())
    assert ["B11 reaches 1.80" in entry.reason for entry in composite.unreadable_products.values()] == [True]


def test_offset_that_makes_half_a_band_negative_raises(tmp_directory):
    write_bands(tmp_directory, "L2A_20230614_{}.tif", {band: value * 10_000 for band, value in FOREST.items()})
    with pytest.raises(InputError, match="100% of B02 is below"):
        read_reflectance(tmp_directory, offset=-1000)


def test_false_earth_search_flag_is_resolved_from_pixels_or_raises(tmp_directory):
    flag = {"earthsearch:boa_offset_applied": False}
    dry_land = {"B02": 720, "B03": 1050, "B04": 1500, "B08": 2400}
    write_item(tmp_directory / "dry", dry_land, **flag)
    assert read_reflectance(tmp_directory / "dry") == {band: dn / 10_000 for band, dn in dry_land.items()}
    write_item(tmp_directory / "desert", {band: value * 10_000 for band, value in DESERT.items()}, **flag)
    with pytest.raises(InputError, match="--offset"):
        read_reflectance(tmp_directory / "desert")
    assert read_reflectance(tmp_directory / "desert", offset=0) == DESERT


def test_smoke_over_forest_is_not_detected_as_offset(tmp_directory):
    smoky = {"B02": 1300, "B04": 1100, "B08": 3400, "B11": np.where(COLUMN_INDICES < 10, 50, 2000)}
    write_bands(tmp_directory, "SENTINEL-2_MSI_20LMR_{}_2022-09-02.tif", smoky, "int16", nodata=-9999)
    assert read_reflectance(tmp_directory, level="L2A") == {"B02": 0.13, "B04": 0.11, "B08": 0.34, "B11": 0.2}


@given(st.lists(st.sampled_from([FOREST, DESERT, SNOW, SEA]), min_size=1, max_size=8), st.booleans())
def test_any_mixture_of_real_surfaces_is_plausible(surfaces, is_declared):
    sample = {band: np.array([surface[band] for surface in surfaces]) for band in FOREST}
    assert find_implausibility(sample, is_declared=is_declared) is None
    assert find_implausibility({band: values / 10_000 for band, values in sample.items()}, is_declared=is_declared)


@pytest.mark.parametrize("mask", ["cloud_mask", "SCL"])
def test_cloud_under_a_mask_of_zeros_is_no_data(tmp_directory, mask):
    write_product(tmp_directory, B02=7000, B03=7000, B04=7000, **{mask: 0})
    composite = build_composite(read_products(tmp_directory), FULL_GRID, make_patch_spec())
    assert not composite.pixels.any()
    assert not composite.unreadable_products


def test_setting_without_effect_is_reported(tmp_directory):
    write_product(tmp_directory, B04=1500)
    notes = inspect(str(tmp_directory), offset=-1000, band_order="B04")["notes"]
    assert [note.partition(" has no effect")[0] for note in notes] == ["--offset -1000", "--band-order"]
