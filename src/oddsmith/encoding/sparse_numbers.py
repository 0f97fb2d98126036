"""Learning the columns of a sparse matrix all at once, since there can be a million of them."""

from collections.abc import Mapping
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from oddsmith.encoding.inputs import NumberInput, Spread
from oddsmith.encoding.sparse_kernels import column_sums
from oddsmith.encoding.specs import Spec
from oddsmith.native import Floats
from oddsmith.solver.dense import LARGEST
from oddsmith.tables.matrices import MatrixColumns
from oddsmith.tables.table import Batch, Table

_SPARSE_SHARE = 0.25
_SMALLEST = 1e-60


class SparseInputs(NamedTuple):
    #: In the order of the specs; None for a column that is not among them.
    inputs: list[NumberInput | None]
    #: The columns that are zero throughout.
    zeros: list[str]
    #: Those that are read like any column: they need centring, or have nulls or extremes.
    others: dict[str, Spec | None]


def learn_sparse(table: Table, specs: Mapping[str, Spec | None], describes: bool) -> SparseInputs:
    columns, names = table.columns, list(specs)
    assert isinstance(columns, MatrixColumns)
    matrix, indices = columns.matrix, columns.indices(names)

    def look(batch: Batch) -> tuple[Floats, float]:
        weights, sums = batch.weights(), np.zeros((columns.width, 5 if describes else 3))
        column_sums(matrix.starts, matrix.columns, matrix.values, batch.positions(), weights, sums)
        return sums, float(weights.sum())

    def combine(a: tuple[Floats, float], b: tuple[Floats, float]) -> tuple[Floats, float]:
        ends = np.maximum(a[0][:, 3:], b[0][:, 3:])
        np.add(a[0], b[0], out=a[0])[:, 3:] = ends
        return a[0], a[1] + b[1]

    with np.errstate(all="ignore"):
        found, whole = table.batches(1).reduce(look, combine)
        filled, sums, squares, *ends = found[indices].T
        means = sums / whole
        variances = (squares - sums * means) / whole
        is_plain = (indices >= 0) & (filled < _SPARSE_SHARE * whole)
        if any(specs.values()):
            is_plain &= [spec is None for spec in specs.values()]
        is_zero = is_plain & (filled == 0)
        is_used = is_plain & (variances > _SMALLEST**2) & (squares <= LARGEST * whole)
        scales = np.sqrt(variances)

    spreads: Any = repeat(None)
    if describes:
        spreads = map(
            Spread, repeat(0.0), *(own.tolist() for own in (variances, -ends[0], ends[1]))
        )
    flags = map(repeat, (False, False, None, True))  # has_missing, is_date, day_first, is_sparse
    inputs: list[Any] = list(
        map(NumberInput, names, means.tolist(), scales.tolist(), *flags, spreads, strict=False)
    )
    for position in np.flatnonzero(~is_used).tolist():
        inputs[position] = None
    others = [names[position] for position in np.flatnonzero(~is_used & ~is_zero).tolist()]
    zeros = list(compress(names, is_zero.tolist())) if is_zero.any() else []
    return SparseInputs(inputs, zeros, {name: specs[name] for name in others})
