"""Exact quantiles of values that cannot all be held and sorted."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from oddsmith.native import Floats
from oddsmith.partitions import Partitioned

#: Values with no NaN, and their weights unless all are 1.
type Weighted = tuple[Floats, Floats | None]

_MOST_MARKS = 50_000


def condensed(
    parts: Partitioned[Weighted], targets: Callable[[float], Floats]
) -> tuple[Floats, Floats]:
    """Some of the values in order, and the weight reached with each. Among them are the least two,
    the greatest, and each at which the running weight passes one of `targets(total)`.

    Each round draws marks from the gaps that still hold one of these, and weighs the new gaps.
    """
    marks, is_open = np.zeros(0), np.ones(1, bool)
    while is_open.any():
        marks = np.union1d(marks, parts.reduce(partial(_drawn, marks, is_open), _thinned))
        weights = parts.reduce(partial(_weighed, marks))
        reached = weights.cumsum()
        wanted = np.append(reached.searchsorted(targets(reached[-1]), "right"), 2)
        is_open = np.isin(np.arange(len(weights)), wanted) & (weights > 0)
        is_open[1::2] = False
    return marks, reached[1::2]


def _places(marks: Floats, values: Floats) -> NDArray[np.intp]:
    """Even in a gap between marks, and odd at a mark."""
    return marks.searchsorted(values, "left") + marks.searchsorted(values, "right")


def _drawn(marks: Floats, is_open: NDArray[np.bool_], part: Weighted) -> Floats:
    values = np.unique(part[0])
    return _thinned(values[is_open[_places(marks, values)]], values[:0])


def _thinned(some: Floats, others: Floats) -> Floats:
    values = np.union1d(some, others)
    if len(values) <= _MOST_MARKS:
        return values
    return values[np.linspace(0, len(values) - 1, _MOST_MARKS).astype(np.intp)]


def _weighed(marks: Floats, part: Weighted) -> Floats:
    values, weights = part
    order = values.argsort()  # Searching is much quicker for values in order.
    own = np.ones(len(values)) if weights is None else weights[order]
    return np.bincount(_places(marks, values[order]), own, 2 * len(marks) + 1).astype(np.float64)
