"""Factoring the small symmetric matrices that the sums produce."""

import numpy as np
from msgspec import Struct
from scipy.linalg import lapack

from oddsmith.errors import SingularMatrixError
from oddsmith.native import Floats, Indices

#: A column depends on others if some combination of them, of unit length, has a square below this.
DEPENDENT = 5e-12
_LARGE, _PROBING_DAMPING = 400, 1e-13


class Cholesky:
    """The factor of a positive definite matrix, or of a slightly damped one if it is not."""

    def __init__(self, matrix: Floats, damping: float = 0.0) -> None:
        while True:
            damped = matrix
            if damping:
                damped = matrix.copy()
                damped.ravel()[:: len(matrix) + 1] += damping * matrix.diagonal() + 1e-290
            self.lower, failure = lapack.dpotrf(damped.T, 1)
            if not failure:
                break
            damping = max(1e-13, 30 * damping)
            if damping > 1:
                raise SingularMatrixError(
                    "The information matrix cannot be inverted. Look for inputs with extreme "
                    "values, or fit with a penalty."
                )
        self.diagonal, self.damping = matrix.diagonal().tolist(), damping

    def is_nearly_singular(self) -> bool:
        pivots = zip(self.lower.diagonal().tolist(), self.diagonal, strict=True)
        return self.damping > 0 or any(root * root < 1e-9 * whole for root, whole in pivots)

    def solve(self, right: Floats) -> Floats:
        return lapack.dpotrs(self.lower, right, 1)[0]

    def inverse(self) -> Floats:
        half = lapack.dpotri(self.lower, lower=1)[0]
        full = np.add(half.T, half, order="C")
        full.ravel()[:: len(full) + 1] = half.diagonal()
        return full

    def log_determinant(self) -> float:
        return 2 * float(np.log(self.lower.diagonal()).sum())


class Bordered(Cholesky):
    """For a matrix that is diagonal but for a border. No row has two states of one column, so a
    column's thousands of states can be eliminated at once, and only the rest need factoring."""

    def __init__(self, matrix: Floats, states: Indices, damping: float) -> None:
        self.states, self.rest = states, np.delete(np.arange(len(matrix)), states)
        diagonal = matrix.diagonal() * (1 + damping)
        self.roots, border = np.sqrt(diagonal[states]), matrix[self.rest]
        self.links = border[:, states] / self.roots
        corner = border[:, self.rest]
        np.fill_diagonal(corner, diagonal[self.rest])
        self.lower, self.failure = lapack.dpotrf(corner - self.links @ self.links.T, 1)
        self.diagonal, self.damping = diagonal[self.rest].tolist(), damping

    def solve(self, right: Floats) -> Floats:
        out, scaled = np.empty(right.shape), (right[self.states].T / self.roots).T
        out[self.rest] = super().solve(right[self.rest] - self.links @ scaled)
        out[self.states] = ((scaled - self.links.T @ out[self.rest]).T / self.roots).T
        return out

    def _half_inverse(self) -> Floats:
        """Times its transpose, it is the inverse but for the states' own diagonal."""
        half = np.empty((len(self.states) + len(self.rest), len(self.rest)))
        half[self.rest] = own = lapack.dtrtri(self.lower, lower=1)[0].T
        half[self.states] = -(self.links / self.roots).T @ own
        return half

    def inverse(self) -> Floats:
        half = self._half_inverse()
        full = half @ half.T
        full[self.states, self.states] += self.roots**-2
        return full

    def trace_of_inverse(self) -> float:
        half = self._half_inverse()
        return float(np.vdot(half, half) + (self.roots**-2).sum())

    def log_determinant(self) -> float:
        return super().log_determinant() + 2 * float(np.log(self.roots).sum())


def bordered(matrix: Floats, damping: float = 0.0) -> Bordered | None:
    """If most of a large matrix is diagonal, and it is positive definite."""
    if len(matrix) < _LARGE:
        return None
    ends = np.flatnonzero(np.r_[True, matrix.diagonal(1) != 0, True])
    longest = np.diff(ends).argmax()
    run = slice(ends[longest], ends[longest + 1])
    # The run may reach into the next column, whose states do meet some earlier ones.
    states = run.start + np.flatnonzero(~np.tril(matrix[run, run] != 0, -1).any(axis=1))
    is_most = len(matrix) / 2 <= len(states) < len(matrix)
    if not (is_most and (matrix.diagonal()[states] > 0).all()):
        return None
    factor = Bordered(matrix, states, damping)
    return None if factor.failure else factor


def factored(matrix: Floats) -> Cholesky:
    return bordered(matrix) or Cholesky(matrix)


def square(matrix: Floats, indices: Indices) -> Floats:
    return matrix.take(indices, axis=0).take(indices, axis=1)


def in_each_class(indices: Indices, modelled: int, slots: int) -> Indices:
    """Where some slots stand in a vector that runs class by class."""
    return indices if modelled == 1 else np.add.outer(slots * np.arange(modelled), indices).ravel()


class Dependence(Struct, frozen=True):
    """The columns that earlier ones determine, and a null vector for each.

    A null vector is 1 at its own column and 0 at the other dependent ones.
    """

    dependent: Indices
    null_vectors: Floats  # (columns, dependent columns)


def dependence(gram: Floats) -> Dependence:
    """Find the dependent columns of X from X'WX, keeping the earlier ones."""
    norms = np.sqrt(gram.diagonal())
    norms[norms == 0] = 1.0
    unit = gram / norms / norms[:, None]
    none = Dependence(np.zeros(0, np.intp), np.zeros((len(gram), 0)))
    if (quick := bordered(unit, _PROBING_DAMPING)) and quick.trace_of_inverse() < 1 / DEPENDENT:
        return none
    # Damping lets the factoring pass a dependent column, whose row of the inverse is then huge.
    # The pivot alone would miss a rare state that depends on common ones.
    lower = Cholesky(unit, _PROBING_DAMPING).lower
    inverse = lapack.dtrtri(lower, lower=1)[0]
    if np.vdot(inverse.T, inverse.T) < 1 / DEPENDENT:
        return none
    flagged = (np.einsum("ij,ij->i", inverse, inverse) > 1 / DEPENDENT) & (lower.diagonal() < 1e-2)
    dependent, kept = np.flatnonzero(flagged), np.flatnonzero(~flagged)
    vectors = np.zeros((len(gram), len(dependent)))
    if len(kept) and len(dependent):
        vectors[kept] = -Cholesky(square(unit, kept)).solve(unit[np.ix_(kept, dependent)])
    vectors[np.abs(vectors) < 1e-7] = 0.0
    vectors[dependent, np.arange(len(dependent))] = 1.0
    return Dependence(dependent, vectors / norms[:, None] * norms[dependent])
