"""Writing one date's map, zones and suggested traps, and a season's table."""

from dataclasses import dataclass
from datetime import date

import shapely
from shapely.geometry import mapping

from vbd.arrays import FloatArray
from vbd.io.files import write_files
from vbd.io.tables import to_csv, to_geojson
from vbd.report.page import REPORT_FILENAME
from vbd.report.satellite import risk_plots
from vbd.report.satellite.risk_report import RiskContext, build_risk_report
from vbd.report.translations import Translator
from vbd.runtime.job import Job
from vbd.satellite.mapping.map_directory import RISK_FILE, WITHHELD_DIRECTORY
from vbd.satellite.mapping.risk_map import RiskMap, encode_cog
from vbd.satellite.mapping.season import SEASON_CAVEAT, SEASON_ZONE_COLUMNS, CellSeasons, summarize_zone_season
from vbd.satellite.mapping.tiling import MapTiling
from vbd.satellite.mapping.trap_placement import TRAP_COLUMNS, suggest_trap_positions
from vbd.satellite.mapping.zonal_statistics import ZONE_COLUMNS, ZonalStatistics, ZoneRows
from vbd.satellite.modeling.skill import Skill
from vbd.satellite.modeling.trained_model import TrainedModel
from vbd.workflows.satellite.settings import MapSettings


@dataclass(frozen=True)
class MapWriter:
    """Writes a scan's outputs to the job's staging directory. `existing_traps` has longitudes and latitudes."""

    job: Job
    settings: MapSettings
    model: TrainedModel
    skill: Skill
    tiling: MapTiling
    zonal_statistics: ZonalStatistics | None
    existing_traps: tuple[FloatArray, FloatArray]

    def compute_zone_rows(self, risk_map: RiskMap, previous_map: RiskMap | None) -> ZoneRows:
        """Return the zones' statistics. They have no `change` if `previous_map` has another model or UTM zone."""
        if self.zonal_statistics is None:
            return []
        if previous_map and (
            previous_map.model_key != risk_map.model_key or previous_map.grid.zone != risk_map.grid.zone
        ):
            self.job.summary.notes.append(
                f"no change is given: the map of {previous_map.day} is of another model or area"
            )
            previous_map = None
        return self.zonal_statistics.compute_rows(risk_map, previous_map, self.model.card.calibration.threshold)

    def write_map(self, risk_map: RiskMap, zone_rows: ZoneRows, failure: str | None = None) -> None:
        """Write one date's files. With a `failure` of the gate, they go to `withheld/`, marked as not published."""
        card = self.model.card
        area_mask = self.tiling.area_mask
        directory = f"{WITHHELD_DIRECTORY}/{risk_map.day}" if failure else str(risk_map.day)
        title = f"{card.species or 'Risk'}, {risk_map.day}{' (not published)' if failure else ''}"
        new_traps = suggest_trap_positions(
            risk_map, self.existing_traps, self.settings.new_traps, self.settings.trap_spacing_km
        )
        points = [{"type": "Point", "coordinates": [trap["longitude"], trap["latitude"]]} for trap in new_traps]
        zones = self.zonal_statistics.zones if self.zonal_statistics else []
        files = {
            "risk.qml": risk_plots.build_qgis_style(),
            "risk.png": risk_plots.plot_risk_map(risk_map, area_mask, zones, title),
            "new_traps.csv": to_csv(TRAP_COLUMNS, new_traps),
            "new_traps.geojson": to_geojson(list(zip(points, new_traps, strict=True))),
        }
        if self.zonal_statistics:
            zones_with_rows = list(zip(self.zonal_statistics.zones, zone_rows, strict=True))
            features = [(mapping(shapely.orient_polygons(zone.shape)), row) for zone, row in zones_with_rows]
            files["zones.csv"] = to_csv(ZONE_COLUMNS, zone_rows)
            files["zones.geojson"] = to_geojson(features)
        else:
            zones_with_rows = []
            self.job.staging_directory.stale_paths.extend([f"{directory}/zones.csv", f"{directory}/zones.geojson"])

        statistics = risk_map.compute_statistics(int(area_mask.sum()), card.calibration.threshold)
        translator = Translator(self.settings.language)
        notes = [*self.job.summary.notes, *self.job.summary.skipped]
        context = RiskContext(card.calibration.threshold, self.skill, self.existing_traps, failure)
        page = build_risk_report(
            risk_map,
            area_mask,
            statistics,
            zones_with_rows,
            new_traps,
            card.species,
            self.model.uri,
            notes,
            translator,
            context,
        )
        files[REPORT_FILENAME] = page.render_html(translator, self.settings.base_map)
        files[RISK_FILE] = risk_map.to_cog(self.model.uri, card.calibration.threshold)
        write_files({self.job.staging_directory / directory / name: content for name, content in files.items()})

    def write_season(self, rows_by_date: dict[date, ZoneRows], cell_seasons: CellSeasons) -> None:
        """Write the season of each cell and, given zones, the season and the time series of each zone."""
        dates = list(rows_by_date)
        tags = {
            "first_date": dates[0],
            "last_date": dates[-1],
            "step_days": self.settings.step_days,
            "model": self.model.uri,
            "threshold": self.model.card.calibration.threshold,
            "caveat": SEASON_CAVEAT,
        }
        self.job.publish_file("season.tif", encode_cog(self.tiling.grid, cell_seasons.compute_layers(dates), tags))
        self.job.summary.notes.append(SEASON_CAVEAT)
        if self.zonal_statistics is None:
            self.job.staging_directory.stale_paths.extend(["season.csv", "season.png", "season_zones.csv"])
            return
        rows_by_zone = list(zip(*rows_by_date.values(), strict=True))
        curves = {rows[0]["zone"]: [row["mean_probability"] for row in rows] for rows in rows_by_zone}
        seasons = [summarize_zone_season(rows, self.settings.step_days) for rows in rows_by_zone]
        self.job.publish_file("season.csv", to_csv(ZONE_COLUMNS, [row for rows in rows_by_zone for row in rows]))
        self.job.publish_file("season.png", risk_plots.plot_season(dates, curves))
        self.job.publish_file("season_zones.csv", to_csv(SEASON_ZONE_COLUMNS, seasons))
