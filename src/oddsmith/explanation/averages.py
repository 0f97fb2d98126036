"""The average case: what each input's slots hold in it."""

import numpy as np

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import Item, NumberInput, Scalar, width_of
from oddsmith.native import Floats, Indices


def slots_of(encoding: Encoding, column: Scalar) -> Indices:
    return np.array([encoding.position_of((atom,)) for atom in encoding.atoms_of(column.name)])


def means_of(encoding: Encoding, column: Scalar, null_share: float = 0.0) -> Floats:
    """A number is at its centre. A model from `fit` does not record its `null_share`."""
    if isinstance(column, NumberInput):
        value = column.centre - encoding.origin(column)
        return np.array([null_share] * column.has_missing + [value])
    return np.array([*column.shares, 0.0])


def item_means(item: Item) -> list[float]:
    """A continuous value is centred already."""
    return [item.share, *item.shares, 0.0][: width_of(item)]
