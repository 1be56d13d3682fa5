"""Raster reads over HTTP and S3, against a local server that injects faults."""

import socket
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from operator import methodcaller

import numpy as np
import pytest
import rasterio.shutil
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.helpers.object_server import DROP_CONNECTION, TRUNCATE_BODY, serve_objects
from tests.helpers.scenes import write_raster
from vbd.errors import InvalidFileError, StorageError
from vbd.geo.rasters import read_raster
from vbd.io.remote import endpoints, s3
from vbd.io.remote.remote_files import RemoteFile, cache_remote_files

PIXELS = np.random.default_rng(0).integers(1, 3000, (512, 512), np.uint16)
TILED_JPEG_2000 = {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100, "blockxsize": 128, "blockysize": 128}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("objects")
    tiff = write_raster(directory / "eodata/band.tif", PIXELS, tiled=True, compress="deflate")
    rasterio.shutil.copy(tiff, directory / "eodata/band.jp2", **TILED_JPEG_2000)
    for name in ("band.tif", "band.jp2"):
        data = (directory / "eodata" / name).read_bytes()
        (directory / "eodata" / f"cut-{name}").write_bytes(data[: len(data) * 7 // 10])
    with zipfile.ZipFile(directory / "eodata/product.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(directory / "eodata/band.jp2", "a/band.jp2")
    (directory / "public").symlink_to("eodata")
    return directory


@pytest.fixture
def server(root, monkeypatch):
    with serve_objects(root) as object_server:
        for name, value in object_server.get_copernicus_environment().items():
            monkeypatch.setenv(name, value)
        for cached_function in (s3.get_bucket_access, s3._create_client):
            cached_function.cache_clear()
        yield object_server
    for cached_function in (s3.get_bucket_access, s3._create_client):
        cached_function.cache_clear()


@pytest.fixture(params=["http", "s3"])
def prefix(request, server):
    return f"{server.url}/public" if request.param == "http" else "s3://eodata"


def read_pixels(uri):
    return read_raster(uri, lambda raster: raster.read(1))


@pytest.mark.parametrize("name", ["band.tif", "band.jp2", "product.zip!/a/band.jp2"])
def test_multi_tile_read_matches_source_pixels(prefix, name):
    assert (read_pixels(f"{prefix}/{name}") == PIXELS).all()


@pytest.mark.parametrize("fault", [403, 429, 503, DROP_CONNECTION, TRUNCATE_BODY])
def test_failed_request_is_retried(server, prefix, fault):
    server.get_fault = lambda index: fault if index in (0, 3) else None
    assert (read_pixels(f"{prefix}/band.jp2") == PIXELS).all()
    assert server.requests[0] == server.requests[1]


@pytest.mark.parametrize("name", ["cut-band.tif", "cut-band.jp2", "missing.jp2", "product.zip!/missing.jp2"])
def test_truncated_or_missing_file_raises(root, prefix, name):
    for directory in (prefix, root / "eodata"):
        with pytest.raises(InvalidFileError, match=r"cannot be read|is missing"):
            read_pixels(f"{directory}/{name}")


@pytest.mark.parametrize("name", ["band.tif", "band.jp2"])
def test_mid_file_failure_raises_and_is_not_cached(server, monkeypatch, name):
    monkeypatch.setattr(endpoints, "OUTAGE_TIMEOUT_S", 0.1)
    with cache_remote_files():
        for fault, expected in ((429, StorageError), (404, InvalidFileError), (TRUNCATE_BODY, StorageError)):
            server.get_fault = lambda index, fault=fault: fault if index else None
            with pytest.raises(expected):
                read_pixels(f"{server.url}/public/{name}")
        server.get_fault = lambda index: None
        assert (read_pixels(f"{server.url}/public/{name}") == PIXELS).all()


def test_denied_access_raises_invalid_file_after_three_attempts(server, prefix):
    server.get_fault = lambda index: 403
    with pytest.raises(InvalidFileError, match="HTTP 403; check the credentials"):
        read_pixels(f"{prefix}/band.tif")
    assert len(server.requests) == 3


def test_unreachable_server_fails_early_and_outage_is_retried(server, monkeypatch):
    monkeypatch.setattr(endpoints, "FIRST_RESPONSE_TIMEOUT_S", 0.1)
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(StorageError, match=r"the server at 127\.0\.0\.1"):
            read_pixels("http://{}:{}/band.tif".format(*non_listening_socket.getsockname()))
    server.get_fault = lambda index: DROP_CONNECTION if index in (1, 2, 3) else None
    assert (read_pixels(f"{server.url}/public/band.tif") == PIXELS).all()


def test_copernicus_requests_respect_connection_and_rate_limits(server):
    server.latency_s = 0.25
    read_pixels("s3://eodata/band.tif")
    with ThreadPoolExecutor(12) as executor:
        assert all((pixels == PIXELS).all() for pixels in executor.map(read_pixels, ["s3://eodata/band.tif"] * 12))
    assert 2 <= server.max_concurrency <= 4
    assert server.quota_violation_count == 0


def test_workers_divide_quota_equally():
    endpoint = endpoints.Endpoint("server", s3.get_quota("s3://eodata/a"), worker_count=4)
    request_times = []
    for _ in range(4):
        endpoint.call(lambda: request_times.append(time.monotonic()))
    assert endpoint.max_connections == 1
    assert request_times[-1] - request_times[0] >= 3 * 4 * 60 / 2000


def test_cached_file_is_downloaded_once_for_all_windows(server, root):
    with cache_remote_files():
        for top in range(0, 512, 64):
            read_window = methodcaller("read", 1, window=((top, top + 64), (0, 512)))
            assert (read_raster("s3://eodata/band.jp2", read_window) == PIXELS[top : top + 64]).all()
    assert (len(server.requests), server.sent_bytes) == (1, (root / "eodata/band.jp2").stat().st_size)


def test_file_modified_during_read_raises(server, root):
    path = root / "eodata/changing.tif"
    path.write_bytes((root / "eodata/band.tif").read_bytes())

    def change_and_read(raster):
        path.write_bytes(path.read_bytes())
        return raster.read()

    with pytest.raises(InvalidFileError, match="changed while"):
        read_raster(f"{server.url}/public/changing.tif", change_and_read)


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 450_000), st.integers(0, 100_000)), max_size=6))
def test_range_reads_match_file_without_repeated_downloads(server, root, ranges):
    data = (root / "eodata/band.tif").read_bytes()
    file = RemoteFile(f"{server.url}/public/band.tif")
    server.sent_bytes = 0
    for start, length in ranges * 2:
        assert file.read_range(start, length) == data[start : start + length]
    assert server.sent_bytes <= len(data)
