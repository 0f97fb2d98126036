"""Discretization: where the cuts go, and which bucket a value falls in."""

import datetime as dt
import math
from bisect import bisect_right
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith.encoding.inputs import Buckets
from oddsmith.encoding.numbers import refuse_extremes
from oddsmith.encoding.quantiles import Weighted, condensed
from oddsmith.encoding.specs import Discretized
from oddsmith.encoding.spellings import fold, plain
from oddsmith.errors import DataError
from oddsmith.native import Floats
from oddsmith.notes import quoted
from oddsmith.solver.dense import LARGEST
from oddsmith.tables.columns import Column, PolarsColumn
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.foreign import CodedColumn
from oddsmith.tables.interpret import dates_in
from oddsmith.tables.table import Batch, Table
from oddsmith.tables.values import series_of

_CLUSTERED_VALUES, _STARTS, _ITERATIONS = 1000, 5, 30
_EPOCH = dt.datetime(1970, 1, 1)


def learn_buckets(data: Dataset, name: str, spec: Discretized) -> Buckets | None:
    """None for a column with no values."""
    column, words = data.head.columns[name], None
    if column.kind == "text":
        if spec.method == "clusters":
            raise DataError(
                f"Column {quoted(name)} is text, which only 'equal_areas' can discretize."
            )
        words = _words(data.reduce(lambda table: _spellings(table.columns[name]), set.union))
    elif column.kind not in ("number", "date"):
        raise DataError(f"Only numbers, dates and text can be discretized, not {quoted(name)}.")
    ordered, reached = _in_order(data, name, words, spec.buckets)
    if not len(ordered):
        return None
    low, high = float(ordered[0]), float(ordered[-1])

    cuts: list[Any]
    if spec.cuts is not None:
        cuts = _given(name, column, list(spec.cuts))
    elif spec.method == "equal_areas" or words is not None:
        cuts = equal_areas(ordered, spec.buckets, reached)
        cuts = cuts if words is None else [words[int(cut)] for cut in cuts]
    else:
        cuts = _clusters(ordered, spec.buckets, reached)
    if words is not None:
        return Buckets(tuple(cuts), words[int(low)], words[int(high)])
    return Buckets(tuple(cuts), low, high, column.kind == "date")


def _in_order(
    data: Dataset, name: str, words: list[str] | None, count: int
) -> tuple[Floats, Floats | None]:
    """The values, or all that the cuts can depend on; and the running sum of any weights."""
    ranks = {fold(word): rank for rank, word in enumerate(words or ())}

    def used(table: Table) -> Weighted:
        column = table.columns[name]
        values = _numbers(column) if words is None else _ranks(column, ranks)
        rows = ~np.isnan(values) if table.keep is None else ~np.isnan(values) & table.keep
        if np.abs(values := values[rows]).max(initial=0) > LARGEST:
            refuse_extremes(Batch(table, range(table.n_rows), np.flatnonzero(rows)), name)
        return values, None if table.weights is None else table.weights[rows]

    def targets(total: float) -> Floats:
        steps = _cluster_steps(count)
        return np.append(steps * total / len(steps), np.arange(1.0, count) * total / count)

    if data.chunks is not None:
        return condensed(data.chunks.map(used), targets)
    values, weights = used(data.head)
    if weights is None:
        return np.sort(values), None
    order = values.argsort()
    return values[order], weights[order].cumsum()


def _numbers(column: Column) -> Floats:
    values = column.numbers()
    if values.dtype == np.float32:  # A float32 0.07 must not fall below a cut at 0.07.
        return pl.Series(values).cast(pl.String).cast(pl.Float64).to_numpy()
    return values.astype(np.float64, copy=False)


def _word(value: Any) -> str | None:
    state = plain(value)
    return None if state is None else fold(str(state))


def _spellings(column: Column) -> set[str]:
    return {str(state) for value in column.distinct().values if (state := plain(value)) is not None}


def _words(spellings: set[str]) -> list[str]:
    """One spelling of each word, in order."""
    words = {fold(word): word for word in sorted(spellings, reverse=True)}
    return [word for _, word in sorted(words.items())]


def _ranks(column: Column, ranks: Mapping[Any, int]) -> Floats:
    distinct = column.distinct()
    own = np.array([ranks.get(_word(value), np.nan) for value in distinct.values], float)
    return own.take(distinct.codes)


def _given(name: str, column: Column, cuts: list[Any]) -> list[Any]:
    series = series_of(cuts)
    if column.kind == "date" and series.dtype == pl.String:
        with suppress(DataError):  # Its message would blame a row of the table.
            series = dates_in(series, name, None)
    given = PolarsColumn(series)
    if given.kind != column.kind or series.has_nulls():
        raise DataError(f"The cuts of {quoted(name)} must be {column.kind} values, as it has.")
    if given.kind == "text":
        return _words(_spellings(given))
    return sorted(set(_numbers(given).tolist()))


def _quantiles(ordered: Floats, steps: Floats, count: int, reached: Floats | None) -> Floats:
    """`reached` is the running sum of the weights, which count as repeated values."""
    if reached is None:
        return ordered[(steps * len(ordered) // count).astype(np.intp)]
    return ordered[reached.searchsorted(steps * reached[-1] / count, "right")]


def equal_areas(ordered: Floats, count: int, reached: Floats | None = None) -> list[float]:
    """Nothing lies below a cut at the least value, so that one moves up to the next value."""
    above_least = ordered.searchsorted(ordered[0], "right")
    if above_least == len(ordered):
        return []
    cuts = _quantiles(ordered, np.arange(1.0, count), count, reached)
    return sorted(set(np.maximum(cuts, ordered[above_least]).tolist()))


def _cluster_steps(count: int) -> Floats:
    return np.arange(0.5, max(_CLUSTERED_VALUES, 10 * count), dtype=np.float64)


def _clusters(ordered: Floats, count: int, reached: Floats | None) -> list[float]:
    """The borders of a mixture of normal curves. They share a variance, so that each holds one
    run of values. Evenly spaced quantiles stand in for a random sample: they ignore row order."""
    steps = _cluster_steps(count)
    sample = _quantiles(ordered, steps, size := len(steps), reached)
    values, repeats = np.unique(sample, return_counts=True)
    if len(values) == 1:
        return equal_areas(ordered, count, reached)
    labels = np.arange(len(values))
    if len(values) > count:
        labels = _mixture((values - sample.mean()) / sample.std(), repeats / size, count)
    borders = np.flatnonzero(np.diff(labels))
    return [_roundest(a, b) for a, b in zip(values[borders], values[borders + 1], strict=True)]


def _mixture(values: Floats, shares: Floats, count: int) -> NDArray[np.intp]:
    """Each value's cluster, from the best of several starts of EM, which run side by side."""
    lots = np.random.PCG64(0).random_raw((_STARTS, count)) / 2.0**64
    positions = (np.arange(count) + lots) * len(values) / count
    means = values[positions.astype(np.intp)][:, :, None]
    means[0, :, 0] = np.linspace(values[0], values[-1], 2 * count + 1)[1::2]
    sizes, variances = np.full_like(means, 1 / count), np.full((_STARTS, 1, 1), count**-2.0)
    for _ in range(_ITERATIONS):
        logs = np.log(sizes) - (values - means) ** 2 / (2 * variances) - np.log(variances) / 2
        top = logs.max(axis=1, keepdims=True)
        densities = np.exp(np.maximum(logs - top, -200))
        totals = densities.sum(axis=1, keepdims=True)
        claims = densities * (shares / totals)
        sizes = claims.sum(axis=2, keepdims=True)
        means = (claims @ values)[:, :, None] / sizes
        variances = (claims * (values - means) ** 2).sum(axis=(1, 2), keepdims=True) + 1e-12
    labels = logs.argmax(axis=1)
    found = [len(set(own)) for own in labels.tolist()]
    return labels[np.lexsort(((top + np.log(totals))[:, 0] @ shares, found))[-1]]


def _roundest(below: float, above: float) -> float:
    """The number with the fewest digits that is past one value and not past the other."""
    for digits in range(-math.floor(math.log10(above - below)) - 2, 400):
        cuts = round(float(below + above) / 2, digits), round(float(above), digits)
        if fitting := [cut for cut in cuts if below < cut <= above]:
            return fitting[0] + 0.0
    return float(above)


def value_of(number: float | str, is_date: bool) -> Any:
    """A cut or a midpoint, in the column's own type."""
    return _EPOCH + dt.timedelta(number) if is_date else number  # type: ignore[arg-type]


def labels_of(buckets: Buckets) -> list[str]:
    cuts = [plain(value_of(cut, buckets.is_date)) for cut in buckets.cuts]
    if not cuts:
        return [f">= {plain(value_of(buckets.low, buckets.is_date))}"]
    return [f"< {cuts[0]}", *(f"{a} - {b}" for a, b in pairwise(cuts)), f">= {cuts[-1]}"]


def ends_of(buckets: Buckets) -> dict[str, tuple[Any, Any]]:
    """By label. The outer buckets end at the least and the greatest value that was seen."""
    ends: list[Any] = [buckets.low, *buckets.cuts, buckets.high]
    if not isinstance(buckets.low, str):
        ends = np.clip(ends, ends[0], ends[-1]).tolist()
    return dict(zip(labels_of(buckets), pairwise(ends), strict=True))


def midpoints_of(buckets: Buckets) -> dict[str, Any]:
    """By label. A bucket of text has no middle, and stands for itself."""
    return {
        label: label if isinstance(a, str) else value_of((a + b) / 2, buckets.is_date)
        for label, (a, b) in ends_of(buckets).items()
    }


def bucketed(column: Column, buckets: Buckets, known: Collection[Any] = ()) -> CodedColumn:
    """The column as the labels of its buckets. If some are `known`, any other gives way to the
    nearest of them."""
    cuts: Any = buckets.cuts
    if isinstance(buckets.low, str):
        distinct = column.distinct()
        words = map(_word, distinct.values)
        places = [-1 if word is None else bisect_right(cuts, word, key=fold) for word in words]
        codes = np.array(places, np.int16).take(distinct.codes)
    else:
        values = _numbers(column)
        codes = np.zeros(len(values), np.int16)
        for cut in cuts:
            codes += values >= cut
        codes[np.isnan(values)] = -1
    labels = labels_of(buckets)
    if held := [code for code, label in enumerate(labels) if label in known]:
        labels = [labels[min(held, key=lambda own: abs(own - code))] for code in range(len(labels))]
    return CodedColumn(codes, labels)
