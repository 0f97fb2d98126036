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

_SWEEPS, _MOST_ROUNDS = 25, 40
#: Of what the first sweep gains. The quadratic is itself no closer to the loss than this.
_NEGLIGIBLE = 1e-9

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
) -> float:
    """Move each value in turn to its own minimum. Returns twice the last sweep's gain."""
    gain = 0.0
    for _ in range(most):
        gain = 0.0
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
    return gain


def minimum(
    matrix: Floats, ridge: Floats, thresholds: Floats, start: Floats, gradient: Floats
) -> Floats:
    """The quadratic has this gradient at `start`, and `matrix` + diag(`ridge`) for its Hessian."""
    values, slopes = start.copy(), gradient.copy()
    enough = _NEGLIGIBLE * _sweeps(matrix, ridge, thresholds, values, slopes, 1, 0.0)
    for _ in range(_MOST_ROUNDS):
        if _sweeps(matrix, ridge, thresholds, values, slopes, _SWEEPS, enough) <= enough:
            break
        support = np.flatnonzero((values != 0) | (thresholds == 0))
        own, held, limits = square(matrix, support), values[support], thresholds[support]
        own.ravel()[:: len(own) + 1] += ridge[support]
        # Damped, since all of a column's states add up to the constant.
        try:
            step = -Cholesky(own, 1e-10).solve(slopes[support] + limits * np.sign(held))
        except SingularMatrixError:  # Rounding has spoilt the matrix. The line search will tell.
            break
        move = _as_far_as_signs_hold(own, slopes[support], limits, held, step) - held
        values[support] += move
        slopes += move @ matrix[support]
        slopes[support] += ridge[support] * move
    return values


def _as_far_as_signs_hold(
    matrix: Floats, slopes: Floats, thresholds: Floats, values: Floats, step: Floats
) -> Floats:
    """The better of stopping at the first zero, and stopping each value at its own."""
    reached = values + step
    crossing = np.flatnonzero((reached * values < 0) & (thresholds > 0))
    if not len(crossing):
        return reached
    shares = -values[crossing] / step[crossing]
    short = values + shares.min() * step
    short[crossing[shares.argmin()]] = reached[crossing] = 0.0

    def height(point: Floats) -> float:
        move = point - values
        smooth = move @ (slopes + 0.5 * (matrix @ move))
        return float(smooth + thresholds @ (abs(point) - abs(values)))

    return min(short, reached, key=height)
