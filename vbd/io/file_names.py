"""Decoding of file names for UTF-8 outputs."""

import re

_UNDECODED_BYTES = re.compile("[\udc80-\udcff]+")


def decode_file_name(name: object) -> str:
    """Return `str(name)` with bytes that are not valid UTF-8, which Python keeps as surrogates, read as Latin-1.

    The result is for display, and does not open the file.
    """
    return _UNDECODED_BYTES.sub(lambda match: match[0].encode(errors="surrogateescape").decode("latin-1"), str(name))
