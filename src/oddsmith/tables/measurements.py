"""Columns of so many different numbers that nothing can want their spelling."""

from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith.tables.columns import Column, NumeralColumn
from oddsmith.tables.numerals import evident_decimal_mark

SAMPLE_ROWS, _MANY_VALUES = 2000, 30_000


def is_measured(column: NumeralColumn) -> bool:
    return column.text is None or (mostly_distinct(column.values) and not _is_ambiguous(column))


def _is_ambiguous(column: NumeralColumn) -> bool:
    """Cells such as 1.230 must keep their spelling, since later rows may show it means 1,230."""
    text = column.series()
    cells = (text.drop_nulls() if text.has_nulls() else text).head(100).to_list()
    marked = [cell for cell in cells if "." in cell or "," in cell]
    return bool(marked) and not any(evident_decimal_mark([cell]) for cell in marked)


@lru_cache(maxsize=8)
def _sample_of(n_rows: int) -> NDArray[np.uint32]:
    return np.random.default_rng(0).choice(n_rows, SAMPLE_ROWS, replace=False).astype(np.uint32)


def mostly_distinct(column: Column) -> bool:
    """Whether there are more values than a fit can have states, by Chao's estimate from those that
    occur once and twice in a sample."""
    if len(column) < SAMPLE_ROWS:
        return False
    some = column.series()[pl.Series(_sample_of(len(column)))]
    some = some.drop_nulls() if some.has_nulls() else some
    is_number = column.kind == "number"  # NumPy counts so few before Polars has started to.
    counts = np.unique_counts(some.to_numpy())[1] if is_number else some.unique_counts().to_numpy()
    once, twice = (np.count_nonzero(counts == times) for times in (1, 2))
    return bool(once**2 / (2 * twice + 2) > _MANY_VALUES)
