"""Permutation importance of the network's bands."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from vbd.arrays import FloatArray, StrArray
from vbd.satellite.bands import DN_PER_REFLECTANCE
from vbd.satellite.data.dataset import ViewSeries
from vbd.satellite.data.patches import summarize_patch
from vbd.satellite.patch_spec import SLOT_COUNT, ReflectanceArray

if TYPE_CHECKING:
    from vbd.satellite.modeling.predictor import Predictor

_SAMPLE_SIZE = 32


def sample_patch_keys(series: ViewSeries, seed: int) -> StrArray:
    """Return the clearest view of each of a few random catches."""
    indices = np.random.default_rng(seed).permutation(len(series))[:_SAMPLE_SIZE]
    return np.asarray(series.patch_key[indices, series.valid_fraction[indices].argmax(axis=1)])


def measure_band_importance(
    predictor: "Predictor", read_patch: Callable[[str], ReflectanceArray], patch_keys: StrArray
) -> FloatArray:
    """Return, per band, the mean absolute change of the logit when a patch gets that band's mean from another."""
    patch_spec = predictor.config.patch_spec
    patches = [read_patch(key) for key in patch_keys]
    means_dn = DN_PER_REFLECTANCE * np.array([summarize_patch(patch, patch_spec)[1:] for patch in patches])
    shifts_dn = np.roll(means_dn, 1, axis=0) - means_dn
    slot_keys = np.full((len(patches), SLOT_COUNT), "", "U8")
    slot_keys[:, -1] = np.arange(len(patches))

    def iter_shifted_patches(band: int) -> Iterator[tuple[str, ReflectanceArray]]:
        for key, patch, shift_dn in zip(slot_keys[:, -1], patches, shifts_dn[:, band], strict=True):
            shifted = patch.copy()
            shifted[band] = (patch[band] + shift_dn).clip(1, np.iinfo(np.uint16).max) * (patch[0] > 0)
            yield key, shifted

    logits, _ = predictor.score_patches(slot_keys, zip(slot_keys[:, -1], patches, strict=True))
    shifted_logits = [
        predictor.score_patches(slot_keys, iter_shifted_patches(band))[0] for band in range(len(patch_spec.bands))
    ]
    return np.asarray(abs(np.array(shifted_logits) - logits).mean(axis=1))
