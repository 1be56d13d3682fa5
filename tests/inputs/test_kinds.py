"""Detection of input kinds, directly and through `inspect`."""

import json

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.transform import from_origin
from upath import UPath

from tests.helpers.fuzzing import VALID_FILES, build_zip
from tests.helpers.scenes import write_product
from tests.helpers.telemetry import SKYDIO_HEADER
from vbd.errors import InputError, InvalidFileError
from vbd.inputs.kinds import detect_file_kind
from vbd.satellite.mapping.feature_store import FeatureStore
from vbd.satellite.modeling.model_card import SatelliteCard
from vbd.workflows import inspect


def write_raster(path, band_count, dtype, pixel_m=None):
    georeference = {"crs": "EPSG:32723", "transform": from_origin(3e5, 7.4e6, pixel_m, pixel_m)} if pixel_m else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(str(path), "w", "GTiff", 16, 16, band_count, dtype=dtype, **georeference) as raster:
        raster.write(np.full((band_count, 16, 16), 90, dtype))
    return path


@pytest.mark.parametrize(
    ("name", "band_count", "dtype", "pixel_m", "expected"),
    [
        ("ortho_20240305.tif", 3, "uint8", 0.1, "image"),
        ("ortho_20240305.tif", 3, "uint16", 0.1, "image"),
        ("block_B2.tif", 4, "uint16", 0.1, "image"),
        ("stack_20240305.tif", 4, "uint16", 10, "scenes"),
        ("nir.tif", 1, "uint16", 10, "scenes"),
        ("B04.tif", 1, "uint16", None, "scenes"),
        ("nir.tif", 1, "uint16", 0.1, "band"),
        ("DJI_0001_MS_NIR.TIF", 1, "uint16", None, "band"),
        ("elevation.tif", 1, "float32", 30, "band"),
    ],
)
def test_raster_kind_depends_on_bands_and_scale(tmp_directory, name, band_count, dtype, pixel_m, expected):
    assert detect_file_kind(write_raster(tmp_directory / name, band_count, dtype, pixel_m)) == expected


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({"train/_annotations.coco.json": VALID_FILES["coco.json"]}, "labels"),
        ({"a.SAFE/MTD_MSIL2A.xml": "<a/>"}, "scenes"),
        ({"a.shp": "", "a.shp.xml": "<metadata/>"}, "zones"),
        ({"occurrence.txt": "id", "meta.xml": "<archive/>"}, "table"),
        ({"traps.csv": VALID_FILES["traps.csv"]}, "table"),
        ({"a.jpg": "", "README.txt": "Photos"}, None),
    ],
)
def test_zip_kind_depends_on_members(tmp_directory, members, expected):
    (tmp_directory / "download.zip").write_bytes(build_zip(members))
    assert detect_file_kind(tmp_directory / "download.zip") == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", VALID_FILES["litchi.csv"], "flight_log"),
        ("a.csv", SKYDIO_HEADER, "flight_log"),
        ("a.csv", "Datetime (UTC),Latitude,Longitude,Count", "table"),
        ("a.txt", VALID_FILES["darwin.tsv"], "table"),
        ("a.txt", VALID_FILES["yolo/a.txt"], "labels"),
    ],
    ids=["litchi", "skydio", "traps", "darwin-core", "yolo"],
)
def test_text_file_kind_depends_on_content(tmp_directory, name, text, expected):
    (tmp_directory / name).write_text(text)
    assert detect_file_kind(tmp_directory / name) == expected


def test_photogrammetry_directory_is_described_by_its_orthophoto(tmp_directory):
    write_raster(tmp_directory / "odm_dem/dsm.tif", 1, "float32", 0.1)
    orthophoto = write_raster(tmp_directory / "odm_orthophoto/ortho_20240305.tif", 4, "uint8", 0.1)
    (tmp_directory / "log.json").write_text('{"images": 18}')
    (tmp_directory / "truncated.json").write_text('{"images": [')
    description = inspect(str(tmp_directory))
    assert (description["kind"], description["count"]) == ("pictures", 1)
    assert [description["first"][key] for key in ("file", "kind", "gsd_m")] == [str(orthophoto), "orthophoto", 0.1]
    assert [entry["input"] for entry in description["skipped"]] == [str(tmp_directory / "truncated.json")]


def test_multispectral_bands_are_not_counted_as_photos(tmp_directory):
    exif = Image.Exif()
    exif.get_ifd(0x8825).update({1: "S", 2: (22.0, 54.0, 0.0), 3: "W", 4: (47.0, 3.0, 0.0)})
    Image.new("RGB", (32, 24)).save(str(tmp_directory / "DJI_0002_D.JPG"), exif=exif)
    for band in ("G", "NIR", "R", "RE"):
        write_raster(tmp_directory / f"DJI_0001_MS_{band}.TIF", 1, "uint16")
    description = inspect(str(tmp_directory))
    assert (description["kind"], description["count"], description["skipped"]) == ("pictures", 1, [])
    assert (description["first"]["kind"], description["first"]["lat"]) == ("photo", -22.9)


def test_scenes_take_priority_over_other_files(tmp_directory):
    for band in ("B04", "B08"):
        write_raster(tmp_directory / f"L2A_20180601_{band}.tif", 1, "uint16", 10)
    write_product(tmp_directory, "20180606", B04=500)
    (tmp_directory / "request.json").write_text('{"bands": 2}')
    Image.new("RGB", (8, 8)).save(str(tmp_directory / "preview.jpg"))
    assert [entry["date"] for entry in inspect(str(tmp_directory))["passes"]] == ["2018-06-01", "2018-06-06"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("visits.xlsx", build_zip({"[Content_Types].xml": "", "xl/styles.xml": ""}), "damaged workbook"),
        ("visits.xlsx", b"PK\x03\x04 truncated", "damaged zip"),
        ("zones.geojson", b'{"type": "Feat', "not well-formed"),
        ("other.json", b"{}", "holds no CVAT"),
    ],
    ids=["no-workbook", "truncated", "geojson", "other"],
)
def test_unusable_file_raises_format_specific_error(tmp_directory, name, content, message):
    (tmp_directory / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        inspect(str(tmp_directory / name))


def test_inspect_reads_a_lens_file(tmp_directory):
    lens = {"image_size": [64, 48], "camera_matrix": [[60, 0, 32], [0, 60, 24], [0, 0, 1]], "dist": [0] * 5}
    (tmp_directory / "lens.json").write_text(json.dumps(lens))
    assert inspect(str(tmp_directory / "lens.json")) == {"kind": "lens", **lens}


@pytest.mark.parametrize("content", [b"", b"\xff{", b"[]", b"{}", b'{"format_version": "1"}'])
def test_damaged_feature_format_file_names_the_remedy(tmp_directory, content):
    card = SatelliteCard.read(UPath(__file__).parents[1] / "stored/satellite-model")
    (tmp_directory / "features").mkdir()
    (tmp_directory / "features/format.json").write_bytes(content)
    with pytest.raises(InvalidFileError, match=r"format\.json: is damaged; delete .*features"):
        FeatureStore.from_model(tmp_directory, card, b"", "auto")
