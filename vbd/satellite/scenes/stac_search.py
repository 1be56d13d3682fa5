"""Searching a STAC API."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from typing import Any

from vbd.errors import Skipped, VbdError
from vbd.redaction import redact_url_secrets, summarize_exception
from vbd.satellite.bands import ProcessingLevel
from vbd.satellite.scenes.product import Product
from vbd.satellite.scenes.stac_items import parse_items

API_URLS = {
    "earth-search": "https://earth-search.aws.element84.com/v1",
    "planetary-computer": "https://planetarycomputer.microsoft.com/api/stac/v1",
    "copernicus": "https://stac.dataspace.copernicus.eu/v1",
}
MAX_ITEM_COUNT = 100_000
"""The limit for one query, which covers a few degrees."""
_ITEMS_PER_PAGE = 100
_SEARCH_CONCURRENCY = 4


@dataclass(frozen=True)
class SearchQuery:
    """Bounds (west, south, east, north) in degrees, and an inclusive date range."""

    bounds: tuple[float, float, float, float]
    first_date: date
    last_date: date


def resolve_api_url(source: str) -> str | None:
    """Return the URL of the STAC API that `source` names, or None if it is not an API.

    An environment variable such as VBD_EARTH_SEARCH_URL redirects a known name to a mirror.
    """
    if source in API_URLS:
        return os.environ.get(f"VBD_{source.upper().replace('-', '_')}_URL") or API_URLS[source]
    is_api = source.startswith(("http://", "https://")) and not source.partition("?")[0].endswith("json")
    return source.rstrip("/").removesuffix("/search") if is_api else None


def search_api(url: str, queries: Sequence[SearchQuery], level: ProcessingLevel) -> tuple[list[Product], list[Skipped]]:
    """Run `queries` concurrently, and return the products and the skipped items. Raises `VbdError` on an API error."""
    collections = [f"sentinel-2-{level.lower()}"]
    if level == "L2A" and url not in (API_URLS["planetary-computer"], API_URLS["copernicus"]):
        collections.insert(0, "sentinel-2-c1-l2a")  # Earth Search's better collection, which lacks whole years.

    def run_query(query: SearchQuery) -> tuple[list[Product], list[Skipped]]:
        return parse_items(_iter_items(url, collections, query), url + "/")

    with ThreadPoolExecutor(_SEARCH_CONCURRENCY) as executor:
        results = list(executor.map(run_query, queries))
    products = [product for query_products, _ in results for product in query_products]
    skipped = dict.fromkeys(entry for _, query_skipped in results for entry in query_skipped)
    return products, list(skipped)


def _iter_items(url: str, collections: list[str], search_query: SearchQuery) -> Iterator[dict[str, Any]]:
    # These take half a second to import, which would slow down `vbd inspect`.
    from pystac_client.exceptions import APIError
    from pystac_client.stac_api_io import StacApiIO

    from vbd.io.remote.http_client import get_session

    client = StacApiIO()
    client.session = get_session()
    query = {
        "collections": collections,
        "bbox": list(search_query.bounds),
        "datetime": f"{search_query.first_date}T00:00:00Z/{search_query.last_date}T23:59:59Z",
        "limit": _ITEMS_PER_PAGE,
    }
    item_ids: set[tuple[str, str]] = set()
    try:
        for page in client.get_pages(f"{url}/search", "POST", query):
            previous_count = len(item_ids)
            item_ids |= {(item.get("collection"), item.get("id")) for item in page["features"]}
            if len(item_ids) == previous_count or len(item_ids) > MAX_ITEM_COUNT:
                raise VbdError(f"the STAC API at {redact_url_secrets(url)} paginates endlessly; request fewer dates")
            yield from page["features"]
    except (APIError, ValueError, KeyError, AttributeError) as error:
        raise VbdError(
            f"the STAC API at {redact_url_secrets(url)} did not answer a search: {summarize_exception(error)}"
        ) from error
