"""What is minimised: the loss, plus a normal prior or Firth's penalty."""

import math
from typing import Protocol

import numpy as np
from msgspec import Struct

from oddsmith.native import Floats, Indices
from oddsmith.solver.algebra import Cholesky, factored, in_each_class, square
from oddsmith.solver.design import Design, movement
from oddsmith.solver.likelihood import Derivatives, derivatives, firth_derivatives, squared_error

LARGEST_HESSIAN = 4000  # rows, where one can be done without


class Problem(Struct, frozen=True):
    #: The slots that have a weight. The others stay at zero.
    active: Indices
    #: For each active slot, the precision of a normal prior on every pair of classes' log odds.
    precision: Floats | None = None
    firth: bool = False
    least_squares: bool = False
    hessian_free: bool = False
    #: For each active slot, the lasso's factor on the absolute values of its effects.
    thresholds: Floats | None = None


class Curvature(Protocol):
    """An estimate of the second derivative."""

    def solve(self, right: Floats) -> Floats: ...


class Point(Struct, frozen=True):
    """The objective at one vector of free weights, which runs class by class."""

    position: Floats
    value: float
    gradient: Floats
    #: Where one was asked for.
    curvature: Curvature | None
    sums: Derivatives
    #: Under Firth's penalty, the diagonal of the inverse information, and the rounding error of
    #: its log-determinant, which grows as terms near collinearity.
    variances: Floats | None = None
    noise: float = 0.0


def curvature_cost(design: Design, n_rows: int, n_free: int) -> float:
    """Roughly how many gradients it costs to sum a Hessian over `n_rows`, and to factor it."""
    layout, classes = design.layout, design.n_classes
    dense, discrete, sparse = layout.n_dense, len(layout.state_counts), design.sparse_width
    gradient = 0.4 * dense + (classes - 1) * (5 + 0.1 * dense + discrete + 2 * sparse)
    pair = dense * (0.3 + dense / 50) + discrete * (0.15 * dense + 0.3 * discrete + 1)
    pair += sparse * (dense + discrete + sparse / 2 + 4)
    information = (n_rows * pair + 3 * layout.n_sparse * layout.n_slots) * math.comb(classes, 2)
    return (information + n_free**3 / 100) / (50_000 + design.n_rows * gradient)


class Objective:
    """The loss and its gradient come from `design`. Unless `exact`, the information comes from
    `sample`, and Firth's penalty with it. Steps are measured on the sample in any case."""

    def __init__(self, problem: Problem, design: Design, sample: Design, exact: bool) -> None:
        self.problem, self.design, self.sample = problem, design, sample
        self.derivatives = squared_error if problem.least_squares else derivatives
        self.informant = design if exact else sample
        self.exact = self.informant is design
        modelled, slots = design.n_classes - 1, design.layout.n_slots
        self.shape = modelled, slots
        self.free = in_each_class(problem.active, modelled, slots)
        self.all_free = len(problem.active) == slots and problem.active.tolist() == [*range(slots)]
        self.total = design.total
        self.mean_amount = self.total / design.n_rows
        if problem.precision is not None:
            # A prior that treats all classes alike, so the choice of reference has no effect.
            self.among_classes = 2 * (np.eye(modelled) - 1 / design.n_classes)

    def weights(self, position: Floats) -> Floats:
        if self.all_free:
            return position.reshape(self.shape)
        weights = np.zeros(self.shape)
        weights.put(self.free, position)
        return weights

    def restricted(self, matrix: Floats | None) -> Floats:
        assert matrix is not None
        return matrix if self.all_free else square(matrix, self.free)

    def movement(self, step: Floats) -> float:
        return movement(self.sample, self.weights(step))

    def curvature_cost(self) -> float:
        if self.problem.hessian_free:
            return math.inf
        return curvature_cost(self.design, self.informant.n_rows, len(self.free))

    def at(self, position: Floats, curvature: bool, sums: Derivatives | None = None) -> Point:
        """`sums` saves a pass where the derivatives at this position are already known."""
        weights, problem = self.weights(position), self.problem
        informed = curvature or problem.firth
        if sums is None:
            sums = self.derivatives(self.design, weights, informed and self.exact)
        value, gradient = sums.loss, sums.gradient.take(self.free)
        if problem.precision is not None:
            pull = (self.among_classes @ weights[:, problem.active] * problem.precision).ravel()
            value, gradient = value + 0.5 * float(pull @ position), gradient + pull
        if not informed or not value < np.inf:
            return Point(position, value, gradient, None, sums)

        source = sums if self.exact else self.derivatives(self.informant, weights, True)
        matrix, variances, noise = self.restricted(source.information), None, 0.0
        if problem.firth:
            factor = factored(matrix)
            covariance = np.zeros((weights.size, weights.size))
            covariance[np.ix_(self.free, self.free)] = factor.inverse()
            same = self.informant is self.sample
            variances = covariance.diagonal()[self.free]
            noise = 1e-14 * float(matrix.diagonal() @ variances)
            made_up = firth_derivatives(self.informant, weights, covariance, curvature and same)
            value -= 0.5 * factor.log_determinant()
            gradient += made_up.gradient.take(self.free)
            if curvature:
                rough = (
                    made_up if same else firth_derivatives(self.sample, weights, covariance, True)
                )
                matrix = matrix + self.restricted(rough.information)
        estimate = self.factored(matrix) if curvature else None
        return Point(position, value, gradient, estimate, sums, variances, noise)

    def factored(self, information: Floats) -> Cholesky:
        """The factor of an information matrix over the free weights, with the prior's added."""
        if self.problem.precision is None:
            return factored(information)
        modelled, size = self.shape[0], len(self.problem.active)
        matrix, diagonal = information.copy(), np.arange(size)
        added = self.problem.precision[:, None, None] * self.among_classes
        matrix.reshape(modelled, size, modelled, size)[:, diagonal, :, diagonal] += added
        return factored(matrix)
