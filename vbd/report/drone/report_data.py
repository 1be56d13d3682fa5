"""The content of the report of a scan or a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from vbd.drone.export.evidence_file import SurveyMap
from vbd.drone.fieldwork.campaign.totals import BeforeAfter, Round, TeamTotals, ZoneStatistics
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.geo.zones import Zone


@dataclass(frozen=True, kw_only=True)
class ReportData:
    """The input of the report's pages.

    `sites` are in visiting order, followed by the resolved and the gone ones. `review_rows` are the rows of
    `review.csv`, in its order, with candidates and rejected sites. `classes` are the labels that a verdict may name.
    `crops` and `wide_photos` are JPEG images by id, and may lack any id. `rounds` ends with the current round.
    With a `team`, `sites` and `teams` hold only that team's, and there are no `review_rows`.
    """

    model: str
    survey_map: SurveyMap
    sites: Sequence[SiteRecord]
    rounds: Sequence[Round]
    is_comparison: bool = False
    title: str | None = None
    place: str | None = None
    notes: Sequence[object] = ()
    review_rows: Sequence[SiteRecord] = ()
    classes: Sequence[str] = ()
    crops: Mapping[int, bytes] = field(default_factory=dict)
    wide_photos: Mapping[int, bytes] = field(default_factory=dict)
    zones: Sequence[tuple[Zone, ZoneStatistics]] = ()
    before_after: Sequence[BeforeAfter] = ()
    teams: Sequence[TeamTotals] = ()
    team: int | None = None

    def select_team(self, team: TeamTotals, sites: Sequence[SiteRecord]) -> Self:
        """Return the content of the sheet of `team`: its `sites`, with their photos and zones."""
        names = set(team.zones)
        return replace(
            self,
            sites=sites,
            review_rows=(),
            crops={site.id: self.crops[site.id] for site in sites if site.id in self.crops},
            wide_photos={site.id: self.wide_photos[site.id] for site in sites if site.id in self.wide_photos},
            zones=[pair for pair in self.zones if pair[0].name in names],
            before_after=(),
            teams=[team],
            team=team.team,
        )
