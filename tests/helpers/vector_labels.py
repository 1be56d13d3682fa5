"""Orthophotos and vector layers on one pixel grid, in UTM zone 23 south."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from affine import Affine
from shapely.affinity import affine_transform

from vbd.geo.crs import LONLAT_CRS, get_transformer

CRS = "EPSG:31983"
TRANSFORM = Affine(0.1, 0, 330_000, 0, -0.1, 7_390_000)


def write_geotiff(path, pixels, left=0, top=0, **options):
    """Write `pixels` with their top left corner at the pixel `left`, `top` of the grid."""
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width, band_count = pixels.shape
    transform = TRANSFORM @ Affine.translation(left, top)
    with rasterio.open(
        str(path), "w", "GTiff", width, height, band_count, CRS, transform, pixels.dtype, **options
    ) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def make_box(left, top, right, bottom):
    """Return a rectangle of grid pixels in map coordinates."""
    return affine_transform(shapely.box(left, top, right, bottom), TRANSFORM.to_shapely())


def to_lon_lat(shape):
    return shapely.transform(shape, get_transformer(CRS, LONLAT_CRS).transform, interleaved=False)


def encode_geojson(features):
    """Return a feature collection from (shape, fields) pairs."""
    entries = [
        {"type": "Feature", "properties": fields, "geometry": to_lon_lat(shape).__geo_interface__}
        for shape, fields in features
    ]
    return json.dumps({"type": "FeatureCollection", "features": entries})


def encode_kml(placemarks_by_folder):
    """Return a KML document from the (polygon, name) pairs of each KML folder."""

    def encode_placemark(shape, name):
        vertices = " ".join(f"{lon},{lat},0" for lon, lat in to_lon_lat(shape).exterior.coords)
        ring = f"<LinearRing><coordinates>{vertices}</coordinates></LinearRing>"
        return f"<Placemark><name>{name}</name><Polygon><outerBoundaryIs>{ring}</outerBoundaryIs></Polygon></Placemark>"

    folders = "".join(
        f"<Folder><name>{name}</name>{''.join(encode_placemark(*placemark) for placemark in placemarks)}</Folder>"
        for name, placemarks in placemarks_by_folder.items()
    )
    return f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>'


def encode_layers(file_name, features_by_layer):
    """Return the files of a GeoPackage or a shapefile, by name."""
    with tempfile.TemporaryDirectory() as directory:
        for layer, features in features_by_layer.items():
            shapes, fields = zip(*features, strict=True)
            columns = [np.array([row[name] for row in fields], object) for name in fields[0]]
            options = {"layer": layer, "crs": CRS, "geometry_type": shapes[0].geom_type}
            pyogrio.raw.write(f"{directory}/{file_name}", shapely.to_wkb(shapes), columns, list(fields[0]), **options)
        return {file.name: file.read_bytes() for file in Path(directory).iterdir()}
