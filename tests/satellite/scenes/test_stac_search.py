import json
import ntpath
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from tests.helpers.scenes import NORTH, WEST, make_patch_spec, make_stac_item, serve_stac, write_product
from vbd.errors import InvalidFileError, VbdError
from vbd.geo.rasters import read_raster
from vbd.io.remote import endpoints
from vbd.io.remote.http_client import sign_url
from vbd.runtime.distributed.resources import WorkerResources
from vbd.satellite.data.views import View
from vbd.satellite.scenes import stac_items
from vbd.satellite.scenes.composite import build_composite
from vbd.satellite.scenes.resampling import read_overview
from vbd.satellite.scenes.sources import SceneSource, find_compatible_scenes, read_stored_products
from vbd.satellite.scenes.stac_items import parse_items
from vbd.satellite.scenes.stac_search import SearchQuery, search_api
from vbd.satellite.utm_grid import UtmGrid
from vbd.workflows.satellite.inference.workers import limit_workers_to_quota

OFFSET_APPLIED_PROPERTY = "earthsearch:boa_offset_applied"
JUNE_QUERIES = [SearchQuery((14.0, 43.0, 16.0, 44.0), date(2018, 6, 1), date(2018, 6, 30))]


def test_earth_search_prefers_collection_1(real_satellite, monkeypatch):
    items = json.loads((real_satellite / "stac/earthsearch_v1_mixed_search.json").read_text())["features"]
    queries = [SearchQuery((-41.0, -6.0, -37.0, -3.0), date(2025, 7, 30), date(2025, 7, 31))]
    with serve_stac(items, failure_count=2) as (url, requests):
        monkeypatch.setenv("VBD_EARTH_SEARCH_URL", url)
        scenes = find_compatible_scenes(SceneSource("earth-search"), lambda: queries, make_patch_spec())
    assert len(requests) == 2 + 4
    assert not scenes.skipped
    selected = {
        product.name.split("_")[5]: (product.version.split("/")[0], product.offset_dn)
        for product in scenes.catalog.products
    }
    preferred = ("sentinel-2-c1-l2a", -1000)
    assert selected == {"T24MUA": preferred, "T24MVV": ("sentinel-2-l2a", 0), "T24MWV": preferred, "T24MXV": preferred}
    assert all(product.assets["B04"].uri.startswith("https://") for product in scenes.catalog.products)


def test_remote_assets_are_read_by_range_and_local_paths_are_rejected(tmp_directory):
    product = write_product(tmp_directory, B04=np.arange(200) + 1)
    hrefs = [f"{product.name}/B04.tif", f"file://{product}/B04.tif", "missing.tif?sig=secret"]
    items = [make_stac_item(f"MSIL2A {index}", {"red": {"href": href}}) for index, href in enumerate(hrefs)]
    with serve_stac(items, tmp_directory) as (url, _):
        (served, missing), (rejected,) = search_api(url, JUNE_QUERIES, "L2A")
        assert read_overview(served.assets["B04"])[7].tolist() == list(range(1, 201))
        with pytest.raises(InvalidFileError, match="404") as error:
            read_overview(missing.assets["B04"])
    assert "secret" not in str(error.value)
    assert "local" in rejected.reason


def test_endless_pagination_raises():
    with (
        serve_stac([make_stac_item("MSIL2A", {})], repeat_first_page=True) as (url, _),
        pytest.raises(VbdError, match="paginates endlessly"),
    ):
        search_api(url, JUNE_QUERIES, "L2A")


def test_planetary_computer_urls_share_one_token(monkeypatch):
    from planetary_computer.settings import Settings

    blob_url = "https://sentinel2l2a01.blob.core.windows.net/sentinel2-l2/06/V"
    with serve_stac([], failure_count=1) as (url, requests):
        monkeypatch.setattr(Settings.get(), "sas_url", f"{url}/token")
        assert [sign_url(f"{blob_url}/{band}.tif") for band in "ab"] == [
            f"{blob_url}/{band}.tif?sig=secret" for band in "ab"
        ]
        assert sign_url(f"{url}/a.tif") == f"{url}/a.tif"
    assert requests == ["/token/sentinel2l2a01/sentinel2-l2"] * 2


def test_authenticated_buckets_require_and_use_credentials(tmp_directory, monkeypatch):
    write_product(tmp_directory / "eodata", B04=7).rename(tmp_directory / "eodata" / "p")
    with serve_stac([], tmp_directory) as (url, requests):
        for name in ("AWS_ENDPOINT_URL", "CDSE_S3_ENDPOINT"):
            monkeypatch.setenv(name, url)
        for name in ("AWS_REQUEST_PAYER", "CDSE_S3_ACCESS_KEY", "AWS_ENDPOINT_URL_S3"):
            monkeypatch.delenv(name, raising=False)
        for bucket, message in (("eodata", "CDSE_S3_ACCESS_KEY"), ("sentinel-s2-l1c", "AWS_REQUEST_PAYER")):
            with pytest.raises(InvalidFileError, match=message):
                read_raster(f"s3://{bucket}/p/B04.tif", lambda raster: raster.read())
        assert not requests
        for name in ("CDSE_S3_ACCESS_KEY", "CDSE_S3_SECRET_KEY"):
            monkeypatch.setenv(name, "made up")
        assert (read_raster("s3://eodata/p/B04.tif", lambda raster: raster.read()) == 7).all()


def make_copy(collection, assets, **properties):
    hrefs = {key: {"href": href} for key, href in assets.items()}
    return make_stac_item("S2A_MSIL2A_20180601_N0214_T33TWH", hrefs, collection=collection, **properties)


@pytest.mark.parametrize(
    "unusable",
    [{"red": "B04.tif"}, {key: f"s3://sentinel-s2-l2a/{key}.jp2" for key in ("red-jp2", "green-jp2")}],
    ids=["lacks a band", "requester pays"],
)
def test_usable_copy_is_preferred_and_unusable_copy_is_reported_only_if_needed(tmp_directory, unusable, monkeypatch):
    monkeypatch.delenv("AWS_REQUEST_PAYER", raising=False)
    product = write_product(tmp_directory, B04=500, B03=600)
    complete = make_copy("sentinel-2-l2a", {"red": "B04.tif", "green": "B03.tif"}, **{OFFSET_APPLIED_PROPERTY: True})
    patch_spec = make_patch_spec(bands=("B04", "B03"), clouds="keep")
    center = UtmGrid(33, 20, WEST // 20 + 90, -NORTH // 20 + 90, 20, 20)

    def read_center(items):
        with serve_stac(items, product) as (url, _):
            scenes = find_compatible_scenes(SceneSource(url), lambda: JUNE_QUERIES, patch_spec)
            composite = build_composite(scenes.catalog.products, center, patch_spec)
        return composite.pixels[:, 0, 0].tolist(), len(scenes.skipped), len(composite.unreadable_products)

    assert read_center([make_copy("sentinel-2-c1-l2a", unusable), complete]) == ([500, 600], 0, 0)
    older, newer = (make_copy("sentinel-2-c1-l2a", unusable, day=day) for day in ("2018-06-01", "2018-06-03"))
    complete["properties"]["datetime"] = "2018-06-02T10:00:00Z"
    assert read_center([older, complete]) == ([500, 600], 0, 0)
    assert read_center([newer, complete]) == ([500, 600], 0, 1)


def test_old_earth_search_l1c_items_use_l1c_bucket():
    href = "s3://sentinel-s2-{}/tiles/33/T/WH/2018/6/1/0/B04.jp2"
    old_item = make_stac_item(
        "S2A_33TWH_20180601_0_L1C", {"red": {"href": href.format("l2a")}}, collection="sentinel-2-l1c"
    )
    (product,), _ = parse_items([old_item], "https://example.invalid/")
    assert product.assets["B04"].uri == href.format("l1c")


def test_search_retries_through_many_failures(monkeypatch):
    monkeypatch.setattr(endpoints, "_MAX_BACKOFF_S", 0.01)
    with serve_stac([make_stac_item("MSIL2A", {"red": {"href": "B04.tif"}})], failure_count=20) as (url, requests):
        assert len(search_api(url, JUNE_QUERIES, "L2A")[0]) == 1
        assert len(requests) == 21


@pytest.mark.parametrize("href", ["a/B04.tif", "C:/scenes/a/B04.tif"])
def test_local_item_resolves_windows_drive_paths(monkeypatch, href):
    monkeypatch.setattr(stac_items, "os", SimpleNamespace(path=ntpath))
    (product,), _ = parse_items([make_stac_item("MSIL2A", {"red": {"href": href}})], r"C:\scenes\items.json")
    assert product.assets["B04"].uri == r"C:\scenes\a\B04.tif"


def make_copernicus_product():
    stac_item = make_stac_item("S2A_MSIL2A_20180601_N0214", {"B04_10m": {"href": "s3://eodata/B04.jp2"}})
    return parse_items([stac_item], "https://example.invalid/")[0][0]


def test_worker_count_is_limited_by_copernicus_quota(tmp_directory):
    local_products, _ = read_stored_products(str(write_product(tmp_directory, B04=500)))
    workers = WorkerResources(16, 1, use_gpu=False)
    assert limit_workers_to_quota(workers, local_products).count == 16
    assert limit_workers_to_quota(workers, [*local_products, make_copernicus_product()]).count == 4


def test_view_key_differs_from_version_0_1():
    """Version 0.1 may have stored this view as cloud."""
    view = View(UtmGrid(33, 20, 0, 0, 8, 8), (make_copernicus_product(),), make_patch_spec())
    assert view.key != "bfc027135f1c9c84eafee5cb9f895090"
