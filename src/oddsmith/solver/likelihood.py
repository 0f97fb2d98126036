"""The losses, their derivatives, and Firth's correction, as sums over rows.

The multinomial information is a sum over pairs of classes k < m:

    sum over rows of  amount * p_k * p_m * (e_k - e_m)(e_k - e_m)' (x) xx'

Every weight in that form is a product of probabilities, so none is lost to cancellation, and
two classes are the case of one pair.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Self

import numpy as np
from msgspec import Struct

from oddsmith.native import Floats
from oddsmith.solver.blocks import Block, Layout
from oddsmith.solver.design import Design
from oddsmith.solver.gram import Gram, QuadraticForms, class_pairs


class Derivatives(Struct, frozen=True):
    """Unpenalised sums at one set of weights. The loss is minus the log-likelihood."""

    loss: float
    gradient: Floats  # (classes - 1, slots)
    information: Floats | None  # class by class
    #: How far the least likely observed class lies below the likeliest, in logits.
    worst: float


class _Sums:
    def __init__(self, layout: Layout, classes: int, n_rows: int, information: bool) -> None:
        self.loss = self.worst = 0.0
        self.gradient = np.zeros((classes - 1, layout.n_slots))
        self.gram = Gram(layout, classes, n_rows) if information else None

    def __iadd__(self, other: Self) -> Self:
        self.loss += other.loss
        self.worst = max(self.worst, other.worst)
        self.gradient += other.gradient
        if self.gram is not None and other.gram is not None:
            self.gram += other.gram
        return self

    def finished(self) -> Derivatives:
        classes = len(self.gradient) + 1
        information = None if self.gram is None else from_pairs(self.gram.matrices(), classes)
        return Derivatives(self.loss, self.gradient, information, self.worst)


def _no_sums(design: Design, information: bool) -> Callable[[], _Sums]:
    """Unlike the design, this can be sent to where the rows are."""
    return partial(_Sums, design.layout, design.n_classes, design.n_rows, information)


def derivatives(design: Design, weights: Floats, information: bool) -> Derivatives:
    no_sums = _no_sums(design, information)

    def accumulate(blocks: Iterable[Block]) -> _Sums:
        sums = no_sums()
        for block in blocks:
            if sums.gram is None:
                loss, worst = block.add_gradient(weights, sums.gradient)
            else:
                block, probabilities = block.loaded(), np.empty((len(weights) + 1, len(block)))
                loss, worst = block.add_gradient(weights, sums.gradient, probabilities)
                sums.gram.add(block, probabilities, block.amounts)
            sums.loss += loss
            sums.worst = max(sums.worst, worst)
        return sums

    return design.sum(accumulate).finished()


def squared_error(design: Design, weights: Floats, information: bool) -> Derivatives:
    """Half the sum of squared residuals, for a continuous target. Like two classes, it has one
    row of weights."""
    no_sums = _no_sums(design, information)

    def accumulate(blocks: Iterable[Block]) -> _Sums:
        sums = no_sums()
        for block in blocks:
            residuals = block.residuals(weights[0])
            weighted = block.amounts * residuals
            sums.loss += 0.5 * float(weighted @ residuals)
            block.add_transposed(weighted[None], sums.gradient)
            if sums.gram is not None:
                sums.gram.add(block, np.ones((2, len(block))), block.amounts)
        return sums

    return design.sum(accumulate).finished()


def firth_derivatives(
    design: Design, weights: Floats, covariance: Floats, information: bool
) -> Derivatives:
    """The gradient of minus half the log-determinant of the information, given its inverse.

    That is the gradient for made-up counts: each pair of classes gives half of its leverage to
    either class. The information is theirs too, and the loss is not computed.
    """
    classes, no_sums = design.n_classes, _no_sums(design, information)
    forms = QuadraticForms(design.layout, pair_covariances(covariance, classes))

    def accumulate(blocks: Iterable[Block]) -> _Sums:
        sums = no_sums()
        for block in blocks:
            probabilities = block.probabilities(weights)
            counts, start = np.zeros_like(probabilities), 0
            for k in range(classes - 1):
                stop = start + classes - 1 - k  # the pairs of class k with later ones
                halves, start = forms.of(block, slice(start, stop)), stop
                halves *= probabilities[k + 1 :] * (0.5 * block.amounts * probabilities[k])
                counts[k] += halves.sum(axis=0)
                counts[k + 1 :] += halves
            totals = counts.sum(axis=0)
            block.add_transposed(totals * probabilities[1:] - counts[1:], sums.gradient)
            if sums.gram is not None:
                sums.gram.add(block, probabilities, np.maximum(totals, 0))
        return sums

    return design.sum(accumulate).finished()


def from_pairs(grams: Floats, classes: int) -> Floats:
    """The class-by-class matrix, from one matrix over the slots for each pair of classes."""
    if classes == 2:
        return grams[0]
    size, slots = classes - 1, grams.shape[1]
    first, second = (members[size:] - 1 for members in class_pairs(classes).T)
    out = np.zeros((size, slots, size, slots))
    out[first, :, second, :] = out[second, :, first, :] = -grams[size:]
    diagonal = np.arange(size)
    out[diagonal, :, diagonal, :] = grams[:size] - out.sum(axis=2)
    return out.reshape(size * slots, -1)


def pair_covariances(covariance: Floats, classes: int) -> Floats:
    """For each pair of classes, the covariance of the difference between their weights."""
    size, slots = classes - 1, len(covariance) // (classes - 1)
    blocks = covariance.reshape(size, slots, size, slots).swapaxes(1, 2)
    own = blocks[np.arange(size), np.arange(size)]
    first, second = (members[size:] - 1 for members in class_pairs(classes).T)
    among = own[first] + own[second] - blocks[first, second] - blocks[second, first]
    return np.concatenate([own, among])
