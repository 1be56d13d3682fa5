"""The tabular inputs of positions and dates, read from the user's columns and rasters."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from vbd.arrays import ArrayTable, BoolArray, FloatArray, IntArray
from vbd.errors import InputError, InvalidFileError
from vbd.geo.raster_series import RasterSeries
from vbd.satellite.covariates.columns import (
    describe_column,
    encode_categories,
    encode_column,
    find_column,
    list_categories,
)
from vbd.satellite.covariates.lagged_means import compute_lagged_means, require_current_layers
from vbd.satellite.covariates.schema import LAG_WINDOWS_DAYS, Covariate, TabularSchema
from vbd.satellite.traps.attributes import MAX_CATEGORY_COUNT, Attributes, Locations
from vbd.satellite.traps.catches import Catches
from vbd.satellite.traps.column_detection import describe_header
from vbd.satellite.traps.value_parsing import parse_effort
from vbd.satellite.utm_grid import snap_to_cells

_PREVIOUS_DAY_WINDOW = ((1, 1),)
"""Reads a raster for a covariate that has one value per row."""


@dataclass(frozen=True)
class TabularInputs(ArrayTable):
    """A row per position and date. The position is the center of its cell, so a point and its map cell are equal.

    `trap_type` is one-hot, and `covariates` has the features of every covariate, with NaN for a missing value.
    """

    lon: FloatArray
    lat: FloatArray
    day_ordinal: IntArray
    effort: FloatArray
    trap_type: FloatArray
    covariates: FloatArray


class CovariateSources:
    """The values of `--covariate`: each `NAME` is a table column, and each `NAME=PATH` a raster."""

    def __init__(self, options: Sequence[str]) -> None:
        """Open the rasters. Raises `InputError` for a malformed or repeated option."""
        self.names: list[str] = []
        self.rasters: dict[str, RasterSeries] = {}
        for option in options:
            name, separator, source = (part.strip() for part in option.partition("="))
            if not name or (separator and not source):
                raise InputError(f"--covariate is {option!r}; expected NAME for a column, or NAME=PATH for a raster")
            if name in self.names:
                raise InputError(f"--covariate names {name} twice; give it once")
            self.names.append(name)
            if source:
                self.rasters[name] = RasterSeries(source, name)

    def find_newest_date(self) -> date | None:
        """Return the day after the last layer of the dated raster that ends first, or None if there is none."""
        ends = [raster.end_ordinals[-1] for raster in self.rasters.values() if raster.end_ordinals is not None]
        return date.fromordinal(min(ends) + 1) if ends else None

    def check_schema(self, schema: TabularSchema, attributes: Attributes, day_ordinals: IntArray) -> None:
        """Raise `InputError` unless each covariate of `schema` has a source that is current on `day_ordinals`."""
        expected_names = [covariate.name for covariate in schema.covariates]
        if unknown_names := [name for name in self.rasters if name not in expected_names]:
            listing = ", ".join(expected_names) or "none"
            raise InputError(f"the model has no covariate {unknown_names[0]}; its covariates are: {listing}")
        for covariate in schema.covariates:
            name = covariate.name
            raster = self.rasters.get(name)
            if raster is None:
                if covariate.lag_windows or find_column(attributes, name) is None:
                    remedy = _describe_source(covariate)
                    raise InputError(f"the model needs the covariate {name}, which is missing; give {remedy}")
            elif covariate.categories or (covariate.lag_windows and raster.end_ordinals is None):
                raise InvalidFileError(
                    raster.path, f"cannot supply the covariate {name}; give {_describe_source(covariate)}"
                )
            else:
                require_current_layers(raster, name, day_ordinals, _get_step_days(covariate, raster))

    def read_inputs(
        self, schema: TabularSchema, cell_m: int, locations: Locations, raster_mask: BoolArray | None = None
    ) -> TabularInputs:
        """Return the inputs of `locations`. A raster takes precedence over a column of the same name.

        With `raster_mask`, rasters are read only for the rows that it marks.
        """
        attributes = locations.attributes
        day_ordinals = locations.day_ordinal
        lon, lat = snap_to_cells(locations.lon, locations.lat, cell_m)
        rows = np.arange(len(lon)) if raster_mask is None else np.flatnonzero(raster_mask)
        features: list[FloatArray] = [np.empty((len(lon), 0))]
        for covariate in schema.covariates:
            if raster := self.rasters.get(covariate.name):
                windows = covariate.lag_windows or _PREVIOUS_DAY_WINDOW
                step_days = _get_step_days(covariate, raster)
                means = np.full((len(lon), len(windows)), np.nan, np.float32)
                means[rows] = compute_lagged_means(raster, lon[rows], lat[rows], day_ordinals[rows], windows, step_days)
                features.append(means)
            else:
                column = find_column(attributes, covariate.name)
                assert column is not None
                features.append(encode_column(column, covariate))
        trap_type = np.repeat(np.eye(1, len(schema.trap_types)), len(lon), axis=0)
        if "trap_type" in attributes.by_role:
            encoded = encode_categories(attributes.by_role["trap_type"], schema.trap_types)
            trap_type = np.where(np.isnan(encoded), trap_type, encoded)
        effort = np.full(len(lon), schema.median_effort or 1.0)
        if schema.median_effort and "effort" in attributes.by_role:
            effort = np.nan_to_num(_parse_efforts(attributes), nan=schema.median_effort)
        return TabularInputs(lon, lat, day_ordinals, effort, trap_type, np.hstack(features).astype(np.float32))


def read_training_inputs(
    sources: CovariateSources, cell_m: int, catches: Catches
) -> tuple[TabularSchema, TabularInputs]:
    """Derive the schema from `catches`, and read their inputs. Raises `InputError` if a covariate has no value."""
    attributes = catches.attributes
    role_columns = [attributes.by_role[role] for role in ("effort", "trap_type") if role in attributes.by_role]
    covariates = []
    for name in sources.names:
        column = find_column(attributes, name)
        if raster := sources.rasters.get(name):
            windows = () if raster.end_ordinals is None else LAG_WINDOWS_DAYS
            covariates.append(Covariate(name=name, is_raster=True, lag_windows=windows, step_days=raster.step_days))
        elif column is None:
            raise InputError(
                f"--covariate {name} is not a column of the dataset; give a raster as {name}=PATH, or extract a table "
                f"that has it as numbers or as at most {MAX_CATEGORY_COUNT} categories; "
                f"{describe_header(list(attributes.by_name))}"
            )
        elif not any(np.array_equal(column, role_column) for role_column in role_columns):  # Those are always inputs.
            covariates.append(describe_column(name, column))
    efforts = _parse_efforts(attributes)
    schema = TabularSchema(
        covariates=tuple(covariates),
        trap_types=list_categories(attributes.by_role.get("trap_type", np.empty(0, object)))[:MAX_CATEGORY_COUNT],
        median_effort=float(np.nanmedian(efforts)) if np.isfinite(efforts).any() else None,
    )
    inputs = sources.read_inputs(schema, cell_m, catches.locations)
    fitted = tuple(
        _record_training_values(covariate, inputs.covariates[:, columns])
        for covariate, columns in zip(covariates, schema.list_feature_slices(), strict=True)
    )
    return schema.model_copy(update={"covariates": fitted}), inputs


def find_missing_covariates(schema: TabularSchema, inputs: TabularInputs) -> dict[str, BoolArray]:
    """Return, by covariate, the rows that lack a feature that training always had, or every feature of a raster."""
    masks = {}
    for covariate, columns in zip(schema.covariates, schema.list_feature_slices(), strict=True):
        is_missing = np.isnan(inputs.covariates[:, columns])
        is_unexpected = (is_missing & ~np.array(covariate.allows_missing)).any(axis=1)
        masks[covariate.name] = np.asarray(is_unexpected | (is_missing.all(axis=1) & covariate.is_raster))
    return masks


def _record_training_values(covariate: Covariate, values: FloatArray) -> Covariate:
    if np.isnan(values).all():
        hint = "; its raster must cover the traps, with layers dated before the catches" if covariate.is_raster else ""
        raise InputError(f"the covariate {covariate.name} has no value for any catch{hint}")
    statistics = {
        "allows_missing": tuple(bool(np.isnan(feature).any()) for feature in values.T),
        "value_range": (float(np.nanmin(values)), float(np.nanmax(values))),
    }
    return covariate.model_copy(update=statistics)


def _parse_efforts(attributes: Attributes) -> FloatArray:
    return np.array([parse_effort(cell) for cell in attributes.by_role.get("effort", ())], float)


def _get_step_days(covariate: Covariate, raster: RasterSeries) -> int:
    return covariate.step_days if covariate.lag_windows else raster.step_days


def _describe_source(covariate: Covariate) -> str:
    if covariate.categories:
        return "a table with that column; a map cannot use a text covariate"
    if covariate.lag_windows:
        return f"dated rasters as --covariate {covariate.name}=PATH"
    return f"a raster as --covariate {covariate.name}=PATH, or a table with that column"
