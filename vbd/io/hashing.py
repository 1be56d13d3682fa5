"""File fingerprints and cache keys."""

import json
from hashlib import sha256

import numpy as np
from upath import UPath

from vbd.io.range_reader import get_file_version

_MAX_FULL_HASH_BYTES = 32 << 20
_SAMPLE_COUNT = 8
_SAMPLE_BYTES = 1 << 16


def fingerprint_file(path: UPath) -> str:
    """Return a hash that changes when the file does.

    Above 32 MiB, only the size, the ETag or modification time, and evenly spaced samples are hashed.
    """
    info = path.fs.info(path.path)
    size = info["size"]
    if size <= _MAX_FULL_HASH_BYTES:
        return compute_cache_key(path.read_bytes())
    starts = np.linspace(0, size - _SAMPLE_BYTES, _SAMPLE_COUNT).astype(int).tolist()
    samples = [path.fs.cat_file(path.path, start, start + _SAMPLE_BYTES) for start in starts]
    return compute_cache_key(size, get_file_version(info), *samples)


def hash_file_metadata(path: UPath) -> str:
    """Hash the name, size and version of a file. Unlike `fingerprint_file`, this scales to thousands of files."""
    info = path.fs.info(path.path)
    return compute_cache_key(path.name, info["size"], get_file_version(info))


def compute_cache_key(*parts: object) -> str:
    """Return 32 hexadecimal digits of a SHA-256 over `parts`: bytes, arrays or JSON-serializable values.

    Only the bytes of an array are hashed, not its shape or dtype.
    """
    digest = sha256()
    for part in parts:
        data = part.tobytes() if isinstance(part, np.ndarray) else part
        digest.update(sha256(data if isinstance(data, bytes) else json.dumps(data, sort_keys=True).encode()).digest())
    return digest.hexdigest()[:32]
