"""Synthetic Sentinel-2 scenes of farmland and marshes, with trap catches. The vector is present in the marshes."""

from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
from rasterio.io import MemoryFile
from rasterio.transform import from_origin
from scipy.ndimage import zoom
from scipy.special import expit
from shapely.geometry import box, mapping

from vbd.arrays import FloatArray
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.io.tables import to_csv, to_geojson
from vbd.satellite.utm_grid import get_zone_crs

BOUNDS = 11.80, 43.00, 12.20, 43.17
"""West, south, east and north in degrees. The area spans 12° E, the boundary between two UTM zones."""
PASS_DATES = [date(2024, 6, 1) + timedelta(5 * index) for index in range(7)]
_BANDS = "B02", "B03", "B04", "B8A", "B11"
_FARMLAND_DN = np.array([700, 950, 1100, 2900, 2600])
_MARSH_DN = np.array([350, 600, 400, 1900, 900])
_CLOUD_DN = np.array([6000] * 5)
_TILE_LON_BY_ZONE = {32: 11.89, 33: 12.11}
_PIXEL_M = 40
_SIDE_PX = 680
_FIELD_SIZE_DEG = 0.004
_SCL_LAND = 4
_SCL_CLOUD = 9
_TIFF_OPTIONS = {"dtype": "uint16", "compress": "zstd", "zstd_level": 1, "interleave": "band", "tiled": True}


def compute_presence_probability(lon: FloatArray, lat: FloatArray) -> FloatArray:
    """Return the ground-truth probability that the vector is present."""
    return np.asarray(expit(12 * (_compute_wetness(lon, lat) - 0.55)))


def generate_scene_files() -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of a GeoTIFF for each of two overlapping, partly cloudy tiles per pass.

    Every second pass has the radiometric offset of the newer processing baselines.
    """
    for zone, center_lon in _TILE_LON_BY_ZONE.items():
        crs = get_zone_crs(zone)
        center_m = np.array(get_transformer(LONLAT_CRS, crs).transform(center_lon, np.mean(BOUNDS[1::2])))
        east, north = center_m // 120 * 120
        half_side_m = _SIDE_PX * _PIXEL_M / 2
        offsets_m = (np.arange(_SIDE_PX) + 0.5) * _PIXEL_M - half_side_m
        lon, lat = get_transformer(crs, LONLAT_CRS).transform(*np.meshgrid(east + offsets_m, north - offsets_m))
        field_gains = np.random.default_rng(0).uniform(0.8, 1.2, (64, 64, len(_BANDS)))
        gains = field_gains[(lon // _FIELD_SIZE_DEG).astype(int) % 64, (lat // _FIELD_SIZE_DEG).astype(int) % 64]
        land_dn = gains * (_FARMLAND_DN + _compute_wetness(lon, lat)[..., None] * (_MARSH_DN - _FARMLAND_DN))
        transform = from_origin(east - half_side_m, north + half_side_m, _PIXEL_M, _PIXEL_M)
        profile = {"crs": crs, "transform": transform, **_TIFF_OPTIONS}
        for pass_index, day in enumerate(PASS_DATES):
            cloud_noise = zoom(np.random.default_rng(pass_index).normal(size=(12, 12)), 20)
            cloud_mask = cloud_noise[((lon - 11.6) * 290).astype(int), ((lat - 42.9) * 400).astype(int)] > 0.9
            baseline, offset_dn = ("0510", 1000) if pass_index % 2 else ("0214", 0)
            bands = np.moveaxis(np.where(cloud_mask[..., None], _CLOUD_DN, land_dn), -1, 0) + offset_dn
            with MemoryFile() as file:
                with file.open("GTiff", _SIDE_PX, _SIDE_PX, len(_BANDS) + 1, nodata=0, **profile) as tiff:
                    tiff.descriptions = *_BANDS, "SCL"
                    tiff.write(np.array([*bands, np.where(cloud_mask, _SCL_CLOUD, _SCL_LAND)], np.uint16))
                yield f"S2A_MSIL2A_{day:%Y%m%d}_N{baseline}_T{zone}TXX.tif", file.read()


def build_traps_csv(farm_count: int, seed: int) -> bytes:
    """Return a trap table with two catches per farm, whose presence follows `compute_presence_probability`."""
    rng = np.random.default_rng(seed)
    lon, lat = rng.uniform(BOUNDS[:2], BOUNDS[2:], (farm_count, 2)).T.round(5)
    rows = [
        {
            "site": f"farm {farm + 1}",
            "region": "west" if lon[farm] < 12 else "east",
            "latitude": lat[farm],
            "longitude": lon[farm],
            "date": day,
            "elevation": round(float(_compute_elevation_m(lon, lat)[farm])),
            "count": rng.integers(1, 90) * (rng.random() < compute_presence_probability(lon, lat)[farm]),
        }
        for farm in range(farm_count)
        for day in (PASS_DATES[4] + timedelta(1), PASS_DATES[6] + timedelta(1))
    ]
    return to_csv(list(rows[0]), rows)


def build_elevation_geotiff() -> bytes:
    """Return the elevation in meters, a covariate that is only loosely related to the marshes."""
    west, south, east, north = np.add(BOUNDS, [-0.1, -0.1, 0.4, 0.1])
    lon, lat = np.meshgrid(np.arange(west, east, _FIELD_SIZE_DEG), np.arange(north, south, -_FIELD_SIZE_DEG))
    half_pixel_deg = _FIELD_SIZE_DEG / 2
    transform = from_origin(west - half_pixel_deg, north + half_pixel_deg, _FIELD_SIZE_DEG, _FIELD_SIZE_DEG)
    with MemoryFile() as file:
        with file.open("GTiff", *lon.shape[::-1], 1, crs=LONLAT_CRS, transform=transform, dtype="float32") as tiff:
            tiff.write(_compute_elevation_m(lon, lat), 1)
        return bytes(file.read())


def build_districts_geojson() -> bytes:
    """Return two zones: the parts of `BOUNDS` west and east of 12° E."""
    west, south, east, north = BOUNDS
    districts = {"west": box(west, south, 12, north), "east": box(12, south, east, north)}
    return to_geojson([(mapping(shape), {"name": name}) for name, shape in districts.items()])


def _compute_elevation_m(lon: FloatArray, lat: FloatArray) -> FloatArray:
    return np.asarray(300 - 120 * _compute_wetness(lon, lat) + 70 * np.sin(lon * 71 - lat * 47))


def _compute_wetness(lon: FloatArray, lat: FloatArray) -> FloatArray:
    return np.asarray(expit(2.5 * (np.sin(lon * 38 + np.sin(lat * 30)) + np.sin(lat * 52 + lon * 9) - 0.5)))
