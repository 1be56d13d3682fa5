"""Helpers for the tests of trap tables."""

from vbd.satellite.traps.catches import read_traps
from vbd.satellite.traps.location_table import TableFormat


def write_table(directory, content):
    path = directory / "traps.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_table(directory, content, species=None, **format_options):
    return read_traps(write_table(directory, content), TableFormat(**format_options), species)


def get_labels(traps):
    """Return the label by site, for a table with one catch per site."""
    labels = dict(zip(traps.catches.site.tolist(), traps.catches.is_present.tolist(), strict=True))
    assert len(labels) == len(traps.catches)
    return labels


def get_skipped_rows(traps):
    return [int(entry.input.rpartition(" ")[2]) for entry in traps.skipped]
