"""Microsoft's form of the weights: one for each state, on inputs that are z-scores."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import NestedInput, NumberInput, Scalar, width_of
from oddsmith.mining.attributes import Attribute, attributes_of
from oddsmith.native import Floats


class Neurons(NamedTuple):
    """Those of one attribute: its states, or its value and then Missing."""

    attribute: Attribute
    column: Scalar
    #: (outputs, neurons), and what the attribute adds to each output's intercept.
    coefficients: Floats
    intercepts: Floats


def neurons_of(encoding: Encoding, weights: Floats) -> Iterator[Neurons]:
    """`weights` is (outputs, slots). The intercepts still need its first column."""
    for source in encoding.description.inputs:
        start = encoding.first_slot(source)
        for attribute in attributes_of([source]):
            item = attribute.item
            width = len(encoding.atoms_of(source.name)) if item is None else width_of(item)
            own, start = weights[:, start : start + width], start + width
            yield _converted(attribute, own)


def _converted(attribute: Attribute, weights: Floats) -> Neurons:
    column, is_nested = attribute.scalar, isinstance(attribute.column, NestedInput)
    first = weights[:, :1]
    # In a nested table the first slot is 1 less the Missing state.
    constant = first[:, 0] * is_nested
    if isinstance(column, NumberInput):
        assert column.spread is not None
        slope, nulls = weights[:, -1:], column.spread.null_share
        constant = constant + slope[:, 0] * column.centre * column.is_sparse
        coefficients = slope * math.sqrt(column.spread.variance)
        if column.has_missing:
            # Training fills a null with the mean. The documented z-score is that of a raw 0.
            effect = (-first if is_nested else first) + slope * column.centre * (
                column.spread.variance > 0
            )
            coefficients = np.hstack([coefficients, effect * math.sqrt(nulls * (1 - nulls))])
            constant = constant + effect[:, 0] * nulls
        return Neurons(attribute, column, coefficients, constant)

    effects = weights
    if is_nested and weights.shape[1] == 1:  # The least norm shares the weight between the two.
        effects, constant = np.hstack([first, -first]) / 2, constant / 2
    elif is_nested:
        effects = np.hstack([weights[:, 1:], -first])
    shares = np.array(column.shares)
    effects = effects[:, : len(shares)]
    return Neurons(
        attribute, column, effects * np.sqrt(shares * (1 - shares)), constant + effects @ shares
    )


def with_first_class(others: Floats) -> Floats:
    """Weights or logits for every class. The rest are measured from the first, so it has zeros."""
    return np.vstack([np.zeros(others.shape[1]), others])


def by_output(column: Scalar, weights: Floats) -> Floats:
    """A row for each output node. Of two states each has the log odds against the other, so its
    own sigmoid is its probability. Of more, the rows add up to zero."""
    if isinstance(column, NumberInput):
        return weights
    if len(weights) == 1:
        return np.vstack([-weights, weights])
    logits = with_first_class(weights)
    return logits - logits.mean(axis=0)
