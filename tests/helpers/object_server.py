"""An S3 and HTTP server on loopback that serves a directory by range, enforces a quota and injects faults."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

ACCESS_KEY = "test-access-key"
DROP_CONNECTION = "drop the connection"
TRUNCATE_BODY = "truncate the body"


@dataclass
class ObjectServer:
    """`get_fault` maps a request's index to an HTTP status, `DROP_CONNECTION`, `TRUNCATE_BODY` or None.

    The bucket `eodata` needs `ACCESS_KEY`, and answers 429 above Copernicus's quota.
    """

    url: str = ""
    get_fault: Callable[[int], int | str | None] = lambda index: None
    latency_s: float = 0
    requests: list[tuple[str, str]] = field(default_factory=list)
    sent_bytes: int = 0
    max_concurrency: int = 0
    quota_violation_count: int = 0

    def get_copernicus_environment(self):
        return {"CDSE_S3_ENDPOINT": self.url, "CDSE_S3_ACCESS_KEY": ACCESS_KEY, "CDSE_S3_SECRET_KEY": "secret"}


@contextmanager
def serve_objects(root):
    """Serve the directory `root`, and yield the `ObjectServer` that configures faults and records requests."""
    state = ObjectServer()
    lock = threading.Lock()
    active_handlers = set()
    request_times = deque()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            key = unquote(urlsplit(self.path).path).lstrip("/")
            with lock:
                fault = state.get_fault(len(state.requests))
                state.requests.append((key, self.headers.get("Range", "")))
                active_handlers.add(self)
                state.max_concurrency = max(state.max_concurrency, len(active_handlers))
                request_times.append(time.monotonic())
                while request_times[0] < request_times[-1] - 60:
                    request_times.popleft()
                if key.startswith("eodata/") and (len(active_handlers) > 4 or len(request_times) > 2000):
                    state.quota_violation_count += 1
                    fault = 429
            time.sleep(state.latency_s)
            if key.startswith("eodata/") and ACCESS_KEY not in self.headers.get("Authorization", ""):
                fault = 403
            self.send_object(Path(str(root), key), fault)

        def send_object(self, path, fault):
            status = fault if isinstance(fault, int) else 404
            body = b""
            headers = {}
            if path.is_file() and not isinstance(fault, int):
                info = path.stat()
                start, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
                with path.open("rb") as file:
                    file.seek(start)
                    status = 206
                    body = file.read(last + 1 - start)
                content_range = f"bytes {start}-{start + len(body) - 1}/{info.st_size}"
                headers = {"Content-Range": content_range, "ETag": f'"{info.st_mtime_ns}"'}
            self.close_connection = fault in (DROP_CONNECTION, TRUNCATE_BODY)
            content_length = len(body)
            body = body[: len(body) // 2] if self.close_connection else body
            if fault != DROP_CONNECTION and body:
                self.send_headers(status, {"Content-Length": content_length, **headers})
                self.wfile.write(body[:-1])
            with lock:  # Before the last byte, after which the client may send its next request.
                active_handlers.discard(self)
                state.sent_bytes += len(body)
            if fault != DROP_CONNECTION:
                if body:
                    self.wfile.write(body[-1:])
                else:
                    self.send_headers(status, {"Content-Length": 0})

        def send_headers(self, status, headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield state
        finally:
            server.shutdown()
