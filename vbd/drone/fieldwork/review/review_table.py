"""`review.csv`: sites and candidates, in the order in which their verdicts are most informative."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import logit

from vbd.arrays import FloatArray
from vbd.drone.detection.model_card import DEFAULT_TAU
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.io.tables import rows_to_csv

REVIEW_FILE = "review.csv"
REVIEW_COLUMNS = ("id", "label", "score", "lon", "lat", "crop", "verdict")
_SPREAD_ROW_COUNT = 100
"""The number of rows of each class that are selected to span its scores."""
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def order_for_review(records: Sequence[SiteRecord], tau_by_label: Mapping[str, float]) -> list[SiteRecord]:
    """Sort `records` for review, with those that already have a verdict last.

    Classes are interleaved in proportion to the square roots of their counts, so that a rare class appears early.
    """
    records_by_label = defaultdict(list)
    for record in records:
        records_by_label[record.predicted_label].append(record)
    keyed_records = []
    for label, class_records in records_by_label.items():
        scores = np.array([1.0 if record.score is None else record.score for record in class_records])
        for rank, index in enumerate(_order_scores(scores, tau_by_label.get(label, DEFAULT_TAU))):
            record = class_records[index]
            keyed_records.append(((bool(record.verdict_text), rank / math.sqrt(len(scores)), label), record))
    return [record for _, record in sorted(keyed_records, key=lambda pair: pair[0])]


def encode_review_csv(records: Sequence[SiteRecord]) -> bytes:
    rows = [
        (record.id, record.predicted_label, record.score, record.lon, record.lat, record.crop_path, record.verdict_text)
        for record in records
    ]
    return rows_to_csv([REVIEW_COLUMNS, *rows])


def _order_scores(scores: FloatArray, tau: float) -> list[int]:
    """Return the indices of `scores`, alternating between the nearest to `tau` and a low-discrepancy sample.

    Uncertainty sampling alone would never show that `tau` is far from the best threshold in a new city.
    """
    margins = abs(logit(scores.clip(0.001, 0.999)) - logit(np.clip(tau, 0.001, 0.999)))
    is_selected = np.zeros(len(scores), bool)
    order = []
    for step in range(min(2 * _SPREAD_ROW_COUNT, len(scores))):
        target_score = scores.min() + np.ptp(scores) * ((step // 2 + 1) * _GOLDEN_RATIO % 1)
        costs = abs(scores - target_score) if step % 2 else margins
        order.append(int(np.where(is_selected, np.inf, costs).argmin()))
        is_selected[order[-1]] = True
    by_margin = np.argsort(margins, kind="stable")
    return [*order, *by_margin[~is_selected[by_margin]].tolist()]
