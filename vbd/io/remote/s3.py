"""S3 access, configured once from the standard AWS variables. Listings and raster reads share boto3's settings."""

import asyncio
import errno
import os
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import aiohttp
import boto3
from botocore import UNSIGNED, exceptions, parsers
from botocore.config import Config
from fsspec.asyn import sync_wrapper
from s3fs import S3FileSystem
from upath.implementations.cloud import S3Path

from vbd.errors import InvalidFileError, StorageError
from vbd.io.remote.endpoints import Endpoint, Quota, TransientError, get_endpoint, is_busy, raise_if_transient
from vbd.redaction import redact_url_secrets, summarize_exception

_COPERNICUS_BUCKET = "eodata"
_COPERNICUS_ENDPOINT = "https://eodata.dataspace.copernicus.eu"
_REQUESTER_PAYS_BUCKETS = ("sentinel-s2-l1c", "sentinel-s2-l2a")
_QUOTAS = {_COPERNICUS_BUCKET: Quota(connections=4, requests_per_minute=2000)}
_BLOCK_BYTES = 1 << 20
"""s3fs would otherwise read 50 MB ahead for each frame."""
_CONNECTION_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    parsers.ResponseParserError,
    aiohttp.ClientError,
    TimeoutError,
)
_client_lock = threading.Lock()
"""A boto3 session is not thread-safe."""


@dataclass(frozen=True)
class BucketAccess:
    """The settings for one bucket. Without a `session`, requests are unsigned. Without `endpoint_url`, they use AWS."""

    session: Any
    endpoint_url: str | None
    is_requester_pays: bool
    credentials: dict[str, str]

    @property
    def server_name(self) -> str:
        return f"S3 at {redact_url_secrets(self.endpoint_url or 'AWS')}"


def get_bucket(url: str) -> str:
    return url.removeprefix("s3://").partition("/")[0]


def get_quota(url: str) -> Quota | None:
    return _QUOTAS.get(get_bucket(url))


@cache
def get_bucket_access(bucket: str) -> BucketAccess:
    """Resolve the credentials and the endpoint of `bucket` from the environment.

    Raises `InvalidFileError` if the bucket needs variables that are unset, and `StorageError` if the AWS settings are
    invalid.
    """
    env = os.environ
    is_requester_pays = env.get("AWS_REQUEST_PAYER") == "requester"
    if bucket in _REQUESTER_PAYS_BUCKETS and not is_requester_pays:
        raise InvalidFileError(
            f"s3://{bucket}", "is a Requester Pays bucket; set AWS keys and AWS_REQUEST_PAYER=requester"
        )
    if bucket == _COPERNICUS_BUCKET:
        key = env.get("CDSE_S3_ACCESS_KEY")
        secret = env.get("CDSE_S3_SECRET_KEY")
        if not (key and secret):
            raise InvalidFileError(
                f"s3://{bucket}", "needs a Copernicus account; set CDSE_S3_ACCESS_KEY and CDSE_S3_SECRET_KEY"
            )
        endpoint = env.get("CDSE_S3_ENDPOINT") or _COPERNICUS_ENDPOINT
        return BucketAccess(boto3.Session(key, secret), endpoint, False, {"key": key, "secret": secret})
    try:
        session = boto3.Session()
        allows_signing = env.get("AWS_NO_SIGN_REQUEST", "").upper() not in ("YES", "TRUE", "1")
        is_signed = allows_signing and session.get_credentials()
        endpoint = session.client("s3", aws_access_key_id="-", aws_secret_access_key="-").meta.endpoint_url
    except (exceptions.BotoCoreError, ValueError) as error:
        raise StorageError(f"the AWS settings cannot be used: {summarize_exception(error)}") from None
    custom_endpoint = None if endpoint.endswith(".amazonaws.com") else endpoint
    return BucketAccess(session if is_signed else None, custom_endpoint, is_requester_pays, {})


def get_object_range(url: str, byte_range: str) -> tuple[bytes, dict[str, str]]:
    """Return the body and the lowercase headers for the Range header `byte_range`, within the bucket's quota."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    with _client_lock:
        access = get_bucket_access(bucket)
        endpoint = get_endpoint(access.server_name, get_quota(url))
        client = _create_client(bucket, endpoint.max_connections)
    payer_options = {"RequestPayer": "requester"} if access.is_requester_pays else {}

    def send_once() -> tuple[bytes, dict[str, str]]:
        try:
            response = client.get_object(Bucket=bucket, Key=key, Range=byte_range, **payer_options)
            return response["Body"].read(), response["ResponseMetadata"]["HTTPHeaders"]
        except _CONNECTION_ERRORS as error:
            raise TransientError(summarize_exception(error)) from None
        except exceptions.ClientError as error:
            metadata = error.response["ResponseMetadata"]
            raise_if_transient(metadata["HTTPStatusCode"], metadata["HTTPHeaders"].get("retry-after", ""))
            raise OSError(f"HTTP {metadata['HTTPStatusCode']}") from None

    return endpoint.call(send_once)


class RetryingS3FileSystem(S3FileSystem):  # type: ignore[misc]
    """An S3 file system that retries during an outage, and never reports one as a missing file.

    Listings are not cached, since other nodes write too.
    """

    cachable = False
    retries = 2

    def __init__(self, bucket: str) -> None:
        access = get_bucket_access(bucket)
        self.bucket = bucket
        self.server = Endpoint(access.server_name, get_quota(bucket))
        super().__init__(
            anon=access.session is None,
            endpoint_url=access.endpoint_url,
            requester_pays=access.is_requester_pays,
            use_listings_cache=False,
            default_cache_type="blockcache",
            config_kwargs={"retries": {"total_max_attempts": 1}, "max_pool_connections": self.server.max_connections},
            **access.credentials,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return get_s3_filesystem, (self.bucket,)  # Each node uses its own credentials.

    async def _retry_request(self, request: Callable[[], Awaitable[Any]]) -> Any:
        async def send_once() -> Any:
            try:
                return await request()
            except _CONNECTION_ERRORS as error:
                raise TransientError(summarize_exception(error)) from None
            except OSError as error:
                response = getattr(error.__cause__, "response", None) or {}
                status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
                if is_busy(status):
                    raise TransientError(summarize_exception(error), status) from None
                self.server.has_responded = True
                raise

        return await self.server.call_async(send_once)

    async def _call_s3(self, method: str, *defaults: Any, **arguments: Any) -> Any:
        def send_request() -> Awaitable[Any]:
            request = S3FileSystem._call_s3(self, method, *defaults, **arguments)
            return asyncio.wait_for(request, None if self.server.has_responded else self.server.timeout_s)

        try:
            return await self._retry_request(send_request)
        except PermissionError as error:
            url = f"s3://{self.bucket}/{arguments.get('Key') or arguments.get('Prefix') or ''}"
            raise PermissionError(errno.EACCES, f"{error}; check the AWS credentials", url) from None

    call_s3 = sync_wrapper(_call_s3)

    async def _isfile(self, path: str) -> bool:
        try:
            return bool((await self._info(path))["type"] == "file")
        except FileNotFoundError:
            return False

    async def _cat_file(self, path: str, start: int | None = None, end: int | None = None, **options: Any) -> Any:
        """Read in one request, without first requesting the size. A truncated body is retried."""
        options |= {"start": start, "end": end, "max_concurrency": 1}
        return await self._retry_request(lambda: S3FileSystem._cat_file(self, path, **options))

    async def _expand_path(self, path: str, recursive: bool = False, **_: Any) -> list[str]:
        """List the paths to remove, without treating `*` or `[` in a name as a glob pattern."""
        return [self._strip_protocol(path), *(await self._find(path) if recursive else [])]

    def _open(self, path: str, mode: str = "rb", block_size: int | None = None, **options: Any) -> Any:
        return super()._open(path, mode, block_size or (_BLOCK_BYTES if mode == "rb" else None), **options)


@cache
def get_s3_filesystem(bucket: str) -> RetryingS3FileSystem:
    return RetryingS3FileSystem(bucket)


class BucketPath(S3Path):
    """An `s3://` path on a `RetryingS3FileSystem`. It is not registered, so other `UPath` users are unaffected."""

    __slots__ = ()

    def __new__(cls, *_: Any, **__: Any) -> Self:
        return object.__new__(cls)

    @classmethod
    def _fs_factory(cls, urlpath: str, protocol: str, storage_options: Any) -> Any:
        return get_s3_filesystem(get_bucket(urlpath))

    def walk(self, *_: Any, **__: Any) -> Any:
        """Walk the tree with one request per directory rather than per file."""
        for directory, subdirectories, names in self.fs.walk(self.path, on_error="raise"):
            yield self.with_segments(f"s3://{directory}"), subdirectories, [name for name in names if name]


@cache
def _create_client(bucket: str, max_connections: int) -> Any:
    access = get_bucket_access(bucket)
    config = Config(
        retries={"total_max_attempts": 1},
        max_pool_connections=max_connections,
        connect_timeout=10,
        signature_version=None if access.session else UNSIGNED,
    )
    return (access.session or boto3.Session()).client("s3", endpoint_url=access.endpoint_url, config=config)
