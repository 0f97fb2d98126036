"""A model's terms: the columns that they belong to, and the frames that report on them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.special import chdtrc

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import State
from oddsmith.model.model import Model

#: A column, or the two columns of an interaction.
type Source = tuple[str, ...]


def by_source(encoding: Encoding, slots: Iterable[int]) -> dict[Source, list[int]]:
    """Where each source's slots stand among some. The intercept's source is empty."""
    found: dict[Source, list[int]] = {}
    for position, slot in enumerate(slots):
        found.setdefault(tuple(atom.column for atom in encoding.slots[slot]), []).append(position)
    return found


def modelled_classes(model: Model) -> list[State]:
    classes = model.classes
    return [classes[k] for k in model.response.solver_order[1:]]


def numbers(values: Any) -> pl.Series:
    """With null for what is withheld or undefined."""
    return pl.Series(np.ascontiguousarray(values, np.float64), nan_to_null=True)


def chi_squared_p(statistics: Sequence[float], df: Sequence[float]) -> pl.Series:
    freedom = np.array(df, np.float64)
    return numbers(chdtrc(np.where(freedom > 0, freedom, np.nan), np.maximum(statistics, 0)))
