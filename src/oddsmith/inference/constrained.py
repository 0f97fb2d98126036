"""The likelihood's maximum, with some combinations of the weights held fixed."""

import math
from contextlib import suppress

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.errors import ConvergenceError, SingularMatrixError
from oddsmith.inference.training import Training
from oddsmith.native import Floats, Indices
from oddsmith.solver.algebra import Cholesky, in_each_class
from oddsmith.solver.likelihood import Derivatives
from oddsmith.solver.objective import Curvature, Objective, Point, Problem
from oddsmith.solver.optimiser import descend

_MOST_STEPS = 300
#: Newton decrements, in units of one row's weight. Half of one is what the value may be off by.
_SETTLED, _CLOSE_ENOUGH = 1e-11, 1e-6


class _Inverse(Struct, frozen=True):
    covariance: Floats

    def solve(self, right: Floats) -> Floats:
        return self.covariance @ right


class _Along:
    """A curvature whose steps leave `constraints @ position` as it is."""

    def __init__(self, whole: Curvature, constraints: Floats, exact: Floats | None = None) -> None:
        """`exact` has `moves` from a curvature that is far from singular."""
        self._whole, self._constraints = whole, constraints
        reach = whole.solve(constraints.T)
        #: The cheapest way to move each combination by one.
        self.moves = Cholesky(constraints @ reach).solve(reach.T).T
        self._corrections = [self.moves] if exact is None else [self.moves, exact]

    def solve(self, right: Floats) -> Floats:
        step = self._whole.solve(right)
        for moves in self._corrections:
            step = step - moves @ (self._constraints @ step)
        return step


class _Held(Objective):
    """All the weights stay in the problem, so Firth's penalty is the full model's."""

    def __init__(self, peak: Peak, constraints: Floats) -> None:
        super().__init__(peak.problem, peak.design, peak.design, exact=True)
        self.constraints, self.along = constraints, _Along(_Inverse(peak.covariance), constraints)

    def at(self, position: Floats, curvature: bool, sums: Derivatives | None = None) -> Point:
        point = super().at(position, curvature, sums)
        # What the constraints hold back never vanishes, and its rounding would swamp the rest.
        gradient = point.gradient - (point.gradient @ self.along.moves) @ self.constraints
        own = point.curvature and _Along(point.curvature, self.constraints, self.along.moves)
        return replace(point, gradient=gradient, curvature=own)


class Held(Struct, frozen=True):
    position: Floats
    #: Twice the fall in the log-likelihood, with Firth's penalty if the model has it.
    statistic: float


class Peak:
    """The estimate, and the way down from it."""

    def __init__(self, training: Training) -> None:
        self.design, self.covariance = training.design, training.covariance
        self.problem = Problem(training.active, firth=training.model.method == "firth")
        self.position = training.weights.take(training.free)
        self._n_active, self._modelled = len(training.active), len(training.weights)
        plain = Objective(Problem(training.active), self.design, self.design, exact=True)
        point = plain.at(self.position, False)
        training.check(point.sums.loss, point.sums.gradient)
        self._whole = Objective(self.problem, self.design, self.design, exact=True)
        if self.problem.firth:
            point = self._whole.at(self.position, False)
        self._value = point.value
        #: Of a statistic.
        self.noise = 1e-14 * abs(point.value) + point.noise

    def held(self, constraints: Floats, start: Floats, ceiling: float = math.inf) -> Held | None:
        """The combinations stay as they are at the start. None if the fit fails, or if the
        start's own statistic is past the ceiling."""
        objective = _Held(self, constraints)
        with np.errstate(all="ignore"), suppress(SingularMatrixError):
            point = objective.at(start, False)
            if not 2 * (point.value - self._value) < ceiling:
                return None
            # The estimate's own Hessian serves until the optimiser finds that a new one pays.
            point = replace(point, curvature=objective.along)
            unit = min(1.0, objective.mean_amount)
            settled = max(_SETTLED * unit, 1e-22 * objective.total, min(point.noise**2, 1e-6))
            tolerance = math.sqrt(settled / objective.total)
            stop = descend(objective, point, tolerance, _MOST_STEPS, final=False, on_average=True)
            point = stop.point
            step = stop.step if stop.converged else -objective.along.solve(point.gradient)
            decrement = -float(point.gradient @ step)
            if stop.converged or decrement < _CLOSE_ENOUGH * unit:
                return Held(point.position, max(0.0, 2 * (point.value - self._value) - decrement))
        return None

    def without(self, positions: Indices, subject: str) -> float:
        """The likelihood-ratio statistic for some of the active slots, in every class."""
        gone = in_each_class(positions, self._modelled, self._n_active)
        constraints, zero = np.zeros((len(gone), len(self.position))), 0 * self.position
        constraints[np.arange(len(gone)), gone] = 1.0
        moves = _Along(_Inverse(self.covariance), constraints).moves
        nearest = self.position - moves @ self.position[gone]
        nearest[gone] = 0.0
        # A strong effect leaves the quadratic's maximum a worse start than none.
        ceiling = 2 * (self._whole.at(zero, False).value - self._value)
        held = self.held(constraints, nearest, ceiling) or self.held(constraints, zero)
        if held is None:
            raise ConvergenceError(
                f"The fit without {subject} did not converge. Use the Wald test, or look for "
                "extreme values among the inputs."
            )
        return held.statistic
