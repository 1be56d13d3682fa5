"""The worker that computes the risk layers of one block."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from vbd.errors import Skipped
from vbd.io.npz import ArrayDict
from vbd.runtime.distributed.resources import WorkerResources
from vbd.satellite.mapping.block_plan import BlockPlan
from vbd.satellite.mapping.feature_store import FeatureStore, read_features, write_features
from vbd.satellite.mapping.features import CellFeatures, extract_view_features, predict_risk_layers
from vbd.satellite.modeling.model_card import SatelliteCard
from vbd.satellite.modeling.model_reference import ModelReference
from vbd.satellite.scenes.composite import Composite, build_composite
from vbd.workflows.satellite.inference.workers import PredictionWorker, encode_unreadable_products


class BlockScanWorker(PredictionWorker):
    """Processes a block's dates in order, and keeps in memory only the views that later dates need."""

    def __init__(
        self, model: ModelReference, card: SatelliteCard, store: FeatureStore, resources: WorkerResources
    ) -> None:
        super().__init__(resources)
        self.model = model
        self.card = card
        self.store = store
        self.read_executor = ThreadPoolExecutor(resources.shard_concurrency)

    def __call__(self, plan: BlockPlan) -> ArrayDict:
        """Return an array `DATE/layers`, of shape (layers, cells), for each date, and any unreadable products."""
        unreadable_products: list[Skipped] = []
        feature_iterator = self._iter_view_features(plan, unreadable_products)
        cache: dict[int, CellFeatures] = {}
        arrays: ArrayDict = {}
        for date_index, (day, view_indices) in enumerate(zip(plan.dates, plan.view_indices, strict=True)):
            required_indices = set(view_indices[view_indices >= 0].tolist())
            while not required_indices <= cache.keys():
                cache.update([next(feature_iterator)])
            features_by_view = {index: features for index, features in cache.items() if index in view_indices}
            arrays[f"{day}/layers"] = predict_risk_layers(
                self.get_predictor(self.model), self.card, view_indices[plan.pass_pattern_index], features_by_view, day
            )
            later_indices = plan.view_indices[date_index + 1 :]
            cache = {index: features for index, features in cache.items() if index in later_indices}
        return arrays | encode_unreadable_products(unreadable_products)

    def _iter_view_features(
        self, plan: BlockPlan, unreadable_products: list[Skipped]
    ) -> Iterator[tuple[int, CellFeatures]]:
        """Yield each view's index and features, and extend `unreadable_products`.

        Features come from the store if it has them. The next image is prefetched while the network runs.
        """
        paths = self.store.list_files(plan)
        retained_paths = self.store.get_retained_files(plan)
        uncached_indices = [index for index, path in enumerate(paths) if not path.exists()]

        def read_view(index: int) -> Composite:
            view = plan.views[index]
            return build_composite(view.products, view.grid, view.patch_spec)

        reads = ((index, self.read_executor.submit(read_view, index)) for index in uncached_indices)
        pending_read = next(reads, None)
        for index, path in enumerate(paths):
            if pending_read is None or pending_read[0] != index:
                yield index, read_features(path)
                continue
            predictor = self.get_predictor(self.model)
            image = pending_read[1].result()
            pending_read = next(reads, None)
            features = extract_view_features(predictor, image, plan.block.cell_mask)
            unreadable_products += image.unreadable_products.values()
            if path in retained_paths and not image.unreadable_products:
                write_features(path, features)
            del image
            yield index, features
