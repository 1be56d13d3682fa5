"""Resolution of input paths, and directory listings."""

import os
from collections.abc import Collection, Iterable

from upath import UPath

from vbd.errors import InputError, InvalidFileError, Skipped
from vbd.io.archives import resolve_member_path
from vbd.redaction import redact

JOB_MARKER_FILENAME = ".vbd-job.json"


def resolve_path(text: str) -> UPath:
    """Parse a local path, an `s3://` URL or `ARCHIVE.zip!/MEMBER`.

    Local paths become absolute, since workers have other working directories. Raises `InputError` if `text` is empty or
    invalid, or contains a secret.
    """
    if not text:
        raise InputError("a path is empty")
    if redact(text) != text:
        # The secret would be copied into the results, as the source of each site.
        raise InvalidFileError(
            redact(text), "holds a password or a signature; give s3://BUCKET/KEY, and set the AWS variables"
        )
    try:
        if text.startswith("s3://"):
            from vbd.io.remote.s3 import BucketPath

            return resolve_member_path(BucketPath(text))
        return resolve_member_path(UPath(text if "://" in text else os.path.abspath(os.path.expanduser(text))))
    except (ValueError, ImportError) as error:
        raise InvalidFileError(text, "is neither a local path nor an s3:// address") from error


def is_local(path: UPath) -> bool:
    return path.protocol in ("", "file", "local")


def list_files(directory: UPath, suffixes: Collection[str]) -> list[UPath]:
    """List the files under `directory` that have one of the lowercase `suffixes`, recursively and sorted.

    Hidden files and the output directories of vbd's own jobs are excluded.
    """
    files = []
    for parent, subdirectories, names in directory.walk():
        if JOB_MARKER_FILENAME in names and parent != directory:
            subdirectories.clear()
            continue
        subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "__MACOSX"))]
        visible_names = (name for name in names if not name.startswith("."))
        files += [parent / name for name in visible_names if os.path.splitext(name)[1].lower() in suffixes]
    return sorted(files, key=str)


def expand_input_paths(inputs: Iterable[str], suffixes: Collection[str]) -> tuple[list[UPath], list[Skipped]]:
    """Return the distinct files of `inputs`, and the inputs that gave none.

    A directory expands to its files that have one of `suffixes`.
    """
    files = []
    skipped = []
    for path in map(resolve_path, inputs):
        if path.is_dir():
            input_files = list_files(path, suffixes)
        elif path.exists():
            input_files = [path]
        else:
            input_files = []
        files += input_files
        if not input_files:
            suffix_list = ", ".join(sorted(suffixes))
            skipped.append(Skipped(str(path), f"holds no {suffix_list} file" if path.exists() else "does not exist"))
    return list(dict.fromkeys(files)), skipped


def list_stems(directory: UPath, suffix: str) -> set[str]:
    """Return the stems of the direct children of `directory` that end in `suffix`. It need not exist."""
    try:
        paths = directory.fs.ls(directory.path, detail=False)
    except FileNotFoundError:
        return set()
    return {path.rpartition("/")[2].removesuffix(suffix) for path in paths if path.endswith(suffix)}
