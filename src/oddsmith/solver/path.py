"""A run of ridge fits, each starting from the last."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from oddsmith.native import Floats
from oddsmith.solver.design import Design
from oddsmith.solver.diagonal import Diagonal, Outline
from oddsmith.solver.objective import Curvature, Objective, Problem
from oddsmith.solver.optimiser import descend

#: Of the logits, on average over the rows. A step this small is still taken.
_TOLERANCE = 1e-5
_MOST_STEPS = 2000
_CHEAP_HESSIAN = 12  # gradients
_LARGEST_HESSIAN = 4000  # rows


def ridge_path(
    design: Design, problem: Problem, weights: Floats, strengths: Iterable[float]
) -> Iterator[tuple[float, Floats]]:
    """Each strength, and the weights under that multiple of the problem's prior. The path ends
    early at a fit that does not converge.

    A Hessian is formed only where it is cheap, or once going without has cost as much. From then
    on, the latest one serves the next strength too.
    """
    assert problem.precision is not None
    position, sums, information = weights[:, problem.active].ravel(), None, None
    for strength in strengths:
        precision = strength * problem.precision
        own = replace(problem, precision=precision, hessian_free=weights.size > _LARGEST_HESSIAN)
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
        stop = descend(objective, start, _TOLERANCE, _MOST_STEPS, final=False, on_average=True)
        if not stop.converged:
            return
        position, sums = stop.point.position, stop.point.sums
        information = information if stop.information is None else stop.information
        yield strength, objective.weights(position + stop.step)
