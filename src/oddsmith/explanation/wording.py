"""The text of every reason that a model can give, and how a kernel finds it for a row."""

import numpy as np
import polars as pl

from oddsmith.encoding.inputs import MISSING, NumberInput, StateInput
from oddsmith.explanation.attribution import Attribution
from oddsmith.explanation.averages import means_of, slots_of
from oddsmith.explanation.labels import UNLISTED, state_labels


class Wording:
    """An input's text is texts[start + (value > pivot) + 2 * missing + code]."""

    def __init__(self, attribution: Attribution) -> None:
        encoding = attribution.encoding
        discrete = {column.name: position for position, column in enumerate(encoding.discrete)}
        texts: list[str | None] = [None]
        sources, pivots = [], []
        for column in attribution.scalars:
            if isinstance(column, StateInput):
                position = discrete[column.name]
                first_code = encoding.layout.state_ranges[position][0]
                sources.append((len(texts) - first_code, 0, 0, position))
                pivots.append(np.inf)
                texts += [f"{column.name}={state}" for state in _states(column)]
            else:
                slots = slots_of(encoding, column)
                sources.append((len(texts), slots[-1], slots[0] * column.has_missing, -1))
                pivots.append(means_of(encoding, column)[-1])
                texts += [*_sides(column), *[f"{column.name}={MISSING}"] * 2]
        for name in attribution.names[len(sources) :][: len(attribution.keys)]:
            sources.append((len(texts), 0, 0, -1))
            pivots.append(0.5)
            texts += f"{name}={MISSING}", name
        for number in attribution.sparse_numbers:
            sources.append((len(texts), 0, 0, -1))
            pivots.append(number.centre)
            texts += _sides(number)
        self.texts = pl.Series(texts, dtype=pl.String)
        #: For each input: its start, the dense slots of its value and of its being missing or 0,
        #: and its column of codes or -1.
        self.sources = np.array(sources, np.intp).reshape(-1, 4)
        self.pivots = np.array(pivots, np.float64)


def _states(column: StateInput) -> list[str]:
    """For each code. A value that is only scored as Missing is not said to be missing."""
    labels = state_labels(column)
    if column.pooled and column.has_missing:
        labels[-1] = "(missing or unlisted)"
    return [*labels, UNLISTED]


def _sides(column: NumberInput) -> tuple[str, str]:
    low, high = ("earlier than", "later than") if column.is_date else ("below", "above")
    return f"{column.name} {low} average", f"{column.name} {high} average"
