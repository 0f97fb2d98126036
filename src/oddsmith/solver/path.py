"""A run of penalised fits, each starting from the last."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from oddsmith.native import Floats
from oddsmith.solver.design import Design
from oddsmith.solver.diagonal import Diagonal, Outline
from oddsmith.solver.lasso import Net
from oddsmith.solver.objective import LARGEST_HESSIAN, Curvature, Objective, Problem
from oddsmith.solver.optimiser import descend
from oddsmith.solver.screening import Lasso

_MOST_STEPS = 2000
_CHEAP_HESSIAN = 12  # gradients


class Stage(NamedTuple):
    strength: float
    weights: Floats
    loss: float


def walk(
    design: Design, problem: Problem, weights: Floats, strengths: Iterable[float], tolerance: float
) -> Iterator[Stage]:
    """The fit under each multiple of the problem's penalty, until one does not converge.

    A fit ends with a step whose decrement is within `tolerance` for each weight that is not zero.
    A decrement is a squared distance in standard errors.
    """
    if problem.thresholds is None:
        yield from _ridge_walk(design, problem, weights, strengths, tolerance)
        return
    lasso = Lasso(design, Net.of(problem, design), weights)
    for strength in strengths:
        if (found := lasso.solve(strength, tolerance)) is None:
            return
        yield Stage(strength, *found)


def _ridge_walk(
    design: Design, problem: Problem, weights: Floats, strengths: Iterable[float], tolerance: float
) -> Iterator[Stage]:
    """A Hessian is formed only where it is cheap, or once going without has cost as much. From
    then on, the latest one serves the next strength too."""
    assert problem.precision is not None
    position, sums, information = weights[:, problem.active].ravel(), None, None
    in_logits = (tolerance * len(position) / design.total) ** 0.5
    for strength in strengths:
        precision = strength * problem.precision
        own = replace(problem, precision=precision, hessian_free=weights.size > LARGEST_HESSIAN)
        objective = Objective(own, design, design, exact=True)
        is_cheap = sums is None and objective.curvature_cost() < _CHEAP_HESSIAN
        point = objective.at(position, is_cheap, sums)
        curvature: Curvature
        if point.curvature is not None:
            curvature, information = point.curvature, point.sums.information
        elif information is not None:
            curvature = objective.factored(objective.restricted(information))
        else:
            outline = Outline.at(design, objective.weights(position), problem.least_squares)
            curvature = Diagonal(outline, problem.active, precision, objective.among_classes)
        start = replace(point, curvature=curvature)
        stop = descend(objective, start, in_logits, _MOST_STEPS, final=False, on_average=True)
        if not stop.converged:
            return
        position, sums = stop.point.position, stop.point.sums
        information = information if stop.information is None else stop.information
        loss = sums.loss + float(np.vdot(sums.gradient, objective.weights(stop.step)))
        yield Stage(strength, objective.weights(position + stop.step), loss)
