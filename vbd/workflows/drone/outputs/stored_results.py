"""Reading the sites of an output directory, with the entries of its completed lists."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from upath import UPath

from vbd.drone.fieldwork.campaign.campaign_file import Campaign
from vbd.drone.fieldwork.campaign.container_classes import list_reviewable_classes
from vbd.drone.fieldwork.review.list_merging import MergeResult, merge_lists
from vbd.drone.fieldwork.site_registry import SiteRegistry
from vbd.drone.fieldwork.site_table import CHANGES_FILE, SITES_FILE, read_site_table
from vbd.errors import InvalidFileError
from vbd.io.files import read_file_bytes
from vbd.report.drone.lists.returned_lists import read_returned_lists
from vbd.runtime.staging_directory import SUMMARY_FILENAME


@dataclass(frozen=True)
class StoredResults:
    """A finished scan or comparison. `summary` is the content of its `summary.json`."""

    directory: UPath
    summary: dict[str, Any]
    campaign: Campaign

    @classmethod
    def read(cls, directory: UPath) -> Self:
        """Raises `InvalidFileError` if `directory` holds no finished scan or comparison."""
        if not ((directory / SUMMARY_FILENAME).is_file() and (directory / SITES_FILE).is_file()):
            raise InvalidFileError(directory, "is not the output directory of a finished `vbd drone scan`")
        try:
            summary = dict(json.loads(read_file_bytes(directory / SUMMARY_FILENAME)))
        except (ValueError, TypeError) as error:
            raise InvalidFileError(directory / SUMMARY_FILENAME, "is damaged; run its job again") from error
        return cls(directory, summary, Campaign.read(directory, summary))

    def read_sites(self, copies: Sequence[UPath] = (), *, include_gone: bool = False) -> MergeResult:
        """Read the registry, with the user's edits of the site table, and merge the completed lists and `copies`."""
        table_path = self.directory / (CHANGES_FILE if include_gone and self.campaign.is_comparison else SITES_FILE)
        registry = SiteRegistry.read(self.directory).reconcile_table(read_site_table(table_path))
        return merge_returned_lists(self.directory, registry, self.campaign.tau_by_label, copies)


def merge_returned_lists(
    directory: UPath, registry: SiteRegistry, model_classes: Iterable[str], copies: Sequence[UPath] = ()
) -> MergeResult:
    """Merge the lists that were edited in `directory`, and `copies`, into its `registry`."""
    classes = list_reviewable_classes([*model_classes, *(site.predicted_label for site in registry.sites)])
    return merge_lists(registry, read_returned_lists(directory, copies, classes))
