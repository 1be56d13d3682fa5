"""The folds and model variants of a satellite training."""

from dataclasses import dataclass, replace
from functools import cached_property

from vbd.arrays import IntArray
from vbd.io.hashing import compute_cache_key
from vbd.satellite.bands import HeadType, InputSet, get_input_bands
from vbd.satellite.data.dataset import Dataset, PatchStore
from vbd.satellite.evaluation.spatial_blocks import select_block_km
from vbd.satellite.evaluation.splits import Fold, assign_groups, assign_sites, split_into_folds
from vbd.satellite.modeling.config import ModelConfig
from vbd.satellite.patch_spec import MAX_READ_PIXEL_M, PatchSpec
from vbd.workflows.satellite.settings import ExtractSettings, LearningSettings


@dataclass(frozen=True)
class ModelVariant:
    """One combination of inputs, head and initial weights. `initial_weights` is in the safetensors format."""

    config: ModelConfig
    store: PatchStore
    weights_source: str
    initial_weights: bytes


class SatelliteTrainingPlan:
    """A dataset with its folds. Building the plan and its variants validates the inputs before Ray starts."""

    def __init__(self, dataset: Dataset, settings: LearningSettings) -> None:
        self.dataset = dataset
        self.settings = settings
        stored_spec = dataset.metadata.patch_spec
        self.patch_spec = _downsample_to_compact(stored_spec) if settings.recipe == "compact" else stored_spec
        catches = dataset.catches
        self.block_km = settings.block_km or select_block_km(
            catches.lon, catches.lat, stored_spec.window_m, settings.fold_count
        )
        self.folds: list[Fold] = split_into_folds(
            catches, stored_spec, settings.folds, settings.fold_count, self.block_km, settings.seed
        )

    @cached_property
    def site_index(self) -> IntArray:
        return assign_sites(self.dataset.catches, self.dataset.metadata.patch_spec)

    @cached_property
    def group_index(self) -> IntArray:
        """The block, region or site of each catch. The trees are validated on groups like those that the folds use."""
        if self.settings.folds in ("blocks", "region"):
            return assign_groups(self.dataset.catches, self.settings.folds, self.block_km)
        return self.site_index

    @property
    def metric_prefix(self) -> str:
        """The prefix of metric names in MLflow, which separates the metrics of folds that share farms."""
        return "leaky/" if self.settings.folds == "paper" else ""

    def get_tags(self) -> dict[str, str]:
        """Return the MLflow tags that identify the data and the split."""
        index_arrays = [indices for fold in self.folds for indices in (fold.training_indices, fold.held_out_indices)]
        return {"data": self.dataset.fingerprint, "folds": compute_cache_key(self.dataset.fingerprint, *index_arrays)}

    def build_variant(self, inputs: InputSet, head: HeadType, weights_source: str) -> ModelVariant:
        """Load a variant's initial weights. Raise `InputError` if they are invalid, or the dataset lacks a band."""
        # Local imports keep torch out of a training without imagery.
        from safetensors.torch import save

        from vbd.satellite.modeling.pretrained import load_initial_weights, resolve_weights_file

        patch_spec = replace(self.patch_spec, bands=get_input_bands(inputs, self.patch_spec.bands))
        config = ModelConfig(patch_spec, inputs, head)
        store = self.dataset.get_patch_store(patch_spec)
        if weights_source == "random":
            state_dict = {}
        else:
            state_dict = load_initial_weights(resolve_weights_file(weights_source), config)
        return ModelVariant(config, store, weights_source, save(state_dict))


def _downsample_to_compact(stored_spec: PatchSpec) -> PatchSpec:
    """Return the compact recipe's geometry if downsampling `stored_spec` gives it, and otherwise `stored_spec`."""
    compact_recipe = ExtractSettings.recipes["compact"]
    factor = compact_recipe["pixel_m"] // stored_spec.pixel_m
    if stored_spec.cell_px == factor * compact_recipe["cell_px"] and stored_spec.pixel_m >= MAX_READ_PIXEL_M:
        return stored_spec.downsample(factor)
    return stored_spec
