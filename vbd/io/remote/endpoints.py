"""Requests to a remote server: retried during an outage, and paced to the provider's quota."""

import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn, TypeVar

from tenacity import AsyncRetrying, RetryCallState, Retrying, retry_if_exception_type

from vbd.errors import StorageError

Response = TypeVar("Response")
FIRST_RESPONSE_TIMEOUT_S = 10
"""For a server that has never responded: a wrong URL must fail quickly."""
OUTAGE_TIMEOUT_S = 300
_BUSY_STATUSES = (408, 429, 500, 502, 503, 504)
_DENIED_STATUSES = (401, 403)
_MAX_DENIED_ATTEMPTS = 3
_MAX_BACKOFF_S = 4
_WARNING_ATTEMPT = 6
_RATE_MARGIN = 0.95
"""The fraction of a quota's request rate that is used, since requests arrive less evenly than they are sent."""

_worker_count = 0
_registry_lock = threading.Lock()


@dataclass(frozen=True)
class Quota:
    """The limits of one account, for all workers of a job together."""

    connections: int
    requests_per_minute: int


class TransientError(Exception):
    """A request failed and may succeed later. `status` is None if no complete response arrived."""

    def __init__(self, cause: str, status: int | None = None, retry_after_s: float = 0) -> None:
        super().__init__(cause)
        self.status = status
        self.retry_after_s = retry_after_s


def is_busy(status: int | None) -> bool:
    """Return whether the HTTP `status` indicates a timeout, throttling or a temporary server error."""
    return status in _BUSY_STATUSES


def raise_if_transient(status: int, retry_after: str = "") -> None:
    """Raise `TransientError` for a busy or denied `status`. `retry_after` is the response's Retry-After header."""
    if is_busy(status) or status in _DENIED_STATUSES:
        raise TransientError(f"HTTP {status}", status, int(retry_after) if retry_after.isdecimal() else 0)


def set_worker_count(worker_count: int) -> None:
    """Declare this process one of `worker_count` workers, which divide each quota equally."""
    global _worker_count
    _worker_count = worker_count


def get_endpoint(name: str, quota: Quota | None = None) -> "Endpoint":
    """Return the `Endpoint` that all threads of this process share for the server `name`."""
    with _registry_lock:
        return _create_endpoint(name, quota, _worker_count)


class Endpoint:
    """The retry policy and rate limit of one server.

    A request is retried while it raises `TransientError`, until a timeout raises `StorageError`. After three responses
    of 401 or 403, `PermissionError` is raised instead.
    """

    def __init__(self, name: str, quota: Quota | None = None, worker_count: int = 0) -> None:
        self.name = name
        # A worker cannot distinguish a wrong URL from an outage that began after its job was planned.
        self.has_responded = worker_count > 0 or "RAY_RAYLET_PID" in os.environ
        divisor = max(worker_count, 1)
        self.max_connections = max(quota.connections // divisor, 1) if quota else 32
        self._interval_s = 60 * divisor / (quota.requests_per_minute * _RATE_MARGIN) if quota else 0
        self._connections = threading.Semaphore(self.max_connections)
        self._pacing_lock = threading.Lock()
        self._next_request_time = 0.0

    @property
    def timeout_s(self) -> float:
        return OUTAGE_TIMEOUT_S if self.has_responded else FIRST_RESPONSE_TIMEOUT_S

    def call(self, request: Callable[[], Response]) -> Response:
        """Send `request` with retries and rate limiting.

        `request` must read the entire response body, since it holds one of the quota's connections.
        """

        def send_paced() -> Response:
            with self._connections:
                with self._pacing_lock:
                    time.sleep(max(self._next_request_time - time.monotonic(), 0))
                    self._next_request_time = time.monotonic() + self._interval_s
                return request()

        response = Retrying(**self._build_policy())(send_paced)
        self.has_responded = True
        return response

    async def call_async(self, request: Callable[[], Awaitable[Response]]) -> Response:
        """Send `request` with the retries of `call`, but without rate limiting."""
        response: Response = await AsyncRetrying(**self._build_policy())(request)
        self.has_responded = True
        return response

    def _build_policy(self) -> dict[str, Any]:
        denied_count = 0

        def should_stop(state: RetryCallState) -> bool:
            nonlocal denied_count
            error = _get_error(state)
            self.has_responded |= error.status is not None
            denied_count += error.status in _DENIED_STATUSES
            if state.attempt_number == _WARNING_ATTEMPT and self.has_responded:
                logging.getLogger(__name__).warning(f"Waiting up to {self.timeout_s} s for {self.name} ({error})")
            return denied_count >= _MAX_DENIED_ATTEMPTS or (state.seconds_since_start or 0) > self.timeout_s

        return {
            "retry": retry_if_exception_type(TransientError),
            "stop": should_stop,
            "wait": self._compute_wait_s,
            "retry_error_callback": self._raise_final_error,
        }

    def _compute_wait_s(self, state: RetryCallState) -> float:
        """Return the longer of an exponential backoff and the server's Retry-After, clipped to the timeout."""
        backoff_s: float = min(0.1 * 2 ** min(state.attempt_number, 10), _MAX_BACKOFF_S)
        remaining_s = self.timeout_s - (state.seconds_since_start or 0)
        return max(min(max(backoff_s, _get_error(state).retry_after_s), remaining_s), 0)

    def _raise_final_error(self, state: RetryCallState) -> NoReturn:
        error = _get_error(state)
        if error.status in _DENIED_STATUSES:
            raise PermissionError(f"{error}; check the credentials for {self.name}") from None
        raise StorageError(f"{self.name} has not served a request for {self.timeout_s} s ({error})") from None


_create_endpoint = cache(Endpoint)


def _get_error(state: RetryCallState) -> TransientError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, TransientError)
    return error
