"""Estimation of the held-out ROC AUC and its confidence interval."""

import numpy as np

from vbd.arrays import BoolArray, IntArray
from vbd.satellite.evaluation.ranking import WithinFoldRanking
from vbd.satellite.modeling.skill import Skill

_TAIL_PROBABILITY = 0.025
_RESAMPLE_COUNT = 2000


def estimate_skill(ranking: WithinFoldRanking, is_present: BoolArray, site_index: IntArray, seed: int) -> Skill:
    """Return the ROC AUC with its 95% interval, from a percentile bootstrap that resamples whole sites.

    The bootstrap degenerates on few sites: if they are ranked perfectly, so is every resample. Yet k independent
    pairs, all concordant, only show that the ROC AUC exceeds 0.025 ** (1 / k) (the Clopper-Pearson bound).
    The interval is widened to that bound and to its complement, so skill needs at least 6 such pairs.
    """
    if not ranking.two_class_folds:
        return Skill(None, (0.0, 1.0))
    sites, site_index = np.unique(site_index, return_inverse=True)
    generator = np.random.default_rng(seed)
    resampled_scores = []
    for _ in range(_RESAMPLE_COUNT):
        site_weights = np.bincount(generator.integers(len(sites), size=len(sites)), minlength=len(sites))
        resampled_scores.append(ranking.compute_roc_auc(site_weights[site_index]))
    lower, upper = np.quantile(resampled_scores, [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY]).tolist()
    max_lower = _TAIL_PROBABILITY ** (1 / _count_independent_pairs(ranking, is_present, site_index))
    return Skill(ranking.compute_roc_auc(), (min(lower, max_lower), max(upper, 1 - max_lower)))


def _count_independent_pairs(ranking: WithinFoldRanking, is_present: BoolArray, site_index: IntArray) -> int:
    """Count same-fold (positive, negative) pairs, using each site at most once for each class."""

    def count_minority_sites(indices: IntArray) -> int:
        return min(len(np.unique(site_index[indices][is_present[indices] == label])) for label in (True, False))

    # Under year and paper folds a site is in several folds, so the sum over folds can count it repeatedly.
    fold_total = sum(count_minority_sites(indices) for indices in ranking.two_class_folds)
    return min(fold_total, count_minority_sites(np.concatenate(ranking.two_class_folds)))
