"""Attribute discrimination: which input states favour one value of a target over another."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace
from scipy.special import log_ndtr, log_softmax, logsumexp

from oddsmith.encoding import text_types
from oddsmith.encoding.buckets import value_of
from oddsmith.encoding.inputs import EXISTING, NumberInput, Scalar, StateInput, label
from oddsmith.encoding.spellings import Matcher, plain, truth
from oddsmith.errors import DataError
from oddsmith.mining.network import Network
from oddsmith.mining.neurons import Neurons, neurons_of, with_first_class
from oddsmith.mining.scoring import Scoring
from oddsmith.native import Floats
from oddsmith.notes import names, quoted
from oddsmith.solver.blocks import Block
from oddsmith.tables.frames import from_memory
from oddsmith.tables.table import Table

QUARTILE, REACH = 0.6745, 3.0  # standard deviations
_LARGEST_LOG = 700.0


class Range(NamedTuple):
    label: str
    low: float
    high: float


class Moves(NamedTuple):
    """Some values of one input, and the (outputs, values) that each adds to a baseline."""

    attribute: str
    values: list[str]
    shifts: Floats


def discrimination(
    network: Network, name: str, first: Any, second: Any, given: Mapping[str, Any] | None
) -> pl.DataFrame:
    target = network.target(name)
    column, (fit, weights) = target.scalar, network.fit_of(target)
    table = _pinned(network, given or {})
    scoring = Scoring(network, table, [target], quiet=True)
    base, scored = np.zeros(len(weights)), network.for_scoring(weights)

    def consume(block: Block, _: slice) -> None:
        logits = block.logits(scored)[:, 0]
        base[:] = logits[1:] - logits[0]

    network.reader.each_block(scoring.typed, scoring.present, consume, 2)
    moves = [
        Moves(layer.column.name, *_moves(layer))
        for layer in neurons_of(network.encoding, weights)
        if layer.attribute.subject != target.subject and not _is_pinned(layer, scoring)
    ]
    return favours(column, base, moves, first, second, fit.losses[0])


def favours(
    column: Scalar, base: Floats, moves: list[Moves], first: Any, second: Any, variance: float = 0
) -> pl.DataFrame:
    """Outputs are the log odds of a target's states against its first, or its z-score. Only a
    continuous target has a `variance`."""
    attributes = [own.attribute for own in moves for _ in own.values]
    values = [value for own in moves for value in own.values]
    shifts = np.hstack([np.zeros((len(base), 1)), *(own.shifts for own in moves)])
    logs = _log_chances(column, base[:, None] + shifts, variance)
    one = _index(column, first)
    rest = [k for k in range(len(logs)) if k != one] if second is ... else [_index(column, second)]
    if one in rest or not rest:
        raise DataError(f"Discrimination needs two different values of {quoted(column.name)}.")
    both = np.array([logs[one], logsumexp(logs[rest], axis=0)])
    lifts = both[:, 1:] - both[:, :1]
    leanings = lifts[0] - lifts[1]
    labels = labels_of(column)
    sides = labels[one], labels[rest[0]] if len(rest) == 1 else "(others)"
    frame = pl.DataFrame(
        {
            "attribute": pl.Series(attributes, dtype=pl.String),
            "value": pl.Series(values, dtype=pl.String),
            "score": 100 * (np.abs(leanings) / (np.abs(leanings).max(initial=0) or 1.0)),
            "favors": pl.Series(
                [None if not side else sides[side < 0] for side in leanings.tolist()],
                dtype=pl.String,
            ),
            "probability_1": np.exp(both[0, 1:]),
            "probability_2": np.exp(both[1, 1:]),
            "lift_1": np.exp(np.minimum(lifts[0], _LARGEST_LOG)),
            "lift_2": np.exp(np.minimum(lifts[1], _LARGEST_LOG)),
        }
    )
    return frame.sort("score", descending=True, maintain_order=True)


def _pinned(network: Network, given: Mapping[str, Any]) -> Table:
    if not isinstance(given, Mapping):
        raise DataError("`given` maps inputs to their values, as in {'Region': 'Pacific'}.")
    table = replace(from_memory([given]), n_rows=1)
    known = Table(dict.fromkeys(network.mined.usages), 0, "the model")  # type: ignore[arg-type]
    known.require(table.columns, ", named in `given`,")
    return table


def _is_pinned(layer: Neurons, scoring: Scoring) -> bool:
    name, key = layer.attribute.subject
    if name not in scoring.present or key < 0:
        return name in scoring.present
    items: Any = scoring.typed.columns[name]
    return key in items.lookup[items.codes[items.starts[0] :]]


def _moves(layer: Neurons) -> tuple[list[str], Floats]:
    """Each state of an input, and how far it moves the outputs from where its absence has them."""
    column, coefficients = layer.column, layer.coefficients
    if isinstance(column, StateInput):
        shares = np.array(column.shares)
        deviations = np.sqrt(shares * (1 - shares))
        effects = coefficients / np.where(deviations > 0, deviations, np.inf)
        if column.has_missing:
            return labels_of(column)[:-1], effects[:, :-1] - effects[:, -1:]
        return labels_of(column), effects - (effects @ shares)[:, None]
    assert column.spread is not None
    ranges, nulls = ranges_of(column), column.spread.null_share
    slopes = coefficients[:, :1] / column.scale
    middles = np.array([(own.low + own.high) / 2 for own in ranges])
    if not column.has_missing:
        return labels_of(column), slopes * (middles - column.centre)
    return labels_of(column), slopes * middles - coefficients[:, 1:] / math.sqrt(
        nulls * (1 - nulls)
    )


def ranges_of(column: NumberInput) -> list[Range]:
    """The quartiles of a normal curve, within the values that were seen. A number that has only
    two values, such as a flag, has those."""
    assert column.spread is not None
    low, high = column.spread.low, column.spread.high
    if math.isclose(column.spread.variance, (column.centre - low) * (high - column.centre)):
        return [Range(str(plain(value_of(x, column.is_date))), x, x) for x in sorted({low, high})]
    steps = np.array([-REACH, -QUARTILE, 0, QUARTILE, REACH]) * math.sqrt(column.spread.variance)
    edges = np.unique(np.clip(column.centre + steps, low, high)).tolist()
    digits = max(3, 2 - math.floor(math.log10(column.scale)))

    def spelt(edge: float) -> str:
        return (
            str(plain(value_of(round(edge * 1440) / 1440, True)))
            if column.is_date
            else f"{edge:.{digits}f}"
        )

    return [Range(f"{spelt(a)} - {spelt(b)}", a, b) for a, b in pairwise(edges)]


def _borders(column: NumberInput) -> list[float]:
    return [(below.high + above.low) / 2 for below, above in pairwise(ranges_of(column))]


def labels_of(column: Scalar) -> list[str]:
    if isinstance(column, NumberInput):
        return [own.label for own in ranges_of(column)]
    return [label(state) for state in column.states]


def _log_chances(column: Scalar, outputs: Floats, variance: float) -> Floats:
    """(values, cases). A continuous target falls in its ranges as a normal curve does."""
    if isinstance(column, StateInput):
        return log_softmax(with_first_class(outputs), axis=0)
    cuts = np.array([-np.inf, *_borders(column), np.inf])
    deviation = max(math.sqrt(variance), 1e-6 * column.scale)
    z = (cuts[:, None] - column.centre - column.scale * outputs) / deviation
    # By symmetry, work in the lower tail, where nothing is lost to rounding.
    low, high = np.minimum(z[:-1], -z[1:]), np.minimum(z[1:], -z[:-1])
    return log_ndtr(high) + np.log(-np.expm1(log_ndtr(low) - log_ndtr(high)))


def _index(column: Scalar, value: Any) -> int:
    """Of a state; or of a bucket or range, from its label or from any value in it."""
    labels = labels_of(column)
    if isinstance(value, str) and value in labels:
        return labels.index(value)
    if isinstance(column, StateInput) and column.kind == "existence":
        word = str(value).lower()
        exists = {EXISTING: True, "missing": False, "none": False}.get(word, truth(word))
        if exists is not None and int(not exists) < len(labels):
            return int(not exists)
    else:
        typed = text_types.for_scoring(from_memory({"value": [value]}), "value", column)
        if isinstance(column, StateInput):
            code = Matcher(replace(column, pooled=False)).code(typed.series()[0])
            if code != column.fallback:
                return code
        elif not math.isnan(number := typed.numbers()[0]):
            return sum(number >= border for border in _borders(column))
    raise DataError(
        f"{quoted(value)} is not a value of {quoted(column.name)}. Choose among {names(labels)}."
    )
