"""A model's skill: whether its held-out ROC AUC is above chance."""

from dataclasses import dataclass

CHANCE_ROC_AUC = 0.5


@dataclass(frozen=True)
class Skill:
    """A held-out ROC AUC with its 95% confidence interval.

    `roc_auc` is None if no fold has both classes. `interval` is None for a card that recorded none.
    """

    roc_auc: float | None
    interval: tuple[float, float] | None

    @property
    def is_above_chance(self) -> bool:
        """Whether the interval's lower bound, or `roc_auc` if there is no interval, exceeds 0.5."""
        if self.roc_auc is None:
            return False
        lower_bound = self.interval[0] if self.interval else self.roc_auc
        return lower_bound > CHANCE_ROC_AUC

    def describe_roc_auc(self) -> str:
        if self.roc_auc is None:
            return "no held-out ROC AUC, as no fold has both positive and negative catches"
        if self.interval is None:
            return f"held-out ROC AUC {self.roc_auc:.2f}, no interval recorded"
        return f"held-out ROC AUC {self.roc_auc:.2f}, 95% interval {self.interval[0]:.2f} to {self.interval[1]:.2f}"
