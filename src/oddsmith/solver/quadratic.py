"""The minimum of a quadratic plus weighted absolute values. Its kernel compiles on first use.

Coordinate descent finds which values are zero. It is slow to settle correlated ones, so a Newton
step on those that are not zero finishes the work.
"""

import numpy as np
from numba import types

from oddsmith.errors import SingularMatrixError
from oddsmith.native import Floats, kernel, reads, writes
from oddsmith.native.instructions import row_of
from oddsmith.solver.algebra import Cholesky, square

_SWEEPS, _MOST_ROUNDS = 25, 20
#: Of what the first sweep gains. The quadratic is itself no closer to the loss than this.
_NEGLIGIBLE = 1e-9
_BRISK = 0.8  # of the gain before
_LENGTHS = 0.4 ** np.arange(7)

_VECTOR, _OUT = reads("float64", 1), writes("float64", 1)


@kernel(reads("float64", 2), _VECTOR, _VECTOR, _OUT, _OUT, types.intp, types.float64)
def _sweeps(
    matrix: Floats,
    ridge: Floats,
    thresholds: Floats,
    values: Floats,
    slopes: Floats,
    most: int,
    enough: float,
) -> tuple[float, float]:
    """Move each value in turn to its own minimum. Returns twice the gain of the last sweep, and
    of the one before."""
    gain = before = 0.0
    for _ in range(most):
        gain, before = 0.0, gain
        for j in range(len(values)):
            curvature = matrix[j, j] + ridge[j]
            pull = curvature * values[j] - slopes[j]
            excess = abs(pull) - thresholds[j]
            best = (excess if pull > 0 else -excess) / curvature if excess > 0 else 0.0
            move = best - values[j]
            if move != 0 and curvature > 0:
                values[j], row = best, row_of(matrix, j, 0)
                slopes[j] += ridge[j] * move
                gain += curvature * move * move
                for i in range(len(slopes)):
                    slopes[i] += move * row[i]
        if gain <= enough:
            break
    return gain, before


def minimum(
    matrix: Floats, ridge: Floats, thresholds: Floats, start: Floats, gradient: Floats
) -> tuple[Floats, int]:
    """The quadratic has this gradient at `start`, and `matrix` + diag(`ridge`) for its Hessian.
    All but the matrix are (classes, slots) of effects. Also returns the Newton steps' number."""
    effects, slopes = start.copy(), gradient.flatten()
    problem = matrix, ridge.ravel(), thresholds.ravel(), effects.ravel(), slopes
    enough, is_exact = _NEGLIGIBLE * _sweeps(*problem, 1, 0.0)[0], False
    for rounds in range(_MOST_ROUNDS):
        gain, before = _sweeps(*problem, _SWEEPS, enough)
        # Along a narrow valley every sweep gains little, though there is far to go.
        if gain <= enough and (gain <= _BRISK * before or (is_exact and not before)):
            return effects, rounds
        if len(effects) > 1:
            # A slot's effects can move together at no cost to the loss. Their median goes to zero.
            loose = np.flatnonzero(effects.all(axis=0) & (ridge[0] == 0) & (thresholds[0] > 0))
            effects[:, loose] -= np.sort(effects[:, loose], axis=0)[len(effects) // 2]
        try:
            is_exact = _settle_support(*problem, most=2**rounds)
        except SingularMatrixError:  # Rounding has spoilt the matrix. The line search will tell.
            break
    return effects, _MOST_ROUNDS


def _settle_support(
    matrix: Floats, ridge: Floats, thresholds: Floats, values: Floats, slopes: Floats, most: int
) -> bool:
    """Newton steps, each of which may bring some values to zero. Returns whether one did not."""
    for _ in range(most):
        support = np.flatnonzero((values != 0) | (thresholds == 0))
        if not len(support):
            return True
        own, held, limits = square(matrix, support), values[support], thresholds[support]
        own.ravel()[:: len(own) + 1] += ridge[support]
        # Damped, since all of a column's states add up to the constant.
        step = -Cholesky(own, 1e-12).solve(slopes[support] + limits * np.sign(held))
        values[support] = reached = _as_far_as_signs_hold(own, slopes[support], limits, held, step)
        slopes += (reached - held) @ matrix[support]
        slopes[support] += ridge[support] * (reached - held)
        if np.count_nonzero(reached) >= np.count_nonzero(held):
            return True
    return False


def _as_far_as_signs_hold(
    matrix: Floats, slopes: Floats, thresholds: Floats, values: Floats, step: Floats
) -> Floats:
    """The best of stopping at the first zero, and of some lengths that stop each at its own."""
    reached = values + step
    crossing = np.flatnonzero((reached * values < 0) & (thresholds > 0))
    if not len(crossing):
        return reached
    shares = -values[crossing] / step[crossing]
    short = values + shares.min() * step
    short[crossing[shares.argmin()]] = 0.0
    points = [short]
    for length in _LENGTHS[shares.min() < _LENGTHS]:
        points.append(values + length * step)
        points[-1][crossing[shares <= length]] = 0.0

    def height(point: Floats) -> float:
        move = point - values
        smooth = move @ (slopes + 0.5 * (matrix @ move))
        return float(smooth + thresholds @ (abs(point) - abs(values)))

    return min(points, key=height)
