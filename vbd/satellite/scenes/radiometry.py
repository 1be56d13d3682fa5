"""From a product's digital numbers (DN) to reflectance, with its offset applied exactly once.

Since baseline 04.00 every DN is 1000 too high. Some providers and most export tools subtract that again without
declaring it. Dark surfaces distinguish the two: with the offset included, almost no DN of any band is far below 1000.
"""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from vbd.errors import InvalidFileError
from vbd.satellite.bands import DN_PER_REFLECTANCE
from vbd.satellite.patch_spec import ReflectanceArray
from vbd.satellite.scenes.plausibility import ReflectanceSample, find_implausibility, find_negative_band
from vbd.satellite.scenes.product import OFFSET_DN, Asset, Product
from vbd.satellite.scenes.resampling import LayerArray, read_overview, read_sample

_SAMPLE_SIDE_PX = 344
"""The smallest overview of a whole tile."""
_MAX_FLOAT_REFLECTANCE = 10
_MAX_CLEAR_CIRRUS_DN = 300
"""The air absorbs B10, so under a clear sky it is nearly 0."""
_VEGETATION_NIR_RED_DN = 2000
"""Near infrared exceeds red by this much only over dense vegetation."""
_MAX_VEGETATION_RED_DN = 800
_READ_CONCURRENCY = 6


@dataclass(frozen=True)
class RadiometricScaling:
    """The conversion reflectance = (DN + `offset_dn`) / `dn_per_reflectance`."""

    offset_dn: int
    dn_per_reflectance: float

    def __call__(self, layer: LayerArray) -> ReflectanceArray:
        """Convert DN to reflectance × 10,000. Valid pixels are clipped to at least 1, since 0 means no data."""
        if layer.dtype == np.uint16 and self.dn_per_reflectance == DN_PER_REFLECTANCE and self.offset_dn <= 0:
            if not self.offset_dn:
                return layer
            shifted = np.maximum(layer, 1 - self.offset_dn)
            shifted -= -self.offset_dn
            return np.asarray(np.minimum(shifted, layer, out=shifted))
        values = (layer.astype(np.float32) + self.offset_dn) * (DN_PER_REFLECTANCE / self.dn_per_reflectance)
        return np.where(layer != 0, np.rint(values).clip(1, 65535), 0).astype(np.uint16)

    def convert_sample(self, layers: Mapping[str, LayerArray]) -> ReflectanceSample:
        """Return the unclipped reflectance of the valid pixels, for the plausibility check."""
        return {
            band: (layer[layer != 0].astype(np.float32) + self.offset_dn) / self.dn_per_reflectance
            for band, layer in layers.items()
        }


@lru_cache(4096)
def resolve_scaling(product: Product) -> RadiometricScaling:
    """Determine one scaling for the whole product, so that all its patches agree.

    Raises `InvalidFileError` if the offset is unknown or the resulting reflectance is implausible.
    """
    is_declared = product.offset_source != "doubtful"
    if is_declared:
        scaling = RadiometricScaling(product.offset_dn or 0, product.dn_per_reflectance)
        layers = _read_bands(product, read_sample)
        if _has_integers(layers) and not find_implausibility(scaling.convert_sample(layers), is_declared=True):
            return scaling
    layers = _read_bands(product, read_overview)
    scaling = _infer_scaling(product, layers)
    if problem := find_implausibility(scaling.convert_sample(layers), is_declared=is_declared):
        raise InvalidFileError(
            product.name,
            f"has implausible reflectance: with offset {scaling.offset_dn} and scale "
            f"{scaling.dn_per_reflectance:g}, {problem}; give --offset, or --scale with the DN of reflectance 1",
        )
    return scaling


def _read_bands(product: Product, read_asset: Callable[[Asset, int], LayerArray]) -> dict[str, LayerArray]:
    """Read the bands that have valid pixels. Of a partly downloaded product, read only those on disk."""
    bands = [band for band in product.bands if _is_on_disk(product.assets[band])] or product.bands
    with ThreadPoolExecutor(_READ_CONCURRENCY) as executor:
        layers = executor.map(lambda band: read_asset(product.assets[band], _SAMPLE_SIDE_PX), bands)
        return {band: layer for band, layer in zip(bands, layers, strict=True) if layer.any()}


def _is_on_disk(asset: Asset) -> bool:
    return os.path.exists(asset.uri.partition("!/")[0])


def _has_integers(layers: Mapping[str, LayerArray]) -> bool:
    return bool(layers) and all(layer.dtype.kind in "iu" and layer.itemsize > 1 for layer in layers.values())


def _infer_scaling(product: Product, layers: Mapping[str, LayerArray]) -> RadiometricScaling:
    offset_dn = product.offset_dn
    if not layers:
        return RadiometricScaling(offset_dn or 0, product.dn_per_reflectance)
    if any(layer.itemsize == 1 for layer in layers.values()):
        raise InvalidFileError(
            product.name, "has 8-bit pixels, which are display values, not reflectance; export 16 bits"
        )
    if all(layer.dtype.kind == "f" and layer.max() < _MAX_FLOAT_REFLECTANCE for layer in layers.values()):
        return RadiometricScaling(0, 1)
    if product.offset_source in ("provider", "doubtful"):
        shifted_sample = RadiometricScaling(OFFSET_DN, DN_PER_REFLECTANCE).convert_sample(layers)
        if find_negative_band(shifted_sample, is_declared=product.offset_source == "provider"):
            offset_dn = 0
        elif product.offset_source == "doubtful" and not offset_dn and _has_radiometric_offset(layers):
            offset_dn = OFFSET_DN
    if offset_dn is None:
        raise InvalidFileError(
            product.name,
            "does not state its offset, and its pixels do not show it; give --offset -1000 for untouched products "
            "of baseline 04.00 or later, or else --offset 0. If reflectance 1 is not DN 10000, give --scale too",
        )
    return RadiometricScaling(offset_dn, product.dn_per_reflectance)


def _has_radiometric_offset(layers: Mapping[str, LayerArray]) -> bool:
    """Return whether a nearly black surface (clear sky in B10, or vegetation in B04) has a DN just above 1000."""
    cirrus = layers.get("B10")
    if cirrus is not None:
        return bool(0 <= np.percentile(cirrus[cirrus != 0], 5) + OFFSET_DN < _MAX_CLEAR_CIRRUS_DN)
    red = layers.get("B04")
    near_infrared = layers.get("B08", layers.get("B8A"))
    if red is None or near_infrared is None:
        return False
    difference = cv2.resize(near_infrared.astype(np.float32), red.shape[::-1]) - red
    is_vegetation = (red != 0) & (difference > _VEGETATION_NIR_RED_DN)
    if is_vegetation.sum() <= 0.05 * np.count_nonzero(red):
        return False
    return bool(0 < np.percentile(red[is_vegetation], 1) + OFFSET_DN < _MAX_VEGETATION_RED_DN)
