"""How far each number ranges, and how often it is null. A model from `fit` records neither."""

import math
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding.inputs import NumberInput, Spread
from oddsmith.errors import holding_warnings
from oddsmith.explanation.averages import slots_of
from oddsmith.model.model import Model
from oddsmith.model.observed import observed
from oddsmith.native import Floats
from oddsmith.solver.blocks import Block

_SAMPLE, _TAIL = 20_000, 0.005
#: In standard deviations. With no rows to look at, further is often impossible, as below zero.
_BLIND_REACH, _REACH = 1.5, 3.0


def measured_spreads(
    model: Model, data: Any, target: Any, weights: Any, offset: Any
) -> dict[str, Spread]:
    """Over the cases that are measured, so a null counts by its row's weight."""
    encoding = model.encoding
    columns = [own for own in encoding.numbers if own.name in model.scorer.needed]
    if not columns:
        return {}
    slots = np.array([slots_of(encoding, own)[[0, -1]] for own in columns])
    has_missing = np.array([[own.has_missing] for own in columns])

    def look(stride: int, blocks: Iterable[Block]) -> list[tuple[Floats, Floats]]:
        found = []
        for block in blocks:
            numbers = block.numbers()
            nulls = numbers[slots[:, 0]] * has_missing
            some = np.where(nulls[:, ::stride], np.nan, numbers[slots[:, 1], ::stride])
            found.append((nulls @ block.amounts, some))
        return found

    # Measuring has given the same warnings.
    with holding_warnings(), observed(model.scorer, data, target, weights, offset) as rows:
        design = rows.design
        parts = design.parts.results(partial(look, max(1, design.n_rows // _SAMPLE)))
        nulls, samples = zip(*chain.from_iterable(parts), strict=True)
    shares = np.sum(nulls, axis=0) / design.total
    return {
        column.name: _measured(column, share, values[~np.isnan(values)] + encoding.origin(column))
        for column, share, values in zip(columns, shares.tolist(), np.hstack(samples), strict=True)
    }


def _measured(column: NumberInput, null_share: float, values: Floats) -> Spread:
    """The ends leave out the tails and are rounded, so that they are no row's values."""
    guess = replace(spread_of(column), null_share=null_share)
    if not len(values) or is_flag(column):
        return guess
    low, high = _middle(values)
    if low == high and len(others := values[values != low]):  # As in a count that is mostly 0.
        ends = low, *_middle(others)
        low, high = min(ends), max(ends)
    return Spread(null_share, guess.variance, *_rounded(low, high)) if low < high else guess


def _middle(values: Floats) -> list[float]:
    return np.quantile(values, [_TAIL, 1 - _TAIL]).tolist()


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
