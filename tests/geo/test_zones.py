"""Reading zones from KML, KMZ, shapefiles and GeoPackages."""

import numpy as np
import pyogrio
import pytest
import shapely

from tests.helpers.fuzzing import build_zip
from vbd.errors import InvalidFileError
from vbd.geo.zones import read_zones
from vbd.workflows import inspect

NAMES = ["São João", "Três Pontes"]
SQUARES = [shapely.box(-47, -23, -46, -22), shapely.box(-46, -23, -45, -22)]
KML = """<?xml version="1.0" encoding="UTF-8"?>
<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>City</name>
<Placemark><name>São João</name><Point><coordinates>-40,-20</coordinates></Point></Placemark>
<Folder><Placemark><name>São João</name>
  <ExtendedData><SchemaData><SimpleData name="district">North</SimpleData></SchemaData></ExtendedData>
  <Polygon><outerBoundaryIs><LinearRing><coordinates>
    -47,-23,0 -46,-23,0
    -46, -22, 0 -47,-22,0 -47,-23,0
  </coordinates></LinearRing></outerBoundaryIs>
  <innerBoundaryIs><LinearRing><coordinates>-46.75,-22.75 -46.25,-22.75 -46.25,-22.25 -46.75,-22.25</coordinates>
  </LinearRing></innerBoundaryIs></Polygon></Placemark></Folder>
<Folder><Placemark><name><![CDATA[Três Pontes]]></name>
  <ExtendedData><Data name="district"><value>North</value></Data></ExtendedData>
  <MultiGeometry><Point><coordinates>-45.5,-22.5</coordinates></Point>
  <Polygon><outerBoundaryIs><LinearRing><coordinates>-46,-23 -45,-23 -45,-22</coordinates></LinearRing>
  </outerBoundaryIs></Polygon></MultiGeometry></Placemark></Folder>
</Document></kml>"""


def write_layer(path, names, **options):
    shapes = shapely.to_wkb(SQUARES)
    columns = [np.array(names, object)]
    pyogrio.raw.write(str(path), shapes, columns, ["NOME"], crs="EPSG:4326", geometry_type="Polygon", **options)


def write_kml(path, text):
    path.write_bytes(build_zip({"files/a.kml": "", "doc.kml": text}) if path.suffix == ".kmz" else text.encode())
    return path


@pytest.mark.parametrize("name", ["zones.kml", "zones.kmz"])
def test_kml_reads_nested_polygons_and_ignores_points(tmp_directory, name):
    path = write_kml(tmp_directory / name, KML)
    assert [(zone.name, zone.shape.area) for zone in read_zones(path)] == [(NAMES[0], 0.75), (NAMES[1], 0.5)]
    assert [(zone.name, zone.shape.area) for zone in read_zones(path, "district")] == [("North", 1.25)]
    assert inspect(str(path)) == {"kind": "zones", "names": NAMES, "bounds": [-47, -23, -45, -22]}
    assert inspect(str(path), zone_name="district")["names"] == ["North"]


@pytest.mark.parametrize("name", ["zones.kml", "zones.kmz"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE kml [<!ENTITY x SYSTEM "other.kml">]><kml>&x;</kml>', "XML entities"),
        ("<kml><NetworkLink><Link><href>other.kml</href></Link></NetworkLink></kml>", "only links to another"),
        (KML[:300], "not well-formed"),
        (KML.replace("-45,-23", "-45,5,-23,5"), "'Três Pontes': expected LON,LAT"),
        ("<kml><Placemark><Point/></Placemark></kml>", "holds no polygon"),
    ],
    ids=["entity", "link", "truncated", "decimal-comma", "pins"],
)
def test_invalid_kml_error_names_cause(tmp_directory, name, text, message):
    write_kml(tmp_directory / "other.kml", KML)
    with pytest.raises(InvalidFileError, match=message):
        read_zones(write_kml(tmp_directory / name, text))


def test_kmz_over_size_limit_is_rejected(tmp_directory, monkeypatch):
    monkeypatch.setattr("vbd.io.archives.MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(InvalidFileError, match="over the limit of 1 MB"):
        read_zones(write_kml(tmp_directory / "zones.kmz", KML + " " * (1 << 20)))


@pytest.mark.parametrize(
    ("names", "encoding", "cpg"),
    [
        (NAMES, "UTF-8", None),
        (NAMES, "UTF-8", "1252"),
        (NAMES, "CP1252", None),
        (NAMES, "CP1252", "1252"),
        (["Łódź", "Świdnica"], "CP1250", "1250"),
    ],
)
def test_shapefile_names_are_decoded(tmp_directory, names, encoding, cpg):
    write_layer(tmp_directory / "zones.shp", names, encoding=encoding)
    (tmp_directory / "zones.cpg").unlink(missing_ok=True)
    if cpg:
        (tmp_directory / "zones.cpg").write_text(cpg)
    assert inspect(str(tmp_directory / "zones.shp"))["names"] == names


def test_geopackage_layer_is_selected_by_name(tmp_directory):
    write_layer(tmp_directory / "city.gpkg", NAMES, layer="bairros")
    write_layer(tmp_directory / "city.gpkg", ["1", "2"], layer="setores 2022")
    assert inspect(f"{tmp_directory}/city.gpkg|layername=bairros")["names"] == NAMES
    assert [zone.name for zone in read_zones(tmp_directory / "city.gpkg|layername=setores 2022")] == ["1", "2"]
    with pytest.raises(InvalidFileError, match=r"\(bairros, setores 2022\); name one, as in 'FILE\|layername=bairros'"):
        read_zones(tmp_directory / "city.gpkg")
    with pytest.raises(InvalidFileError, match="named 'ruas'; it has bairros, setores 2022"):
        read_zones(tmp_directory / "city.gpkg|layername=ruas")
