"""Redaction of passwords and signatures from text that is printed, stored or sent to MLflow."""

import re
from typing import Any

_URL_SECRET_PATTERN = re.compile(r"(?<=://)[^/\s]*@|(?<=\S)\?\S*=\S*")


def redact_url_secrets(text: str) -> str:
    """Remove the user information and the query string, which may hold a token, from each URL in `text`."""
    return _URL_SECRET_PATTERN.sub("", text)


def redact(value: Any) -> Any:
    """Return a copy of JSON-like data with the secrets of its URLs removed. Strings without a URL are unchanged."""
    if isinstance(value, dict):
        return {redact(key): redact(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact(item) for item in value]
    return redact_url_secrets(value) if isinstance(value, str) and "://" in value else value


def summarize_exception(error: BaseException) -> str:
    """Return the redacted message as one line of at most 200 characters, or the type's name if it is empty."""
    return redact_url_secrets(" ".join(str(error).split()))[:200] or type(error).__name__
