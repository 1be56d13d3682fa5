"""Find and read the lists that users completed, in an output directory and elsewhere."""

from collections.abc import Sequence

from upath import UPath

from vbd.drone.fieldwork.review.list_entries import ReturnedList
from vbd.drone.fieldwork.review.review_table import REVIEW_FILE
from vbd.geo.point_tables import check_geopackage_is_closed
from vbd.io.file_names import decode_file_name
from vbd.io.manifest import Manifest, hash_files
from vbd.report.drone.lists.reader import read_entries
from vbd.report.drone.team_directories import TEAMS_DIRECTORY

_CURRENT_FILES = ("visits.xlsx", "visits.csv", "sites.gpkg", REVIEW_FILE)
_TEAM_SUFFIXES = (".xlsx", ".gpkg", ".kmz")


def read_returned_lists(directory: UPath, copies: Sequence[UPath], classes: Sequence[str]) -> list[ReturnedList]:
    """Read the lists in `directory` that differ from what vbd wrote, and `copies`. Raises `InvalidFileError`.

    A team's file counts as a copy, since an older one may have been saved over it.
    """
    manifest = Manifest.read(directory)
    team_names = [
        name for name in manifest.digests if name.startswith(f"{TEAMS_DIRECTORY}/") and name.endswith(_TEAM_SUFFIXES)
    ]
    digests = hash_files(directory, [*_CURRENT_FILES, *team_names])
    for name in digests:
        check_geopackage_is_closed(directory / name)
    paths = {
        directory / name: name in _CURRENT_FILES
        for name, digest in digests.items()
        if not manifest.has_digest(name, digest)
    }
    own_paths = {directory / name for name in digests}
    paths |= {path: False for path in copies if path not in own_paths}
    return [
        ReturnedList(decode_file_name(path), read_entries(path, classes), is_current)
        for path, is_current in paths.items()
    ]
