"""HTTP requests that are retried during an outage, and Planetary Computer's signed URLs."""

import re
import threading
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from vbd.errors import StorageError
from vbd.io.remote.endpoints import TransientError, get_endpoint, raise_if_transient
from vbd.redaction import summarize_exception

_CONNECT_TIMEOUT_S = 10
_READ_TIMEOUT_S = 60
_TOKEN_RENEWAL_MARGIN = timedelta(minutes=10)
"""Longer than an outage, during which one signed URL is retried."""

_tokens: dict[str, tuple[str, datetime]] = {}
_token_lock = threading.Lock()


@cache
def get_session() -> requests.Session:
    """Return the shared, retrying session.

    Its requests raise `StorageError` after the outage timeout, and `PermissionError` if they are denied.
    """
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, _RetryingAdapter(pool_maxsize=32))
    return session


def sign_url(url: str) -> str:
    """Add the container's free SAS token to a Planetary Computer URL. Other URLs are returned unchanged."""
    parts = urlsplit(url)
    account_match = re.fullmatch(r"(sentinel2l\w+)\.blob\.core\.windows\.net", parts.netloc)
    if not account_match or "sig=" in parts.query:
        return url
    container = f"{account_match[1]}/{parts.path.lstrip('/').partition('/')[0]}"
    with _token_lock:
        if container not in _tokens or _tokens[container][1] - _TOKEN_RENEWAL_MARGIN < datetime.now(UTC):
            _tokens[container] = _request_token(container)
        return parts._replace(query=_tokens[container][0]).geturl()


class _RetryingAdapter(HTTPAdapter):
    def send(self, request: requests.PreparedRequest, *_: Any, **options: Any) -> requests.Response:
        options["timeout"] = _CONNECT_TIMEOUT_S, _READ_TIMEOUT_S

        def send_once() -> requests.Response:
            try:
                response = HTTPAdapter.send(self, request, **options)
                _ = response.content  # A connection may also be dropped in the middle of the body.
            except requests.RequestException as error:
                raise TransientError(type(error).__name__) from error
            raise_if_transient(response.status_code, response.headers.get("Retry-After", ""))
            return response

        host = urlsplit(str(request.url)).netloc.rpartition("@")[2]
        return get_endpoint(f"the server at {host}").call(send_once)


def _request_token(container: str) -> tuple[str, datetime]:
    """Return a token and its expiry time. The provider's own client sends this request without a timeout."""
    from planetary_computer.settings import Settings

    settings = Settings.get()
    headers = {"Ocp-Apim-Subscription-Key": settings.subscription_key} if settings.subscription_key else {}
    try:
        response = get_session().get(f"{settings.sas_url}/{container}", headers=headers)
        response.raise_for_status()
        body = response.json()
        return body["token"], datetime.fromisoformat(body["msft:expiry"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StorageError(
            f"Planetary Computer returned no token for {container} ({summarize_exception(error)})"
        ) from None
