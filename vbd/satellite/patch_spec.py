"""The geometry, bands and timing of the image patches that the network receives."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vbd.satellite.bands import ProcessingLevel

ReflectanceArray = NDArray[np.uint16]
"""Reflectance × 10,000, of shape (bands, height, width). An invalid pixel is 0 in every band."""

SLOT_COUNT = 5
SLOT_DAYS = 5
MAX_READ_PIXEL_M = 20
"""Coarser pixels are averaged from this resolution after masking, so that they do not depend on a file's overviews."""
_HALO_CELLS = 6
"""Pixels more than this many cells from a cell change its features by less than 0.01%."""


@dataclass(frozen=True)
class PatchSpec:
    """A patch is a square window, which the network pools, inside a halo that only provides context.

    A cell is one position of the network's last feature map.
    """

    level: ProcessingLevel
    bands: tuple[str, ...]
    pixel_m: int
    window_px: int
    cell_px: int
    context: Literal["real", "none"]
    timing: Literal["slots", "closest"]
    clouds: Literal["mask", "keep"]

    def to_dict(self) -> dict[str, Any]:
        """Return the fields by stored key. Each key is also a setting of `vbd satellite extract`."""
        return {
            "level": self.level,
            "bands": self.bands,
            "pixel_m": self.pixel_m,
            "window_px": self.window_px,
            "cell_px": self.cell_px,
            "context": self.context,
            "timing": self.timing,
            "clouds": self.clouds,
        }

    @property
    def has_imagery(self) -> bool:
        """Whether there are bands. Without any, the specification only defines the lattice of cells."""
        return bool(self.bands)

    @property
    def cell_m(self) -> int:
        return self.cell_px * self.pixel_m

    @property
    def halo_px(self) -> int:
        return _HALO_CELLS * self.cell_px if self.context == "real" else 0

    @property
    def patch_px(self) -> int:
        return self.window_px + 2 * self.halo_px

    @property
    def window_m(self) -> int:
        return self.window_px * self.pixel_m

    @property
    def window_cells(self) -> int:
        return self.window_px // self.cell_px

    @property
    def center_offset_px(self) -> int:
        """The distance from the edge of a patch to its center cell, which contains the location."""
        return (self.patch_px - self.cell_px) // 2

    def crop_window(self, patch: ReflectanceArray) -> ReflectanceArray:
        """Return `patch` without its halo."""
        window_slice = slice(self.halo_px, self.halo_px + self.window_px)
        return patch[:, window_slice, window_slice]

    def get_center_valid_mask(self, image: ReflectanceArray) -> NDArray[np.bool_]:
        """Return, for each window of a patch or a larger image, whether its center cell has a valid pixel."""
        center_slice = slice(self.center_offset_px, -self.center_offset_px or None)
        center_pixels = image[0, center_slice, center_slice]
        cell_rows = center_pixels.reshape(-1, self.cell_px, center_pixels.shape[1]).max(axis=1)
        return np.asarray(cell_rows.reshape(len(cell_rows), -1, self.cell_px).any(axis=2))

    def downsample(self, factor: int) -> "PatchSpec":
        """Return the specification of the same extent with pixels `factor` times as large."""
        return replace(
            self, pixel_m=self.pixel_m * factor, window_px=self.window_px // factor, cell_px=self.cell_px // factor
        )
