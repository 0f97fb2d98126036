"""Sums, ties and groups of equal weight that do not depend on the order of the rows."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from oddsmith.errors import DataError
from oddsmith.native import Floats, Indices

#: Log odds this close are one score. BLAS rounds a row by its place in a block, so equal rows
#: can differ in their last bits, and their order would otherwise break the tie.
TIE = 1e-12
MOST_GROUPS = 10_000


def dot(a: Floats, b: Floats) -> float:
    """Not through BLAS, whose sum depends on its thread count."""
    return float(np.einsum("i,i", a, b))


def mean(values: Floats, weights: Floats | None) -> float:
    return float(values.mean()) if weights is None else dot(values, weights) / float(weights.sum())


def ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else math.nan


def running(values: Any) -> Floats:
    """The sum before each value, and then the total."""
    sums = np.empty(len(values) + 1)
    sums[0], sums[1:] = 0, values
    return np.cumsum(sums, out=sums)


def tie_bounds(ascending: Floats, tolerance: float) -> Indices:
    """Where each run of equal values starts, and where the last one ends."""
    is_bound = np.ones(len(ascending) + 1, bool)
    np.greater(ascending[1:], ascending[:-1] + tolerance, out=is_bound[1:-1])
    return np.flatnonzero(is_bound)


def equal_groups(reached: Floats, count: int) -> Indices:
    """The bounds of at most `count` groups, given the `running` weight of runs of ties. A run is
    never split: it joins the group in which its middle lies."""
    # Without the nudge, the rounding of fractional weights would place a middle on an edge.
    edges = reached[-1] * (np.arange(1, checked_count(count)) / count - 1e-11)
    runs = reached.searchsorted(edges, "right") - 1
    cuts = runs + (reached[runs] + reached[runs + 1] < 2 * edges)
    return np.unique(np.concatenate([[0], cuts, [len(reached) - 1]]))


def grouped(values: Floats, weights: Floats | None, count: int, tolerance: float) -> Floats:
    """The least value of each group of about equal weight but the first."""
    if weights is None:
        ordered = np.sort(values)
        bounds = tie_bounds(ordered, tolerance)
        reached = bounds.astype(np.float64)
    else:
        order = values.argsort()
        ordered = values[order]
        bounds = tie_bounds(ordered, tolerance)
        reached = running(weights[order])[bounds]
    return ordered[bounds[equal_groups(reached, count)[1:-1]]]


def checked_count(count: Any, name: str = "groups") -> int:
    if not isinstance(count, Integral) or not 2 <= int(count) <= MOST_GROUPS:
        raise DataError(f"`{name}` is a whole number from 2 to {MOST_GROUPS:,}, not {count!r}.")
    return int(count)


def log_odds_to_exceed(threshold: Any) -> float:
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise DataError(f"`threshold` is a probability from 0 to 1, as in 0.3; got {threshold!r}.")
    chance = float(threshold)
    if chance in (0, 1):
        return math.inf if chance else -math.inf
    return math.log(chance) - math.log1p(-chance) + TIE


def probability_of(log_odds: Floats) -> Floats:
    """Several times faster than SciPy's expit."""
    with np.errstate(over="ignore"):
        powers = np.exp(np.negative(log_odds))
    powers += 1
    return np.reciprocal(powers, out=powers)


def log_softmax(logits: Floats) -> Floats:
    """Of (classes, rows) whose largest in each row is zero. That one stays out of the sum, so a
    probability near 1 keeps its digits."""
    if len(logits) == 2:
        odds = np.exp(logits[0] + logits[1])
    else:
        is_top = logits == 0
        odds = (np.exp(logits) - is_top).sum(axis=0) + (is_top.sum(axis=0) - 1)
    return logits - np.log1p(odds, out=odds)
