"""The loss curves of a training run. This module does not import torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingHistory:
    """The training loss of each step, and the validation losses by number of completed steps."""

    losses: list[float]
    validation_losses: dict[int, float]

    @property
    def best_step(self) -> int:
        """The step count of the selected weights: at the lowest validation loss or, without one, at the end."""
        return min(self.validation_losses, key=self.validation_losses.__getitem__, default=len(self.losses))
