"""The simple predictors that a model must outperform."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vbd.arrays import FloatArray
from vbd.satellite.blending.tabular_model import DAYS_PER_YEAR
from vbd.satellite.evaluation.metrics import Predictions, cross_calibrate_logits
from vbd.satellite.evaluation.splits import Fold
from vbd.satellite.traps.catches import Catches

_MAX_FOREST_ROW_COUNT = 20_000
"""The forest's trees are fully grown, so its time and memory increase with every row."""


def predict_baselines(
    catches: Catches,
    folds: Sequence[Fold],
    seed: int,
    spectra: FloatArray | None = None,
    min_sensitivity: float | None = None,
) -> dict[str, Predictions]:
    """Return the held-out predictions of each baseline, by name.

    `random`, the paper's baseline, predicts presence at the rate of the training labels. `place_and_season` is an
    extra-trees classifier of longitude, latitude and the time of year. Given `spectra`, of shape (catches, bands),
    `band_means` is a logistic regression on them.
    """
    generator = np.random.default_rng(seed)
    season_angle = 2 * np.pi * catches.day_ordinal / DAYS_PER_YEAR
    features = np.column_stack([catches.lon, catches.lat, np.sin(season_angle), np.cos(season_angle)])
    random_labels = np.zeros(len(catches), bool)
    probability = np.zeros(len(catches))
    for fold in folds:
        training_labels = catches.is_present[fold.training_indices]
        random_labels[fold.held_out_indices] = generator.random(len(fold.held_out_indices)) < training_labels.mean()
        # Each split may use any feature. Otherwise the trees would often have to split on uninformative dates.
        forest = ExtraTreesClassifier(100, min_samples_leaf=2, max_features=None, random_state=seed, n_jobs=-1)
        indices = fold.training_indices
        if len(indices) > _MAX_FOREST_ROW_COUNT:
            indices = generator.choice(indices, _MAX_FOREST_ROW_COUNT, replace=False)
        forest.fit(features[indices], catches.is_present[indices])
        forest.set_params(n_jobs=1)  # Threads would sum the trees in a varying order.
        probability[fold.held_out_indices] = forest.predict_proba(features[fold.held_out_indices]) @ forest.classes_
    # Scaling the probabilities to [0.01, 0.99] keeps their logits finite.
    place_and_season = cross_calibrate_logits(
        logit(0.01 + 0.98 * probability), catches.is_present, folds, min_sensitivity
    )
    random_labels = random_labels[place_and_season.catch_index]
    random_baseline = replace(
        place_and_season, probability=random_labels.astype(float), is_predicted_present=random_labels
    )
    baselines = {"random": random_baseline, "place_and_season": place_and_season}
    if spectra is not None:
        logits = np.zeros(len(catches))
        for fold in folds:
            regression = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            regression.fit(spectra[fold.training_indices], catches.is_present[fold.training_indices])
            logits[fold.held_out_indices] = regression.decision_function(spectra[fold.held_out_indices])
        baselines["band_means"] = cross_calibrate_logits(logits, catches.is_present, folds, min_sensitivity)
    return baselines
