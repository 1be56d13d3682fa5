"""The cache of per-cell features that lets a scan read only new passes."""

import json
from dataclasses import dataclass

from upath import UPath

from vbd.errors import InvalidFileError, check_format_version, check_keys
from vbd.io.files import read_file_bytes, write_json
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import ArrayDict, read_arrays, write_arrays
from vbd.ml.precision import Precision
from vbd.satellite.data.views import get_slot_index
from vbd.satellite.mapping.block_plan import BlockPlan
from vbd.satellite.mapping.features import CellFeatures
from vbd.satellite.modeling.model_card import SatelliteCard
from vbd.satellite.patch_spec import SLOT_COUNT

SCORING_VERSION = 1
"""Part of the key of every stored score. Increment it when the same weights and pixels give a different score."""
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class FeatureStore:
    """A directory with a file per block and view, named by a hash of the network, the cells and the products."""

    directory: UPath
    network_key: str

    @classmethod
    def from_model(
        cls, output_directory: UPath, card: SatelliteCard, weights: bytes, precision: Precision
    ) -> "FeatureStore":
        """Open the store in `output_directory`. Raise `InputError` if its format is newer or damaged."""
        network_key = compute_cache_key(SCORING_VERSION, weights, card.config.to_dict(), precision)
        store = cls(output_directory / "features", network_key)
        if store._metadata_path.is_file():
            try:
                document = json.loads(read_file_bytes(store._metadata_path))
                check_format_version(store.directory, "feature", document["format_version"], _FORMAT_VERSION)
            except (ValueError, LookupError, TypeError, RecursionError) as error:
                reason = f"is damaged; delete {store.directory}, and the next scan computes the features again"
                raise InvalidFileError(store._metadata_path, reason) from error
            check_keys(store._metadata_path, document, ["format_version"])
        return store

    @property
    def _metadata_path(self) -> UPath:
        return self.directory / "format.json"

    def write_format_version(self) -> None:
        """Record the format version, so that an older vbd does not prune files that it cannot read."""
        write_json(self._metadata_path, {"format_version": _FORMAT_VERSION})

    def list_files(self, plan: BlockPlan) -> list[UPath]:
        """Return the path for each view of `plan`, whether or not it exists."""
        return [
            self.directory / f"{compute_cache_key(self.network_key, plan.block.cell_mask, view.key)}.npz"
            for view in plan.views
        ]

    def get_retained_files(self, plan: BlockPlan) -> list[UPath]:
        """Return the paths that the next scan may need: those of the last date, and of the five newest slots."""
        slot_indices = [get_slot_index(view.days[-1]) for view in plan.views]
        first_slot_index = max(slot_indices, default=0) - SLOT_COUNT + 1
        return [
            path
            for view_index, path in enumerate(self.list_files(plan))
            if view_index in plan.view_indices[-1] or slot_indices[view_index] >= first_slot_index
        ]


def write_features(path: UPath, features: CellFeatures) -> None:
    arrays: ArrayDict = {
        "vector": features.embedding,
        "seen": features.valid_fraction,
        "place_seen": features.center_is_valid,
        "reflectance": features.mean_reflectance,
        "day": features.newest_day_ordinal,
    }
    write_arrays(path, arrays)


def read_features(path: UPath) -> CellFeatures:
    arrays = read_arrays(path)
    check_keys(path, arrays, ("vector", "seen", "place_seen", "reflectance", "day"))
    return CellFeatures(
        embedding=arrays["vector"],
        valid_fraction=arrays["seen"],
        center_is_valid=arrays["place_seen"],
        mean_reflectance=arrays["reflectance"],
        newest_day_ordinal=arrays["day"],
    )
