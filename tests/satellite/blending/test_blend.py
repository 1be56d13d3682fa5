from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics

from vbd.satellite.blending.blend_fitting import HeldOutScores, fit_blend
from vbd.satellite.blending.recent_catches import NO_PARTITION, Nodes, compute_recent_features
from vbd.satellite.evaluation.bootstrap import compute_intervals, resample_metrics
from vbd.satellite.evaluation.metrics import Predictions
from vbd.satellite.mapping.season import summarize_zone_season
from vbd.satellite.modeling.blend import ComponentScores
from vbd.satellite.modeling.count_model import CountModel

DAY = 738_000


def build_nodes(lon, days, climate=0.0, partition=NO_PARTITION):
    lon, days, climate, partition = np.broadcast_arrays(
        np.asarray(lon, float), DAY + np.asarray(days), climate, partition
    )
    return Nodes(lon, np.zeros(len(lon)), days, climate[:, None], partition)


def test_recent_features_weight_catches_by_age_distance_and_climate():
    catches = build_nodes([0, 0, 0.01, 0.5], [-20, -10, -10, -10], climate=[0, 0, 9, 0], partition=[0, 0, 1, 2])
    outcomes = np.array([[0, 0], [1, 3], [1, 2], [0, 0]])
    queries = build_nodes([0, 0, 0], [0, 0, 60], partition=[NO_PARTITION, 1, NO_PARTITION])
    own, without_partition, late = compute_recent_features(queries, catches, outcomes)
    assert own[:2] == pytest.approx([2 / 3, 2])  # The older catch is one half-life older.
    assert own[6] == pytest.approx((1 / 2.113) / (1 / 2.113 + 1 / 56.66), abs=1e-3)
    assert own[10] == pytest.approx((1 / 9.5) / (1 / 9.5 + 1 / 0.5))
    assert own[12:].tolist() == [10, 1]
    assert np.isnan(without_partition[:6]).all()
    assert without_partition[6] == 0
    assert late[12] == 70
    assert np.isnan(late[6:12]).all()


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_recent_features_do_not_depend_on_later_catches_or_other_queries(seed):
    generator = np.random.default_rng(seed)
    catches = build_nodes(generator.integers(20, size=80) / 50, generator.integers(60, size=80), generator.random(80))
    outcomes = generator.random((80, 2))
    features = compute_recent_features(catches, catches, outcomes)
    for index in range(5):
        is_earlier = catches.day_ordinal < catches.day_ordinal[index]
        expected = compute_recent_features(catches[[index]], catches[is_earlier], outcomes[is_earlier])
        np.testing.assert_array_equal(features[[index]], expected)


def test_blend_recovers_the_weights_and_gives_none_to_noise():
    generator = np.random.default_rng(0)
    logits = dict(zip(("imagery", "covariates", "recent_catches"), generator.normal(size=(3, 4000, 1)), strict=True))
    true_probability = expit(3 * logits["imagery"] + logits["covariates"] - 1)[:, 0]
    is_present = generator.random(4000) < true_probability
    held_out = HeldOutScores(ComponentScores(logits), is_present, None, np.ones(4000), np.arange(4000))
    blend = fit_blend(held_out, list(logits), min_sensitivity=0.95)
    assert blend.weights == pytest.approx({"imagery": 0.75, "covariates": 0.25, "recent_catches": 0}, abs=0.03)
    assert blend.weights["recent_catches"] == 0
    probability = blend.predict_probability(held_out.scores)
    assert abs(probability - true_probability).max() < 0.08
    assert (probability[is_present] >= blend.calibration.threshold).mean() == pytest.approx(0.95, abs=0.002)


def test_redundant_component_keeps_weight_only_if_there_are_few_sites():
    generator = np.random.default_rng(0)
    signal, error = generator.normal(size=(2, 4000, 1))
    scores = ComponentScores({"covariates": signal, "recent_catches": signal + error})
    is_present = generator.random(4000) < expit(2 * signal[:, 0])
    for site_count, expected_weight in ((10, 0.25), (100, 0)):
        held_out = HeldOutScores(scores, is_present, None, np.ones(4000), np.arange(4000) % site_count)
        assert fit_blend(held_out, list(scores.logits), None).weights["recent_catches"] == expected_weight


@pytest.mark.parametrize("min_count", [1, 5])
def test_count_interval_holds_about_90_percent_of_new_counts(min_count):
    generator = np.random.default_rng(0)
    logit, log_rate = generator.normal(1.5, 1.5, (2, 8000))
    effort = generator.integers(1, 8, 8000).astype(float)
    is_present = generator.random(8000) < expit(logit)
    positive_count = np.maximum(effort * generator.lognormal(log_rate + 2, 0.8), min_count).round()
    count = np.where(is_present, positive_count, generator.integers(min_count, size=8000))
    predictors = np.column_stack([logit, log_rate])
    model = CountModel.fit(predictors[:4000], effort[:4000], count[:4000], is_present[:4000], shrinkage=0)
    expected, low, high = model.predict_counts(expit(logit[4000:]), predictors[4000:], effort[4000:])
    assert 0.88 < ((low <= count[4000:]) & (count[4000:] <= high)).mean() < 0.93
    assert expected.sum() == pytest.approx(count[4000:].sum(), rel=0.15)


def test_resampled_scores_match_scikit_learn_and_differences_are_paired():
    generator = np.random.default_rng(0)
    is_present = generator.random(300) < 0.4
    probability = expit(generator.normal(is_present)).round(2)
    site_index = np.arange(300) % 30
    predictions = Predictions.from_probability(is_present, probability, 0.6, np.arange(300))
    weights = generator.integers(4, size=(30, 1)) * 1.0
    scores = predictions.rank_within_folds().compute_resampled_scores(site_index, weights)
    for name, compute_score in (("roc_auc", metrics.roc_auc_score), ("auprc", metrics.average_precision_score)):
        assert scores[name] == pytest.approx(
            compute_score(is_present, probability, sample_weight=weights[site_index, 0])
        )
    actual = predictions.compute_metrics()
    assert actual["specificity"] == metrics.recall_score(is_present, probability >= 0.6, pos_label=False)
    assert actual["tss"] == pytest.approx(
        metrics.balanced_accuracy_score(is_present, probability >= 0.6, adjusted=True)
    )
    resampled = resample_metrics(predictions, site_index, 0)
    assert all(low < actual[name] < high for name, (low, high) in compute_intervals(resampled).items())
    rescaled = resample_metrics(replace(predictions, probability=probability / 2), site_index, 0)
    assert compute_intervals(resampled, rescaled)["roc_auc"] == [0, 0]


def test_zone_season_says_which_ends_were_observed():
    coverage = {"zone": "a", "share_not_seen": 0.2, "share_unlike_training": 0, "share_without_imagery": 0.1}
    rows = [
        coverage | {"date": day, "share_above_threshold": share} for day, share in enumerate([0.1, 0.6, 0.2, 0.9, None])
    ]
    assert summarize_zone_season(rows, 5) == {
        "zone": "a",
        "start": 1,
        "end": 3,
        "length_days": 15,
        "share_seen": 0.64,
        "share_without_imagery": 0.08,
        "start_is_observed": 1,
        "end_is_observed": 0,
    }
