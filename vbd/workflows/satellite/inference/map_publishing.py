"""Passing each date's map through the publication gate, and updating `latest.json`."""

from collections.abc import Iterable
from datetime import date

from vbd.errors import Skipped
from vbd.io.files import write_json
from vbd.satellite.mapping.map_directory import LATEST_FILE, RISK_FILE, WITHHELD_DIRECTORY, MapDirectory
from vbd.satellite.mapping.publication import MAX_AGE_DAYS, PublicationGate, PublicationResult, count_days_since
from vbd.satellite.mapping.risk_map import RiskMap
from vbd.satellite.mapping.season import CellSeasons
from vbd.satellite.mapping.zonal_statistics import ZoneRows, remove_estimates
from vbd.workflows.satellite.inference.map_outputs import MapWriter
from vbd.workflows.satellite.settings import MapSettings


def publish_maps(risk_maps: Iterable[RiskMap], writer: MapWriter) -> PublicationResult:
    """Stage `risk_maps`, which are in order of date. Each withheld map is added to the job's `skipped`."""
    series = _MapSeries(writer)
    for last_map in risk_maps:
        series.stage_map(last_map)
    stalled_feed = _find_stalled_feed(last_map.day, series.latest_map, writer.settings)
    writer.job.summary.skipped[:0] = filter(None, [stalled_feed, *series.withheld])
    if series.newest_map and len(series.rows_by_date) > 1:
        writer.write_season(series.rows_by_date, series.cell_seasons)
    # These files are committed last, so a directory that has a map also has all its other files.
    writer.job.staging_directory.last_filenames.extend([RISK_FILE, LATEST_FILE])
    reported_map = series.newest_map or last_map
    is_new_latest = series.newest_map is not None and series.gate.is_newer(series.newest_map, series.latest_map)
    if is_new_latest:
        _write_latest(reported_map, writer)
    metrics = {
        "published": len(series.rows_by_date) - len(series.withheld),
        "withheld": len(series.withheld),
        "is_stalled": int(stalled_feed is not None),
    }
    if reported_map.imagery_date:
        metrics["imagery_age_days"] = count_days_since(reported_map.imagery_date)
    return PublicationResult(reported_map, is_new_latest, metrics)


class _MapSeries:
    """Stages each date's map as published or withheld.

    `latest_map` is the map that `latest.json` named before this scan, `newest_map` the map with the newest imagery
    that this scan publishes, and `previous_map` the reference for the next map's `change`.
    """

    def __init__(self, writer: MapWriter) -> None:
        self.writer = writer
        self.directory = MapDirectory(writer.job.output_directory)
        self.gate = PublicationGate(writer.settings.min_seen, writer.settings.min_readable)
        self.latest_map = self.directory.read_latest_map()
        self.newest_map: RiskMap | None = None
        self.previous_map: RiskMap | None = None
        self.rows_by_date: dict[date, ZoneRows] = {}
        self.withheld: list[Skipped] = []
        threshold = writer.model.card.calibration.threshold
        self.cell_seasons = CellSeasons(writer.tiling, threshold, writer.settings.step_days)

    def stage_map(self, risk_map: RiskMap) -> None:
        """Publish or withhold `risk_map`, which must be later than every map staged so far."""
        if not self.rows_by_date:
            self.previous_map = self.directory.read_previous_map(risk_map.day)
        self.writer.job.staging_directory.stale_paths.append(f"{WITHHELD_DIRECTORY}/{risk_map.day}")
        published_map = self.directory.read_map(risk_map.day)
        zone_rows = self.writer.compute_zone_rows(risk_map, self.previous_map)
        failure = self.gate.find_failure(risk_map, published_map, self.latest_map)
        if failure:
            self._withhold_map(risk_map, zone_rows, failure, published_map)
        else:
            self._publish_map(risk_map, zone_rows)

    def _publish_map(self, risk_map: RiskMap, zone_rows: ZoneRows) -> None:
        self.writer.write_map(risk_map, zone_rows)
        self.rows_by_date[risk_map.day] = zone_rows
        self.cell_seasons.add_map(risk_map)
        self.previous_map = risk_map
        # Of several dates that end with the same pass, the first has the most views.
        newest_imagery_date = self.newest_map.imagery_date if self.newest_map else None
        if newest_imagery_date is None or (risk_map.imagery_date or date.min) > newest_imagery_date:
            self.newest_map = risk_map

    def _withhold_map(
        self, risk_map: RiskMap, zone_rows: ZoneRows, failure: str, published_map: RiskMap | None
    ) -> None:
        """Withhold `risk_map`. The season's table uses `published_map` instead, if it has the same model and grid."""
        self.withheld.append(Skipped(f"the map of {risk_map.day}", f"is not published: {failure}"))
        if risk_map.valid_cell_count:
            self.writer.write_map(risk_map, zone_rows, failure)
        if (
            published_map
            and published_map.metadata
            and (published_map.model_key, published_map.grid) == (risk_map.model_key, risk_map.grid)
        ):
            self.rows_by_date[risk_map.day] = self.writer.compute_zone_rows(published_map, self.previous_map)
            self.cell_seasons.add_map(published_map)
            self.previous_map = published_map
        else:
            self.rows_by_date[risk_map.day] = remove_estimates(zone_rows)


def _find_stalled_feed(last_pass: date, latest_map: RiskMap | None, settings: MapSettings) -> Skipped | None:
    """Return the entry for `skipped` if `--date latest` found no new pass for over `MAX_AGE_DAYS`."""
    age_days = count_days_since(last_pass)
    if settings.date != "latest" or latest_map is None or last_pass > latest_map.day or age_days <= MAX_AGE_DAYS:
        return None
    source, update = (settings.scenes_uri, "pass") if settings.scenes_uri else ("--covariate", "new layer")
    reason = f"has had no {update} for {age_days} days, since {last_pass}; for an archive, give --date {last_pass}"
    return Skipped(source, reason)


def _write_latest(risk_map: RiskMap, writer: MapWriter) -> None:
    job = writer.job
    imagery_date = risk_map.imagery_date
    document = {
        "date": str(risk_map.day),
        "risk": f"{risk_map.day}/{RISK_FILE}",
        "status": "partial" if job.summary.skipped else "complete",
        "model": writer.model.uri,
        "has_skill": bool(risk_map.metadata and risk_map.metadata.has_skill),
        "imagery_date": str(imagery_date) if imagery_date else None,
        "imagery_age_days": count_days_since(imagery_date) if imagery_date else None,
        "mlflow_run_id": job.run.id,
    }
    write_json(job.staging_directory / LATEST_FILE, document)
