"""From a problem to its solution, in as few passes over all the rows as possible.

1. Newton's method on a subsample.
2. Gradient-only passes over all rows, preconditioned by the subsample's Hessian.
3. The exact Hessian, which checks the result, takes the last step and gives the covariance.

Small tables go straight to the third stage.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.errors import ConvergenceError, SingularMatrixError
from oddsmith.native import Floats
from oddsmith.solver.algebra import Cholesky
from oddsmith.solver.design import Design
from oddsmith.solver.likelihood import Derivatives
from oddsmith.solver.objective import Objective, Problem
from oddsmith.solver.optimiser import ACCURATE, descend
from oddsmith.solver.separation import check_position

SMALL_ROWS = 20_000
_EVERY_DIGIT = 1e-8
_MOST_STEPS = 300


class Start(Struct, frozen=True):
    weights: Floats
    #: A subsample of full rank, or the design itself.
    sample: Design
    #: The sample's derivatives at these weights.
    sums: Derivatives
    #: The typical size of each slot's values.
    scales: Floats


class Solution(Struct, frozen=True):
    weights: Floats  # (classes - 1, slots)
    #: Over the active slots, class by class. It allows for a normal prior, but not for Firth's.
    covariance: Floats
    # The rest are over all slots, and without any penalty.
    log_likelihood: float
    score: Floats
    information: Floats


def solve(design: Design, problem: Problem, start: Start) -> Solution:
    """Raises `Separated` if the problem has no penalty and no maximum."""
    position, sample = start.weights[:, problem.active].ravel(), start.sample
    sums: Derivatives | None = start.sums
    if sample is not design:
        position, converged = _approach(design, problem, start, position)
        sample, sums = sample if converged else design, None

    progress.stage("Computing the Hessian")
    objective = Objective(problem, design, sample, exact=True)
    may_diverge = problem.precision is None and not problem.firth
    tolerance = _EVERY_DIGIT if design.n_rows <= SMALL_ROWS else ACCURATE
    first = objective.at(position, True, sums)
    stop = descend(objective, first, tolerance, _MOST_STEPS, final=True, may_diverge=may_diverge)
    sums, curvature = stop.point.sums, stop.point.curvature
    factor = curvature if isinstance(curvature, Cholesky) else None
    if stop.converged and (problem.firth or factor is None):
        factor = objective.factored(objective.restricted(sums.information))
    if may_diverge and (not stop.converged or factor is None or factor.is_nearly_singular()):
        check_position(objective, stop.point.position)
    if not stop.converged or factor is None or sums.information is None:
        raise ConvergenceError(
            "The fit did not converge. Look for extreme values among the inputs, weights and "
            "offset, or fit with a penalty."
        )
    if factor.damping:
        raise SingularMatrixError(
            "The Hessian at the estimate is singular, so there are no standard errors. "
            "Leave out inputs that nearly repeat others, or fit with a penalty."
        )
    step = objective.weights(stop.step).ravel()
    gradient, change = sums.gradient.ravel(), sums.information @ step
    return Solution(
        objective.weights(stop.point.position + stop.step),
        factor.inverse(),
        -sums.loss - float(step @ (gradient + 0.5 * change)),
        -(gradient + change).reshape(objective.shape),
        sums.information,
    )


def _approach(
    design: Design, problem: Problem, start: Start, position: Floats
) -> tuple[Floats, bool]:
    """The first two stages. They only save time: the third reaches the optimum from anywhere."""
    progress.stage("Fitting a subsample")
    sample, steadied = start.sample, problem
    if not problem.firth:  # A subsample is often separated where the whole is not.
        ridge = 0.01 * design.total / design.n_rows * start.scales[problem.active] ** 2
        ridge[problem.active == 0] = 0.0
        prior = 0.0 if problem.precision is None else problem.precision
        steadied = replace(problem, precision=np.maximum(ridge, prior))
    objective = Objective(steadied, sample, sample, exact=True)
    stop = descend(objective, objective.at(position, True, start.sums), 0.1, 30, final=False)
    position = stop.point.position + (stop.step if stop.converged else 0.0)

    progress.stage("Fitting all rows")
    objective = Objective(problem, design, sample, exact=False)
    tolerance = 10 * ACCURATE if problem.firth else ACCURATE / 2
    stop = descend(objective, objective.at(position, True), tolerance, 30, final=False)
    return stop.point.position + (stop.step if stop.converged else 0.0), stop.converged
