"""The description of a model's tabular inputs, as its card stores it."""

from vbd.io.schema import StoredModel

LAG_WINDOWS_DAYS = ((1, 7), (8, 14), (15, 28), (29, 56))
"""The first and last day before a date of each lagged mean of a dated raster."""


class Covariate(StoredModel):
    """One covariate, which gives a feature per lag window, per category, or else one.

    Attributes:
        lag_windows: Empty unless the model was trained on a dated raster.
        step_days: The interval between the layers of that raster.
        categories: Empty unless it was trained on a text column.
        is_raster: Whether it was trained on a raster.
        allows_missing: For each feature, whether a training catch lacked it.
        value_range: The lowest and highest value in training.
    """

    name: str
    is_raster: bool = False
    lag_windows: tuple[tuple[int, int], ...] = ()
    step_days: int = 1
    categories: tuple[str, ...] = ()
    allows_missing: tuple[bool, ...] = ()
    value_range: tuple[float, float] = (0, 1)

    @property
    def feature_count(self) -> int:
        return len(self.lag_windows) or len(self.categories) or 1


class TabularSchema(StoredModel):
    """The covariates and the traps of the training catches. The first of `trap_types` is the most frequent.

    `median_effort` and that type apply to a map, and to a row that states neither. A model whose catches had no
    effort has None, and ignores it.
    """

    covariates: tuple[Covariate, ...] = ()
    trap_types: tuple[str, ...] = ()
    median_effort: float | None = None

    def list_feature_slices(self) -> list[slice]:
        """Return the columns of each covariate in `TabularInputs.covariates`."""
        slices = []
        start = 0
        for covariate in self.covariates:
            slices.append(slice(start, start + covariate.feature_count))
            start += covariate.feature_count
        return slices
