"""A spatial index of the products that a job can use."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np
from shapely import STRtree
from shapely.geometry.base import BaseGeometry

from vbd.errors import InputError
from vbd.satellite.bands import SCL, ProcessingLevel
from vbd.satellite.scenes.cloud_mask import get_cloud_mask_source
from vbd.satellite.scenes.product import Product

_MIN_COPY_OVERLAP = 0.99


def deduplicate_products(products: Iterable[Product], bands: tuple[str, ...] | None = None) -> list[Product]:
    """Return the best copy of each product, sorted by date.

    Crops of one product share its name. They are all kept, unless a better copy covers 99% of one.
    """

    def rank_copy(product: Product) -> tuple[int, bool, bool, bool, int]:
        missing_count = len(product.list_missing_bands(bands)) if bands else -len(product.bands)
        is_in_bucket = any(asset.uri.startswith("s3://") for asset in product.assets.values())
        return (
            missing_count,
            is_in_bucket,
            SCL not in product.assets,
            product.offset_source == "doubtful",
            -len(product.assets),
        )

    selected: dict[tuple[date, str], list[Product]] = defaultdict(list)
    for product in sorted(products, key=rank_copy):
        copies = selected[product.sensing_date, product.name]
        min_overlap = _MIN_COPY_OVERLAP * product.footprint.area
        if not any(copy.footprint.intersection(product.footprint).area >= min_overlap for copy in copies):
            copies.append(product)
    return [product for _, copies in sorted(selected.items()) for product in copies]


class Catalog:
    """The best copy of each product of one level. By default, L2A and the bands that most products have.

    A product that lacks a band stays, and is reported as unreadable only if a view needs its pixels.
    """

    def __init__(
        self, products: Sequence[Product], level: ProcessingLevel | None, bands: tuple[str, ...] | None
    ) -> None:
        levels = {product.level for product in products}
        self.level: ProcessingLevel = level or ("L1C" if levels == {"L1C"} else "L2A")
        if products and self.level not in levels:
            raise InputError(
                f"the scenes are {levels.pop()}, but {self.level} is needed: the two levels give other reflectances"
            )
        level_products = [product for product in products if product.level == self.level]
        band_set_counts = Counter(product.bands for product in ([] if bands else deduplicate_products(level_products)))
        self.bands = bands or max(band_set_counts, key=lambda names: (band_set_counts[names], len(names)), default=())
        self.products = deduplicate_products(level_products, self.bands)
        if missing_bands := min(
            (product.list_missing_bands(self.bands) for product in self.products), key=len, default=[]
        ):
            raise InputError(f"the {self.level} scenes have no band {', '.join(missing_bands)}, which is needed")
        self._tree = STRtree([product.footprint for product in self.products])

    def find_passes(self, geometry: BaseGeometry) -> dict[date, list[Product]]:
        """Return the products that intersect `geometry`, grouped by date in ascending order."""
        passes: dict[date, list[Product]] = {}
        for index in np.sort(self._tree.query(geometry, "intersects")):
            passes.setdefault(self.products[index].sensing_date, []).append(self.products[index])
        return dict(sorted(passes.items()))

    def list_cloud_notes(self) -> list[str]:
        """Return a note if any product has only the brightness threshold as its cloud mask."""
        count = sum(get_cloud_mask_source(product) == "brightness" for product in self.products)
        note = f"{count} products have no SCL or cloud mask; only bright cloud is masked in them, and snow with it"
        return [note] if count else []
