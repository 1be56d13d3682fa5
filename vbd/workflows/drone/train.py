"""`vbd drone train`: check the data and plan the training, then run it."""

from vbd.runtime.summary import Summary
from vbd.workflows.drone.settings import TrainSettings
from vbd.workflows.drone.training.plan import DroneTrainingPlan


def run(settings: TrainSettings, start_time: float) -> Summary:
    training_plan = DroneTrainingPlan(settings)
    # Importing torch and Ray takes seconds, and errors in the data are reported first.
    from vbd.workflows.drone.training.training_job import run_training

    return run_training(training_plan, start_time)
