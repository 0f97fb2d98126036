"""A model's numbers in scikit-learn's layout, which has no reference class and omits no column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddsmith.model.model import Model
from oddsmith.native import Floats


class Coefficients(NamedTuple):
    terms: list[str]
    #: (the model's classes, terms)
    slopes: Floats
    intercepts: Floats


def coefficients_of(model: Model, columns: Sequence[str]) -> Coefficients:
    """Every column has at least one term, in its own place, so that for plain numbers the terms
    are the columns. Interactions and child tables come last."""
    by_class = np.zeros((model.n_coefficients, model.n_classes))
    by_class[:, model.response.solver_order[1:]] = model.coefficients.T
    intercepts = zeros = np.zeros(model.n_classes)
    groups: dict[str | None, dict[str, Floats]] = {name: {} for name in (*columns, None)}
    for slot, term, values in zip(model.estimate.terms, model.terms, by_class, strict=True):
        if not (atoms := model.encoding.slots[slot]):
            intercepts = values
        else:
            is_own = len(atoms) == 1 and atoms[0].column in groups
            groups[atoms[0].column if is_own else None][term] = values
    if (offset := model.response.offset) is not None:
        ones = (np.arange(model.n_classes) != model.response.target.reference).astype(float)
        groups[offset][offset] = groups[offset].get(offset, zeros) + ones
    found = [own for name in columns for own in (groups[name] or {name: zeros}).items()]
    found += groups[None].items()
    slopes = np.column_stack([values for _, values in found])
    return Coefficients([term for term, _ in found], slopes, intercepts)


def spread(by_class: Floats, known: list[int], n_classes: int, absent: float) -> Floats:
    """From a column for each of the model's classes to one for each of the classifier's."""
    if known == list(range(n_classes)):
        return by_class
    every = np.full((len(by_class), n_classes), absent)
    every[:, known] = by_class
    return every


def as_decisions(logits: Floats, known: list[int], n_classes: int, absent: float) -> Floats:
    """Of two classes, one column: the second against the first. Of more, columns that sum to 0."""
    if n_classes > 2:
        return spread(logits - logits.mean(axis=1, keepdims=True), known, n_classes, absent)
    both = spread(logits, known, n_classes, absent)
    return both[:, 1:] - both[:, :1]
