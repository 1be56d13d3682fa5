"""The totals of a campaign. None of them identifies or locates a home."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from vbd.drone.fieldwork.site_record import SiteRecord


@dataclass(frozen=True)
class Totals:
    """Counts of sites. The field names are stored keys.

    `visited_count` has any outcome but `closed` and `refused`. `pending_count` has all that are neither treated nor
    removed, so a site with untreated larvae is in both. `rejected_count` is not part of `site_count`.
    """

    site_count: int
    visited_count: int
    pending_count: int
    larvae_count: int
    treated_count: int
    removed_count: int
    closed_count: int
    refused_count: int
    rejected_count: int


@dataclass(frozen=True)
class Round:
    """One survey and the visits that followed it. Dates are in ISO 8601. The field names are stored keys."""

    first_date: str | None
    last_date: str | None
    hectares_flown: float
    totals: Totals


@dataclass(frozen=True)
class BeforeAfter:
    """The sites of one class in one zone. `zone` is empty outside every zone.

    For a scan, `before_count` were found and `after_count` are still pending. For a comparison, `before_count` are the
    earlier survey's sites, and `after_count` are those of either survey that are not gone.
    """

    zone: str
    label: str
    before_count: int
    after_count: int


@dataclass(frozen=True)
class TeamTotals:
    """`stop_count` and `route_km` describe the route through the team's pending sites, in straight lines."""

    team: int
    zones: tuple[str, ...]
    stop_count: int
    route_km: float
    totals: Totals


@dataclass(frozen=True)
class ZoneStatistics:
    """A row of `zones.csv`. The row for the sites outside every zone has an empty `zone` and no `hectares`."""

    zone: str
    hectares: float | None
    hectares_flown: float
    site_count: int
    sites_per_hectare: float | None


def compute_totals(records: Sequence[SiteRecord]) -> Totals:
    """Count the sites among `records`, without those that are gone."""
    sites = [record for record in records if record.is_site and record.change != "gone"]
    outcome_counts = Counter(site.visit.outcome for site in sites)
    return Totals(
        site_count=len(sites),
        visited_count=sum(site.visit.outcome not in ("", "closed", "refused") for site in sites),
        pending_count=sum(site.is_pending for site in sites),
        larvae_count=sum(site.has_larvae for site in sites),
        treated_count=outcome_counts["treated"],
        removed_count=outcome_counts["removed"],
        closed_count=outcome_counts["closed"],
        refused_count=outcome_counts["refused"],
        rejected_count=sum(record.is_rejected and record.origin == "detected" for record in records),
    )


def summarize_round(records: Sequence[SiteRecord], survey_dates: Sequence[str], hectares_flown: float) -> Round:
    return Round(
        first_date=min(survey_dates, default=None),
        last_date=max(survey_dates, default=None),
        hectares_flown=round(hectares_flown, 2),
        totals=compute_totals(records),
    )


def count_before_and_after(sites: Sequence[SiteRecord], is_comparison: bool) -> list[BeforeAfter]:
    """Return a row per zone and class."""
    sites_by_group = defaultdict(list)
    for site in sites:
        sites_by_group[site.zone, site.label].append(site)
    rows = []
    for zone, label in sorted(sites_by_group, key=lambda group: (not group[0], group)):
        group_sites = sites_by_group[zone, label]
        if is_comparison:
            before_count = sum(site.change == "remains" or site.id_after is None for site in group_sites)
            after_count = sum(site.change != "gone" for site in group_sites)
        else:
            before_count = len(group_sites)
            after_count = sum(site.is_pending for site in group_sites)
        rows.append(BeforeAfter(zone, label, before_count, after_count))
    return rows
