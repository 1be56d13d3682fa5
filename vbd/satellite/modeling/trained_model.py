"""A trained satellite model: its card, its weights and its URI."""

from dataclasses import dataclass
from functools import cached_property

from upath import UPath

from vbd.io.hashing import compute_cache_key
from vbd.ml.model_card import read_weights
from vbd.satellite.modeling.model_card import SatelliteCard


@dataclass(frozen=True)
class TrainedModel:
    """A model in memory. `uri` names this exact version, never an alias."""

    card: SatelliteCard
    weights: bytes
    uri: str

    @classmethod
    def from_directory(cls, directory: UPath, uri: str) -> "TrainedModel":
        return cls(SatelliteCard.read(directory), read_weights(directory), uri)

    @cached_property
    def key(self) -> str:
        """A hash that is equal for two models that give the same probabilities."""
        document = self.card.model_dump(mode="json")
        keys = document.keys() & {"design", "calibration", "familiar", "blend"}
        return compute_cache_key(self.weights, {key: document[key] for key in keys})
