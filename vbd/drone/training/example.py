"""A labeled image, as a training worker holds it."""

from dataclasses import dataclass

from vbd.arrays import BoolArray
from vbd.drone.boxes import Boxes


@dataclass(frozen=True)
class Example:
    """A labeled image at the working resolution. `valid_mask` has any size, or is None if all pixels are valid."""

    jpeg: bytes
    boxes: Boxes
    unlabeled_mask: BoolArray
    valid_mask: BoolArray | None = None
