"""Column statistics that add up across batches."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.encoding import kernels
from oddsmith.encoding.numbers import AS_IT_IS, NumberSource, refuse_extremes
from oddsmith.encoding.variety import Variety
from oddsmith.forks import require_polars
from oddsmith.native import Codes, Floats, Indices
from oddsmith.partitions import Partitioned
from oddsmith.solver.blocks import BLOCK_CELLS
from oddsmith.tables.table import Batch

MOST_TALLIED = 20_000
_PROBED_ROWS, _MOST_PROBED = 64, 4096
_SOME_VALUES = 255
_NO_CODES = np.zeros(0, np.uint16)


class Moments(Struct, frozen=True):
    """Of several numeric columns."""

    #: (5, columns): weight, mean, sums of squares and of fourth powers, number of nulls.
    sums: Floats
    #: (columns, a bounded number of rows), for a rough median.
    probe: Floats
    #: (2, columns): minus the least value, and the greatest. Only if they were asked for.
    ends: Floats | None = None

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        stacked = np.array([part.sums for part in parts])
        weights, means = stacked[:, 0], stacked[:, 1]
        sums = stacked.sum(axis=0)
        # As in the kernel, gaps from one part's mean keep a constant column exactly constant.
        pivot = means[weights.argmax(axis=0), np.arange(means.shape[1])]
        with np.errstate(all="ignore"):
            sums[1] = pivot + (weights * (means - pivot)).sum(axis=0) / np.maximum(sums[0], 1e-300)
            sums[2] += (weights * (means - sums[1]) ** 2).sum(axis=0)
        probe = np.concatenate([part.probe for part in parts], axis=1)
        ends = None if parts[0].ends is None else np.fmax.reduce([part.ends for part in parts])  # type: ignore[arg-type]
        return cls(sums, probe[:, :: 1 + probe.shape[1] // _MOST_PROBED], ends)


class Tally(Struct, frozen=True):
    """The values of a discrete column, with the weight and the number of rows that have each."""

    weights: dict[Any, float]
    rows: dict[Any, float]

    def __iadd__(self, other: Self) -> Self:
        for own, added in ((self.weights, other.weights), (self.rows, other.rows)):
            for value, amount in added.items():
                own[value] = own.get(value, 0.0) + amount
        return self


class Statistics(Struct, frozen=True):
    moments: Moments
    #: None for a column with too many values to keep.
    tallies: dict[str, Tally | None]


class Scan:
    """A batch that has been looked at once. It keeps each discrete column as small integers,
    so that text is hashed only once."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.numbers = NumberSource(batch)
        self.codes: dict[str, tuple[Codes, list[Any]]] = {}
        self._stacked: Codes = _NO_CODES

    def reuse_for(self, codes: Codes) -> Codes:
        """Move the final codes into the memory of the kept ones, rather than hold both."""
        self.codes.clear()
        kept, self._stacked = self._stacked, _NO_CODES
        if kept.size < codes.size:
            return codes
        out = kept.ravel()[: codes.size].reshape(codes.shape)
        out[:] = codes
        return out

    def subset(self, rows: Indices) -> Scan:
        """Some of the batch's rows, in ascending order, with the codes that were kept."""
        batch = self.batch
        scan = Scan(
            Batch(batch.table, batch.span, rows if batch.kept is None else batch.kept[rows])
        )
        scan.numbers = self.numbers
        scan.codes = {name: (own.take(rows), values) for name, (own, values) in self.codes.items()}
        return scan

    def take_codes(self, name: str) -> tuple[Codes, list[Any]]:
        """A discrete column as values[codes]. Codes that were kept are handed over."""
        if name in self.codes:
            return self.codes.pop(name)
        distinct = self.batch[name].distinct()
        codes, values = distinct.codes, distinct.values
        if len(values) > max(256, min(len(codes), MOST_TALLIED)):  # Many may be unused.
            present, codes = np.unique(codes, return_inverse=True)
            values = [values[i] for i in present.tolist()]
        return np.ascontiguousarray(codes, np.uint16), values

    def moments(self, names: list[str], weights: Floats, with_ends: bool) -> Moments:
        batch = self.batch
        dense = self.numbers.dense(names, AS_IT_IS.repeat(len(names), axis=0))
        stride, size = 1 + len(batch) // _PROBED_ROWS, max(512, BLOCK_CELLS // (1 + len(names)))
        parts = []
        for start in range(0, len(batch), size):
            stop = min(start + size, len(batch))
            values = (
                dense.values(start, stop)
                if batch.kept is None
                else dense.pick(batch.kept[start:stop])
            )
            sums = np.empty((5, len(names)))
            kernels.moments(values[1:], weights[start:stop], sums)
            ends = None
            if with_ends:
                ends = np.array([-np.fmin.reduce(values[1:], 1), np.fmax.reduce(values[1:], 1)])
            parts.append(Moments(sums, values[1:, ::stride].copy(), ends))
        moments = Moments.pooled(parts)
        for position in (dense.wild > moments.sums[4]).nonzero()[0]:
            refuse_extremes(batch, names[position])
        return moments

    def tallies(
        self, caps: Mapping[str, float], weights: Floats, weighted: bool, too_many: set[str]
    ) -> dict[str, Tally | None]:
        found = {}
        for name, cap in caps.items():
            if name not in too_many:
                found[name] = self.take_codes(name)
                if len(found[name][1]) > cap:
                    too_many.add(name)
                    del found[name]
        tallies: dict[str, Tally | None] = dict.fromkeys(caps)
        if not found:
            return tallies
        stacked = self._stacked = np.array([codes for codes, _ in found.values()])
        self.codes = {name: (row, found[name][1]) for name, row in zip(found, stacked, strict=True)}
        starts = np.cumsum([0, *(len(values) for _, values in found.values())])
        sums = np.zeros((1 + weighted, starts[-1]))
        for out, amounts in zip(sums, (weights, np.ones(len(weights) * weighted)), strict=False):
            kernels.tally(stacked, starts, amounts, out)
        for (name, (_, values)), start in zip(found.items(), starts.tolist(), strict=False):
            own = sums[:, start : start + len(values)].tolist()
            tallies[name] = Tally(totals_by_value(values, own[0]), totals_by_value(values, own[-1]))
        return tallies


def totals_by_value(values: list[Any], amounts: list[float]) -> dict[Any, float]:
    totals: dict[Any, float] = {}
    for value, amount in zip(values, amounts, strict=True):
        if amount:
            totals[value] = totals.get(value, 0.0) + amount
    return totals


def survey(
    scans: Partitioned[Scan],
    numeric: list[str],
    caps: Mapping[str, float],
    with_ends: bool = False,
) -> Statistics:
    """One pass. `caps` names the discrete columns, with the most values to keep of each."""
    too_many: set[str] = set()  # shared, only to spare later batches an identifier's values

    def look(scan: Scan) -> Statistics:
        own, is_weighted = scan.batch.weights(), scan.batch.table.weights is not None
        return Statistics(
            scan.moments(numeric, own, with_ends),
            scan.tallies(caps, own, is_weighted, too_many),
        )

    def combine(total: Statistics, part: Statistics) -> Statistics:
        for name, tally in total.tallies.items():
            added = part.tallies[name]
            if tally is not None and added is not None:
                tally += added
            if tally is None or added is None or len(tally.rows) > caps[name]:
                total.tallies[name] = None
                too_many.add(name)
        return Statistics(Moments.pooled([total.moments, part.moments]), total.tallies)

    return scans.reduce(look, combine)


def variety(scans: Partitioned[Scan], name: str) -> Variety:
    return scans.reduce(lambda scan: Variety.of(scan.batch[name].series(), scan.batch.weights()))


def some_values(scans: Partitioned[Scan], name: str) -> Floats:
    """A few hundred of a numeric column's distinct values, whatever the order of the rows."""
    require_polars()

    def fewest(*parts: Floats) -> Floats:
        values = pl.Series(np.concatenate(parts), dtype=pl.Float64).drop_nans().unique()
        return values.gather(values.hash().arg_sort().head(_SOME_VALUES)).to_numpy()

    return scans.reduce(lambda scan: fewest(scan.batch[name].numbers()), fewest)
