"""How many different values a column has, in a sketch that adds up across batches."""

from typing import Any, Self

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.native import Floats

_SKETCH_SIZE = 16_384


class Variety(Struct, frozen=True):
    """From the smallest hashes: exact up to the size of the sketch, and within about 1% beyond."""

    hashes: Any
    cells: int
    weight: float

    @classmethod
    def of(cls, series: pl.Series, weights: Floats | None = None) -> Self:
        filled = series.is_not_null()
        if series.dtype in (pl.String, pl.Categorical, pl.Enum):
            series = series.cast(str)
            filled &= (series != "").fill_null(False)
        cells = int(filled.sum())
        weight = cells if weights is None else weights @ filled.to_numpy()
        # Polars hashes small integers too regularly for the estimate, so they are mixed again.
        hashes = series.filter(filled).hash().to_numpy()
        hashes = (hashes ^ (hashes >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        return cls(_smallest(hashes), cells, float(weight))

    def __add__(self, other: Self) -> Variety:
        hashes = _smallest(np.concatenate([self.hashes, other.hashes]))
        return Variety(hashes, self.cells + other.cells, self.weight + other.weight)

    @property
    def distinct(self) -> float:
        if len(self.hashes) < _SKETCH_SIZE:
            return len(self.hashes)
        return min(self.cells, _SKETCH_SIZE * 2.0**64 / float(self.hashes[-1]))


def _smallest(hashes: Any) -> Any:
    ordered = np.sort(hashes)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]][:_SKETCH_SIZE]
