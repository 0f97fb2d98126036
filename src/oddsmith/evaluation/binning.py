"""Cutting a score or an input into bins, and weighing what two tables have in each."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding.buckets import value_of
from oddsmith.encoding.inputs import EXISTING, MISSING, Input, NestedInput, NumberInput, label
from oddsmith.encoding.items import ItemCoder
from oddsmith.encoding.spellings import Matcher, plain
from oddsmith.errors import DataError
from oddsmith.evaluation.arithmetic import TIE, grouped, probability_of
from oddsmith.evaluation.predictions import log_odds_of, position_of, unless_ones
from oddsmith.evaluation.shifts import Binned
from oddsmith.evaluation.subjects import Classes
from oddsmith.mining.attributes import as_target
from oddsmith.model.reading import column_as_trained
from oddsmith.native import Floats
from oddsmith.notes import quoted
from oddsmith.tables.columns import Column
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.table import Batch, Table

UNSEEN = "(unseen)"


class Side(NamedTuple):
    """One of the two tables, scored."""

    data: Dataset
    #: (classes, rows) of log probabilities, or (1, rows) of estimates.
    outputs: Floats
    weights: Floats

    def tally(self, codes: Any, n_bins: int) -> Floats:
        return np.asarray(np.bincount(codes, self.weights, n_bins), np.float64)


def binned_scores(
    name: str, classes: Classes | None, positive: Any, sides: list[Side], groups: int
) -> Iterator[Binned]:
    if classes is None:
        if positive is not None:
            raise DataError(f"{quoted(name)} is continuous, so it has no `positive`. Leave it out.")
        estimates = [side.outputs[0] for side in sides]
        tolerance = TIE * float(np.abs(estimates[0]).max())
        yield _numbers(name, estimates, sides, groups, tolerance, "{:.6g}".format)
        return
    chosen = classes.positive if positive is None else position_of(positive, classes.labels, name)
    for position in range(len(classes.labels)) if chosen is None else [chosen]:
        scores = [log_odds_of(side.outputs, position) for side in sides]
        yield _numbers(f"p_{classes.labels[position]}", scores, sides, groups, TIE, _probability)


def _probability(log_odds: float) -> str:
    return f"{probability_of(np.array([log_odds]))[0]:.6g}"


def _numbers(
    name: str,
    values: list[Floats],
    sides: list[Side],
    groups: int,
    tolerance: float,
    spelt: Callable[[float], str],
) -> Binned:
    used = ~np.isnan(values[0]) & (sides[0].weights > 0)
    edges, heavy = np.zeros(0), list[float]()
    if used.any():
        expected, weights = values[0][used], sides[0].weights[used]
        edges = grouped(expected, unless_ones(weights), groups, tolerance)
        heavy = _heavy_ends(expected, weights, groups, tolerance)
    # Each cut is (value, whether that value lies below it).
    plain_cuts = {(edge, False) for edge in edges.tolist()}
    cuts = sorted(plain_cuts | {(value, is_below) for value in heavy for is_below in (False, True)})
    bins = [_between(low, high, spelt) for low, high in pairwise([None, *cuts, None])]
    limits = [
        np.nextafter(v + tolerance, np.inf) if is_below else v - tolerance for v, is_below in cuts
    ]
    # NaN sorts after infinity, so it alone falls past this last edge.
    edges = np.append(np.maximum.accumulate(limits), np.nan)
    counts = (
        side.tally(edges.searchsorted(own, "right"), len(edges) + 1)
        for own, side in zip(values, sides, strict=True)
    )
    return Binned(name, [*bins, MISSING], *counts)


def _heavy_ends(values: Floats, weights: Floats, groups: int, tolerance: float) -> list[float]:
    """The middle value of the first group and of the last, where it is tied with over a group's
    share. Such a value needs a bin of its own, or no move past it would show."""
    shares = [0.5 / groups, 1 - 0.5 / groups]
    middles = np.quantile(values, shares, method="inverted_cdf", weights=unless_ones(weights))
    enough = weights.sum() / groups * (1 + 1e-9)
    return [own for own in middles.tolist() if weights @ (abs(values - own) <= tolerance) > enough]


def _between(low: Any, high: Any, spelt: Callable[[float], str]) -> str:
    """A bin's label, from its cuts. It holds its lower end and not its upper, unless it says so."""
    start = low and f"{'> ' * low[1]}{spelt(low[0])}"
    if high is None:
        return "(any value)" if low is None else start if low[1] else f">= {start}"
    if low is None:
        return f"< {spelt(high[0])}"
    return start if high[1] else f"{start} - {spelt(high[0])}"


def binned_input(trained: Input, sides: list[Side], groups: int) -> Iterator[Binned]:
    """A pass for each input, so that only one column is ever held."""

    def gathered(side: Side, function: Callable[[Any, Table], Any]) -> Any:
        return np.concatenate(list(side.data.tables.results(partial(function, trained))))

    if isinstance(trained, NumberInput):
        values = [gathered(side, _values) for side in sides]
        yield _numbers(trained.name, values, sides, groups, 0.0, partial(_edge, trained.is_date))
    elif isinstance(trained, NestedInput):
        keys = {item.key for item in trained.items}
        column = as_target(trained)
        assert isinstance(column, NestedInput)
        column = replace(column, items=tuple(own for own in column.items if own.key in keys))
        totals = np.array([side.weights.sum() for side in sides])
        held = np.array([_holders(column, side) for side in sides])
        for item, having in zip(column.items, held.T, strict=True):
            lacking = np.where(totals - having > 1e-12 * totals, totals - having, 0)
            yield Binned(column.name_of(item), [EXISTING, MISSING], *np.c_[having, lacking])
    else:
        bins = [label(state) for state in trained.states if state is not None] + [MISSING, UNSEEN]
        counts = (side.tally(gathered(side, _codes), len(bins)) for side in sides)
        yield Binned(trained.name, bins, *counts)


def _edge(is_date: bool, edge: float) -> str:
    return str(plain(value_of(edge, is_date))) if is_date else f"{edge:.8g}"


def _typed(trained: Input, table: Table) -> Column:
    return column_as_trained(table, table.find(trained.name), trained, [])


def _values(trained: NumberInput, table: Table) -> Floats:
    return np.asarray(_typed(trained, table).numbers(), np.float64)


def _codes(trained: Any, table: Table) -> Any:
    """The states, then null, then whatever training never saw."""
    matcher, missing = Matcher(trained), trained.n_present

    def code(value: Any) -> int:
        if plain(value, trained.exact) is None:
            return missing
        return missing + 1 if (own := matcher.code(value)) == trained.fallback else own

    distinct = _typed(trained, table).distinct()
    return np.array(list(map(code, distinct.values)), np.int32).take(distinct.codes)


def _holders(column: NestedInput, side: Side) -> Floats:
    """The weight of the cases that have each key. Nested tables are always in memory."""
    table, coder = side.data.head, ItemCoder(column, 0)
    typed = Table({column.name: _typed(column, table)}, table.n_rows, weights=side.weights)

    def count(batch: Batch) -> Any:
        holders, slots = coder(batch).by_entry[:2]
        return np.bincount(slots, batch.weights()[holders], len(column.items))

    return typed.batches(1).reduce(count)
