import json
import zipfile

import numpy as np
import pytest

from tests.helpers.scenes import make_patch_spec, make_stac_item, offset_to_lonlat, write_product, write_raster
from vbd.errors import InputError
from vbd.satellite.bands import BANDS
from vbd.satellite.data.views import View
from vbd.satellite.scenes.catalog import Catalog
from vbd.satellite.scenes.composite import build_composite
from vbd.satellite.scenes.sources import read_stored_products
from vbd.satellite.utm_grid import locate_patches
from vbd.workflows import inspect

CENTER = "{},{}".format(*offset_to_lonlat(2000, 2000))


def read_red_reflectance(path, **settings):
    return [scene_pass["reflectance"]["B04"] for scene_pass in inspect(str(path), at=CENTER, **settings)["passes"]]


def make_vegetation_layers(offset):
    """Return B04 and B08 of land that is part dense vegetation and part bare soil."""
    is_vegetation = np.arange(200) < 80
    return {"B04": np.where(is_vegetation, 300, 1500) + offset, "B08": np.where(is_vegetation, 3500, 2000) + offset}


def test_offset_depends_on_baseline_not_date(tmp_directory):
    write_product(tmp_directory, "20230601", "0214", B04=1500)
    write_product(tmp_directory, "20220601", "0400", B04=2500)
    write_product(tmp_directory, "20180601", "0500", B04=2500)
    write_raster(tmp_directory / "S2D_MSIL2A_20310601T100031_N0700_R122_T33TWH" / "B04.tif", np.full((200, 200), 2500))
    assert read_red_reflectance(tmp_directory) == [0.15] * 4


@pytest.mark.parametrize("flag", [True, False])
@pytest.mark.parametrize("offset", [0, 1000])
def test_pixels_override_earth_search_flag(tmp_directory, flag, offset):
    product = write_product(tmp_directory, **make_vegetation_layers(offset))
    declared = {"raster:bands": [{"scale": 0.0001, "offset": -0.1}]}
    assets = {key: {"href": f"{product.name}/{band}.tif", **declared} for key, band in (("red", "B04"), ("nir", "B08"))}
    properties = {"s2:processing_baseline": "05.09", "earthsearch:boa_offset_applied": flag}
    (tmp_directory / "item.json").write_text(
        json.dumps(make_stac_item("S2A_33TWH_20180601_0_L2A", assets, **properties))
    )
    assert read_red_reflectance(tmp_directory / "item.json") == read_red_reflectance(tmp_directory) == [0.15]


def test_undeclared_offset_is_inferred_from_pixels_or_raises(tmp_directory):
    for day, offset in (("20230601", 0), ("20230606", 1000)):
        layers = [np.broadcast_to(layer, (200, 200)) for layer in make_vegetation_layers(offset).values()]
        write_raster(tmp_directory / "clear" / f"L2A_{day}.tif", layers, names=("red", "nir"))
    write_raster(
        tmp_directory / "clear" / "L2A_20230611.tif", np.full((200, 200), 0.15), names=("B4",), dtype="float32"
    )
    assert read_red_reflectance(tmp_directory / "clear") == [0.15] * 3

    desert = write_raster(tmp_directory / "L2A_20230616.tif", np.full((200, 200), 2500), names=("B04",))
    with pytest.raises(InputError, match="--offset -1000"):
        read_red_reflectance(desert)
    assert read_red_reflectance(desert, offset=-1000) == [0.15]
    assert read_red_reflectance(desert, offset=0) == [0.25]


def test_bands_are_found_by_name_and_not_by_position(tmp_directory):
    order = [*(band for band in BANDS if band != "B8A"), "B8A"]
    values = {band: 100 + BANDS.index(band) for band in order}
    layers = [np.full((200, 200), value) for value in values.values()]
    write_raster(tmp_directory / "named" / "S2_20180601.tif", layers, names=order)
    unnamed_stack = write_raster(tmp_directory / "S2_20180601.tif", layers)
    for name, band in (("B2", "B02"), ("green", "B03"), ("T33TWH_20180601T100031_B04_10m", "B04")):
        write_raster(tmp_directory / name / "L2A_2018-06-01" / f"{name}.TIF", np.full((200, 200), 700))
        assert inspect(str(tmp_directory / name), at=CENTER)["passes"][0]["reflectance"] == {band: 0.07}
    for description in (
        inspect(str(tmp_directory / "named"), at=CENTER),
        inspect(str(unnamed_stack), at=CENTER, band_order=",".join(order)),
    ):
        (scene_pass,) = description["passes"]
        assert scene_pass["level"] == "L1C"
        assert scene_pass["reflectance"] == {band: dn / 10_000 for band, dn in values.items()}
    with pytest.raises(InputError, match="--band-order"):
        inspect(str(unnamed_stack))


@pytest.mark.parametrize(
    ("level", "bands", "message"), [("L1C", BANDS, "scenes are L2A"), ("L2A", ("B04", "B10"), "B10")]
)
def test_wrong_level_or_missing_band_raises(tmp_directory, level, bands, message):
    products, _ = read_stored_products(str(write_product(tmp_directory, B04=500)))
    with pytest.raises(InputError, match=message):
        Catalog(products, level, bands)


def test_corrupt_files_are_skipped_and_valid_files_are_read(tmp_directory):
    write_product(tmp_directory, B04=1500)
    (write_product(tmp_directory, "20180606", B04=1500) / "B04.tif").write_bytes(b"II*\0")
    (tmp_directory / "S2A_MSIL2A_20180611.zip").write_bytes(b"PK\x03\x04 cut short")
    write_raster(tmp_directory / "undated" / "a" / "b" / "L2A" / "B04.tif", np.ones((4, 4)))
    (tmp_directory / "L2A_20180616_B04.tif").write_text('<VRTDataset rasterXSize="1" rasterYSize="1"></VRTDataset>')
    with zipfile.ZipFile(tmp_directory / "holiday.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    description = inspect(str(tmp_directory))
    assert [scene_pass["date"] for scene_pass in description["passes"]] == ["2018-06-01"]
    assert sorted(entry["reason"][:11] for entry in description["skipped"]) == [
        *["cannot be r"] * 2,
        "has no date",
        "is not a co",
    ]


@pytest.mark.parametrize(
    ("pattern", "level", "bands", "offset", "median"),
    [
        ("scenes/*T48QUE*", "L2A", 12, 0, 0.071),
        ("scenes/slovenia*/*0711*", "L1C", 13, 0, 0.036),
        ("products/*T56JMM*", "L1C", 13, 0, 0.040),
        ("products/*T31TCJ*", "L1C", 13, -1000, 0.092),
        ("stac/*33TWL*", "L2A", 12, 0, 0.032),
        ("products/metadata_only/*T07HFE*", "L2A", 12, 0, None),
        ("products/metadata_only/*T33XWJ*", "L2A", 12, -1000, None),
        ("stac/cdse*", "L1C", 13, -1000, None),
        ("stac/planetary*2019*", "L2A", 12, 0, None),
        ("stac/planetary*page1*", "L2A", 12, -1000, None),
        ("stac/planetary*page2*", "L2A", 12, -1000, None),
    ],
)
def test_real_products(real_satellite, pattern, level, bands, offset, median):
    description = inspect(str(next(real_satellite.glob(pattern))))
    (scene_pass,) = description["passes"]
    (product,) = scene_pass["products"].values()
    assert (scene_pass["level"], len(scene_pass["bands"]), product["offset"]) == (level, bands, offset)
    assert product.get("median_b04") == (median and pytest.approx(median, abs=0.0005))
    expected = [True] if "metadata_only" in pattern else []
    assert ["no pixels" in entry["reason"] for entry in description["skipped"]] == expected


def test_detector_masks_real_cloudy_dates(real_satellite):
    products, _ = read_stored_products(str(real_satellite / "scenes/slovenia_l1c_series"))
    patch_spec = make_patch_spec(level="L1C", window_px=40, context="none")
    center = products[0].footprint.centroid
    (grid,) = locate_patches(np.array([center.x]), np.array([center.y]), patch_spec)
    valid_fractions = {
        f"{product.sensing_date:%m-%d}": (build_composite([product], grid, patch_spec).pixels > 0).mean()
        for product in products
    }
    assert valid_fractions == {"07-11": 1, "07-31": 0, "08-20": 0, "08-30": 1, "09-09": 1}


@pytest.mark.parametrize(
    "name",
    [
        "S2A_MSIL1C_20170729T153601_N0205_R111_T19UDP_20170729T153557",
        "S2A_OPER_PRD_MSIL1C_PDMC_20170801T000000_R111_V20170729T153601_20170729T153601",
    ],
)
def test_aws_tile_layout_is_read(tmp_directory, name):
    tile = tmp_directory / "tiles/19/U/DP/2017/7/29/0"
    write_raster(tile / "B04.tif", np.full((200, 200), 1500))
    info = {"productName": name, "timestamp": "2017-07-29T15:35:57.455Z"}
    (tile / "tileInfo.json").write_text(json.dumps(info | {"utmZone": 19, "latitudeBand": "U", "gridSquare": "DP"}))
    (scene_pass,) = inspect(str(tmp_directory), at=CENTER)["passes"]
    assert (scene_pass["date"], scene_pass["level"], scene_pass["reflectance"]) == ("2017-07-29", "L1C", {"B04": 0.15})


def test_band_order_changes_view_key(tmp_directory):
    write_raster(tmp_directory / "L2A_20180601_N0214.tif", np.full((2, 200, 200), 500))
    (grid,) = locate_patches(*np.array([offset_to_lonlat(2000, 2000)]).T, make_patch_spec())
    keys = [
        View(grid, tuple(read_stored_products(str(tmp_directory), band_order=bands)[0]), make_patch_spec()).key
        for bands in (["B04", "B03"], ["B03", "B04"], ["B04", "B03"])
    ]
    assert keys[0] == keys[2] != keys[1]
