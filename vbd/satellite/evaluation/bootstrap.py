"""Confidence intervals of metrics and of their differences, from a bootstrap that resamples whole sites."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array

from vbd.arrays import FloatArray, IntArray
from vbd.satellite.evaluation.metrics import Predictions, compute_pooled_metrics

_BATCH_COUNT = 10
_RESAMPLES_PER_BATCH = 50
_INTERVAL_LEVELS = (0.025, 0.975)

ResampledMetrics = Mapping[str, FloatArray]


def resample_metrics(predictions: Predictions, site_index: IntArray, seed: int) -> ResampledMetrics:
    """Return each metric in each resample. Calls with the same `site_index` and `seed` use the same resamples."""
    sites, site_index = np.unique(site_index, return_inverse=True)
    membership = csr_array((np.ones(len(site_index)), (site_index, np.arange(len(site_index)))))
    site_outcomes = membership @ predictions.stack_outcomes()
    ranking = predictions.rank_within_folds()
    generator = np.random.default_rng(seed)
    batches = []
    for _ in range(_BATCH_COUNT):
        weights = generator.multinomial(len(sites), np.full(len(sites), 1 / len(sites)), _RESAMPLES_PER_BATCH) * 1.0
        batches.append(
            compute_pooled_metrics(weights @ site_outcomes) | ranking.compute_resampled_scores(site_index, weights.T)
        )
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def compute_intervals(resampled: ResampledMetrics, reference: ResampledMetrics | None = None) -> dict[str, list[float]]:
    """Return the 95% interval of each defined metric, or of its paired difference from `reference`."""
    samples = {name: values - reference[name] if reference else values for name, values in resampled.items()}
    return {
        name: np.nanquantile(values, _INTERVAL_LEVELS).tolist()
        for name, values in samples.items()
        if np.isfinite(values).any()
    }
