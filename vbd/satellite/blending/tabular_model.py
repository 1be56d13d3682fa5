"""The `covariates` and `recent_catches` components: their features, their fitting and their stored arrays."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self, get_args

import numpy as np
from safetensors.numpy import load, save

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.io.npz import ArrayDict, add_prefix, pack_blobs, select_by_prefix, unpack_blobs
from vbd.satellite.bands import Component
from vbd.satellite.blending.recent_catches import IS_INCREASING, NO_PARTITION, Nodes, compute_recent_features
from vbd.satellite.blending.trees import TreeEnsemble, assign_partitions
from vbd.satellite.covariates.inputs import TabularInputs
from vbd.satellite.covariates.schema import TabularSchema
from vbd.satellite.modeling.blend import MEMBER_COUNT, ComponentScores
from vbd.satellite.modeling.model_card import TABULAR_PREFIX
from vbd.satellite.traps.catches import Catches

DAYS_PER_YEAR = 365.2425
_POSITION_DECIMALS = 2
"""The trees' thresholds are sent to MLflow, so they must not resolve a farm."""
_MAX_CLIMATE_DIMENSIONS = 3


@dataclass(frozen=True)
class LabeledInputs:
    """The inputs of catches with their outcomes. `count` is NaN where it is unknown."""

    inputs: TabularInputs
    is_present: BoolArray
    count: FloatArray

    @classmethod
    def from_catches(cls, catches: Catches, inputs: TabularInputs) -> Self:
        return cls(
            inputs, catches.is_present, np.full(len(catches), np.nan) if catches.count is None else catches.count
        )

    def to_arrays(self) -> ArrayDict:
        """Return the arrays that a job stages for its workers."""
        return add_prefix("inputs/", self.inputs.get_columns()) | {"present": self.is_present, "count": self.count}

    @classmethod
    def from_arrays(cls, arrays: ArrayDict) -> Self:
        return cls(TabularInputs(**select_by_prefix("inputs/", arrays)), arrays["present"], arrays["count"])

    def __getitem__(self, indices: IntArray) -> "LabeledInputs":
        return LabeledInputs(self.inputs[indices], self.is_present[indices], self.count[indices])

    def stack_outcomes(self) -> FloatArray:
        """Return each catch's presence and log abundance. An unknown count is taken as its presence."""
        count = np.where(np.isnan(self.count), self.is_present, self.count)
        return np.column_stack([self.is_present, np.log1p(count / self.inputs.effort)])


@dataclass(frozen=True)
class TabularModel:
    """Each component's trees for presence and for the log rate of positive catches.

    `climate_projection`, of shape (covariate features, 1 + dimensions), has the mean of the numeric covariates,
    followed by their principal axes.
    """

    presence: Mapping[Component, TreeEnsemble]
    abundance: Mapping[Component, TreeEnsemble]
    climate_projection: FloatArray

    @classmethod
    def fit(
        cls,
        schema: TabularSchema,
        catches: LabeledInputs,
        groups: IntArray,
        components: Collection[Component],
        seed: int,
        thread_count: int = 1,
    ) -> Self:
        """Fit `components`. Catches with the same value of `groups` are left out of a member together."""
        inputs = catches.inputs
        if len(np.unique(groups)) < MEMBER_COUNT:
            groups = np.unique(inputs.lon + 1j * inputs.lat, return_inverse=True)[1]
        partition = assign_partitions(groups, seed)
        projection = _fit_climate_projection(schema, inputs.covariates)

        def fit_component(name: Component) -> tuple[TreeEnsemble, TreeEnsemble]:
            rows = np.arange(len(inputs))
            if name == "covariates":
                features = build_covariate_features(inputs)
                is_increasing = [False] * features.shape[1]
            else:
                # Each catch appears twice: as at a trap with its own history, and as at a cell far from any trap.
                rows = np.tile(rows, 2)
                ignored = np.concatenate([np.full(len(inputs), NO_PARTITION), partition])
                features = _build_recent_features(inputs[rows], ignored, catches, partition, projection)
                is_increasing = IS_INCREASING + [False] * (features.shape[1] - len(IS_INCREASING))
            labels = catches.is_present[rows]
            is_counted = labels & np.isfinite(catches.count[rows])
            counted = rows[is_counted]
            log_rate = np.log(catches.count[counted] / inputs.effort[counted])
            return (
                TreeEnsemble.fit("binary", features, labels * 1.0, partition[rows], is_increasing, seed),
                TreeEnsemble.fit("regression", features[is_counted], log_rate, partition[counted], is_increasing, seed),
            )

        # Each fit has one thread, so that the stored trees do not depend on the machine.
        with ThreadPoolExecutor(thread_count) as executor:
            presence, abundance = zip(*executor.map(fit_component, components), strict=True)
        return cls(
            dict(zip(components, presence, strict=True)), dict(zip(components, abundance, strict=True)), projection
        )

    def score_inputs(self, inputs: TabularInputs, history: LabeledInputs | None) -> ComponentScores:
        """Score `inputs`. `recent_catches` uses the earlier catches of `history`, and is omitted without it."""
        features: dict[Component, FloatArray] = {}
        if "covariates" in self.presence:
            features["covariates"] = build_covariate_features(inputs)
        if "recent_catches" in self.presence and history:
            ignored, partition = (np.full(len(table), NO_PARTITION) for table in (inputs, history.inputs))
            features["recent_catches"] = _build_recent_features(
                inputs, ignored, history, partition, self.climate_projection
            )
        return ComponentScores(
            {name: self.presence[name].predict_members(values) for name, values in features.items()},
            {name: self.abundance[name].predict_members(values).mean(axis=1) for name, values in features.items()},
        )

    def to_arrays(self) -> ArrayDict:
        arrays: ArrayDict = {"climate_projection": np.ascontiguousarray(self.climate_projection)}
        for target, ensembles in (("presence", self.presence), ("abundance", self.abundance)):
            for name, ensemble in ensembles.items():
                arrays |= add_prefix(f"{target}/{name}/", pack_blobs([text.encode() for text in ensemble.model_texts]))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: ArrayDict) -> Self:
        def read_ensembles(target: str) -> dict[Component, TreeEnsemble]:
            packed = {name: select_by_prefix(f"{target}/{name}/", arrays) for name in get_args(Component)}
            return {
                name: TreeEnsemble(tuple(blob.decode() for blob in unpack_blobs(blobs)))
                for name, blobs in packed.items()
                if blobs
            }

        return cls(read_ensembles("presence"), read_ensembles("abundance"), arrays["climate_projection"])

    def append_to_weights(self, network_weights: bytes | None) -> bytes:
        """Return one safetensors file with the network's tensors, if any, and this model's arrays."""
        network_tensors = load(network_weights) if network_weights else {}
        return save(network_tensors | add_prefix(TABULAR_PREFIX, self.to_arrays()))

    @classmethod
    def from_weights(cls, weights: bytes) -> Self:
        return cls.from_arrays(select_by_prefix(TABULAR_PREFIX, load(weights)))


def build_covariate_features(inputs: TabularInputs) -> FloatArray:
    positions = np.round([inputs.lon, inputs.lat], _POSITION_DECIMALS).T
    return np.hstack([positions, _build_shared_features(inputs), inputs.covariates], dtype=np.float32)


def _build_shared_features(inputs: TabularInputs) -> FloatArray:
    """Return the season, the effort and the trap type, which both components use."""
    angle = 2 * np.pi * (inputs.day_ordinal / DAYS_PER_YEAR % 1)
    return np.column_stack([angle, np.sin(angle), np.cos(angle), inputs.effort, inputs.trap_type])


def _build_recent_features(
    inputs: TabularInputs, ignored: IntArray, history: LabeledInputs, partition: IntArray, projection: FloatArray
) -> FloatArray:
    def build_nodes(table: TabularInputs, partitions: IntArray) -> Nodes:
        climate = np.nan_to_num(table.covariates - projection[:, 0]) @ projection[:, 1:]
        return Nodes(table.lon, table.lat, table.day_ordinal, climate, partitions)

    features = compute_recent_features(
        build_nodes(inputs, ignored), build_nodes(history.inputs, partition), history.stack_outcomes()
    )
    return np.hstack([features, _build_shared_features(inputs)], dtype=np.float32)


def _fit_climate_projection(schema: TabularSchema, covariates: FloatArray) -> FloatArray:
    """Fit a PCA to the standardized first feature of each numeric covariate, which is its most recent window."""
    slices = zip(schema.covariates, schema.list_feature_slices(), strict=True)
    columns = [features.start for covariate, features in slices if not covariate.categories]
    projection = np.zeros((covariates.shape[1], 1 + min(len(columns), _MAX_CLIMATE_DIMENSIONS)))
    if columns:
        values = np.ma.masked_invalid(covariates[:, columns].astype(float))
        mean = values.mean(axis=0).filled(0)
        std = values.std(axis=0).filled(0)
        scale = np.divide(1, std, out=np.zeros(len(std)), where=std > 0)
        standardized = ((values - mean) * scale).filled(0)
        axes = np.linalg.eigh(standardized.T @ standardized)[1][:, ::-1][:, :_MAX_CLIMATE_DIMENSIONS]
        projection[columns] = np.column_stack([mean, axes * scale[:, None]])
    return projection
