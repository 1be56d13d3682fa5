"""Inference on patches that are read directly from scenes, without a stored dataset."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from vbd.arrays import FloatArray, IntArray
from vbd.errors import Skipped
from vbd.satellite.data.patches import Patch, extract_patches
from vbd.satellite.data.views import ViewPlan, get_view_keys
from vbd.satellite.patch_spec import ReflectanceArray
from vbd.satellite.scenes.product import Product

if TYPE_CHECKING:
    from vbd.satellite.modeling.predictor import Predictor


def score_views(
    predictor: "Predictor", plan: ViewPlan, on_patch: Callable[[Patch], None] = lambda _: None
) -> tuple[FloatArray, IntArray, list[Skipped]]:
    """Return each position's logit and number of clear views, and the products that could not be read.

    `on_patch` is called with each patch as it is extracted. Registered models import this function, so its parameters
    and result must stay compatible.
    """
    unreadable: dict[Product, Skipped] = {}

    def iter_patches() -> Iterator[tuple[str, ReflectanceArray]]:
        for patch in extract_patches(view for series in plan for view in series if view):
            unreadable.update(patch.unreadable_products)
            on_patch(patch)
            yield patch.view.key, patch.pixels

    logits, clear_view_counts = predictor.score_patches(get_view_keys(plan), iter_patches())
    return logits, clear_view_counts, list(unreadable.values())
