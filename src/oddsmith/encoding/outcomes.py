"""Reading a target in one pass; and attaching it to the rows, once its classes have an order."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding.response import Outcomes, by_chunk, fetch, read_counts
from oddsmith.encoding.spellings import plain
from oddsmith.encoding.statistics import MOST_TALLIED, totals_by_value
from oddsmith.encoding.usable import RowCounts, Weighting
from oddsmith.native import Floats
from oddsmith.tables.columns import Column, Distinct
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.table import Table


class _Tally(NamedTuple):
    census: RowCounts
    weights: dict[Any, float]

    def joined(self, other: _Tally) -> _Tally:
        if len(self.weights) > MOST_TALLIED:  # These can never be classes.
            return self
        for value, weight in other.weights.items():
            self.weights[value] = self.weights.get(value, 0.0) + weight
        return _Tally(self.census + other.census, self.weights)


class Labels:
    """`typed` gives a table's column of labels its type."""

    def __init__(
        self,
        data: Dataset,
        rows: Weighting,
        target: Any,
        typed: Callable[[Table, Column], Column],
        exact: bool,
    ) -> None:
        target_of = by_chunk(data, target, "target")

        def look(table: Table) -> tuple[Table, Distinct, _Tally]:
            table = rows.with_weights(table)
            distinct = typed(table, fetch(table, target_of(table), "target")[1]).distinct()
            codes, values = distinct.codes, distinct.values
            filled = [plain(value, exact) is not None for value in values]
            table, census = rows.usable(table, None if all(filled) else np.take(filled, codes))
            used = slice(None) if table.keep is None else table.keep
            weights = None if table.weights is None else table.weights[used]
            totals = np.bincount(codes[used], weights, len(values)).astype(float).tolist()
            return table, distinct, _Tally(census, totals_by_value(values, totals))

        self._data, self._rows, self._looks = data, rows, data.tables.map(look)
        #: `weights` has each value that occurs in the rows that are used.
        self.census, self.weights = self._looks.reduce(lambda own: own[2], _Tally.joined)

    def outcomes(self, ranks: Mapping[Any, int], n_classes: int) -> Outcomes:
        """`ranks` gives each of those values its class, in the solver's order."""

        def labelled(own: tuple[Table, Distinct, _Tally]) -> Table:
            table, distinct, _ = own
            # Any other value occurs only in rows that are left out, so its label is never read.
            labels = np.array([ranks.get(value, 0) for value in distinct.values], np.uint16)
            return replace(
                table, attached={**table.attached, "labels": labels.take(distinct.codes)}
            )

        weights, used = self.weights, self.census.used
        totals: Any = np.bincount([ranks[v] for v in weights], list(weights.values()), n_classes)
        chosen = self._data.choosing(self._looks.map(labelled), used < self._data.n_rows)
        return Outcomes(chosen, totals, used, used, self._rows.has_weights, self._rows.has_offset)


class ClassCounts:
    def __init__(self, data: Dataset, rows: Weighting, target: Any) -> None:
        target_of = by_chunk(data, target, "counts")

        def look(table: Table) -> tuple[Table, Floats, tuple[RowCounts, Floats]]:
            counts = read_counts(table, target_of(table))[1]
            trials, second = counts.sum(axis=1), counts[:, 1]
            table, census = rows.usable(rows.with_weights(table), ~np.isnan(trials), trials)
            signs = [(second > 1).any(), (trials > 1).any(), (second % 1 > 0).any()]
            if table.weights is not None:
                counts *= table.weights[:, None]
            used = counts if table.keep is None else counts[table.keep]
            sums = np.array([*signs, np.count_nonzero(used), *used.sum(axis=0)], np.float64)
            return table, counts, (census, sums)

        self._data, self._rows, self._looks = data, rows, data.tables.map(look)
        self.census, sums = self._looks.reduce(
            lambda own: own[2], lambda a, b: (a[0] + b[0], a[1] + b[1])
        )
        many_successes, many_trials, fractions, self._n_observations = sums[:4]
        self.totals = sums[4:]
        self.may_be_proportions = bool(many_trials and fractions and not many_successes)

    def outcomes(self, order: list[int]) -> Outcomes:
        """`order` lists the columns of counts in the solver's order."""

        def counted(own: tuple[Table, Floats, Any]) -> Table:
            table, counts, _ = own
            attached = {**table.attached, "counts": counts[:, order]}
            return replace(table, weights=counts.sum(axis=1), attached=attached)

        used, n_observations = self.census.used, int(self._n_observations)
        chosen = self._data.choosing(self._looks.map(counted), used < self._data.n_rows)
        return Outcomes(
            chosen, self.totals[order], used, n_observations, True, self._rows.has_offset
        )
