"""Loops over nested rows and sparse matrices. These compile on their first use."""

import numpy as np
from numba import types
from numpy.typing import NDArray

from oddsmith.native import Floats, Indices, kernel, reads, writes

Integers = NDArray[np.int32]

_INTEGERS, _INDICES = reads("int32", 1), reads("intp", 1)
_INTEGERS_OUT, _INDICES_OUT = writes("int32", 1), writes("intp", 1)
_LISTS = _INDICES, _INTEGERS, _INTEGERS, _INDICES, _INTEGERS_OUT


@kernel(_INTEGERS, _INDICES_OUT)
def count_owners(owners: Integers, out: Indices) -> None:
    """out[owner + 1] += 1"""
    for i in range(len(owners)):
        out[np.uintp(owners[i] + 1)] += 1


@kernel(_INTEGERS, types.intp, types.intp, _INDICES_OUT)
def mark_ends(owners: Integers, start: int, stop: int, out: Indices) -> bool:
    """Set out[owner + 1] to the end of that owner's rows, as far as the rows from `start` to
    `stop` tell. Returns whether the owners never fall there, without which it means nothing."""
    in_order = True
    for i in range(np.uintp(start + (start == 0)), np.uintp(stop)):
        in_order &= owners[i] >= owners[i - np.uintp(1)]
    for i in range(np.uintp(start), np.uintp(stop if in_order else start)):
        out[np.uintp(owners[i] + 1)] = i + np.uintp(1)
    return in_order


@kernel(_INDICES_OUT)
def carry_forward(ends: Indices) -> None:
    """A running maximum, in a fifth of the time that NumPy takes."""
    highest = 0
    for i in range(len(ends)):
        highest = ends[i] = ends[i] if ends[i] > highest else highest


@kernel(_INTEGERS, _INTEGERS, _INDICES_OUT, _INTEGERS_OUT)
def place(owners: Integers, values: Integers, cursors: Indices, out: Integers) -> None:
    """A stable counting sort: the values of an owner go from cursors[owner + 1] on."""
    for i in range(len(owners)):
        owner = np.uintp(owners[i] + 1)
        out[np.uintp(cursors[owner])] = values[i]
        cursors[owner] += 1


@kernel(*_LISTS, _INDICES_OUT, _INTEGERS_OUT, _INDICES_OUT)
def pick(
    starts: Indices,
    codes: Integers,
    lookup: Integers,
    rows: Indices,
    seen: Integers,
    ends: Indices,
    found: Integers,
    entries: Indices,
) -> None:
    """List lookup[code] for the entries of some rows, skipping -1 and a row's repeats.

    `seen` is -1 for every result, and has a last place for -1. Each row's list stops at its place
    in `ends`. There are no branches to mispredict, so `found` and `entries` need a spare place.
    """
    count, last = np.uintp(0), len(seen) - 1
    for i in range(len(rows)):
        row, seen[last] = np.uintp(rows[i]), i
        for entry in range(np.uintp(starts[row]), np.uintp(starts[row + np.uintp(1)])):
            result = lookup[np.uintp(codes[entry])]
            place = np.uintp(result if result >= 0 else last)
            found[count], entries[count] = result, entry
            count += np.uintp(seen[place] != i)
            seen[place] = i
        ends[i] = count


@kernel(*_LISTS, reads("float64", 1), writes("float64", 1))
def tally(
    starts: Indices,
    codes: Integers,
    lookup: Integers,
    rows: Indices,
    seen: Integers,
    weights: Floats,
    out: Floats,
) -> int:
    """Like `pick`, but add each row's weight to out[result]. Returns the number of repeats."""
    repeats = 0
    for i in range(len(rows)):
        row = np.uintp(rows[i])
        for entry in range(np.uintp(starts[row]), np.uintp(starts[row + np.uintp(1)])):
            result = lookup[np.uintp(codes[entry])]
            if result >= 0:
                is_repeat = seen[np.uintp(result)] == i
                seen[np.uintp(result)] = i
                out[np.uintp(result)] += 0.0 if is_repeat else weights[i]
                repeats += is_repeat
    return repeats


@kernel(
    _INDICES, _INTEGERS, reads("float64", 1), _INDICES, reads("float64", 1), writes("float64", 2)
)
def column_sums(
    starts: Indices, columns: Integers, values: Floats, rows: Indices, weights: Floats, out: Floats
) -> None:
    """For each column of a sparse matrix, over its entries in some rows: the weight, the sum, the
    sum of squares, minus the least value and the greatest."""
    for i in range(len(rows)):
        row, weight = np.uintp(rows[i]), weights[i]
        for entry in range(np.uintp(starts[row]), np.uintp(starts[row + np.uintp(1)])):
            column, value = np.uintp(columns[entry]), values[entry]
            out[column, 0] += weight if value != 0 else 0.0
            out[column, 1] += weight * value
            out[column, 2] += weight * value * value
            if out.shape[1] > 3:
                out[column, 3] = -value if -value > out[column, 3] else out[column, 3]
                out[column, 4] = value if value > out[column, 4] else out[column, 4]
