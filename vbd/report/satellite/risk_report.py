"""The report of one date's risk map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vbd.arrays import BoolArray, FloatArray
from vbd.geo.map_layers import LocalMercator
from vbd.geo.zones import Zone
from vbd.report.map_view import LegendEntry, MapView, Marker, get_zone_key, outline_zones
from vbd.report.page import Alert, Page
from vbd.report.satellite import risk_plots
from vbd.report.satellite.risk_layer import build_risk_layer
from vbd.report.sections import Column, Section, select_filled_columns
from vbd.report.translations import Translator
from vbd.satellite.mapping.risk_map import RiskMap
from vbd.satellite.modeling.skill import Skill

Row = Mapping[str, Any]
_SUGGESTED_TRAP_COLOR = "#12944a"
_EXISTING_TRAP_COLOR = "#1c2430"


@dataclass(frozen=True)
class RiskContext:
    """What a reader needs to interpret a map. `existing_traps` has longitudes and latitudes."""

    threshold: float
    skill: Skill
    existing_traps: tuple[FloatArray, FloatArray]
    withheld_reason: str | None = None


def build_risk_report(
    risk: RiskMap,
    area_mask: BoolArray,
    statistics: Mapping[str, float],
    zones: Sequence[tuple[Zone, Row]],
    traps: Sequence[Row],
    species: str | None,
    model: str,
    notes: Sequence[object],
    translator: Translator,
    context: RiskContext,
) -> Page:
    """Build the report. `zones` pairs each zone with its statistics, and `traps` are the suggested trap locations."""
    sections = [
        Section(translator("How to read this map"), paragraphs=_describe_map(risk, context, translator)),
        _build_zones_section([row for _zone, row in zones], translator),
        _build_traps_section(traps, translator),
    ]
    alert = None
    if context.withheld_reason:
        alert = Alert(translator("This map is not published. Do not base decisions on it."), context.withheld_reason)
    return Page(
        f"{translator('Risk map')}: {species}" if species else translator("Risk map"),
        model,
        _format_statistics(risk, statistics, context, translator),
        sections,
        notes,
        _build_map_view(risk, area_mask, [zone for zone, _row in zones], traps, context, translator),
        alert,
        subtitles=[translator.format_date(risk.day)],
    )


def _get_fraction_titles(translator: Translator) -> dict[str, str]:
    return {
        "share_above_threshold": translator("Above the threshold"),
        "share_not_seen": translator("Not seen"),
        "share_unlike_training": translator("Unlike the training data"),
        "share_without_imagery": translator("Estimated without imagery"),
    }


def _format_statistics(
    risk: RiskMap, statistics: Mapping[str, float], context: RiskContext, translator: Translator
) -> dict[str, object]:
    values: dict[str, object] = {}
    if "mean_probability" in statistics:
        values[translator("Mean probability")] = translator.format_number(statistics["mean_probability"], 2)
    values[translator("Threshold")] = translator.format_number(context.threshold, 2)
    for field, title in _get_fraction_titles(translator).items():
        if field in statistics:
            values[title] = translator.format_percent(statistics[field])
    if risk.imagery_date:
        values[translator("Age of the imagery (days)")] = round(float(np.nanmedian(risk.age_days)))
    values[translator("Predictive skill")] = translator("Yes") if context.skill.is_above_chance else translator("No")
    return values


def _describe_map(risk: RiskMap, context: RiskContext, translator: Translator) -> list[str]:
    skill = context.skill
    threshold_text = translator.format_number(context.threshold, 2)
    paragraphs = [
        translator("Each cell is {size} m wide. Click one to see its values.", size=risk.grid.pixel_m),
        translator("From a probability of {threshold} up, the model predicts the vector.", threshold=threshold_text),
    ]
    if skill.is_above_chance:
        skill_text = translator("On held-out catches, the model did better than chance.")
    else:
        skill_text = translator("On held-out catches, the model was not shown to do better than chance.")
    if skill.roc_auc is not None:
        score = translator.format_number(skill.roc_auc, 2)
        skill_text += " " + translator("Its ROC AUC is {score}, where 0.5 is chance and 1 is perfect.", score=score)
        if skill.interval:
            lower, upper = (translator.format_number(bound, 2) for bound in skill.interval)
            skill_text += " " + translator("The 95% interval is {lower} to {upper}.", lower=lower, upper=upper)
    paragraphs.append(skill_text)
    if risk.imagery_date:
        paragraphs.append(
            translator(
                "The newest image is of {date}. A cell's newest image is {median} days old at the median, and {max} at most.",  # noqa: E501
                date=translator.format_date(risk.imagery_date),
                median=round(float(np.nanmedian(risk.age_days))),
                max=round(float(np.nanmax(risk.age_days))),
            )
        )
    return paragraphs


def _build_zones_section(zone_rows: Sequence[Row], translator: Translator) -> Section:
    fraction_titles = _get_fraction_titles(translator)
    rows = [
        {**row, "key": get_zone_key(index)}
        | {field: translator.format_percent(row.get(field)) for field in fraction_titles}
        for index, row in enumerate(zone_rows)
    ]
    columns = [
        Column("rank", translator("Rank"), "number"),
        Column("zone", translator("Zone")),
        Column("mean_probability", translator("Mean probability"), "number", digits=2),
        Column("change", translator("Change"), "number", digits=2),
        *(
            Column(field, title, "number", "" if field == "share_not_seen" else "minor")
            for field, title in fraction_titles.items()
        ),
        Column("km2", "km²", "number", "minor", digits=2 if any(row["km2"] < 10 for row in zone_rows) else 0),
    ]
    hint = translator(
        "The probability that the vector is present. Means leave out land that is not seen or unlike the training data."
    )
    rows.sort(key=lambda row: row["rank"] or np.inf)
    return Section(translator("Zones"), select_filled_columns(columns, rows), rows, hint=hint)


def _build_traps_section(traps: Sequence[Row], translator: Translator) -> Section:
    rows = [{**row, "key": _get_trap_key(row), "position": f"{row['latitude']}, {row['longitude']}"} for row in traps]
    columns = [
        Column("rank", translator("Rank"), "id"),
        Column("position", translator("Position"), "position"),
        Column("probability", translator("Probability"), "number", digits=2),
        Column("spread", translator("Standard deviation"), "number", "minor", digits=2),
        Column("km_to_nearest_trap", translator("Nearest trap (km)"), "number", "minor", digits=1),
    ]
    if any(row.get("spread") is not None for row in rows):
        hint = translator("Likely and uncertain ground that is far from every other trap.")
    else:
        hint = translator("Likely ground that is far from every other trap.")
    return Section(translator("Suggested traps"), select_filled_columns(columns, rows), rows, hint=hint)


def _get_trap_key(trap: Row) -> str:
    return f"trap{trap['rank']}"


def _build_map_view(
    risk: RiskMap,
    area_mask: BoolArray,
    zones: Sequence[Zone],
    traps: Sequence[Row],
    context: RiskContext,
    translator: Translator,
) -> MapView:
    projection = LocalMercator.from_center(*risk.grid.get_center().coords[0])
    layer, cell_fields = build_risk_layer(risk, area_mask, context.threshold, projection, translator)
    existing_positions = np.unique(projection(np.column_stack(context.existing_traps)).round(), axis=0)
    offsets = existing_positions - (layer.x, layer.y)
    is_on_map = ((offsets >= 0) & (offsets <= (layer.width, layer.height))).all(axis=1)
    markers = [Marker("", x, y, _EXISTING_TRAP_COLOR) for x, y in existing_positions[is_on_map].tolist()]
    lon_lat = np.array([(trap["longitude"], trap["latitude"]) for trap in traps]).reshape(-1, 2)
    markers += [
        Marker(_get_trap_key(trap), x, y, _SUGGESTED_TRAP_COLOR, label=str(trap["rank"]))
        for trap, (x, y) in zip(traps, projection(lon_lat).round().tolist(), strict=True)
    ]
    legend = [
        LegendEntry(translator("Probability"), "ramp", ",".join(risk_plots.RISK_COLORS)),
        LegendEntry(translator("Not seen"), "area", risk_plots.NO_DATA_COLOR),
        LegendEntry(translator("Unlike the training data"), "area", risk_plots.OUT_OF_DISTRIBUTION_COLOR),
    ]
    if zones:
        legend.append(LegendEntry(translator("Zones"), "zone"))
    if is_on_map.any():
        legend.append(LegendEntry(translator("Existing traps"), "dot", _EXISTING_TRAP_COLOR))
    if traps:
        legend.append(LegendEntry(translator("Suggested traps"), "dot", _SUGGESTED_TRAP_COLOR))
    shapes, zone_names = outline_zones(zones, projection)
    return MapView(projection, [layer], shapes, markers, legend, zone_names, cell_fields)
