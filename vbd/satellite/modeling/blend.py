"""The blend of a model's components: a calibrated, weighted mean of their logits."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field
from scipy.special import expit, logit

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.io.schema import StoredModel
from vbd.satellite.bands import Component
from vbd.satellite.covariates.schema import TabularSchema
from vbd.satellite.modeling.count_model import CountModel, CountPrediction
from vbd.satellite.modeling.platt_scaling import PlattScaling
from vbd.satellite.modeling.skill import Skill

MEMBER_COUNT = 5
"""The number of refits on subsets of the sites. Their mean is a component's logit, and their variation its spread."""
_MAX_IMAGERY_LOGIT = 10
"""A map's workers return float32 probabilities, from which a larger logit cannot be recovered."""


@dataclass(frozen=True)
class ComponentScores:
    """By component: `logits` of shape (rows, members), and `log_rates`, the log count per effort given presence."""

    logits: Mapping[Component, FloatArray]
    log_rates: Mapping[Component, FloatArray] = field(default_factory=dict)

    def __getitem__(self, indices: IntArray | BoolArray) -> "ComponentScores":
        return ComponentScores(
            {name: values[indices] for name, values in self.logits.items()},
            {name: values[indices] for name, values in self.log_rates.items()},
        )

    def add_imagery(self, probability: FloatArray) -> "ComponentScores":
        """Return these scores with the network's uncalibrated `probability`, which is the same for every member."""
        logits = logit(probability.astype(float)).clip(-_MAX_IMAGERY_LOGIT, _MAX_IMAGERY_LOGIT)
        members = np.broadcast_to(logits[:, None], (len(logits), MEMBER_COUNT))
        return ComponentScores({"imagery": members, **self.logits}, self.log_rates)

    def stack_logits(self, components: Collection[Component]) -> FloatArray:
        """Return the members' mean logits, of shape (rows, components)."""
        return np.column_stack([self.logits[name].mean(axis=1) for name in components])


class Blend(StoredModel):
    """The model for one set of available components, which are the keys of `weights`.

    Attributes:
        weights: Not negative, with a sum of 1.
        replicates: For each member, a coefficient per weighted component and an intercept, fitted on resampled sites.
        roc_auc, interval: The held-out skill of this blend.
    """

    weights: dict[Component, float]
    calibration: PlattScaling
    replicates: list[list[float]] = Field(default_factory=list)
    counts: CountModel | None = None
    roc_auc: float | None = None
    interval: tuple[float, float] | None = None

    @property
    def skill(self) -> Skill:
        return Skill(self.roc_auc, self.interval)

    @property
    def weighted_components(self) -> list[Component]:
        return [name for name, weight in self.weights.items() if weight > 0]

    def compute_logits(self, scores: ComponentScores) -> FloatArray:
        """Return the calibrated log odds of presence."""
        components = self.weighted_components
        mean_logits = scores.stack_logits(components) @ [self.weights[name] for name in components]
        return np.asarray(self.calibration.slope * mean_logits + self.calibration.intercept)

    def predict_probability(self, scores: ComponentScores) -> FloatArray:
        return np.asarray(expit(self.compute_logits(scores)))

    def compute_spread(self, scores: ComponentScores) -> FloatArray:
        """Return the standard deviation of the probability over the members, each with its own replicate."""
        replicates = np.array(self.replicates)
        logits = sum(scores.logits[name] * replicates[:, index] for index, name in enumerate(self.weighted_components))
        return np.asarray(expit(logits + replicates[:, -1]).std(axis=1, ddof=1))

    def stack_count_predictors(self, scores: ComponentScores) -> FloatArray:
        """Return the predictors of `counts`. The covariates may inform counts even if they have no weight."""
        names = [
            name for name, weight in self.weights.items() if name == "covariates" or (weight and name != "imagery")
        ]
        return np.column_stack([self.compute_logits(scores), *(scores.log_rates[name] for name in names)])

    def predict_counts(self, scores: ComponentScores, effort: FloatArray) -> CountPrediction:
        assert self.counts
        predictors = self.stack_count_predictors(scores)
        return self.counts.predict_counts(expit(predictors[:, 0]), predictors, effort)


class BlendCard(StoredModel):
    """The part of a card that describes a blended model.

    `blends` starts with the blend of all components, and has another for each set that remains without imagery or
    recent catches. `bounds` encloses the training catches, in whole degrees: west, south, east and north.
    """

    inputs: TabularSchema
    blends: list[Blend]
    bounds: tuple[int, int, int, int]

    @property
    def uses_recent_catches(self) -> bool:
        return any("recent_catches" in blend.weighted_components for blend in self.blends)

    def select_blend(self, unavailable: Collection[Component]) -> Blend | None:
        """Return the blend of all components other than those in `unavailable`, or None if none remains."""
        available = self.blends[0].weights.keys() - set(unavailable)
        return next((blend for blend in self.blends if blend.weights.keys() == available), None)
