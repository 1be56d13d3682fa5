"""The values of `--precision`. This module does not import torch."""

from typing import Literal

Precision = Literal["auto", "float32", "bfloat16", "float16"]
