"""Factoring the small symmetric matrices that the sums produce."""

import numpy as np
from msgspec import Struct
from scipy.linalg import lapack

from oddsmith.errors import SingularMatrixError
from oddsmith.native import Floats, Indices

#: A column depends on others if some combination of them, of unit length, has a square below this.
DEPENDENT = 5e-12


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
    # Damping lets the factoring pass a dependent column, whose row of the inverse is then huge.
    # The pivot alone would miss a rare state that depends on common ones.
    lower = Cholesky(unit, damping=1e-13).lower
    inverse = lapack.dtrtri(lower, lower=1)[0]
    if np.vdot(inverse.T, inverse.T) < 1 / DEPENDENT:
        return Dependence(np.zeros(0, np.intp), np.zeros((len(gram), 0)))
    flagged = (np.einsum("ij,ij->i", inverse, inverse) > 1 / DEPENDENT) & (lower.diagonal() < 1e-2)
    dependent, kept = np.flatnonzero(flagged), np.flatnonzero(~flagged)
    vectors = np.zeros((len(gram), len(dependent)))
    if len(kept) and len(dependent):
        vectors[kept] = -Cholesky(square(unit, kept)).solve(unit[np.ix_(kept, dependent)])
    vectors[np.abs(vectors) < 1e-7] = 0.0
    vectors[dependent, np.arange(len(dependent))] = 1.0
    return Dependence(dependent, vectors / norms[:, None] * norms[dependent])
