"""Finding the date of a recording in EXIF or in the text of a flight log."""

import re
from datetime import date

_DATE_TIME_PATTERN = re.compile(r"(\d{4})[-./:](\d\d?)[-./:](\d\d?)[ T]\d\d?:\d\d")


def find_date(text: str) -> date | None:
    """Return the first date in `text` that a time of day follows, or None if there is none or it is invalid."""
    match = _DATE_TIME_PATTERN.search(text)
    try:
        return date(*map(int, match.groups())) if match else None
    except ValueError:
        return None
