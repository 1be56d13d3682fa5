"""Mutual exclusion of jobs on an output directory: a file lock on a local disk, or a lease on S3."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from filelock import FileLock, Timeout
from upath import UPath

from vbd.errors import VbdError
from vbd.io.files import translate_write_errors
from vbd.io.paths import is_local
from vbd.runtime.progress import log_status

LOCK_FILENAME = ".vbd-lock"
_LEASE_RENEWAL_S = 4
_LEASE_EXPIRY_S = 20


@contextmanager
def lock_directory(output_directory: UPath) -> Iterator[Callable[[], None]]:
    """Lock `output_directory`, or raise `VbdError` if another job holds it.

    Yields a function that raises `VbdError` if the lock has been lost.
    """
    hold_lock = _hold_file_lock if is_local(output_directory) else _hold_lease
    with hold_lock(output_directory / LOCK_FILENAME) as confirm_lock:
        yield confirm_lock


@contextmanager
def _hold_file_lock(lock_path: UPath) -> Iterator[Callable[[], None]]:
    """Hold a file lock, which the operating system releases if the process dies."""
    lock = FileLock(lock_path.path, blocking=False)
    with translate_write_errors(lock_path.parent):
        try:
            lock.acquire()
        except Timeout:
            raise _build_in_use_error(lock_path) from None
    try:
        yield lambda: None
    finally:
        lock.release()


@contextmanager
def _hold_lease(lock_path: UPath) -> Iterator[Callable[[], None]]:
    """Hold a lease, and renew it in a background thread."""
    lease = _Lease(lock_path)
    stop_event = threading.Event()
    lease.acquire()

    def renew_periodically() -> None:
        while not stop_event.wait(_LEASE_RENEWAL_S):
            with suppress(VbdError, OSError):  # The job confirms the lease again before it commits.
                lease.renew()

    threading.Thread(target=renew_periodically, daemon=True).start()
    try:
        yield lease.renew
    finally:
        stop_event.set()
        with suppress(VbdError, OSError):
            lease.release()


class _Lease:
    """An S3 object that its holder rewrites periodically, with conditional writes. No clocks are compared."""

    def __init__(self, lock_path: UPath) -> None:
        self.lock_path = lock_path
        self.holder_id = uuid4().hex
        self.mutex = threading.Lock()

    def acquire(self) -> None:
        """Take the lease if it is absent, or is not renewed during `_LEASE_EXPIRY_S` polls."""
        _, initial_version = self._read_lease()
        version = initial_version
        if initial_version:
            directory = self.lock_path.parent
            log_status(f"Waiting up to {_LEASE_EXPIRY_S} s to see whether the last job in {directory} is still running")
        # Count polls and not seconds, so that an outage is not mistaken for the holder's death.
        for _poll_index in range(_LEASE_EXPIRY_S):
            if version is None:
                break
            time.sleep(1)
            _, version = self._read_lease()
            if version not in (initial_version, None):
                raise _build_in_use_error(self.lock_path)
        self._write_lease(version)

    def renew(self) -> None:
        with self.mutex:
            holder, version = self._read_lease()
            if holder != self.holder_id:
                raise VbdError(f"{self.lock_path.parent}: was taken over or emptied while this job ran; run it again")
            self._write_lease(version)

    def release(self) -> None:
        with self.mutex:
            if self._read_lease()[0] == self.holder_id:
                self.lock_path.fs.rm_file(self.lock_path.path)

    def _read_lease(self) -> tuple[str | None, str | None]:
        """Return the holder's id and the object's ETag, or None for both if there is no lease."""
        bucket, key, _ = self.lock_path.fs.split_path(self.lock_path.path)
        with suppress(FileNotFoundError):
            response = self.lock_path.fs.call_s3("head_object", Bucket=bucket, Key=key)
            return next(iter(response["Metadata"].values()), None), response["ETag"]
        return None, None

    def _write_lease(self, version: str | None) -> None:
        condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
        with translate_write_errors(self.lock_path.parent):
            try:
                self.lock_path.fs.pipe_file(
                    self.lock_path.path, uuid4().bytes, Metadata={"holder": self.holder_id}, **condition
                )
            except OSError:
                holder, current_version = self._read_lease()
                if current_version == version:
                    raise
                if holder != self.holder_id:  # Otherwise the write succeeded, and its response was lost.
                    raise _build_in_use_error(self.lock_path) from None


def _build_in_use_error(lock_file: UPath) -> VbdError:
    return VbdError(f"{lock_file.parent}: another job is writing here; wait for it, or give --out another directory")
