"""Adding up each input's contribution, and picking the largest. See `Attribution` for the arrays.

`aims` has each row's row of the weights.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from oddsmith.native import Codes, Floats, Indices, kernel, reads, step, writes
from oddsmith.native.instructions import larger, row_of

TILE = 512
_MATRIX, _VECTOR, _CODES = reads("float64", 2), reads("float64", 1), reads("uint16", 2)
_AIMS, _INDICES, _INTEGERS = reads("uint16", 1), reads("intp", 1), reads("int32", 1)
#: Working space of TILE numbers.
_SCRATCH = writes("float64", 1)
_ENTRIES = _INDICES, _INTEGERS, _VECTOR, reads("int32", 2), _MATRIX


@kernel(_MATRIX, _INDICES, writes("uint16", 1), _SCRATCH)
def likeliest(probabilities: Floats, places: Indices, aims: Codes, tops: Floats) -> None:
    """Which of the rows at `places` is the largest; of equals, the first. `aims` starts as 0."""
    for start in range(0, len(aims), TILE):
        count = min(TILE, len(aims) - start)
        best, top = row_of(aims, 0, start), row_of(tops, 0, 0)
        for i in range(count):
            top[i] = -1.0
        for k in range(len(places)):
            own = row_of(probabilities, places[k], start)
            for i in range(count):
                best[i] = max(best[i], np.uint16(k * (own[i] > top[i])))
                top[i] = larger(own[i], top[i])


@kernel(
    *(_MATRIX, _CODES, _AIMS, reads("intp", 2), _MATRIX, _MATRIX, _VECTOR),
    *(writes("float64", 2), types.intp, writes("float64", 1)),
)
def add_columns(
    numbers: Floats,
    codes: Codes,
    aims: Codes,
    routes: Indices,
    cells: Floats,
    constants: Floats,
    intercepts: Floats,
    out: Floats,
    first: int,
    totals: Floats,
) -> None:
    """Fill out[:, first:] for the first inputs, and `totals`, from all but the sparse slots."""
    width, n_cells, n_inputs = codes.shape[1], cells.shape[1], constants.shape[1]
    last = len(cells) - 1  # A choice of two vectorises, and a look-up does not.
    for start in range(0, len(aims), TILE):
        count, route = min(TILE, len(aims) - start), 0
        aim, total = row_of(aims, 0, start), row_of(totals, 0, start)
        for i in range(count):
            total[i] = row_of(intercepts, 0, 0)[aim[i]]
        for index in range(len(out)):
            own, constant = row_of(out, index, first + start), row_of(constants, 0, index)
            if last <= 1:
                either, other = constant[0], constant[last * n_inputs]
                for i in range(count):
                    own[i] = other if aim[i] else either
            else:
                for i in range(count):
                    own[i] = constant[aim[i] * n_inputs]
            while route < len(routes) and routes[route, 0] == index:
                source, cell = routes[route, 1], row_of(cells, 0, routes[route, 2])
                route += 1
                if source < 0:
                    code = row_of(codes, start, -1 - source)
                    for i in range(count):
                        value = cell[aim[i] * n_cells + code[i * width]]
                        own[i] += value
                        total[i] += value
                elif last <= 1:
                    number, either, other = (
                        row_of(numbers, source, start),
                        cell[0],
                        cell[last * n_cells],
                    )
                    for i in range(count):
                        value = (other if aim[i] else either) * number[i]
                        own[i] += value
                        total[i] += value
                else:
                    number = row_of(numbers, source, start)
                    for i in range(count):
                        value = cell[aim[i] * n_cells] * number[i]
                        own[i] += value
                        total[i] += value


@kernel(*_ENTRIES, _AIMS, writes("float64", 2), types.intp, writes("float64", 1))
def add_entries(
    starts: Indices,
    slots: NDArray[np.int32],
    values: Floats,
    owners: NDArray[np.int32],
    weights: Floats,
    aims: Codes,
    out: Floats,
    first: int,
    totals: Floats,
) -> None:
    """Add the sparse slots to `totals`, and to those inputs that `out` has."""
    for i in range(len(aims)):
        weight, total = row_of(weights, aims[i], 0), 0.0
        for entry in range(starts[i], starts[i + 1]):
            slot = row_of(slots, 0, 0)[entry]
            value = weight[slot] * row_of(values, 0, 0)[entry]
            for side in range(2):
                index = row_of(owners, slot, 0)[side]
                if index >= 0:
                    total += value
                    if index < len(out):
                        out[index, first + i] += value
        totals[i] += total


@step
def _key(value: float, index: int, index_mask: int, sign_mask: int) -> Any:
    """Positive floats order as their bits do. The last few give way to the index, reversed so that
    the first of equals wins. Ranking is then only max and min, without a branch to mispredict."""
    return (np.float64(value).view(np.int64) & sign_mask | index_mask) - index


@kernel(_MATRIX, types.int64, types.int64, writes("float64", 2), _SCRATCH)
def rank_columns(
    parts: Floats, index_mask: int, sign_mask: int, tops: Floats, keys: Floats
) -> None:
    """Enter the keys of `parts` in `tops`, which is (reasons, rows) from the largest down. They
    are viewed as floats, whose max and min are single instructions."""
    key = row_of(keys, 0, 0)
    for start in range(0, tops.shape[1], TILE):
        count = min(TILE, tops.shape[1] - start)
        for index in range(len(parts)):
            own = row_of(parts, index, start)
            for i in range(count):
                key[i] = np.int64(_key(own[i], index, index_mask, sign_mask)).view(np.float64)
            for rank in range(min(index + 1, len(tops))):
                top = row_of(tops, rank, start)
                for i in range(count):
                    old, new = top[i], key[i]
                    top[i], key[i] = larger(new, old), (new if new < old else old)


@kernel(
    *(_MATRIX, _MATRIX, _CODES, reads("intp", 2), _VECTOR, reads("int64", 2), types.int64),
    *(writes("uint32", 2), writes("float64", 2), types.intp),
)
def name_columns(
    parts: Floats,
    numbers: Floats,
    codes: Codes,
    sources: Indices,
    pivots: Floats,
    tops: Indices,
    index_mask: int,
    texts: NDArray[np.uint32],
    sizes: Floats,
    first: int,
) -> None:
    """For the keys in `tops` that are of `parts`, write the text's number and the contribution.
    All others get 0 and NaN. `sources` and `pivots` are those of `Wording`."""
    width, n_rows = codes.shape[1], numbers.shape[1]
    number, code, part = row_of(numbers, 0, 0), row_of(codes, 0, 0), row_of(parts, 0, 0)
    for rank in range(len(tops)):
        top, text, size = (
            row_of(tops, rank, 0),
            row_of(texts, rank, first),
            row_of(sizes, rank, first),
        )
        for i in range(n_rows):
            index = ~top[i] & index_mask
            if index >= len(parts):
                text[i], size[i] = 0, np.nan
                continue
            source = row_of(sources, index, 0)
            own = source[0] + (number[source[1] * n_rows + i] > row_of(pivots, 0, 0)[index])
            own += 2 * (number[source[2] * n_rows + i] > 0) * (source[2] > 0)
            if width:
                own += code[i * width + max(source[3], 0)] * (source[3] >= 0)
            text[i], size[i] = own, part[index * n_rows + i]


@step
def _enter(top: Indices, n_reasons: int, key: int) -> None:
    for rank in range(n_reasons):
        top[rank], key = max(top[rank], key), min(top[rank], key)


@kernel(
    *(*_ENTRIES, _AIMS, _MATRIX, reads("int32", 2), reads("intp", 2), _VECTOR, reads("int64", 2)),
    *(types.int64, types.int64, writes("uint32", 2), writes("float64", 2), types.intp),
    *(writes("float64", 2), writes("intp", 1), writes("int64", 1)),
)
def rank_entries(
    starts: Indices,
    slots: NDArray[np.int32],
    values: Floats,
    owners: NDArray[np.int32],
    weights: Floats,
    aims: Codes,
    constants: Floats,
    absences: NDArray[np.int32],
    sources: Indices,
    pivots: Floats,
    tops: Indices,
    index_mask: int,
    sign_mask: int,
    texts: NDArray[np.uint32],
    sizes: Floats,
    first: int,
    held: Floats,
    marks: Indices,
    ranked: Indices,
) -> None:
    """Merge the sparse inputs into the reasons that `name_columns` wrote. `absences` ranks them
    by their constants, so that the many which a row lacks need not be looked at.

    The last three are working space. `held` starts as zeros, and has for each input the last row
    that had it, its contribution there, and its largest value.
    """
    n_reasons, n_inputs = len(tops), constants.shape[1]
    n_scalars = n_inputs - absences.shape[1]
    top, met = row_of(ranked, 0, 0), row_of(marks, 0, 0)
    for i in range(len(aims)):
        weight, constant = row_of(weights, aims[i], 0), row_of(constants, aims[i], 0)
        stamp, n_met = i + 1.0, 0
        for entry in range(starts[i], starts[i + 1]):
            slot, value = row_of(slots, 0, 0)[entry], row_of(values, 0, 0)[entry]
            index = row_of(owners, slot, 0)[0]
            if index < n_scalars:
                continue
            own = row_of(held, index, 0)
            if own[0] == stamp:
                own[1], own[2] = own[1] + weight[slot] * value, max(own[2], value)
            else:
                own[0], own[1], own[2] = stamp, constant[index] + weight[slot] * value, value
                met[n_met], n_met = index, n_met + 1
        for rank in range(n_reasons):
            top[rank] = row_of(tops, rank, i)[0]
        for j in range(n_met):
            key = _key(row_of(held, met[j], 1)[0], met[j], index_mask, sign_mask)
            _enter(top, n_reasons, key)
        for j in range(absences.shape[1]):
            index = row_of(absences, aims[i], j)[0]
            key = _key(constant[index], index, index_mask, sign_mask)
            if key < top[n_reasons - 1]:
                break
            if row_of(held, index, 0)[0] != stamp:
                _enter(top, n_reasons, key)
        # From the last up, since the reasons that are there already can only move down.
        n_old = 0
        for rank in range(n_reasons):
            n_old += ~top[rank] & index_mask < n_scalars
        for rank in range(n_reasons - 1, -1, -1):
            chosen = ~top[rank] & index_mask
            text, size = row_of(texts, rank, first + i), row_of(sizes, rank, first + i)
            if chosen < n_scalars:
                n_old -= 1
                text[0], size[0] = texts[n_old, first + i], sizes[n_old, first + i]
            elif chosen < n_inputs:
                own = row_of(held, chosen, 0)
                is_held = own[0] == stamp
                is_above = own[2] * is_held > row_of(pivots, 0, 0)[chosen]
                text[0] = row_of(sources, chosen, 0)[0] + is_above
                size[0] = own[1] if is_held else constant[chosen]
