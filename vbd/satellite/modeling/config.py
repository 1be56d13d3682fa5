"""The inputs and architecture of a satellite model. This module does not import torch."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vbd.arrays import BoolArray, FloatArray
from vbd.satellite.bands import HeadType, InputSet
from vbd.satellite.patch_spec import PatchSpec

MIN_VALID_FRACTION = 0.1
"""A view with a lower fraction of valid pixels in its window counts as empty."""
_SUFFICIENT_VALID_FRACTION = 0.5


@dataclass(frozen=True)
class ModelConfig:
    """A model's patch geometry, inputs and temporal head. `patch_spec` has only the bands that `inputs` needs."""

    patch_spec: PatchSpec = field(metadata={"alias": "sampling"})
    inputs: InputSet
    head: HeadType

    def to_dict(self) -> dict[str, Any]:
        """Return the fields by stored key. The names of stored features and scores are hashes of the result."""
        return {"sampling": self.patch_spec.to_dict(), "inputs": self.inputs, "head": self.head}

    @property
    def channel_names(self) -> tuple[str, ...]:
        return ("NDVI", "NDWI") if self.inputs == "indices" else self.patch_spec.bands

    @property
    def stage_count(self) -> int:
        """The number of ResNet stages in use. The first has a stride of 4 pixels, and each later one doubles it."""
        return self.patch_spec.cell_px.bit_length() - 2

    def get_view_mask(self, valid_fraction: FloatArray) -> BoolArray:
        """Return which views the head uses. The argument and the result have the shape (positions, slots).

        The `single` head uses the newest view with at least half of its window valid, or else the clearest view.
        """
        is_usable = valid_fraction >= MIN_VALID_FRACTION
        if self.head != "single":
            return is_usable
        slot_count = valid_fraction.shape[1]
        best_slot = slot_count - 1 - np.minimum(valid_fraction, _SUFFICIENT_VALID_FRACTION)[:, ::-1].argmax(axis=1)
        return np.asarray(is_usable & (np.arange(slot_count) == best_slot[:, None]))
