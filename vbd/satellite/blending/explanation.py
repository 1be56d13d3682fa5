"""Permutation importance and response curves (partial dependence) of a blended model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

import numpy as np
from scipy.special import expit

from vbd.arrays import FloatArray, IntArray
from vbd.satellite.blending.tabular_model import TabularModel, build_covariate_features
from vbd.satellite.covariates.inputs import TabularInputs
from vbd.satellite.covariates.schema import TabularSchema
from vbd.satellite.modeling.blend import Blend, ComponentScores

SEASON = "day_of_year"
_SAMPLE_SIZE = 200
_CURVE_POINT_COUNT = 15


@dataclass(frozen=True)
class Importance:
    """The mean absolute change of a logit when one input is shuffled among the catches.

    For a component it is the blend's logit. For the other kinds it is that of the component that reads the input.
    """

    kind: Literal["component", "covariate", "lag", "band"]
    name: str
    importance: float


@dataclass(frozen=True)
class ResponseCurve:
    """The mean probability from the `covariates` component when one input is set to each of `values`."""

    name: str
    values: list[float]
    probabilities: list[float]


def measure_component_importance(blend: Blend, scores: ComponentScores, seed: int) -> list[Importance]:
    logits = blend.compute_logits(scores)
    order = np.random.default_rng(seed).permutation(len(logits))
    importances = []
    for name in blend.weights:
        shuffled = ComponentScores({**scores.logits, name: scores.logits[name][order]})
        importances.append(Importance("component", name, float(abs(blend.compute_logits(shuffled) - logits).mean())))
    return importances


class CovariateExplainer:
    """Explains the `covariates` component on a random sample of its training inputs."""

    def __init__(self, model: TabularModel, schema: TabularSchema, inputs: TabularInputs, seed: int) -> None:
        generator = np.random.default_rng(seed)
        self._ensemble = model.presence["covariates"]
        self._schema = schema
        self._sample = inputs[generator.permutation(len(inputs))[:_SAMPLE_SIZE]]
        self._shuffled = self._sample[generator.permutation(len(self._sample))]

    def measure_importance(self) -> list[Importance]:
        logits = self._compute_logits(self._sample)
        return [
            Importance(kind, name, float(abs(self._compute_logits(inputs) - logits).mean()))
            for kind, name, inputs in self._iter_shuffled_inputs()
        ]

    def compute_response_curves(self) -> list[ResponseCurve]:
        """Return a curve for the season and for each numeric covariate, whose lag windows all get the same value."""
        sample = self._sample
        days = np.array([date.fromordinal(day).timetuple().tm_yday for day in sample.day_ordinal.tolist()])
        grid = _select_grid(days).round()
        year_starts = sample.day_ordinal - days
        variants = {SEASON: (grid, [replace(sample, day_ordinal=year_starts + int(day)) for day in grid])}
        for covariate, columns in zip(self._schema.covariates, self._schema.list_feature_slices(), strict=True):
            if not covariate.categories:
                grid = _select_grid(sample.covariates[:, columns])
                variants[covariate.name] = grid, [self._replace_columns(columns, value) for value in grid]
        return [
            ResponseCurve(name, grid.tolist(), [float(expit(self._compute_logits(row)).mean()) for row in inputs])
            for name, (grid, inputs) in variants.items()
        ]

    def _iter_shuffled_inputs(self) -> Iterator[tuple[Literal["covariate", "lag"], str, TabularInputs]]:
        sample = self._sample
        shuffled = self._shuffled
        yield "covariate", "position", replace(sample, lon=shuffled.lon, lat=shuffled.lat)
        yield "covariate", SEASON, replace(sample, day_ordinal=shuffled.day_ordinal)
        if self._schema.median_effort:
            yield "covariate", "effort", replace(sample, effort=shuffled.effort)
        if self._schema.trap_types:
            yield "covariate", "trap_type", replace(sample, trap_type=shuffled.trap_type)
        for covariate, columns in zip(self._schema.covariates, self._schema.list_feature_slices(), strict=True):
            yield "covariate", covariate.name, self._replace_columns(columns, shuffled.covariates[:, columns])
            for column, (first_lag, last_lag) in enumerate(covariate.lag_windows, columns.start):
                name = f"{covariate.name} {first_lag}-{last_lag} d"
                yield "lag", name, self._replace_columns(column, shuffled.covariates[:, column])

    def _replace_columns(self, columns: slice | int, values: FloatArray | float) -> TabularInputs:
        covariates = self._sample.covariates.copy()
        covariates[:, columns] = values
        return replace(self._sample, covariates=covariates)

    def _compute_logits(self, inputs: TabularInputs) -> FloatArray:
        return np.asarray(self._ensemble.predict_members(build_covariate_features(inputs)).mean(axis=1))


def _select_grid(values: FloatArray | IntArray) -> FloatArray:
    """Return distinct quantiles of the finite `values`."""
    finite_values = values[np.isfinite(values)].astype(float)
    if not len(finite_values):
        return finite_values
    return np.unique(np.quantile(finite_values, np.linspace(0.01, 0.99, _CURVE_POINT_COUNT), method="nearest"))
