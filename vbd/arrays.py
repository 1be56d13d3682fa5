"""Type aliases for NumPy arrays, and a base class for columnar tables."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
StrArray = NDArray[np.str_]


@dataclass(frozen=True)
class ArrayTable:
    """A table whose array fields are parallel columns. Any other field applies to all rows.

    The first field must be a column.
    """

    def get_columns(self) -> dict[str, NDArray[Any]]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, indices: IntArray | BoolArray | slice | list[int]) -> Self:
        return type(self)(**vars(self) | {name: column[indices] for name, column in self.get_columns().items()})

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """Concatenate the rows of `tables`. Every field must be a column."""
        names = [field.name for field in fields(cls)]
        return cls(**{name: np.concatenate([getattr(table, name) for table in tables]) for name in names})
