"""The held-out predictions of blends, each fold with weights fitted on other folds, and the final blends."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from vbd.arrays import FloatArray, IntArray
from vbd.satellite.bands import Component
from vbd.satellite.blending.blend_fitting import HeldOutScores, fit_blend, fit_replicates
from vbd.satellite.evaluation.metrics import Predictions, cross_calibrate_logits, cross_predict
from vbd.satellite.evaluation.skill_estimation import estimate_skill
from vbd.satellite.evaluation.splits import Fold
from vbd.satellite.modeling.blend import Blend
from vbd.satellite.modeling.count_model import CountPrediction


@dataclass(frozen=True)
class BlendResult:
    """A blend fitted on all held-out scores, with its cross-validated predictions and counts."""

    blend: Blend
    predictions: Predictions
    counts: CountPrediction | None


@dataclass(frozen=True)
class BlendValidator:
    """Cross-validates blends. `held_out` has a row for every catch of the dataset."""

    held_out: HeldOutScores
    folds: Sequence[Fold]
    min_sensitivity: float | None
    seed: int

    def validate_components(self) -> dict[Component, Predictions]:
        """Return the predictions of each component alone."""
        return {
            name: cross_calibrate_logits(
                logits.mean(axis=1), self.held_out.is_present, self.folds, self.min_sensitivity
            )
            for name, logits in self.held_out.scores.logits.items()
        }

    def validate_blends(self) -> list[BlendResult]:
        """Return the blend of all components, then those that remain without imagery, recent catches or both."""
        omissions = [(), ("imagery",), ("recent_catches",), ("imagery", "recent_catches")]
        subsets = [tuple(name for name in self.held_out.scores.logits if name not in omitted) for omitted in omissions]
        return [self._validate_blend(components) for components in dict.fromkeys(subsets) if components]

    def _validate_blend(self, components: Sequence[Component]) -> BlendResult:
        held_out = self.held_out
        counts = np.full((len(CountPrediction._fields), len(held_out.is_present)), np.nan)

        def predict_fold(calibration_indices: IntArray, indices: IntArray) -> tuple[FloatArray, float]:
            blend = fit_blend(held_out[calibration_indices], components, self.min_sensitivity)
            scores = held_out.scores[indices]
            if blend.counts:
                counts[:, indices] = blend.predict_counts(scores, held_out.effort[indices])
            return blend.predict_probability(scores), blend.calibration.threshold

        predictions = cross_predict(held_out.is_present, self.folds, predict_fold)
        indices = predictions.catch_index
        site_index = held_out.site_index[indices]
        skill = estimate_skill(predictions.rank_within_folds(), predictions.is_present, site_index, self.seed)
        blend = fit_blend(held_out[indices], components, self.min_sensitivity)
        replicates = fit_replicates(blend, held_out[indices], self.seed)
        blend = blend.model_copy(
            update={"replicates": replicates, "roc_auc": skill.roc_auc, "interval": skill.interval}
        )
        return BlendResult(blend, predictions, CountPrediction(*counts[:, indices]) if blend.counts else None)


def compute_count_metrics(count: FloatArray, predicted: CountPrediction, fold_number: IntArray) -> dict[str, float]:
    """Return the fraction of known counts within their interval, and the size-weighted within-fold Spearman's rho."""
    is_known = np.isfinite(count)
    if not is_known.any():
        return {}
    is_covered = (predicted.low <= count) & (count <= predicted.high)
    metrics = {"interval_coverage": float(is_covered[is_known].mean())}
    masks = [is_known & (fold_number == number) for number in np.unique(fold_number[is_known])]
    masks = [mask for mask in masks if np.ptp(count[mask]) and np.ptp(predicted.expected[mask])]
    if masks:
        correlations = [spearmanr(predicted.expected[mask], count[mask]).statistic for mask in masks]
        metrics["rank_correlation"] = float(np.average(correlations, weights=[mask.sum() for mask in masks]))
    return metrics
