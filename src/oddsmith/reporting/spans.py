"""How far each number ranges, and how often it is null. A model from `fit` records neither."""

import math
from typing import Any

import numpy as np

from oddsmith.encoding.inputs import NumberInput, Spread
from oddsmith.errors import holding_warnings
from oddsmith.model.model import Model
from oddsmith.model.piecewise import piecewise
from oddsmith.model.reading import column_as_trained
from oddsmith.native import Floats
from oddsmith.tables.table import Table

_SAMPLE, _TAIL = 20_000, 0.005
#: In standard deviations. With no rows to look at, further is often impossible, as below zero.
_BLIND_REACH, _REACH = 1.5, 3.0


def measured_spreads(model: Model, data: Any) -> dict[str, Spread]:
    """The ends leave out the tails and are rounded, so that they are no row's values."""
    columns = [own for own in model.encoding.numbers if own.name in model.scorer.needed]

    def look(table: Table) -> list[tuple[int, int, Floats]]:
        found = []
        for column in columns:
            values = column_as_trained(table, table.find(column.name), column, []).numbers()
            some = values[:: max(1, len(values) // _SAMPLE)].astype(np.float64)
            found.append((len(values), int(np.isnan(values).sum()), some[np.isfinite(some)]))
        return found

    if not columns:
        return {}
    # Measuring has given the same warnings.
    with holding_warnings(), model.scorer.opened(data) as dataset:
        parts = list(piecewise(dataset, look))
    spreads = {}
    for column, own in zip(columns, zip(*parts, strict=True), strict=True):
        rows, nulls, samples = zip(*own, strict=True)
        values, guess = np.concatenate(samples), spread_of(column)
        ends = guess.low, guess.high
        if len(values) and not is_flag(column):
            low, high = np.quantile(values, [_TAIL, 1 - _TAIL]).tolist()
            ends = _rounded(low, high) if low < high else ends
        spreads[column.name] = Spread(sum(nulls) / sum(rows), guess.variance, *ends)
    return spreads


def spread_of(column: NumberInput) -> Spread:
    """From the model alone."""
    centre, scale, known = column.centre, column.scale, column.spread
    nulls = 0.0 if known is None else known.null_share
    variance = scale**2 if known is None else known.variance
    if is_flag(column):
        return Spread(nulls, variance, 0.0, 1.0)
    if known is not None:
        ends = max(known.low, centre - _REACH * scale), min(known.high, centre + _REACH * scale)
    elif column.is_sparse:
        far = centre + math.copysign(_REACH * scale, centre)
        ends = min(0.0, far), max(0.0, far)
    else:
        ends = centre - _BLIND_REACH * scale, centre + _BLIND_REACH * scale
    return Spread(nulls, variance, *_rounded(*ends))


def is_flag(column: NumberInput) -> bool:
    """Whether its variance is what only 0 and 1 would give."""
    return math.isclose(column.scale**2, column.centre * (1 - column.centre), rel_tol=1e-7)


def digits_for(width: float) -> int:
    """The decimals that tell apart some tens of steps across this width."""
    return 1 - math.floor(math.log10(width)) if width > 0 else 6


def _rounded(low: float, high: float) -> tuple[float, float]:
    """Inward, so that a positive column does not reach zero."""
    if not low < high:
        return low, high
    digits = digits_for(high - low)
    step = 10.0**-digits
    ends = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return round(ends[0] * step, digits), round(ends[1] * step, digits)
