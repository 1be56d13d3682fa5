"""Staging a job's results, and replacing the earlier ones with them.

vbd destroys only bytes that it wrote: any other content at a result's path is first copied to `edited/`.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import PurePosixPath

from upath import UPath

from vbd.io.files import map_concurrently, move_files, translate_write_errors, write_file, write_json
from vbd.io.manifest import Manifest, hash_files
from vbd.io.paths import is_local

SUMMARY_FILENAME = "summary.json"
BACKUP_DIRECTORY = "edited"
_MAX_BACKUP_STEM_LENGTH = 75
"""In characters of up to 3 bytes, for file systems that limit a name to 255 bytes."""


@dataclass(frozen=True)
class StagingDirectory:
    """The directory that holds a job's results until `commit`.

    `stale_paths` lists earlier results, relative to the output directory, to remove even if nothing replaces them.
    A directory in it matches only the files that vbd wrote there. Files named in `first_filenames` or `last_filenames`
    are replaced before or after all others, in the listed order.
    """

    path: UPath
    stale_paths: list[str] = field(default_factory=list)
    first_filenames: list[str] = field(default_factory=list)
    last_filenames: list[str] = field(default_factory=list)

    def __truediv__(self, name: str) -> UPath:
        return self.path / name

    def commit(self, output_directory: UPath, build_summary: Callable[[Mapping[str, str]], object]) -> None:
        """Replace the results in `output_directory`, which has no summary until they are complete.

        `build_summary` receives the path of each file that was backed up with the path of its copy, and returns the
        content of the summary. After an interruption at any point, every output file is either in the manifest or
        still the user's, so a later commit needs no recovery step. Only the affected files are read.
        """
        with translate_write_errors(output_directory):
            manifest = Manifest.read(output_directory)
            new_digests = hash_files(self.path, self._list_files())
            stale_names = self._list_stale_paths(manifest) - new_digests.keys()
            old_digests = hash_files(output_directory, [SUMMARY_FILENAME, *new_digests, *stale_names])
            edited = {name: digest for name, digest in old_digests.items() if not manifest.has_digest(name, digest)}
            backup_paths = map_concurrently(lambda name: back_up_file(output_directory, name, edited[name]), edited)
            manifest.backups |= zip(edited, backup_paths, strict=True)
            write_json(self / SUMMARY_FILENAME, build_summary(manifest.backups))
            new_digests |= hash_files(self.path, [SUMMARY_FILENAME])

            for name, digest in new_digests.items():
                manifest.pending_digests.setdefault(name, []).append(digest)
            manifest.write(output_directory)
            _remove_files(output_directory, {SUMMARY_FILENAME} & old_digests.keys())
            _remove_files(output_directory, stale_names & old_digests.keys())
            _remove_empty_directories(output_directory, stale_names)
            for names in self._group_in_order(new_digests):
                move_files({self / name: output_directory / name for name in names})

            for name in (*stale_names, *new_digests):
                manifest.digests.pop(name, None)
                manifest.pending_digests.pop(name, None)
            final_manifest = Manifest(digests=manifest.digests | new_digests, pending_digests=manifest.pending_digests)
            final_manifest.write(output_directory)

    def _list_files(self) -> Iterator[str]:
        for directory, _, names in self.path.walk():
            for name in names:
                yield (directory / name).path.removeprefix(f"{self.path.path}/")

    def _list_stale_paths(self, manifest: Manifest) -> set[str]:
        prefixes = tuple(f"{name}/" for name in self.stale_paths)
        written_names = {*manifest.digests, *manifest.pending_digests}
        return {*self.stale_paths, *(name for name in written_names if name.startswith(prefixes))}

    def _group_in_order(self, names: Mapping[str, str]) -> list[list[str]]:
        groups: dict[str | None, list[str]] = {
            key: [] for key in (*self.first_filenames, None, *self.last_filenames, SUMMARY_FILENAME)
        }
        for name in names:
            groups.get(PurePosixPath(name).name, groups[None]).append(name)
        return list(groups.values())


def back_up_file(output_directory: UPath, name: str, digest: str) -> str:
    """Copy `name` into the backup directory and return the copy's path. A copy that was itself edited stays."""
    path = PurePosixPath(name.replace("/", "-"))
    stem = f"{BACKUP_DIRECTORY}/{path.stem[:_MAX_BACKUP_STEM_LENGTH]}-{digest[:8]}"
    candidates = (f"{stem}-{index}{path.suffix}" if index else f"{stem}{path.suffix}" for index in count())
    backup_path = next(
        candidate
        for candidate in candidates
        if hash_files(output_directory, [candidate]).get(candidate, digest) == digest
    )
    write_file(output_directory / backup_path, (output_directory / name).read_bytes())
    return backup_path


def _remove_files(output_directory: UPath, names: set[str]) -> None:
    map_concurrently(lambda name: output_directory.fs.rm_file((output_directory / name).path), names)


def _remove_empty_directories(output_directory: UPath, removed_names: set[str]) -> None:
    if not is_local(output_directory):
        return
    directories = {parent for name in removed_names for parent in PurePosixPath(name).parents[:-1]}
    for directory in sorted(directories, reverse=True):
        with suppress(OSError):  # It holds other files.
            output_directory.fs.rmdir((output_directory / str(directory)).path)
