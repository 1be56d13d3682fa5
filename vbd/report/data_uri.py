"""Embedding images in a page."""

from base64 import b64encode
from collections.abc import Mapping, Sequence

MAX_EMBEDDED_PHOTO_BYTES = 10_000_000
"""A larger page is slow to open on a phone."""


def to_data_uri(image: bytes) -> str:
    """Encode a PNG, WebP or JPEG image."""
    image_format = {b"\x89P": "png", b"RI": "webp"}.get(image[:2], "jpeg")
    return f"data:image/{image_format};base64,{b64encode(image).decode()}"


def embed_photos(groups: Sequence[Mapping[str, bytes]]) -> dict[str, str]:
    """Return the data URIs, by URL, of each group that still fits in `MAX_EMBEDDED_PHOTO_BYTES` as a whole."""
    photos: dict[str, bytes] = {}
    for group in groups:
        merged_photos = photos | dict(group)
        if sum(map(len, merged_photos.values())) <= MAX_EMBEDDED_PHOTO_BYTES:
            photos = merged_photos
    return {url: to_data_uri(image) for url, image in photos.items()}
