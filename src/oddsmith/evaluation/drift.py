"""`stability`: how far the scores and the inputs of one table have moved from another's."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding.buckets import value_of
from oddsmith.encoding.inputs import EXISTING, MISSING, Input, NestedInput, NumberInput, label
from oddsmith.encoding.items import ItemCoder
from oddsmith.encoding.response import by_chunk, check_alignment
from oddsmith.encoding.spellings import Matcher, plain
from oddsmith.encoding.usable import Weighting
from oddsmith.errors import AbsentColumnError, DataError
from oddsmith.evaluation.arithmetic import TIE, checked_count, grouped, probability_of
from oddsmith.evaluation.predictions import log_odds_of, position_of, unless_ones
from oddsmith.evaluation.shifts import Binned, Stability
from oddsmith.evaluation.subjects import Classes, MinedTarget, subject_of
from oddsmith.mining.attributes import as_target
from oddsmith.mining.model import MiningModel
from oddsmith.model.model import Model
from oddsmith.model.piecewise import piecewise
from oddsmith.model.reading import Reader, column_as_trained
from oddsmith.native import Floats
from oddsmith.notes import Note, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.tables.columns import Column
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.table import Batch, Table

UNSEEN = "(unseen)"


class _Side(NamedTuple):
    data: Dataset
    #: (classes, rows) of log probabilities, or (1, rows) of estimates.
    outputs: Floats
    weights: Floats

    def tally(self, codes: Any, n_bins: int) -> Floats:
        return np.asarray(np.bincount(codes, self.weights, n_bins), np.float64)


def stability(
    model: Model | MiningModel,
    expected: Any,
    actual: Any,
    *,
    weights: Any = None,
    offset: Any = None,
    column: str | None = None,
    positive: Any = None,
    groups: int = 10,
) -> Stability:
    """The population stability index of the score and of each input. No target is needed.

    Parameters
    ----------
    expected, actual
        The rows to compare with, such as those of training; and the newer ones.
    weights, offset
        A column's name, or a tuple with a name or an array for each table. By default, the columns
        that training had. A table that lacks that column of weights counts each row once.
    column, positive
        As for `evaluate`. With many classes and no `positive`, each has a score.
    groups
        How many bins of equal weight in `expected` a number is cut into.
    """
    subject, notes = subject_of(model, column, offset), list[Note]()
    reader = subject.scorer if isinstance(subject, Model) else subject.network.reader
    classes = Classes(subject.response) if isinstance(subject, Model) else subject.classes
    name = subject.response.target.name if isinstance(subject, Model) else subject.column.name
    checked_count(groups)
    with progress.shown("Scoring"), single_threaded_blas, ExitStack() as stack:
        side = partial(_side, stack, subject, reader, notes)
        roles, tables = ("expected", "actual"), (expected, actual)
        sides = list(map(side, roles, tables, _pair(weights), _pair(offset), strict=True))
        own_column = name if isinstance(subject, MinedTarget) else None  # never its own input
        inputs = [
            binned
            for own in reader.encoding.by_name.values()
            if own.name in reader.needed and own.name != own_column
            for binned in _input(own, sides, groups)
        ]
    scores = list(_scores(name, classes, positive, sides, groups))
    return Stability(name, scores, inputs, [float(own.weights.sum()) for own in sides], notes)


def _pair(given: Any) -> tuple[Any, Any]:
    return given if isinstance(given, tuple) and len(given) == 2 else (given, given)


def _side(
    stack: ExitStack,
    subject: Model | MinedTarget,
    reader: Reader,
    notes: list[Note],
    role: str,
    data: Any,
    weights: Any,
    offset: Any,
) -> _Side:
    check_alignment(data, {"weights": weights, "offset": offset})
    trained = None
    if isinstance(subject, Model):
        offset = subject.scorer.offset_for(offset)
        trained = subject.response.weights if weights is None else None
    try:
        dataset = stack.enter_context(reader.opened(data, amounts=[weights, offset, trained]))
    except AbsentColumnError as error:
        if trained not in error.columns:
            raise
        dataset = stack.enter_context(reader.opened(data, amounts=[offset]))
    if trained is not None and (weights := dataset.head.find(trained)) is None:
        message = f"The {role} table has no weights {quoted(trained)}, so each row counts once."
        notes.append(Note("weights", (trained,), message))
    rows = Weighting(dataset, weights, None, or_one=True)
    offset_of = by_chunk(dataset, offset, "offset", or_one=True)

    def score(table: Table) -> tuple[Floats, Floats]:
        cases = rows.usable(rows.with_weights(table), None)[0].weights
        outputs = _outputs(subject, table, offset_of(table))
        return outputs, np.ones(table.n_rows) if cases is None else cases

    scored = zip(*piecewise(dataset, score), strict=True)
    outputs, cases = (np.concatenate(own, axis=-1) for own in scored)
    if not cases.any():
        raise DataError(f"The {role} table has no row with a weight above zero to compare.")
    return _Side(dataset, outputs, cases)


def _outputs(subject: Model | MinedTarget, table: Table, offset: Any) -> Floats:
    if isinstance(subject, MinedTarget):
        return subject.outputs(table)
    scorer = subject.scorer
    logits = scorer.run(table, offset, lambda block: [block.logits(scorer.weights)], 1)[0]
    return Classes(subject.response).log_probabilities(logits.T)


def _scores(
    name: str, classes: Classes | None, positive: Any, sides: list[_Side], groups: int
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
    sides: list[_Side],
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


def _input(trained: Input, sides: list[_Side], groups: int) -> Iterator[Binned]:
    """A pass for each input, so that only one column is ever held."""

    def gathered(side: _Side, function: Callable[[Any, Table], Any]) -> Any:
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
    matcher, missing = Matcher(trained), len(trained.states) - (trained.states[-1] is None)

    def code(value: Any) -> int:
        if plain(value, trained.exact) is None:
            return missing
        return missing + 1 if (own := matcher.code(value)) == trained.fallback else own

    distinct = _typed(trained, table).distinct()
    return np.array(list(map(code, distinct.values)), np.int32).take(distinct.codes)


def _holders(column: NestedInput, side: _Side) -> Floats:
    """The weight of the cases that have each key. Nested tables are always in memory."""
    table, coder = side.data.head, ItemCoder(column, 0)
    typed = Table({column.name: _typed(column, table)}, table.n_rows, weights=side.weights)

    def count(batch: Batch) -> Any:
        holders, slots = coder(batch).by_entry[:2]
        return np.bincount(slots, batch.weights()[holders], len(column.items))

    return typed.batches(1).reduce(count)
