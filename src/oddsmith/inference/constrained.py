"""The likelihood's maximum, with some combinations of the weights held fixed."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.errors import ConvergenceError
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

    def __init__(self, whole: Curvature, constraints: Floats) -> None:
        self._whole, self._constraints = whole, constraints
        reach = whole.solve(constraints.T)
        #: The cheapest way to move each combination by one.
        self.moves = Cholesky(constraints @ reach).solve(reach.T).T

    def solve(self, right: Floats) -> Floats:
        step = self._whole.solve(right)
        return step - self.moves @ (self._constraints @ step)


class _Held(Objective):
    """All the weights stay in the problem, so Firth's penalty is the full model's."""

    def __init__(self, peak: "Peak", constraints: Floats) -> None:
        super().__init__(peak.problem, peak.design, peak.design, exact=True)
        self.constraints, self.along = constraints, _Along(_Inverse(peak.covariance), constraints)

    def at(self, position: Floats, curvature: bool, sums: Derivatives | None = None) -> Point:
        point = super().at(position, curvature, sums)
        # What the constraints hold back never vanishes, and its rounding would swamp the rest.
        gradient = point.gradient - (point.gradient @ self.along.moves) @ self.constraints
        own = None if point.curvature is None else _Along(point.curvature, self.constraints)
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
        top = Objective(replace(self.problem, firth=False), self.design, self.design, exact=True)
        point = top.at(self.position, False)
        training.check(point.sums.loss, point.sums.gradient)
        if self.problem.firth:
            point = Objective(self.problem, self.design, self.design, True).at(self.position, False)
        self._value = point.value
        #: Of a statistic.
        self.noise = 1e-14 * abs(point.value) + point.noise

    def held(self, constraints: Floats, starts: list[Floats], subject: str) -> Held:
        """The combinations stay as they are in the starts, the best of which is used."""
        objective = _Held(self, constraints)
        points = [objective.at(start, False) for start in starts]
        point = min(points, key=lambda own: own.value if own.value < math.inf else math.inf)
        # The estimate's own Hessian serves until the optimiser finds that a new one pays.
        point = replace(point, curvature=objective.along)
        unit = min(1.0, objective.mean_amount)
        settled = max(_SETTLED * unit, 1e-22 * objective.total, point.noise**2)
        tolerance = math.sqrt(settled / objective.total)
        stop = descend(objective, point, tolerance, _MOST_STEPS, final=False, on_average=True)
        gradient = stop.point.gradient
        if not (stop.converged or gradient @ self.covariance @ gradient < _CLOSE_ENOUGH * unit):
            raise ConvergenceError(
                f"The fit with {subject} held fixed did not converge. Use Wald tests and limits "
                "for it, or look for extreme values among the inputs."
            )
        value = stop.point.value + 0.5 * float(stop.step @ gradient)
        return Held(stop.point.position + stop.step, max(0.0, 2 * (value - self._value)))

    def without(self, positions: Indices, subject: str) -> float:
        """The likelihood-ratio statistic for some of the active slots, in every class."""
        gone = in_each_class(positions, self._modelled, self._n_active)
        constraints = np.zeros((len(gone), len(self.position)))
        constraints[np.arange(len(gone)), gone] = 1.0
        moves = _Along(_Inverse(self.covariance), constraints).moves
        nearest = self.position - moves @ self.position[gone]
        nearest[gone] = 0.0
        return self.held(constraints, [nearest, np.zeros(len(nearest))], subject).statistic
