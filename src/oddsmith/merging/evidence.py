"""The log-likelihood of each part, as a function of the united weights."""

import math
import operator
from collections.abc import Iterable
from functools import cached_property, reduce
from typing import Protocol

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from oddsmith.encoding.maps import Matrix, each_class
from oddsmith.merging.curves import Curves
from oddsmith.merging.groups import Expansion, with_reference
from oddsmith.merging.shards import Fitted
from oddsmith.native import Floats
from oddsmith.solver.algebra import Cholesky, in_each_class, square
from oddsmith.solver.design import Design, class_counts
from oddsmith.solver.likelihood import Derivatives, derivatives, firth_derivatives

_ROUNDING = 1e-13
_FAR_OFF = 15.0  # logits


class Census(Struct, frozen=True):
    """What a part's rows add up to, over the united slots."""

    n_rows: int
    #: (classes, slots): the cases of each class, for the constant and the states.
    counts: Floats
    #: The fewest rows that each slot may have, counted as far as 3.
    fewest_rows: Floats
    #: X'WX for some positive weights, which shows the aliases.
    gram: Floats
    null_log_likelihood: float

    def __add__(self, other: Census) -> Census:
        return Census(*map(operator.add, astuple(self), astuple(other), strict=True))


class Evidence(Protocol):
    """`trust` is how much of its correction a summary is to use, from none to all. Where the
    correction is past its reach, the loss is infinite."""

    def census(self) -> Census: ...

    def pull(self) -> tuple[Floats, Floats]:
        """The information H, and H times the part's own weights: the sums of IMSL's formula."""

    def at(self, weights: Floats, trust: float) -> Derivatives: ...

    def firth(self, weights: Floats, covariance: Floats, trust: float) -> Derivatives: ...


class Rows:
    """Rows that can be read, with their exact likelihood."""

    def __init__(self, design: Design, n_rows: int, rows_by_slot: Floats) -> None:
        self.design, self.n_rows, self.rows_by_slot = design, n_rows, rows_by_slot
        self.zero = np.zeros((design.n_classes - 1, design.layout.n_slots))
        self._at_zero = derivatives(design, self.zero, True)
        #: This holds without an intercept. With one, it is read only if there is an offset.
        self.null_log_likelihood = -self._at_zero.loss

    def census(self) -> Census:
        design, size = self.design, self.design.layout.n_slots
        counts = np.zeros((design.n_classes, size))
        counts[:, 0], counts[:, design.layout.states] = design.class_totals, class_counts(design)
        gram = information_of(self._at_zero)[:size, :size]
        return Census(self.n_rows, counts, self.rows_by_slot, gram, self.null_log_likelihood)

    def pull(self) -> tuple[Floats, Floats]:
        """One Newton step from zero stands in for their own weights."""
        return information_of(self._at_zero), -self._at_zero.gradient

    def are_served_by(self, weights: Floats) -> bool:
        """A model can be so far off for rows unlike its own that they have no curvature there."""
        sums = derivatives(self.design, weights, False)
        return sums.loss < 2 * self._at_zero.loss and sums.worst < _FAR_OFF

    def at(self, weights: Floats, trust: float) -> Derivatives:
        return derivatives(self.design, weights, True)

    def firth(self, weights: Floats, covariance: Floats, trust: float) -> Derivatives:
        return firth_derivatives(self.design, weights, covariance, True)


class Summary:
    """Rows that are gone, with what their model kept of them.

    `to_own` maps the united weights to the model's slots, and `order` gives the place that each
    united class has among the model's. If `anchored`, an anchor stands in for the estimate.
    """

    def __init__(
        self, fitted: Fitted, to_own: Matrix, order: list[int], anchored: bool = True
    ) -> None:
        self.fitted, self.to_own = fitted, to_own
        self.own = _expansion(fitted, order, anchored)

    def census(self) -> Census:
        model, counts = self.fitted.model, self.own.counts
        size, diagonal = counts.shape[1], self.own.information.diagonal()
        rows = 3.0 * (diagonal[:size] > 0)
        if thin := set(self.fitted.matrices.thin_states):
            are_rows = model.response.type == "labels" and not model.response.has_weights
            for slot in range(size):
                if rows[slot] and model.encoding.name(slot) in thin:
                    rows[slot] = max(1.0, are_rows * counts[:, slot].sum())
        rows[0] = model.n_rows
        gram = each_class(self.to_own.T, self.own.information[:size, :size])
        # A united slot that is zero on these rows can be a sum of own slots that cancel.
        sizes = abs(self.to_own).T @ np.sqrt(np.abs(diagonal[:size]))
        is_held = gram.diagonal() > _ROUNDING * sizes**2
        return Census(
            model.n_rows,
            (self.to_own.T @ counts.T).T,
            (self.to_own != 0).T @ rows,
            gram * is_held * is_held[:, None],
            model.null_log_likelihood,
        )

    def pull(self) -> tuple[Floats, Floats]:
        own = self.own
        product = (own.information @ own.weights.ravel()).reshape(own.weights.shape)
        return each_class(self.to_own.T, own.information), (self.to_own.T @ product.T).T

    def at(self, weights: Floats, trust: float) -> Derivatives:
        own, step = self.own, self._step(weights)
        if trust:
            sums = self.curves.at(step, trust)
        else:
            change = (own.information @ step.ravel()).reshape(step.shape)
            sums = Derivatives(0.5 * float(np.vdot(step, change)), change, own.information, 0.0)
        loss = sums.loss - float(np.vdot(step, own.score)) - own.log_likelihood
        # A true loss is positive, and convex on the way here.
        slope, slack = np.vdot(sums.gradient, step), 1e-9 * own.counts[:, 0].sum()
        if trust and min(loss, sums.loss, slope - sums.loss) < -slack:
            loss = math.inf
        return self._united(replace(sums, loss=loss, gradient=sums.gradient - own.score))

    def firth(self, weights: Floats, covariance: Floats, trust: float) -> Derivatives:
        step, own = self._step(weights), each_class(self.to_own, covariance)
        sums = self.curves.firth(step, own, trust)
        if self._missed_slope is not None:  # It counts by this part's share of the information.
            information = information_of(self.curves.at(step, trust))
            sums.gradient[:] += (information @ (own @ self._missed_slope)).reshape(step.shape)
        return self._united(sums)

    @cached_property
    def _missed_slope(self) -> Floats | None:
        """At Firth's estimate the score is the penalty's true slope. The curves miss this of it."""
        model, own = self.fitted.model, self.own
        if model.method != "firth" or self.fitted.matrices.anchor is not None:
            return None
        free = in_each_class(np.array(model.estimate.active), *own.weights.shape)
        covariance = np.zeros(own.information.shape)
        covariance[np.ix_(free, free)] = Cholesky(square(own.information, free)).inverse()
        return (own.score - self.curves.firth(0 * own.weights, covariance, 1.0).gradient).ravel()

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.fitted.model.encoding, self.own)

    def _step(self, weights: Floats) -> Floats:
        return (self.to_own @ weights.T).T - self.own.weights

    def _united(self, own: Derivatives) -> Derivatives:
        information = each_class(self.to_own.T, information_of(own))
        return Derivatives(own.loss, (self.to_own.T @ own.gradient.T).T, information, 0.0)


def information_of(sums: Derivatives) -> Floats:
    assert sums.information is not None
    return sums.information


def added(parts: Iterable[Derivatives]) -> Derivatives:
    return reduce(
        lambda a, b: Derivatives(
            a.loss + b.loss,
            a.gradient + b.gradient,
            information_of(a) + information_of(b),
            0.0,
        ),
        parts,
    )


def _expansion(fitted: Fitted, order: list[int], anchored: bool) -> Expansion:
    """With the classes in the given order, and measured from the first of them."""
    estimate, matrices = fitted.model.estimate, fitted.matrices
    layout = fitted.model.encoding.layout
    weights, counts = np.zeros((2, len(order), layout.n_slots))
    weights[1:, estimate.active] = estimate.weights
    counts[:, 0], counts[:, layout.states] = estimate.class_totals, matrices.state_counts
    score, information, value = matrices.score, matrices.information, estimate.log_likelihood
    if anchored and matrices.anchor is not None:
        weights[1:], value, score, information = astuple(matrices.anchor)
    if order != sorted(order):
        modelled = len(order) - 1
        mixing = with_reference(modelled)[order[1:]]
        blocks = information.reshape(modelled, layout.n_slots, modelled, layout.n_slots)
        blocks = np.einsum("ka,aibj,mb->kimj", mixing, blocks, mixing, optimize=True)
        score, information = mixing @ score, blocks.reshape(information.shape)
    weights = weights[order[1:]] - weights[order[0]]
    return Expansion(weights, value, score, information, counts[order])
