"""The one optimiser: L-BFGS on top of a Hessian that is renewed when that pays.

Where the Hessian is cheap it is renewed at every step, and this is Newton's method.
"""

import math
from collections import deque
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.native import Floats
from oddsmith.solver.algebra import Cholesky
from oddsmith.solver.objective import Curvature, Objective, Point
from oddsmith.solver.separation import check_direction, check_position

#: If no logit moves by more than this, no standard error changes by more than half of it.
ACCURATE = 2e-4
MEMORY = 12
_TRUSTED_STEPS = 5
_PATIENCE = 3  # steps that fail to halve the decrement
_STALE_DRIFT = 0.3
_SLOW = 0.15  # of the step before
ARMIJO = 1e-4
_COLLAPSE = 100


class Stop(Struct, frozen=True):
    """The last point, and the step from it that is too small to need checking."""

    point: Point
    step: Floats
    converged: bool
    #: From the last renewal of the Hessian, if there was one.
    information: Floats | None = None


def descend(
    objective: Objective,
    point: Point,
    tolerance: float,
    most_steps: int,
    final: bool,
    may_diverge: bool = False,
    on_average: bool = False,
) -> Stop:
    """Step until no logit would move by more than `tolerance`.

    A `final` descent ends on a point that has its own Hessian. Any other stops a step early,
    and gives up when it stalls. One that `may_diverge` raises `Separated` when it does.
    `on_average` asks only that the root mean square of the moves be within the tolerance, which
    needs neither a Hessian nor a pass over the rows.
    """
    assert point.curvature is not None
    curvature, firth = point.curvature, objective.problem.firth
    history: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
    cost = objective.curvature_cost()
    drift, age, idle = 0.0, 0, 0
    previous, best, information = 0.0, math.inf, None
    for count in range(most_steps):
        step = -preconditioned(point.gradient, curvature, history)
        decrement = -float(step.dot(point.gradient))
        # Some logit moves at least this far, and early Newton steps need to know no more.
        movement = typical = math.sqrt(max(decrement, 0.0) / objective.total)
        if on_average:
            if movement <= tolerance:
                return Stop(point, step, True, information)
        elif movement <= tolerance or count >= _TRUSTED_STEPS or not (final and cost < 1):
            movement = objective.movement(step)
        expected = movement * (min(1.0, max(0.05, movement / previous)) if previous else 1.0)
        idle, best = (0, decrement) if decrement < 0.5 * best else (idle + 1, best)

        # A small decrement proves nothing while logits move: the maximum may not exist.
        at_floor = decrement < _rounding_floor(objective, point, stalled=idle >= _PATIENCE)
        at_floor = at_floor and (movement < 0.1 or not may_diverge)
        # What the last step leaves, in squared standard errors. Firth's is not a Newton step.
        left = decrement * (1 / max(1.0, objective.mean_amount) if firth else movement**2)
        settled = at_floor or (movement <= tolerance and left < 1e-8)
        if final and settled and point.sums.information is not None:
            return Stop(point, step, True)
        if not (final or on_average) and (settled or expected <= tolerance or idle >= _PATIENCE):
            return Stop(point, step, idle < _PATIENCE)
        is_newton_step = point.curvature is not None
        if may_diverge and count >= _TRUSTED_STEPS and movement > 0.5 and is_newton_step:
            check_direction(objective, step)
            if decrement < 1e-10 * objective.mean_amount:
                check_position(objective, point.position)

        # A sample's Hessian is rough anyway, so a few rows that move far do not make it stale.
        drift += movement if objective.exact or firth else 2.5 * typical
        age, previous = age + 1, movement
        renew = age >= cost / 2 and (drift > _STALE_DRIFT or idle > 0)
        if on_average:
            renew = age >= cost / 2 and expected > _SLOW * movement and count > 0
        elif final and not firth:
            renew = renew or cost < 1 or settled or expected <= tolerance
        reached = _line_search(objective, point, step, decrement, renew)
        if reached is None:
            if is_newton_step and not history:
                return Stop(point, 0 * step, False)
            reached = replace(point, curvature=curvature)
            if cost < math.inf:
                reached = objective.at(point.position, True)
            history.clear()
        if reached.curvature is not None:
            curvature, drift, age = reached.curvature, 0.0, 0
            information = reached.sums.information
        # Firth's curvature is only approximate, so near the optimum the history still helps.
        if reached.curvature is not None and not (firth and decrement < 0.01):
            history.clear()
        else:
            moved, change = reached.position - point.position, reached.gradient - point.gradient
            if moved @ change > 0:
                history.append((moved, change))
        point = reached
    return Stop(point, 0 * point.position, False)


def _rounding_floor(objective: Objective, point: Point, stalled: bool) -> float:
    """A decrement that is too small to matter or, once stalled, to be told from rounding."""
    unit = min(1.0, objective.mean_amount)
    if not stalled:
        return 1e-18 * unit
    return max(1e-10 * unit, 1e-20 * objective.total, min(point.noise**2, 1e-6))


def preconditioned(
    gradient: Floats, curvature: Curvature, history: Sequence[tuple[Floats, Floats]]
) -> Floats:
    """The two-loop recursion (Nocedal and Wright, Numerical Optimization, algorithm 7.4)."""
    shares = []
    for moved, change in reversed(history):
        shares.append((moved @ gradient) / (moved @ change))
        gradient = gradient - shares[-1] * change
    direction = curvature.solve(gradient)
    if history and not isinstance(curvature, Cholesky):  # A stand-in is right only in its shape.
        moved, change = history[-1]
        direction *= (moved @ change) / (change @ curvature.solve(change))
    for moved, change in history:
        direction += (shares.pop() - (change @ direction) / (moved @ change)) * moved
    return direction


def _line_search(
    objective: Objective, start: Point, step: Floats, decrement: float, curvature: bool
) -> Point | None:
    """Armijo's rule. Gains elsewhere can hide a few rows thrown so far that they have no
    curvature left, so a step must also not make any row much worse or any variance much larger."""
    noise = 1e-13 * abs(start.value) + start.noise
    allowed = 2 * start.sums.worst + 10
    for attempt in range(1, 40):
        point = objective.at(start.position + step, curvature)
        shrink = 0.5
        if point.sums.worst > allowed:
            # Gently at first: a far-out row can go from safe to hopeless within a small change.
            shrink = min(shrink, max(allowed / point.sums.worst, 0.25**attempt))
        elif _has_collapsed(start, point):
            shrink = 0.25
        elif point.value <= start.value - ARMIJO * decrement + noise:
            return point
        step, decrement = shrink * step, shrink * decrement
    return None


def _has_collapsed(start: Point, point: Point) -> bool:
    if start.variances is None or point.variances is None:
        return False
    return bool((point.variances > _COLLAPSE * start.variances).any())
