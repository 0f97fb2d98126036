"""Newton's method on the sum of the parts' losses."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.encoding.encoding import Encoding
from oddsmith.errors import SingularMatrixError
from oddsmith.merging.evidence import Evidence, added, information_of
from oddsmith.native import Floats
from oddsmith.solver.algebra import Cholesky, in_each_class, square
from oddsmith.solver.likelihood import Derivatives
from oddsmith.solver.objective import Problem
from oddsmith.solver.schedule import Solution

#: In squared standard errors. A step this small is still taken.
_SETTLED, _SETTLED_FIRTH = 1e-8, 1e-6
_MOST_STEPS, _MOST_HALVINGS = 80, 25
#: Half of what a Newton step gains on a quadratic. Firth's steps often overshoot.
_ENOUGH = 0.25
#: A step must not throw a rare state so far that it has no curvature left.
_LONGEST_STEP, _COLLAPSE = 3.0, 30.0


class _Point(Struct, frozen=True):
    weights: Floats
    sums: Derivatives
    #: With the prior, and without Firth's penalty, whose slope is apart.
    value: float
    gradient: Floats
    covariance: Floats
    firth_slope: Floats
    step: Floats
    #: The most that the step moves the mean logit of a state or a flag.
    reach: float


class Found(Struct, frozen=True):
    solution: Solution
    #: For each slot, how many times over its variance grew on the way. It shows divergence.
    growth: Floats
    #: All of the correction was used, or nearly all.
    is_trusted: bool = True


class Newton:
    def __init__(
        self,
        parts: Sequence[Evidence],
        problem: Problem,
        encoding: Encoding,
        n_classes: int,
        trusts: Sequence[float],
    ) -> None:
        self.parts, self.problem = list(zip(parts, trusts, strict=True)), problem
        #: The parts whose loss was infinite at some point that was tried.
        self.faltered: set[int] = set()
        self.shape = shape = n_classes - 1, encoding.layout.n_slots
        is_flag = [all(atom.role != "value" for atom in slot) for slot in encoding.slots]
        self.flags = np.tile(np.take(is_flag, problem.active), shape[0])
        self.free = in_each_class(problem.active, *shape)
        self.prior: Any = 0.0
        if problem.precision is not None:
            among_classes = 2 * (np.eye(shape[0]) - 1 / (shape[0] + 1))  # as in `Objective`
            self.prior = np.kron(among_classes, np.diag(problem.precision))

    def solve(self, start: Floats) -> Found | None:
        """None if no minimum is to be found from the start."""
        point = self._at(start)
        if point is None:
            return None
        variances = point.covariance.diagonal()
        tolerance = _SETTLED_FIRTH if self.problem.firth else _SETTLED
        for _ in range(_MOST_STEPS):
            decrement = -float(point.step @ (point.gradient + point.firth_slope))
            if decrement < max(tolerance, 1e-15 * abs(point.value)):
                solution = self._solution(point)
                growth = self._spread(solution.covariance.diagonal() / variances).max(axis=0)
                return Found(solution, growth)
            if (point := self._line_search(point, decrement)) is None:
                break
        return None

    def _at(self, weights: Floats) -> _Point | None:
        """None where the sum is not convex, which means that some curves are past their reach."""
        sums = added(self._each_at(weights))
        position = weights.take(self.free)
        pull = np.dot(self.prior, position)
        value, gradient = sums.loss + 0.5 * float(pull @ position), sums.gradient.take(self.free)
        curvature = square(information_of(sums), self.free) + self.prior
        if not np.isfinite(value) or (factor := factored(curvature)) is None:
            return None
        slope, stepper, inverse = np.zeros(len(position)), factor, factor.inverse()
        if self.problem.firth:
            covariance = np.zeros((weights.size, weights.size))
            covariance[np.ix_(self.free, self.free)] = inverse
            made_up = added(part.firth(weights, covariance, trust) for part, trust in self.parts)
            slope = made_up.gradient.take(self.free)
            stepper = factored(curvature + square(information_of(made_up), self.free)) or factor
        step = -stepper.solve(gradient + pull + slope)
        moves = np.abs(curvature @ step) / curvature.diagonal()
        reach = float(moves[self.flags].max(initial=0))
        return _Point(weights, sums, value, gradient + pull, inverse, slope, step, reach)

    def _each_at(self, weights: Floats) -> Iterator[Derivatives]:
        for index, (part, trust) in enumerate(self.parts):
            sums = part.at(weights, trust)
            if sums.loss == math.inf:
                self.faltered.add(index)
            yield sums

    def _line_search(self, start: _Point, decrement: float) -> _Point | None:
        """A summary gives only the slope of Firth's penalty, so its change is a trapezium."""
        cut = _LONGEST_STEP / max(start.reach, _LONGEST_STEP)
        step, decrement, noise = cut * start.step, cut * decrement, 1e-12 * abs(start.value)
        for _ in range(_MOST_HALVINGS):
            if (point := self._at(start.weights + self._spread(step))) is not None:
                penalty = 0.5 * float((start.firth_slope + point.firth_slope) @ step)
                is_safe = (
                    point.covariance.diagonal() < _COLLAPSE * start.covariance.diagonal()
                ).all()
                if is_safe and point.value + penalty <= start.value - _ENOUGH * decrement + noise:
                    return point
            step, decrement = step / 2, decrement / 2
        return None

    def _spread(self, values: Floats) -> Floats:
        by_slot = np.zeros(self.shape)
        by_slot.put(self.free, values)
        return by_slot

    def _solution(self, point: _Point) -> Solution:
        sums, moves = point.sums, self._spread(point.step)
        change = (information_of(sums) @ moves.ravel()).reshape(self.shape)
        return Solution(
            point.weights + moves,
            point.covariance,
            min(-sums.loss - float(np.vdot(moves, sums.gradient + 0.5 * change)), 0.0),
            -(sums.gradient + change),
            information_of(sums),
        )


def factored(matrix: Floats) -> Cholesky | None:
    """None unless it is positive definite."""
    try:
        factor = Cholesky(matrix)
    except SingularMatrixError:
        return None
    return None if factor.damping else factor
