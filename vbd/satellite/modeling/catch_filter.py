"""A membership filter that identifies a model's training catches without disclosing their positions."""

import math
from collections import defaultdict
from datetime import date
from hashlib import sha256
from typing import Self

import numpy as np
from pydantic import Field

from vbd.arrays import BoolArray
from vbd.io.schema import StoredModel
from vbd.satellite.traps.catches import Catches

_STEPS_PER_DEGREE = 10_000
"""Positions are rounded to about 10 m. Stored hashes depend on this value."""
_MIN_HASHES_PER_POSITION = 128
"""The inverse of the maximum false-positive rate."""


class CatchFilter(StoredModel):
    """For each date, the truncated hashes of the positions sampled on it. It has no false negatives.

    The hashes are so short that 1 in 128 to 256 of all positions matches on the date with the most catches, so
    enumerating positions yields dozens of matches in every square kilometer. The hash takes neither the date nor a
    salt: either would give independent hashes of one farm, from its repeated visits or from several models, and
    intersecting their matches would isolate it.
    """

    bit_count: int = Field(ge=1, le=64)
    hashes_by_date: dict[date, list[int]]

    @classmethod
    def from_catches(cls, catches: Catches) -> Self:
        """Build the filter, with the fewest hash bits that bound the false-positive rate on every date."""
        full_hashes = defaultdict(set)
        for day, position_hash in _hash_catches(catches):
            full_hashes[day].add(position_hash)
        bit_count = math.ceil(math.log2(_MIN_HASHES_PER_POSITION * max(map(len, full_hashes.values()))))
        # Sorting discards the table's row order, which may follow geography.
        hashes_by_date = {
            day: sorted({position_hash % 2**bit_count for position_hash in hashes})
            for day, hashes in sorted(full_hashes.items())
        }
        return cls(bit_count=bit_count, hashes_by_date=hashes_by_date)

    def match_catches(self, catches: Catches) -> BoolArray:
        """Return whether each catch has the date and the position hash of a recorded one."""
        recorded = {(day, position_hash) for day, hashes in self.hashes_by_date.items() for position_hash in hashes}
        modulus = 2**self.bit_count
        return np.array([(day, position_hash % modulus) in recorded for day, position_hash in _hash_catches(catches)])


def _hash_catches(catches: Catches) -> list[tuple[date, int]]:
    """Return each catch's date and the full hash of its rounded position."""
    positions = np.rint(np.column_stack([catches.lon, catches.lat]) * _STEPS_PER_DEGREE).astype("<i8")
    return [
        (date.fromordinal(day), int.from_bytes(sha256(position.tobytes()).digest()))
        for day, position in zip(catches.day_ordinal.tolist(), positions, strict=True)
    ]
