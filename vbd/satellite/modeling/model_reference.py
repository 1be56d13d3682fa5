"""The description from which a worker loads a model."""

from dataclasses import dataclass

from upath import UPath

from vbd.ml.precision import Precision
from vbd.satellite.modeling.config import ModelConfig


@dataclass(frozen=True)
class ModelReference:
    """A model's configuration and the path of an npz file with an array named `weights`."""

    config: ModelConfig
    weights_path: UPath
    precision: Precision
