"""Cases in the order of their scores, and the measures that follow from that order."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oddsmith.evaluation.arithmetic import (
    TIE,
    dot,
    equal_groups,
    probability_of,
    running,
    tie_bounds,
)
from oddsmith.native import Floats, Indices
from oddsmith.tables.table import Mask

_LARGEST = 1e300


class Groups(NamedTuple):
    """Of about equal weight, from the likeliest cases down."""

    cuts: Indices
    cases: Floats
    positives: Floats
    expected: Floats


class HosmerLemeshow(NamedTuple):
    statistic: float
    df: int
    p_value: float


class Ranking:
    """The distinct scores from the highest down. *Cut* i selects the cases of the first i."""

    def __init__(self, log_odds: Floats, is_positive: Mask, weights: Floats | None) -> None:
        keys = np.negative(log_odds)
        np.clip(keys, -_LARGEST, _LARGEST, out=keys)
        if weights is None:
            # The label rides in the last bit, which is below TIE: sort is far faster than argsort.
            bits = keys.view(np.int64)
            bits &= ~1
            bits |= is_positive
            keys.sort()
            true = running(bits & 1)
            false = np.arange(len(true), dtype=np.float64)
            false -= true
            bits &= ~1
        else:
            order = keys.argsort()
            keys, weights = keys.take(order), weights.take(order)
            hits = weights * is_positive.take(order)
            true, false = running(hits), running(weights - hits)
        if len(bounds := tie_bounds(keys, TIE)) < len(true):
            keys, true, false = keys.take(bounds[:-1]), true.take(bounds), false.take(bounds)
        self.log_odds = np.negative(keys, out=keys)
        #: The weight of the positive cases, and of the others, that each cut selects.
        self.true, self.false = true, false
        self.n_positive, self.n_negative = float(true[-1]), float(false[-1])
        self.n_cases = self.n_positive + self.n_negative
        self.has_both = bool(self.n_positive and self.n_negative)
        self._groups: dict[int, Groups] = {}

    @cached_property
    def selected(self) -> Floats:
        return self.true + self.false

    @cached_property
    def probabilities(self) -> Floats:
        return probability_of(self.log_odds)

    @cached_property
    def _positives(self) -> Floats:
        """The share of them that has each score. A product of two weights could underflow."""
        return _shares(self.true)

    def thresholds(self, cuts: Indices) -> Floats:
        """Halfway between two scores, so that neither rounding nor > against >= moves a case."""
        last = len(self.log_odds)
        above = probability_of(self.log_odds[np.maximum(cuts - 1, 0)])
        below = probability_of(self.log_odds[np.minimum(cuts, last - 1)])
        return np.where(cuts == 0, 1.0, np.where(cuts == last, 0.0, (above + below) / 2))

    @cached_property
    def auc(self) -> float:
        if not self.has_both:
            return math.nan
        outranked = dot(self._positives, self.false[:-1]) + dot(self._positives, self.false[1:])
        return 1 - outranked / (2 * self.n_negative)

    @cached_property
    def auc_standard_error(self) -> float:
        """DeLong's: from how each case places among those of the other kind, a tie as a half."""
        if min(self.n_positive, self.n_negative) <= 1:
            return math.nan
        variance = 0.0
        for own, n_own, others, centre in (
            (self._positives, self.n_positive, self.false, 1 - self.auc),
            (_shares(self.false), self.n_negative, self.true, self.auc),
        ):
            gaps = others[:-1] + others[1:]
            gaps -= 2 * others[-1] * centre
            spread = dot(own, np.square(gaps, out=gaps)) / float(2 * others[-1]) ** 2
            variance += spread / (n_own - 1)
        return math.sqrt(variance)

    def auc_limits(self, z: float) -> tuple[float, float]:
        if math.isnan(reach := z * self.auc_standard_error):
            return math.nan, math.nan
        return max(self.auc - reach, 0.0), min(self.auc + reach, 1.0)

    @cached_property
    def ks(self) -> tuple[float, float]:
        """The statistic, and the highest threshold at which it is reached."""
        if not self.has_both:
            return math.nan, math.nan
        gaps = self.false * (-self.n_positive / self.n_negative)
        gaps += self.true
        cut = first_peak(np.abs(gaps, out=gaps), self.n_positive)
        return float(gaps[cut]) / self.n_positive, float(self.thresholds(np.array([cut]))[0])

    @cached_property
    def average_precision(self) -> float:
        if not self.has_both:
            return math.nan
        return dot(self._positives, self.true[1:] / self.selected[1:])

    @property
    def lift_score(self) -> float:
        """The area under the gains curve, over that under the ideal one."""
        return self.gains_area / (1 - self.n_positive / self.n_cases / 2)

    @property
    def gains_area(self) -> float:
        share = self.n_positive / self.n_cases
        return share / 2 + ((1 - share) * self.auc if self.n_negative else 0.0)

    def groups(self, count: int) -> Groups:
        cuts = equal_groups(self.selected, count)
        if count not in self._groups:
            expected = self.selected[1:] - self.selected[:-1]
            expected *= self.probabilities
            self._groups[count] = Groups(
                cuts,
                np.diff(self.selected[cuts]),
                np.diff(self.true[cuts]),
                np.add.reduceat(expected, cuts[:-1]),
            )
        return self._groups[count]

    def calibration_error(self, count: int) -> float:
        groups = self.groups(count)
        return float(np.abs(groups.positives - groups.expected).sum()) / self.n_cases

    def hosmer_lemeshow(self, count: int, are_fitted: bool) -> HosmerLemeshow:
        from scipy.special import chdtrc

        _, cases, positives, expected = self.groups(count)
        squares = (positives - expected) ** 2
        variances = np.maximum(expected * (1 - expected / cases), 0)
        with np.errstate(all="ignore"):
            # A group that was sure, and right, adds nothing.
            terms = np.where(squares > (1e-14 * cases) ** 2, squares / variances, 0)
        statistic, df = float(terms.sum()), max(len(cases) - 2 * are_fitted, 0)
        return HosmerLemeshow(statistic, df, float(chdtrc(df, statistic)) if df else math.nan)

    def cuts(self, most: int | None) -> Indices:
        """All of them, or at most so many, spread evenly along the ROC curve."""
        if most is None or len(self.true) <= most:
            return np.arange(len(self.true))
        along = self.true / (self.n_positive or 1) + self.false / (self.n_negative or 1)
        steps = np.linspace(0, along[-1], (most + 1) // 2)[1:-1] * (1 - 1e-11)
        after = along.searchsorted(steps)
        # Both ends of a long run of ties are kept, or the curve would cut its corner.
        return np.unique(np.concatenate([[0, len(along) - 1], after - 1, after]))


def _shares(reached: Floats) -> Floats:
    steps = reached[1:] - reached[:-1]
    steps /= reached[-1]
    return steps


def first_peak(values: Floats, scale: float) -> int:
    """The first of the largest, where rounding at that `scale` makes no difference."""
    return int((values >= values.max() - 1e-12 * scale).argmax())
