"""Tiny Sentinel-2 products, and a STAC server."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import rasterio
from rasterio.transform import from_origin
from rasterio.warp import transform, transform_bounds
from shapely.geometry import box, mapping

from vbd.satellite.patch_spec import PatchSpec

WEST = 499_980
NORTH = 4_800_000
CRS = "EPSG:32633"


def make_patch_spec(**overrides):
    defaults = {"level": "L2A", "bands": ("B04",), "pixel_m": 20, "window_px": 24, "cell_px": 8}
    return PatchSpec(**defaults | {"context": "real", "timing": "slots", "clouds": "mask"} | overrides)


def offset_to_lonlat(east_m, south_m, west=WEST, north=NORTH, crs=CRS):
    """Return the longitude and latitude of an offset in meters from the top left corner of the test tile."""
    (lon,), (lat,) = transform(crs, "EPSG:4326", [west + east_m], [north - south_m])
    return lon, lat


def write_raster(path, pixels, pixel_m=20, west=WEST, north=NORTH, crs=CRS, names=None, dtype="uint16", **profile):
    """Write a GeoTIFF from `pixels` of shape (height, width) or (bands, height, width), and return `path`."""
    pixels = np.asarray(pixels, dtype)
    pixels = pixels[None] if pixels.ndim == 2 else pixels
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    georeference = {"crs": crs, "transform": from_origin(west, north, pixel_m, pixel_m)}
    with rasterio.open(
        str(path), "w", "GTiff", *pixels.shape[:0:-1], len(pixels), dtype=dtype, **georeference, **profile
    ) as raster:
        raster.write(pixels)
        if names:
            raster.descriptions = names
    return path


def write_product(directory, day="20180601", baseline="0214", processing_time="120000", side_px=200, **layers):
    """Write a directory of band files, and return it. A layer is an array, or one value for all its pixels."""
    product = directory / f"S2A_MSIL2A_{day}T100031_N{baseline}_R122_T33TWH_{day}T{processing_time}"
    for name, value in layers.items():
        write_raster(product / f"{name}.tif", np.broadcast_to(value, (side_px, side_px)))
    return product


def make_stac_item(name, assets, day="2018-06-01", side_m=4000, collection="sentinel-2-l2a", **properties):
    bounds = transform_bounds(CRS, "EPSG:4326", WEST, NORTH - side_m, WEST + side_m, NORTH)
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "collection": collection,
        "geometry": mapping(box(*bounds)),
        "properties": {"datetime": f"{day}T10:00:31Z", **properties},
        "assets": assets,
    }


@contextmanager
def serve_stac(items, files=None, failure_count=0, repeat_first_page=False):
    """Serve a STAC API on loopback, and yield its URL and the request log.

    It searches by collection and date, two items per page, serves the directory `files` by range and issues SAS tokens.
    The first `failure_count` requests get status 503.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(query)
            if len(requests) <= failure_count:
                return self.send_reply(503, b"busy")
            first_date, last_date = (timestamp[:10] for timestamp in query["datetime"].split("/"))
            matches = [
                item
                for item in items
                if item["collection"] in query["collections"]
                and first_date <= item["properties"]["datetime"][:10] <= last_date
            ]
            start = 0 if repeat_first_page else query.get("next", 0)
            link = {"rel": "next", "method": "POST", "href": f"{url}/search", "body": query | {"next": start + 2}}
            has_next_page = repeat_first_page or start + 2 < len(matches)
            page = {"features": matches[start : start + 2], "links": [link] if has_next_page else []}
            return self.send_reply(200, json.dumps(page).encode())

        def do_GET(self):
            requests.append(self.path)
            if len(requests) <= failure_count:
                return self.send_reply(503, b"busy")
            if self.path.startswith("/token/"):
                return self.send_reply(200, b'{"token": "sig=secret", "msft:expiry": "2999-01-01T00:00:00Z"}')
            file = Path(str(files), urlsplit(self.path).path.lstrip("/"))
            if not file.is_file():
                return self.send_reply(404, b"")
            data = file.read_bytes()
            if self.command == "HEAD":
                return self.send_reply(200, b"", {"Content-Length": len(data)})
            start, end = map(int, self.headers.get("Range", f"bytes=0-{len(data)}")[6:].split("-"))
            end = min(end, len(data) - 1)
            return self.send_reply(206, data[start : end + 1], {"Content-Range": f"bytes {start}-{end}/{len(data)}"})

        do_HEAD = do_GET

        def send_reply(self, status, body, headers=None):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield url, requests
        finally:
            server.shutdown()
