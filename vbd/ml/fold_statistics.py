"""Statistics of metrics over the folds of a cross-validation."""

from collections.abc import Mapping, Sequence

import numpy as np


def compute_fold_statistics(
    fold_metrics: Sequence[Mapping[str, float]], prefix: str = ""
) -> dict[str, dict[str, float]]:
    """Return the `mean` and the sample `std` of each metric over the folds that have it, as in the papers' tables.

    The `std` of a single value is 0.
    """
    columns = {name: [fold[name] for fold in fold_metrics if name in fold] for fold in fold_metrics for name in fold}
    return {
        f"{prefix}mean": {name: float(np.mean(values)) for name, values in columns.items()},
        f"{prefix}std": {name: float(np.std(values, ddof=len(values) > 1)) for name, values in columns.items()},
    }
