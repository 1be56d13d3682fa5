"""Reading the records and the verdicts of a finished scan, such as for fine-tuning."""

from upath import UPath

from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.drone.fieldwork.site_registry import SITE_REGISTRY_FILE, SiteRegistry


def read_reviewed_sites(scan_directory: UPath) -> list[SiteRecord]:
    """Return every site that has an applied verdict or the outcome `false`, even if the last rescan missed it."""
    if not (scan_directory / SITE_REGISTRY_FILE).is_file():
        return []
    records = (site.to_record() for site in SiteRegistry.read(scan_directory).sites)
    return [record for record in records if record.verdict or record.is_rejected]


def read_site_records(scan_directory: UPath) -> list[SiteRecord]:
    """Return the sites, candidates and rejected sites of the latest results, whether or not they were reviewed."""
    return SiteRegistry.read(scan_directory).list_records()
