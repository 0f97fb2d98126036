"""Numbering the clusters, and summing the scores within each."""

from collections.abc import Sequence
from operator import ior
from typing import Any

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding.response import by_chunk, fetch
from oddsmith.encoding.spellings import plain
from oddsmith.errors import DataError
from oddsmith.inference.rows import Rows, Share, Sums, added
from oddsmith.native import Floats, Indices
from oddsmith.notes import quoted
from oddsmith.tables.columns import Column
from oddsmith.tables.table import Table

#: Past this, the clusters are taken in bands, with a pass over the rows for each.
HELD_CELLS = 16_000_000
#: How many cells of the design a task must read to be worth a table of sums of its own, per cell.
_WORK_PER_CELL = 16


def numbered(rows: Rows, cluster: Any) -> tuple[Rows, int]:
    """The same rows with their "clusters" attached, and how many of those there are."""
    data, cluster_of = rows.data, by_chunk(rows.data, cluster, "cluster")

    def attached(table: Table, numbers: Indices) -> Table:
        return replace(table, attached={**table.attached, "clusters": numbers})

    if data.chunks is None:
        codes, _, used = _labels(data.head, cluster)
        count = int(np.count_nonzero(used))
        numbers = codes if count == len(used) else (np.cumsum(used) - 1).take(codes)
        data = replace(data, head=attached(data.head, numbers))
    else:

        def present(table: Table) -> dict[Any, None]:
            _, values, used = _labels(table, cluster_of(table))
            return dict.fromkeys(values[code] for code in np.flatnonzero(used).tolist())

        def renumbered(table: Table) -> Table:
            codes, values, used = _labels(table, cluster_of(table))
            own = np.zeros(len(values), np.intp)
            own[used] = [ranks[values[code]] for code in np.flatnonzero(used).tolist()]
            return attached(table, own.take(codes))

        ranks = {value: rank for rank, value in enumerate(data.reduce(present, ior))}
        data, count = replace(data, chunks=data.chunks.map(renumbered)), len(ranks)
    if count < 2:
        raise DataError(
            f"{_subject(cluster)} puts all the rows in one cluster, and the errors come from how "
            "clusters differ. Use a finer grouping, or leave `cluster` out."
        )
    return replace(rows, data=data), count


def _subject(cluster: Any) -> str:
    return f"Column {quoted(cluster)}" if isinstance(cluster, str) else "The array of clusters"


def _labels(table: Table, cluster: Any) -> tuple[Indices, Sequence[Any], Any]:
    """The column as values[codes], and which of the values a row that is used has."""
    column = fetch(table, cluster, "cluster")[1]
    if column.kind in ("nested", "other"):
        raise DataError(f"{_subject(cluster)} cannot label clusters. Use numbers, text or dates.")
    codes, values = _distinct(column)
    used = np.zeros(len(values), np.bool_)
    used[codes if table.keep is None else codes[table.keep]] = True
    if not isinstance(values, range):
        blank = np.array([value is None for value in values], np.bool_)
        if (blank & used).any():
            lacking = blank[codes] if table.keep is None else blank[codes] & table.keep
            raise DataError(
                f"{_subject(cluster)} has a null in {table.place(int(lacking.argmax()))}, and "
                "every row of the fit needs a cluster. Give such rows labels of their own, or fit "
                "without them."
            )
    return codes, values, used


def _distinct(column: Column) -> tuple[Indices, Sequence[Any]]:
    cells = column.in_place()
    if cells is not None and cells.dtype.kind == "i" and len(cells):
        low, high = int(cells.min()), int(cells.max())
        if high - low < 4 * len(cells):  # Such labels need no sorting.
            codes = cells.astype(np.intp, copy=False)
            return codes - low if low else codes, range(low, high + 1)
    distinct = column.distinct()
    if column.kind != "text":
        return distinct.codes.astype(np.intp, copy=False), distinct.values
    places: dict[Any, int] = {}  # Outer spaces make no new cluster.
    own = [places.setdefault(plain(value), len(places)) for value in distinct.values]
    return np.array(own, np.intp).take(distinct.codes), list(places)


def cluster_sums(rows: Rows, n_clusters: int, weights: Floats, free: Indices) -> Sums:
    """The loss, its gradient, and the sum of squares of the clusters' gradients."""
    band = max(1, HELD_CELLS // weights.size)
    squares = np.zeros((len(free), len(free)))
    for start in range(0, n_clusters, band):
        *sums, scores = _in_band(rows, range(start, min(start + band, n_clusters)), weights)
        scores = scores if len(free) == weights.size else scores.take(free, axis=1)
        squares += scores.T @ scores
    return [*sums, squares]


def _in_band(rows: Rows, band: range, weights: Floats) -> Sums:
    from oddsmith.solver.row_kernels import add_by_group

    is_streamed = rows.data.chunks is not None

    def scores_in(share: Share) -> tuple[Sums, Any, Floats]:
        own = np.concatenate([b.select(b.table.attached["clusters"]) for b in share.batches])
        own -= band.start
        own[own >= len(band)] = -1
        places: Any = slice(None)
        if is_streamed:  # A chunk has few of the clusters, and sends only those.
            places, own[own >= 0] = np.unique(own[own >= 0], return_inverse=True)
        scores = np.zeros((len(places) if is_streamed else len(band), weights.size))
        sums, start = None, 0
        for run in share.runs(in_place=True):
            loss, gradient, residuals = run.scored(weights)
            groups = own[start : (start := start + len(run.block))]
            add_by_group(run.block, groups, residuals, scores)
            sums = added(sums, [loss, gradient])
        assert sums is not None
        return sums, places, scores

    layout = rows.reader.encoding.layout
    work = rows.data.n_rows * (layout.n_dense + len(layout.state_counts))
    tables = work // (_WORK_PER_CELL * len(band) * layout.n_slots)
    total, scores = None, np.zeros((len(band) if is_streamed else 0, weights.size))
    for sums, places, own in rows.results(scores_in, 2 ** max(1, tables.bit_length() - 1)):
        total = added(total, sums)
        if len(scores):
            scores[places] += own
        else:
            scores = own
    assert total is not None
    return [*total, scores]
