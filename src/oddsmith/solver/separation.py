"""Whether a maximum exists.

The classes are separated if the weights can move in a direction that lowers no row's margin
and raises some. A margin is the observed class's logit less another class's.
"""

from collections.abc import Iterable

import numpy as np

from oddsmith.native import Floats, Indices
from oddsmith.solver.algebra import dependence
from oddsmith.solver.blocks import Block
from oddsmith.solver.design import Design
from oddsmith.solver.gram import Gram
from oddsmith.solver.likelihood import from_pairs
from oddsmith.solver.objective import Objective

_DECIDED = 25.0  # a margin that leaves the other class a probability of 1e-11


class Separated(Exception):  # noqa: N818  A finding, which the caller acts on.
    def __init__(self, direction: Floats, proven: bool = True) -> None:
        self.direction = direction  # (classes - 1, slots)
        #: Otherwise the likelihood is only flat along the direction, to within rounding.
        self.proven = proven


def check_position(objective: Objective, position: Floats) -> None:
    """Raise `Separated` if some weights rest only on rows that are already fitted without error.

    The likelihood is then flat to within rounding, whether or not it has a maximum on paper.
    """
    weights = objective.weights(position)
    gram = _gram_of_ties(objective.design, weights, _DECIDED, with_offset=True)
    found = dependence(objective.restricted(gram))
    if len(found.dependent):
        raise Separated(
            objective.weights(found.null_vectors @ position[found.dependent]), proven=False
        )


def check_direction(objective: Objective, step: Floats) -> None:
    """Raise `Separated` if a step of a diverging fit lies close to a separating direction.

    A fit that chases one far-out row looks the same for a while. The difference is in the rows
    that the step leaves in place: only under separation is there a direction that leaves them
    exactly in place, and that test does not depend on any column's scale.
    """
    design, weights = objective.design, objective.weights(step)
    lowest, highest = _margin_range(design, weights)
    if not -lowest < 1e-3 * highest:
        return
    gram = _gram_of_ties(design, weights, 1e-9 * highest - 10 * lowest)
    found = dependence(objective.restricted(gram))
    direction = objective.weights(found.null_vectors @ step[found.dependent])
    lowest, raised = _margin_range(design, direction)
    if raised > 1e-3 * highest and -lowest < 1e-6 * min(raised, 1.0):
        raise Separated(direction)


def _larger(a: Floats, b: Floats) -> Floats:
    return np.maximum(a, b)


def _margins(block: Block, weights: Floats, with_offset: bool = False) -> Floats:
    logits = block.logits(weights, with_offset)
    return logits[block.labels, np.arange(len(block))] - logits


def _margin_range(design: Design, weights: Floats) -> tuple[float, float]:
    def extremes(blocks: Iterable[Block]) -> Floats:
        margins = (_margins(block, weights) for block in blocks)
        return np.array([(-margin.min(), margin.max()) for margin in margins], float).max(axis=0)

    below, above = design.sum(extremes, _larger)
    return -float(below), float(above)


def _gram_of_ties(design: Design, weights: Floats, tie: float, with_offset: bool = False) -> Floats:
    """A matrix over the weights whose null space leaves each margin up to `tie` in place."""
    layout, n_classes = design.layout, design.n_classes

    def accumulate(blocks: Iterable[Block]) -> Gram:
        gram = Gram(layout, n_classes)
        for block in blocks:
            tied = _margins(block, weights, with_offset) <= tie
            gram.add(block, tied.astype(float), np.ones(len(block)))
        return gram

    return from_pairs(design.sum(accumulate).matrices(), design.n_classes)


def separating_numbers(design: Design, slots: Indices) -> tuple[Indices, Indices]:
    """Of some dense slots, those that separate with a constant's help alone, and those of them
    whose value decides the class."""
    shape = 2, design.n_classes, len(slots)

    def extremes(blocks: Iterable[Block]) -> Floats:
        bounds = np.full(shape, -np.inf)
        for block in blocks:
            numbers = block.numbers()[slots]
            for label in np.flatnonzero(np.bincount(block.labels)):
                own = numbers.compress(block.labels == label, axis=1)
                np.maximum(
                    bounds[:, label], [-own.min(axis=1), own.max(axis=1)], out=bounds[:, label]
                )
        return bounds

    if not len(slots):
        return slots, slots
    negated, high = design.sum(extremes, _larger)
    order = np.lexsort((high, -negated), axis=0)
    low, high = np.take_along_axis(-negated, order, 0), np.take_along_axis(high, order, 0)
    gaps = low[1:] - np.maximum.accumulate(high, axis=0)[:-1]
    varies = high.max(axis=0) > low[0]
    return slots[(gaps >= 0).any(axis=0) & varies], slots[(gaps > 0).all(axis=0)]
