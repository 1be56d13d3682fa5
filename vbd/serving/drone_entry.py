"""The script that MLflow stores with each drone model, and runs to load it instead of unpickling.

A stored copy may run against a later vbd, so it must import no other name from this package.
"""

from mlflow.models import set_model

from vbd.serving.drone import DroneModel

set_model(DroneModel())
