"""Recovery from GPU out-of-memory errors, by permanently reducing the micro-batch size."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import torch

from vbd.errors import VbdError

Result = TypeVar("Result")
_OUT_OF_MEMORY_MESSAGE = "the GPU has too little memory for even one image; raise --gpu-share, or use a larger GPU"


class MicroBatcher:
    """Splits a batch into micro-batches, and doubles their number after each out-of-memory error."""

    def __init__(self) -> None:
        self.micro_batch_count = 1

    def run_in_micro_batches(self, item_count: int, function: Callable[[list[slice]], Result]) -> Result:
        """Call `function` with slices that partition `item_count` items, and retry with smaller ones if necessary.

        `function` must process the slices sequentially. Raises `VbdError` if a single item does not fit.
        """
        while True:
            slice_count = min(self.micro_batch_count, item_count)
            boundaries = (item_count * index // slice_count for index in range(slice_count + 1))
            try:
                return function([slice(start, stop) for start, stop in pairwise(boundaries)])
            except torch.OutOfMemoryError:
                if slice_count == item_count:
                    raise VbdError(_OUT_OF_MEMORY_MESSAGE) from None
            self.micro_batch_count = 2 * slice_count
            torch.cuda.empty_cache()
