"""The record of one site, with its reviewer's verdict and its field visit."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from vbd.drone.annotations.structures import normalize_class_name
from vbd.drone.fieldwork.site_identity import Observation, ObservedSite
from vbd.io.hashing import compute_cache_key

ChangeType = Literal["new", "remains", "gone", "unconfirmed", "not_flown"]
CHANGE_TYPES: tuple[ChangeType, ...] = get_args(ChangeType)
SiteOrigin = Literal["detected", "candidate", "added"]
"""Whether a site passed the model's thresholds, was detected below them, or was added by a reviewer."""
OUTCOME_CODES = ("treated", "removed", "larvae", "closed", "refused", "false")
"""The pick list of outcomes. `closed` and `refused` mean that the agent could not enter the property."""
OUTCOME_SEPARATOR = "; "
UNREGISTERED_ID = 0


@dataclass(frozen=True)
class Verdict:
    """A reviewer's decision. `label` is the object's true class, or None if the site is rejected.

    `is_open` is None unless the reviewer marked the object as open or covered. The field names are stored keys.
    """

    label: str | None
    is_open: bool | None = None


REJECTED = Verdict(None)


@dataclass(frozen=True)
class Visit:
    """An agent's entry. The field names are stored keys.

    `outcome` is one of `OUTCOME_CODES`, free text, or conflicting outcomes joined by `OUTCOME_SEPARATOR`. `date` is in
    ISO 8601. Each field may be empty.
    """

    outcome: str = ""
    date: str = ""
    note: str = ""

    def __bool__(self) -> bool:
        return bool(self.outcome or self.date or self.note)

    @property
    def is_resolved(self) -> bool:
        """Whether the site needs no further visit."""
        return self.outcome in ("treated", "removed", "false")

    @property
    def has_larvae(self) -> bool:
        return "larvae" in self.outcome.split(OUTCOME_SEPARATOR)


@dataclass(frozen=True, kw_only=True, slots=True)
class SiteRecord:
    """One object. Each group of fields is set by one stage, and has its defaults before that stage."""

    # Detection. The fields from `source` to `gsd_m` describe the view that shows the object best.
    predicted_label: str
    origin: SiteOrigin = "detected"
    score: float | None = None
    lon: float | None = None
    lat: float | None = None
    error_m: float | None = None
    source: str = ""
    frame: int | None = None
    time_s: float | None = None
    center_x_px: int | None = None
    center_y_px: int | None = None
    box_xyxy: tuple[float, float, float, float] | None = None
    gsd_m: float | None = None
    tube_count: int | None = None
    detection_count: int | None = None
    predicted_open: float | None = None
    holds_water: float | None = None
    surveyed_at: str | None = None
    observations: tuple[Observation, ...] = ()

    # Registration. `past_visits` are the entries that `visit` replaced.
    id: int = UNREGISTERED_ID
    verdict: Verdict | None = None
    visit: Visit = Visit()
    past_visits: tuple[Visit, ...] = ()

    # Comparison with an earlier survey.
    change: ChangeType | None = None
    id_after: int | None = None
    earlier_outcome: str | None = None
    had_earlier_larvae: bool = False

    # Visit planning. `priority` is 1, 2 or 3, and `rank` is 1 for the most urgent site.
    zone: str = ""
    parcel: str = ""
    address: str = ""
    nearby_parcels: tuple[str, ...] = ()
    risk: float | None = None
    code: str = ""
    priority: int | None = None
    rank: int | None = None
    team: int | None = None
    stop: int | None = None

    @property
    def label(self) -> str:
        """The reviewer's class, or else the predicted one."""
        return (self.verdict and self.verdict.label) or self.predicted_label

    @property
    def open(self) -> float | None:
        """The probability that the object is open. It is 0 or 1 if a reviewer decided it."""
        is_open = self.verdict.is_open if self.verdict else None
        return self.predicted_open if is_open is None else float(is_open)

    @property
    def is_rejected(self) -> bool:
        """Whether a reviewer rejected the site or an agent found it to be false."""
        return self.verdict == REJECTED or self.visit.outcome == "false"

    @property
    def is_site(self) -> bool:
        """False for a rejected site and for a candidate that no reviewer confirmed."""
        return not self.is_rejected and (self.origin == "detected" or self.verdict is not None)

    @property
    def is_pending(self) -> bool:
        return self.is_site and self.change != "gone" and not self.visit.is_resolved

    @property
    def has_larvae(self) -> bool:
        """Whether a visit of this round found larvae, even if the site was treated afterwards."""
        return self.visit.has_larvae or any(visit.has_larvae for visit in self.past_visits)

    @property
    def verdict_text(self) -> str:
        """The `verdict` cell of `review.csv`, relative to `predicted_label`."""
        if self.is_rejected:
            return "rejected"
        if self.verdict is None:
            return ""
        state = {None: "", True: "open", False: "covered"}[self.verdict.is_open]
        if self.label == self.predicted_label:
            return state or "confirmed"
        return f"{self.label}+{state}" if state else self.label

    @property
    def crop_path(self) -> str:
        """The path of the close photo, relative to the output directory."""
        paths = format_photo_paths(self.id)
        return paths.crop if self.is_site else paths.candidate

    @property
    def wide_photo_path(self) -> str:
        return format_photo_paths(self.id).wide

    def hash_view(self) -> str:
        """Return the hash by which a site without `observations` is stored."""
        return compute_cache_key([self.predicted_label, self.source, self.frame, self.center_x_px, self.center_y_px])[
            :16
        ]

    def to_observed_site(self) -> ObservedSite:
        """Convert the record for matching. Without `observations` it gets one, from an unknown input."""
        observations = self.observations or (Observation("", self.hash_view(), self.lon, self.lat),)
        return ObservedSite(normalize_class_name(self.predicted_label), observations)


class PhotoPaths(NamedTuple):
    """Paths relative to the output directory. The close photo is at `crop` for a site, and else at `candidate`."""

    crop: str
    candidate: str
    wide: str


def format_photo_paths(site_id: int) -> PhotoPaths:
    name = f"{site_id:05}.jpg"
    return PhotoPaths(f"crops/{name}", f"candidates/{name}", f"surroundings/{name}")


def join_texts(*texts: str) -> str:
    """Join the distinct non-empty `texts` with `OUTCOME_SEPARATOR`, so that a conflict loses none."""
    return OUTCOME_SEPARATOR.join(dict.fromkeys(filter(None, texts)))
