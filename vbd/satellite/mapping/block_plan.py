"""Selection of the views that each cell of a block needs on each date."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import shapely

from vbd.arrays import IntArray
from vbd.satellite.data.views import View, select_pass_dates
from vbd.satellite.mapping.tiling import Block, compute_cell_centers
from vbd.satellite.patch_spec import SLOT_COUNT, PatchSpec
from vbd.satellite.scenes.catalog import Catalog


@dataclass(frozen=True)
class BlockPlan:
    """The views of one block for all dates of a scan.

    `view_indices`, of shape (dates, pass patterns, slots), indexes `views`, with -1 for an empty slot.
    `pass_pattern_index` gives the pattern of each cell in the block's mask. A pattern is the set of passes that cover
    a cell. With calendar slots there is one pattern, but the paper's closest passes differ between orbits.
    """

    block: Block
    dates: list[date]
    views: list[View]
    view_indices: IntArray
    pass_pattern_index: IntArray


def plan_empty_block(block: Block, dates: Sequence[date]) -> BlockPlan:
    """Return the plan of a block in a scan without imagery."""
    view_indices = np.full((len(dates), 1, SLOT_COUNT), -1)
    return BlockPlan(block, list(dates), [], view_indices, np.zeros(block.cell_mask.sum(), int))


def plan_block(block: Block, dates: Sequence[date], catalog: Catalog, patch_spec: PatchSpec) -> BlockPlan:
    """Select the passes for each date and slot. Slots with the same passes share one view."""
    image_grid = block.get_image_grid(patch_spec)
    passes = catalog.find_passes(image_grid.get_search_footprint())
    patterns = [list(passes)]
    pattern_index = np.zeros(block.cell_mask.sum(), int)
    if patch_spec.timing == "closest" and passes:
        centers = compute_cell_centers(block.cell_grid, *np.nonzero(block.cell_mask))
        coverage = [
            np.any([shapely.intersects_xy(product.footprint, *centers) for product in products], axis=0)
            for products in passes.values()
        ]
        pattern_masks, pattern_index = np.unique(np.transpose(coverage), axis=0, return_inverse=True)
        patterns = [[day for day, is_covered in zip(passes, mask, strict=True) if is_covered] for mask in pattern_masks]
    # The pass dates of each slot, indexed by map date, pattern and slot.
    selections = [[select_pass_dates(pattern, day, patch_spec) for pattern in patterns] for day in dates]
    view_days = sorted({days for selection in selections for slots in selection for days in slots} - {()})
    index_by_days = {days: index for index, days in enumerate(view_days)}
    views = [
        View(image_grid, tuple(product for day in days for product in passes[day]), patch_spec) for days in view_days
    ]
    view_indices = [
        [[index_by_days.get(days, -1) for days in slots] for slots in selection] for selection in selections
    ]
    return BlockPlan(block, list(dates), views, np.array(view_indices), pattern_index)
