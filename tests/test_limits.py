"""Input that exceeds a limit or references other files is rejected, within bounded memory and CPU time."""

import io
import json
import socket
import struct
import subprocess
import sys
import zipfile
import zlib

import pytest
import rasterio
from rasterio.transform import from_origin

from tests.helpers.videos import make_indexed_frame, write_video
from vbd.errors import InvalidFileError
from vbd.geo.zones import read_zones
from vbd.satellite.scenes.safe import read_safe_directory

RESOURCE_LIMITED_SCRIPT = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from vbd.cli.config_file import read_config
from vbd.errors import InputError
from vbd.geo.zones import parse_bbox, read_zones
from vbd.io.paths import resolve_path
from vbd.satellite.mapping.tiling import plan_tiling
from vbd.satellite.patch_spec import PatchSpec
from vbd.workflows import inspect

def read_input(name):
    if "," in name:
        return plan_tiling(parse_bbox(name), PatchSpec("L2A", (), 20, 224, 8, "real", "slots", "mask"), 85)
    if name.endswith("yaml"):
        return read_config(name)
    return read_zones(resolve_path(name)) if "zones" in name else inspect(name)

for name in json.load(sys.stdin):
    try:
        print(name, "was accepted", bool(read_input(name)))
    except InputError as error:
        print(str(error)[:500])
"""
ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
BILLION_LAUGHS_DOCTYPE = f'<!DOCTYPE a [<!ENTITY e0 "ha">{ENTITIES}]>'
TRAP_TABLE_HEADER = b"lat,lon,date,count\n"
SQUARE = {"type": "Polygon", "coordinates": [[[11, 43], [12, 43], [12, 44], [11, 43]]]}


def build_zip_bomb(name, megabytes, prefix=b""):
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(name, "w") as member,
    ):
        for chunk in (prefix, *[b"\n" * (1 << 20)] * megabytes):
            member.write(chunk)
    return buffer.getvalue()


def build_workbook_with_entities():
    from openpyxl import Workbook

    valid_workbook = io.BytesIO()
    Workbook().save(valid_workbook)
    buffer = io.BytesIO()
    with zipfile.ZipFile(valid_workbook) as source, zipfile.ZipFile(buffer, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, f"{BILLION_LAUGHS_DOCTYPE}<a>&e9;</a>" if "sheet1" in name else source.read(name))
    return buffer.getvalue()


def build_oversized_png():
    chunks = b"IHDR" + struct.pack(">IIBBBBB", 90_000, 90_000, 8, 2, 0, 0, 0), b"IDAT"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def test_oversized_inputs_are_rejected_within_resource_limits(tmp_directory):
    box = '<box frame="{}" xtl="1" ytl="1" xbr="5" ybr="5"/>'
    track = f'<track label="tire">{box.format(0)}{box.format(90_000)}</track>'
    aliases = "a0: &a0 [ha]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))
    zip_bomb = build_zip_bomb("zones.shp", 520)
    files = {
        "entities.xml": (f"{BILLION_LAUGHS_DOCTYPE}<annotations>&e9;</annotations>".encode(), "XML entities"),
        "entities.xlsx": (build_workbook_with_entities(), "entities.xlsx: "),
        "tracks.xml": (f"<annotations>{track * 2000}</annotations>".encode(), "5,000,000 boxes"),
        "nested.json": (b"[" * 100_000, "not well-formed"),
        "aliases.yaml": (aliases.encode(), "a value or a list of values"),
        "bomb.zip": (zip_bomb, "limit of 512 MB"),
        "zones.zip": (zip_bomb, "at most 512 MB"),
        "rows.zip": (build_zip_bomb("traps.csv", 100, TRAP_TABLE_HEADER), "limit of 1,000,000 rows"),
        "huge.png": (build_oversized_png(), "limit of 178,956,970 pixels"),
    }
    for name, (content, _) in files.items():
        (tmp_directory / name).write_bytes(content)
    with (tmp_directory / "huge.csv").open("wb") as file:
        file.truncate(600 << 20)
    write_video(tmp_directory / "wide.mp4", [make_indexed_frame(0, (8448, 64))])
    profile = {"crs": "EPSG:32633", "transform": from_origin(3e5, 5e6, 0.1, 0.1), "sparse_ok": True, "bigtiff": "YES"}
    for name, band_count, dtype in (("ortho.tif", 3, "uint8"), ("S2A_MSIL2A_20180601_B04.tif", 1, "uint16")):
        rasterio.open(
            str(tmp_directory / name), "w", "GTiff", 3_000_000, 64, band_count, dtype=dtype, **profile
        ).close()
    expected_messages = {name: message for name, (_, message) in files.items()} | {
        "huge.csv": "limit of 512 MB",
        "wide.mp4": "limit of 8192",
        "ortho.tif": "limit of 2,000,000",
        "S2A_MSIL2A_20180601_B04.tif": "limit of 200,000",
        "-90,-80,90,80": "over 50 degrees",
        "0,-60,49,60": "over 60,000,000 cells",
    }
    process = subprocess.run(
        [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT],
        input=json.dumps(list(expected_messages)),
        cwd=tmp_directory,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    lines = process.stdout.splitlines()
    assert not [line for message, line in zip(expected_messages.values(), lines, strict=True) if message not in line]


def test_geojson_cannot_make_gdal_open_other_file_or_url(tmp_directory):
    other_path = tmp_directory / "other.geojson"
    other_path.write_text(json.dumps(SQUARE))
    with socket.create_server(("127.0.0.1", 0)) as server:
        link = {"type": "link", "properties": {"href": "http://{}:{}/crs".format(*server.getsockname())}}
        gdal_command = {"type": "gdal_streamed_alg", "command_line": f'gdal vector pipeline ! read "{other_path}"'}
        for document, message in ((SQUARE | {"crs": link}, "as a link"), (gdal_command, "not a whole GeoJSON")):
            (tmp_directory / "area.geojson").write_text(json.dumps(document))
            with pytest.raises(InvalidFileError, match=message):
                read_zones(tmp_directory / "area.geojson")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    feature = {"type": "Feature", "geometry": SQUARE, "properties": {"name": "<OGRVRTDataSource> São José"}}
    (tmp_directory / "area.geojson").write_text(json.dumps(feature))
    assert [zone.name for zone in read_zones(tmp_directory / "area.geojson")] == [feature["properties"]["name"]]


def test_product_ignores_files_outside_its_directory(tmp_directory):
    values = {"PROCESSING_BASELINE": "05.00", "PRODUCT_TYPE": "S2MSI2A", "PRODUCT_START_TIME": "2018-06-01"}
    elements = [*values.items(), ("EXT_POS_LIST", "43 11 43 12 44 12 43 11")]
    elements += [("IMAGE_FILE", "GRANULE/IMG_DATA/T33_B02"), ("IMAGE_FILE", "../other/IMG_DATA/T33_B04")]
    metadata_path = tmp_directory / "MTD_MSIL2A.xml"
    metadata_path.write_text(f"<a>{''.join(f'<{tag}>{text}</{tag}>' for tag, text in elements)}</a>")
    assert read_safe_directory(metadata_path, [], "").bands == ("B02",)
