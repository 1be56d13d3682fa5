"""A reference to a stored model, from which a worker loads the weights."""

from dataclasses import dataclass

from upath import UPath

from vbd.drone.detection.model_card import DroneCard, merge_weights
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import read_npz_weights
from vbd.ml.precision import Precision


@dataclass(frozen=True)
class ModelReference:
    """A model card with the paths of its weights.

    `files` maps each network's prefix to an NPZ file with an array `weights`. The file name identifies the contents, so
    `cache_key` reads no file.
    """

    card: DroneCard
    files: dict[str, UPath]
    precision: Precision

    @property
    def cache_key(self) -> str:
        return compute_cache_key(
            {prefix: file.stem for prefix, file in self.files.items()}, self.card.detection_settings, self.precision
        )

    def read_weights(self) -> bytes:
        return merge_weights({prefix: read_npz_weights(file) for prefix, file in self.files.items()})
