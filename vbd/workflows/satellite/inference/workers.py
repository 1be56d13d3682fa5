"""The workers that extract and score patches, and the helpers that their jobs share."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import cv2
import numpy as np
from upath import UPath

from vbd.arrays import IntArray, StrArray
from vbd.errors import Skipped
from vbd.io.files import write_file
from vbd.io.npz import ArrayDict, read_arrays, read_npz_weights
from vbd.io.remote.remote_files import find_quota
from vbd.runtime.distributed.model_cache import cache_models
from vbd.runtime.distributed.resources import WorkerResources
from vbd.runtime.distributed.shards import INCOMPLETE_KEY
from vbd.satellite.blending.band_importance import measure_band_importance
from vbd.satellite.data.dataset import PatchStore
from vbd.satellite.data.patches import encode_patch, extract_patches, summarize_patch
from vbd.satellite.data.views import View, ViewPlan
from vbd.satellite.mapping.point_prediction import predict_points
from vbd.satellite.modeling.model_card import SatelliteCard, load_predictor
from vbd.satellite.modeling.model_reference import ModelReference
from vbd.satellite.scenes.product import Product

if TYPE_CHECKING:
    from vbd.satellite.modeling.predictor import Predictor


def encode_unreadable_products(skipped: Iterable[Skipped]) -> ArrayDict:
    """Return the arrays that list `skipped` in a shard's result. A result that lists any is never reused."""
    reasons = {entry.input: entry.reason for entry in skipped}
    return {INCOMPLETE_KEY: np.array(json.dumps(reasons))} if reasons else {}


def read_unreadable_products(files: Iterable[UPath]) -> list[Skipped]:
    """Return the distinct unreadable products that the shard results in `files` list."""
    reasons: dict[str, str] = {}
    for file in files:
        for encoded in read_arrays(file, INCOMPLETE_KEY).values():
            reasons |= json.loads(str(encoded))
    return [Skipped(name, reason) for name, reason in reasons.items()]


def limit_workers_to_quota(resources: WorkerResources, products: Iterable[Product]) -> WorkerResources:
    """Limit the worker count to the lowest connection quota among the providers of `products`."""
    quotas = {find_quota(product.assets[product.bands[0]].uri) for product in products}
    return replace(resources, count=min([resources.count, *(quota.connections for quota in quotas if quota)]))


class PatchExtractionWorker:
    """Stores the missing patches. A patch with an unreadable product is stored under a key that omits that product."""

    def __init__(self, store: PatchStore, resources: WorkerResources) -> None:
        cv2.setNumThreads(1)
        self.store = store

    def __call__(self, views: list[View]) -> ArrayDict:
        """Return each view's requested key (`asked`), stored key (`made`) and `summarize_patch` result."""
        stored_views = {view for view in views if self.store.get_path(view.key).exists()}
        rows = [(view.key, view.key, summarize_patch(self.store(view.key), view.patch_spec)) for view in stored_views]
        unreadable: list[Skipped] = []
        for patch in extract_patches(view for view in views if view not in stored_views):
            readable_view = patch.view.exclude_products(patch.unreadable_products)
            write_file(self.store.get_path(readable_view.key), encode_patch(patch.pixels, readable_view))
            rows.append((patch.view.key, readable_view.key, summarize_patch(patch.pixels, readable_view.patch_spec)))
            unreadable += patch.unreadable_products.values()
        requested_keys, stored_keys, summaries = map(np.array, zip(*rows, strict=True))
        arrays = {"asked": requested_keys, "made": stored_keys, "summaries": summaries}
        return arrays | encode_unreadable_products(unreadable)


class PredictionWorker:
    """The base class of workers that run the network."""

    def __init__(self, resources: WorkerResources) -> None:
        import torch  # A local import, because the driver imports this module and does not need torch.

        cv2.setNumThreads(1)
        torch.set_num_threads(max(resources.cpus, 1))
        self.use_gpu = resources.use_gpu
        self.get_predictor = cache_models(self._load_predictor, resources)

    def _load_predictor(self, model: ModelReference) -> "Predictor":
        return load_predictor(
            model.config, read_npz_weights(model.weights_path), use_gpu=self.use_gpu, precision=model.precision
        )


class DatasetScoringWorker(PredictionWorker):
    """Computes the logits of catches from their stored patches."""

    def __call__(self, task: tuple[ModelReference, PatchStore, StrArray]) -> ArrayDict:
        model, store, patch_keys = task
        patches = ((key, store(key)) for key in np.setdiff1d(patch_keys, [""]))
        logits, _ = self.get_predictor(model).score_patches(patch_keys, patches)
        return {"logits": logits}


class BandImportanceWorker(PredictionWorker):
    """Measures the importance of each band on a sample of stored patches."""

    def __call__(self, task: tuple[ModelReference, PatchStore, StrArray]) -> ArrayDict:
        model, store, patch_keys = task
        return {"importance": measure_band_importance(self.get_predictor(model), store, patch_keys)}


class SceneScoringWorker(PredictionWorker):
    """Computes the risk layers of positions from patches that it reads directly from the scenes."""

    def __init__(self, model: ModelReference, card: SatelliteCard, resources: WorkerResources) -> None:
        super().__init__(resources)
        self.model = model
        self.card = card

    def __call__(self, task: tuple[ViewPlan, IntArray]) -> ArrayDict:
        layers, unreadable = predict_points(self.get_predictor(self.model), self.card, *task)
        return {"layers": layers} | encode_unreadable_products(unreadable)
