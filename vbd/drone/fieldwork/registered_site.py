"""The schema of one site in `site_ids.json`."""

from typing import Self

from pydantic import ConfigDict, Field

from vbd.drone.fieldwork.site_identity import Observation
from vbd.drone.fieldwork.site_record import ChangeType, SiteOrigin, SiteRecord, Verdict, Visit
from vbd.io.schema import StoredModel

_POSITION_TOLERANCE_DEG = 0.001


class RegisteredSite(StoredModel):
    """A site as it was last written. `is_listed` is False if the latest results lack it.

    `inherited_outcome` and `inherited_verdict` are what a comparison last took from its surveys.
    `superseded_outcomes` are the other texts that the previous visit lists hold for this id. Every other field that
    `SiteRecord` also has means the same there.
    """

    model_config = ConfigDict(frozen=False)
    id: int
    predicted_label: str = Field(alias="label")
    lon: float | None
    lat: float | None
    view_hash: str = Field(alias="view")
    is_listed: bool = Field(alias="listed")
    outcome: str
    inherited_outcome: str = ""
    superseded_outcomes: tuple[str, ...] = ()
    observations: tuple[Observation, ...] = ()
    source: str = ""
    time_s: float | None = Field(default=None, alias="time")
    center_x_px: int | None = Field(default=None, alias="x")
    center_y_px: int | None = Field(default=None, alias="y")
    origin: SiteOrigin = "detected"
    score: float | None = None
    error_m: float | None = None
    frame: int | None = None
    box_xyxy: tuple[float, float, float, float] | None = Field(default=None, alias="box")
    gsd_m: float | None = None
    tube_count: int | None = Field(default=None, alias="tubes")
    detection_count: int | None = Field(default=None, alias="detections")
    predicted_open: float | None = Field(default=None, alias="open")
    holds_water: float | None = None
    surveyed_at: str | None = None
    verdict: Verdict | None = None
    inherited_verdict: Verdict | None = None
    visit_date: str = ""
    note: str = ""
    past_visits: tuple[Visit, ...] = ()
    change: ChangeType | None = None
    id_after: int | None = None
    earlier_outcome: str | None = None
    had_earlier_larvae: bool = False
    team: int | None = None

    @classmethod
    def from_record(cls, record: SiteRecord) -> Self:
        """Convert a record that is new to the registry, so that its outcome and its verdict count as inherited."""
        values = {name: getattr(record, name) for name in _SHARED_FIELDS}
        return cls(
            **values | {"observations": record.to_observed_site().observations},
            view_hash=record.hash_view(),
            is_listed=True,
            outcome=record.visit.outcome,
            visit_date=record.visit.date,
            note=record.visit.note,
            inherited_outcome=record.visit.outcome,
            inherited_verdict=record.verdict,
        )

    def to_record(self) -> SiteRecord:
        return SiteRecord(**{name: getattr(self, name) for name in _SHARED_FIELDS}, visit=self.get_visit())

    def get_visit(self) -> Visit:
        return Visit(self.outcome, self.visit_date, self.note)

    def set_visit(self, visit: Visit) -> None:
        self.outcome = visit.outcome
        self.visit_date = visit.date
        self.note = visit.note

    def has_different_position(self, lon: float | None, lat: float | None) -> bool:
        """Return whether the coordinates contradict those of this site.

        Missing or out-of-range values do not: a spreadsheet in another locale may have corrupted them.
        """
        if lon is None or lat is None or self.lon is None or self.lat is None:
            return False
        if not (abs(lon) <= 180 and abs(lat) <= 90):
            return False
        # A spreadsheet may also have rounded them to 2 decimals.
        return any(
            abs(value - expected) > _POSITION_TOLERANCE_DEG and value != round(expected, 2)
            for value, expected in ((lon, self.lon), (lat, self.lat))
        )


_SHARED_FIELDS = tuple(name for name in RegisteredSite.model_fields if name in SiteRecord.__dataclass_fields__)
