"""Errors that a user can act on. The CLI prints each as one line and exits with its `exit_code`."""

from collections.abc import Iterable
from dataclasses import dataclass


class VbdError(Exception):
    """The job cannot continue, for a known reason."""

    exit_code = 1


class StorageError(VbdError):
    """A disk is full, or a server is unavailable. No input is the cause, so none is skipped."""


class InputError(VbdError):
    """A file or a setting is invalid. A retry would not help."""

    exit_code = 2


class InvalidFileError(InputError):
    """One file is unusable. A job with other inputs records `skipped` and continues."""

    def __init__(self, path: object, reason: str) -> None:
        super().__init__(str(path), reason)
        self.skipped = Skipped(str(path), reason)

    def __str__(self) -> str:
        return str(self.skipped)


@dataclass(frozen=True)
class Skipped:
    """An input that a job skipped, entirely or in part."""

    input: str
    reason: str

    def __str__(self) -> str:
        return f"{self.input}: {self.reason}"


def build_no_input_error(input_kind: str, skipped: list[Skipped]) -> InputError:
    """Return the error for a job without a usable input. It names the first skipped input, if there is one."""
    if not skipped:
        return InputError(f"found no {input_kind}")
    count_suffix = f" (and {len(skipped) - 1} more)" if len(skipped) > 1 else ""
    return InputError(f"{skipped[0]}{count_suffix}")


def check_format_version(path: object, format_name: str, version: int, max_version: int) -> None:
    """Raise `InvalidFileError` for `path` if `version` is newer than `max_version`."""
    if version > max_version:
        raise InvalidFileError(path, f"has {format_name} format {version}, newer than {max_version}; upgrade vbd")


def check_keys(path: object, found: Iterable[str], required: Iterable[str], optional: Iterable[str] = ()) -> None:
    """Raise `InvalidFileError` if `found` lacks a required key, or has one that is neither required nor optional."""
    found_keys = set(found)
    required_keys = set(required)
    mismatches = {"missing": required_keys - found_keys, "unknown": found_keys - required_keys - set(optional)}
    problems = [
        f"{kind} key{'s' if len(keys) > 1 else ''} {', '.join(map(repr, sorted(keys)))}"
        for kind, keys in mismatches.items()
        if keys
    ]
    if problems:
        raise InvalidFileError(path, f"does not match its format: {'; '.join(problems)}")
