"""`site_ids.json`: every site id assigned in an output directory, with its verdict and its visits.

A visit list may be in the field for weeks, so an id is never reassigned to another site.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count
from typing import ClassVar, Self

from pydantic import Field
from upath import UPath

from vbd.drone.annotations.structures import normalize_class_name
from vbd.drone.fieldwork.registered_site import RegisteredSite
from vbd.drone.fieldwork.review.same_objects import match_reviewable_records
from vbd.drone.fieldwork.site_identity import Observation, ObservedSite, extend_observations, match_sites
from vbd.drone.fieldwork.site_record import SiteRecord, Visit, join_texts
from vbd.drone.fieldwork.site_table import SITES_FILE, read_site_table
from vbd.errors import InvalidFileError, check_format_version, check_keys
from vbd.io.files import read_file_bytes
from vbd.io.manifest import is_pending
from vbd.io.schema import StoredModel

SITE_REGISTRY_FILE = "site_ids.json"
_FORMAT_VERSION = 1


class SiteRegistry(StoredModel):
    """The contents of `site_ids.json`. `max_id` is the highest id ever assigned."""

    derived_keys: ClassVar[tuple[str, ...]] = ("written",)
    """Earlier versions stored file hashes under this key."""

    format_version: int = _FORMAT_VERSION
    max_id: int = Field(default=0, alias="highest")
    sites: list[RegisteredSite] = Field(default_factory=list)

    @classmethod
    def read(cls, directory: UPath) -> Self:
        """Read the registry of `directory`. Without `site_ids.json`, the sites come from `sites.geojson`, if any.

        Raises `InvalidFileError` if a file is damaged or of a newer format.
        """
        path = directory / SITE_REGISTRY_FILE
        if not path.is_file():
            records = read_site_table(directory / SITES_FILE) if (directory / SITES_FILE).is_file() else []
            return cls().add_sites(list(map(RegisteredSite.from_record, records)))
        data = read_file_bytes(path)
        try:
            document = dict(json.loads(data))
            check_format_version(path, "id", document.get("format_version", _FORMAT_VERSION), _FORMAT_VERSION)
            check_keys(path, document, ["format_version", "highest", "sites"], optional=["written"])
            registry = cls.parse_document(path, document)
        except (ValueError, TypeError, RecursionError) as error:
            raise InvalidFileError(path, "is damaged; restore it, or give --out a new directory") from error
        if not is_pending(directory, SITE_REGISTRY_FILE, data):  # Otherwise a previous visit list may remain.
            for site in registry.sites:
                site.superseded_outcomes = ()
        return registry

    def add_sites(self, sites: Sequence[RegisteredSite]) -> Self:
        """Return a registry that also has `sites`, which replace those with the same ids."""
        sites_by_id = {site.id: site for site in (*self.sites, *sites)}
        return type(self)(
            max_id=max([self.max_id, *sites_by_id]), sites=[sites_by_id[key] for key in sorted(sites_by_id)]
        )

    def reconcile_table(self, table_records: Sequence[SiteRecord]) -> Self:
        """Return a registry that agrees with the rows of its directory's site table.

        Users may edit that table, and earlier versions stored a site's score and attributes only there.
        """
        known_sites = {site.id: site for site in self.sites}
        sites = {}
        for record in table_records:
            known = known_sites.get(record.id)
            if known is None or known.has_different_position(record.lon, record.lat):
                # The user added or renumbered the row.
                sites[record.id] = RegisteredSite.from_record(record)
            elif known.verdict:
                sites[record.id] = known
            elif known.score is None:
                record = replace(record, visit=known.get_visit(), observations=known.observations)
                history = {"view_hash", "inherited_outcome", "superseded_outcomes"}
                sites[record.id] = RegisteredSite.from_record(record).model_copy(
                    update=known.model_dump(include=history, by_alias=False)
                )
            else:
                edits = {"predicted_label": record.predicted_label, "lon": record.lon, "lat": record.lat}
                sites[record.id] = known.model_copy(update=edits)
        for site in self.sites:
            is_table_row = site.origin == "detected" and site.change != "gone" and site.outcome != "false"
            if site.id not in sites and site.is_listed and is_table_row and not site.verdict:
                sites[site.id] = site.model_copy(update={"is_listed": False})
        return self.add_sites(list(sites.values()))

    def list_records(self, *, include_unlisted_rejections: bool = False) -> list[SiteRecord]:
        """Return the sites, candidates and rejected sites of the latest results.

        `include_unlisted_rejections` adds the rejected sites that a rescan no longer detected.
        """
        records = ((site.is_listed, site.to_record()) for site in self.sites)
        return [item for is_listed, item in records if is_listed or (include_unlisted_rejections and item.is_rejected)]

    def list_unmatched_outcomes(self) -> list[SiteRecord]:
        """Return the sites that have a visit, but that the latest results lack or have only as a candidate."""
        records = [
            site.to_record()
            for site in self.sites
            if site.get_visit() and (not site.is_listed or (site.origin == "candidate" and not site.verdict))
        ]
        return [replace(record, change=None) for record in records if not record.is_rejected]

    def store_plan(self, records: Sequence[SiteRecord]) -> None:
        """Store the fields of `records` that are set after registration."""
        sites = {site.id: site for site in self.sites}
        for record in records:
            site = sites[record.id]
            site.team = record.team
            site.change = record.change
            site.surveyed_at = record.surveyed_at

    def find_identifying_inputs(self, records: Sequence[SiteRecord]) -> dict[int, str]:
        """Return, by index into `records`, the input in which each is certainly a known site."""
        matches = self._match_sites(records, use_any_observation=True)
        return {index: observation.input_key for index, (_, observation) in matches.items()}

    def register_records(
        self, records: Sequence[SiteRecord], max_reserved_id: int = 0, scanned_inputs: Collection[str] = ()
    ) -> tuple[list[SiteRecord], Self]:
        """Return `records` with their id, verdict and visits, and the registry that lists them.

        A record that is a known site takes its id and history, and any other record an id that was never given.
        A record that already has an id keeps it. Only such records have ids up to `max_reserved_id`.

        Confirmed sites that `records` lack are appended, if a reviewer added them or if their input key or source is in
        `scanned_inputs`.
        """
        previous_by_index = self._match_records(records)
        matched_ids = {previous.id for previous in previous_by_index.values()}
        listed_pairs = [
            (RegisteredSite.from_record(record), previous_by_index.get(index)) for index, record in enumerate(records)
        ]
        for previous in self.sites:
            if previous.id not in matched_ids and _is_retained(previous, scanned_inputs):
                listed_pairs.append((previous.model_copy(update={"id": 0, "is_listed": True}), previous))
                matched_ids.add(previous.id)

        unused_ids = count(max(self.max_id, max_reserved_id) + 1)
        sites = {}
        for site, matched_site in listed_pairs:
            previous_id = matched_site.id if matched_site and matched_site.id > max_reserved_id else None
            site.id = site.id or previous_id or next(unused_ids)
            if matched_site:
                _merge_site_history(site, matched_site)
            sites[site.id] = site
        for previous in self.sites:
            if previous.id not in sites or previous.id <= max_reserved_id:
                retired = _retire_site(previous, is_matched=previous.id in matched_ids)
                if previous.id not in sites:
                    sites[previous.id] = retired
                elif retired.get_visit() or retired.verdict:
                    retired.id = next(unused_ids)
                    sites[retired.id] = retired
            previous_texts = {previous.outcome, *previous.superseded_outcomes}
            sites[previous.id].superseded_outcomes = tuple(sorted(previous_texts - {sites[previous.id].outcome}))
        registry = type(self)(max_id=next(unused_ids) - 1, sites=[sites[key] for key in sorted(sites)])
        return [site.to_record() for site, _ in listed_pairs], registry

    def _match_records(self, records: Sequence[SiteRecord]) -> dict[int, RegisteredSite]:
        """Return the known site of each record, by index: first the certain matches, then those within one input."""
        matches = {index: site for index, (site, _) in self._match_sites(records, use_any_observation=False).items()}
        matched_ids = {site.id for site in matches.values()}
        other_sites = [site for site in self.sites if site.id not in matched_ids]
        other_indices = [index for index in range(len(records)) if index not in matches]
        pairs = match_reviewable_records(
            [site.to_record() for site in other_sites], [records[index] for index in other_indices]
        )
        return matches | {other_indices[later]: other_sites[earlier] for earlier, later in pairs.items()}

    def _match_sites(
        self, records: Sequence[SiteRecord], use_any_observation: bool
    ) -> dict[int, tuple[RegisteredSite, Observation]]:
        """Match without the unreviewed candidates, which would make their neighbors ambiguous.

        Where two known sites are one object, the one with an outcome, a verdict, or else the listed one is matched.
        """
        sites = [site for site in self.sites if site.origin != "candidate" or site.verdict or site.outcome]
        if not sites:
            return {}
        sites.sort(key=lambda site: (not site.outcome, not site.verdict, not site.is_listed, site.id))
        indices = [index for index, record in enumerate(records) if record.origin != "candidate" or record.verdict]
        later = [records[index].to_observed_site() for index in indices]
        # A site that was stored without observations is known by its merged position and a view with a full path.
        views = {}
        if not all(site.observations for site in sites):
            views = {
                records[index].hash_view(): observed.observations[0].view_hash
                for index, observed in zip(indices, later, strict=True)
            }
        earlier = [
            ObservedSite(
                normalize_class_name(site.predicted_label),
                site.observations or [Observation("", views.get(site.view_hash, site.view_hash), site.lon, site.lat)],
            )
            for site in sites
        ]
        matches = match_sites(earlier, later, use_any_observation=use_any_observation)
        return {indices[match.later_index]: (sites[index], match.observation) for index, match in matches.items()}


def _is_retained(site: RegisteredSite, scanned_inputs: Collection[str]) -> bool:
    """Return whether `site` stays listed although the model did not detect it."""
    if not (site.verdict and site.verdict.label) or site.verdict == site.inherited_verdict:
        return False
    inputs = [site.source, *(observation.input_key for observation in site.observations)]
    return site.origin == "added" or any(name in scanned_inputs for name in inputs)


def _retire_site(site: RegisteredSite, is_matched: bool) -> RegisteredSite:
    """Return an unlisted copy, without the entries that its matched site or a compared survey stores."""
    retired = site.model_copy(update={"is_listed": False})
    if is_matched or (site.outcome and site.outcome == site.inherited_outcome):
        retired.set_visit(Visit())
    if not retired.outcome:
        retired.inherited_outcome = ""
    if is_matched or site.verdict == site.inherited_verdict:
        retired.verdict = retired.inherited_verdict = None
    return retired


def _merge_site_history(site: RegisteredSite, previous_site: RegisteredSite) -> None:
    """Merge the verdict, visits and observations of `previous_site` into `site`. User-entered text is never dropped."""
    is_edited = previous_site.outcome != previous_site.inherited_outcome
    if site.inherited_outcome == previous_site.inherited_outcome:
        site.outcome = previous_site.outcome
    elif is_edited:
        site.outcome = join_texts(previous_site.outcome, site.inherited_outcome)
    if is_edited or not site.inherited_outcome:
        site.visit_date = previous_site.visit_date or site.visit_date
        site.note = previous_site.note or site.note
        site.past_visits = tuple(dict.fromkeys([*previous_site.past_visits, *site.past_visits]))
    if previous_site.verdict != previous_site.inherited_verdict:
        site.verdict = previous_site.verdict
    site.team = previous_site.team
    site.observations = tuple(extend_observations(site.observations, previous_site.observations))
