"""Data-parallel training on Ray Train."""

import math
import os
import time
from types import SimpleNamespace

import psutil
import pytest
import torch
from safetensors.torch import load

from vbd.errors import VbdError
from vbd.io.npz import read_npz_weights
from vbd.ml.optimization import GradientStepper, LearningRateSchedule
from vbd.runtime.distributed.resources import WorkerResources
from vbd.runtime.distributed.training import TrainingRunSpec, _run_steps, read_training_history, run_trainings


@pytest.mark.slow
@pytest.mark.usefixtures("ray_cluster")
def test_two_workers_average_gradients_resume_after_crash_and_keep_best_step(tmp_directory):
    log_path = str(tmp_directory / "steps")

    class LinearTrainable:
        """The gradient of the weight is -1 on rank 0 and -3 on rank 1."""

        def __init__(self, context):
            self.rank = context.rank
            self.network = torch.nn.Linear(1, 1, bias=False)
            self.export_model = self.network
            listening = {
                connection.laddr.ip
                for connection in psutil.Process().net_connections()
                if connection.status == "LISTEN"
            }
            assert all(ip.endswith(("127.0.0.1", "::1")) for ip in listening), listening
            torch.nn.init.zeros_(self.network.weight)
            self.stepper = GradientStepper(self.network, LearningRateSchedule("sgd-fixed", 1, 80))
            self.optimizer = self.stepper.optimizer = torch.optim.SGD(self.network.parameters(), lr=1)

        def train_step(self, step):
            if self.rank == 0:
                with open(log_path, "a+") as file:
                    print(step, file=file, flush=True)
                    file.seek(0)
                    if step == 70 and file.read().split().count("70") == 1:
                        time.sleep(4)  # Lets Ray Train record the checkpoint.
                        os._exit(1)
            self.stepper.run_optimizer_step(step, 1, lambda _: self.network(torch.tensor([-1.0 - 2 * self.rank])).sum())
            return float(step)

        def compute_validation_loss(self):
            return abs(self.network.weight.item() - 50)

    def train():
        spec = TrainingRunSpec(LinearTrainable, 80, "line", use_validation=True)
        return run_trainings([spec], tmp_directory, WorkerResources(2, 0.5, use_gpu=False), 1)[0]

    weights = read_npz_weights(train())
    history = read_training_history(train())
    assert history.losses == list(range(80))
    assert history.validation_losses == {step: abs(2 * step - 50) for step in range(8, 81, 8)}
    # The best step precedes the checkpoint, so its weights were restored from it.
    assert history.best_step == 24
    assert load(weights)["weight"].item() == 48
    assert list(map(int, (tmp_directory / "steps").read_text().split())) == [*range(71), *range(50, 80)]


def test_divergence_names_its_first_step():
    trainable = SimpleNamespace(train_step=lambda step: torch.tensor(1.0 if step < 7 else math.nan))
    assert _run_steps(trainable, range(4, 7)) == [1, 1, 1]
    with pytest.raises(VbdError, match="diverged at step 7"):
        _run_steps(trainable, range(4, 20))
