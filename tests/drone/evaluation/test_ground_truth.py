"""Reading of ground-truth sites from vector layers."""

import json

import numpy as np
import pyogrio
import pytest
import shapely
from shapely.geometry import mapping

from tests.helpers.images import GRID_CRS
from vbd.drone.evaluation.ground_truth import read_ground_truth_sites
from vbd.errors import InvalidFileError
from vbd.geo.crs import LONLAT_CRS, get_transformer

CLASSES = ["pool", "watertank"]
CENTERS = np.array([(320_000.0, 7_400_000.0), (320_050.0, 7_400_020.0)])
EXPECTED_LON_LAT = np.column_stack(get_transformer(GRID_CRS, LONLAT_CRS).transform(*CENTERS.T))
SQUARE = shapely.box(-46.1, -23.1, -46, -23)


def write_layer(path, shapes, layer=None):
    names = np.array(["Water tank", "pool"], object)
    options = {"crs": GRID_CRS, "geometry_type": shapes[0].geom_type, "layer": layer}
    pyogrio.raw.write(str(path), shapely.to_wkb(shapes), [names], ["CLASS"], **options)
    return path


def write_features(path, geometries):
    features = [{"type": "Feature", "geometry": geometry, "properties": {"label": "pool"}} for geometry in geometries]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".shp"])
@pytest.mark.parametrize("radius_m", [0, 2])
def test_points_and_polygons_are_read_in_any_format_and_crs(tmp_directory, suffix, radius_m):
    shapes = shapely.buffer(shapely.points(CENTERS), radius_m) if radius_m else shapely.points(CENTERS)
    sites = read_ground_truth_sites(write_layer(tmp_directory / f"truth{suffix}", shapes), CLASSES)
    assert sites.label.tolist() == [1, 0]
    assert sites.lon_lat == pytest.approx(EXPECTED_LON_LAT, abs=1e-8)
    assert (shapely.area(sites.geometry) > 0).tolist() == [radius_m > 0] * 2


def test_geopackage_with_several_layers_requires_layer_name(tmp_directory):
    write_layer(tmp_directory / "truth.gpkg", shapely.points(CENTERS), "visited")
    write_layer(tmp_directory / "truth.gpkg", shapely.points(CENTERS + 500), "planned")
    with pytest.raises(InvalidFileError, match="visited, planned"):
        read_ground_truth_sites(tmp_directory / "truth.gpkg", CLASSES)
    sites = read_ground_truth_sites(tmp_directory / "truth.gpkg|layername=visited", CLASSES)
    assert sites.lon_lat == pytest.approx(EXPECTED_LON_LAT)


def test_each_part_of_a_multipart_feature_is_a_site(tmp_directory):
    parts = shapely.MultiPolygon([SQUARE, shapely.box(-45.1, -23.1, -45, -23)])
    path = write_features(tmp_directory / "a.geojson", [mapping(parts), mapping(shapely.Point(1, 2, 3))])
    sites = read_ground_truth_sites(path, CLASSES)
    assert sites.lon_lat == pytest.approx(np.array([(-46.05, -23.05), (-45.05, -23.05), (1, 2)]))


@pytest.mark.parametrize(
    ("geometry", "message"),
    [(None, "feature 2 has a missing"), (mapping(SQUARE.boundary), "feature 2 is a LineString")],
)
def test_error_names_feature_with_invalid_geometry(tmp_directory, geometry, message):
    with pytest.raises(InvalidFileError, match=message):
        read_ground_truth_sites(write_features(tmp_directory / "a.geojson", [mapping(SQUARE), geometry]), CLASSES)


def test_feature_with_misspelled_or_missing_type_is_read(tmp_directory):
    features = [{"geometry": mapping(SQUARE)} | member for member in ({"type": "Feature"}, {"type": "FEATURE "}, {})]
    (tmp_directory / "a.geojson").write_text(json.dumps({"features": features}))
    assert len(read_ground_truth_sites(tmp_directory / "a.geojson", ["pool"])) == 3


def test_kml_is_rejected(tmp_directory):
    (tmp_directory / "a.kml").write_text(
        "<kml><Placemark><Point><coordinates>1,2</coordinates></Point></Placemark></kml>"
    )
    with pytest.raises(InvalidFileError, match="export it as GeoJSON"):
        read_ground_truth_sites(tmp_directory / "a.kml", CLASSES)
