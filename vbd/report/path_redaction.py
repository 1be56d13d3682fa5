"""Removing directories from the text of a report, which is shared beyond the machine that wrote it."""

import re
from pathlib import PureWindowsPath

from vbd.errors import Skipped
from vbd.redaction import redact

_ROOT_PATTERN = r"(?:/|[A-Za-z]:[\\/]|\\\\|(?:s3|file):///?)"
_DIRECTORY_PREFIX = re.compile(
    rf"""
    (?<![^\s'"(\[=]) {_ROOT_PATTERN}  # A path starts a word.
    (?:
        # A directory's name may have spaces, but it does not span a clause, a file's name or the next path.
        (?: (?! [:;]\s | \.\w{{2,7}}[\s,] | [\s'"(]{_ROOT_PATTERN} ) [^/\\\n] )+
        [/\\]+
    )+
    """,
    re.VERBOSE,
)


def format_note(note: object) -> str:
    """Return a note or a `Skipped` as text in which each absolute path is reduced to its last component."""
    if isinstance(note, Skipped) and re.match(_ROOT_PATTERN, note.input):
        path = PureWindowsPath(note.input.rpartition("://")[2])
        note = Skipped(path.name, note.reason.replace(note.input, path.name))
    return _DIRECTORY_PREFIX.sub("", redact(str(note)))
