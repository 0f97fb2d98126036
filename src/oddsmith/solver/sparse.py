"""The sparse part of the design: compressed rows, whose runs are views."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from oddsmith.native import Floats, Indices


class Sparse:
    """Row i has the entries from starts[i] to starts[i + 1]. The first need not be 0. Slots are
    counted from the first of the sparse part, and come in any order."""

    def __init__(self, starts: Indices, slots: NDArray[np.int32], values: Floats) -> None:
        self.starts, self.slots, self.values = starts, slots, values
        self._whole: tuple[Sparse, int] | None = None

    @classmethod
    def regular(cls, slots: NDArray[np.integer], values: Floats) -> Sparse:
        """From (rows, entries) arrays."""
        starts = np.arange(len(slots) + 1) * slots.shape[1]
        return cls(starts, slots.astype(np.int32, order="C").ravel(), values.ravel())

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def arrays(self) -> tuple[Indices, NDArray[np.int32], Floats]:
        return self.starts, self.slots, self.values

    @property
    def entries(self) -> slice:
        return slice(self.starts[0], self.starts[-1])

    @cached_property
    def by_entry(self) -> tuple[NDArray[np.int32], NDArray[np.int32], Floats, int]:
        """Each entry's row, slot and value, and the number of the first row. A loop over these
        has no short inner loops, whose ends the processor would mispredict."""
        entries = self.entries
        if self._whole is None:
            rows, first = np.arange(len(self), dtype=np.int32).repeat(np.diff(self.starts)), 0
        else:
            whole, start = self._whole
            rows, *_, first = whole.by_entry
            rows = rows[entries.start - whole.starts[0] : entries.stop - whole.starts[0]]
            first += start
        return rows, self.slots[entries], self.values[entries], first

    def rows(self, selection: slice | Indices) -> Sparse:
        if isinstance(selection, slice):
            starts = self.starts[selection.start : selection.stop + 1]
            run = Sparse(starts, self.slots, self.values)
            run._whole = self, selection.start
            return run
        firsts = self.starts[selection]
        lengths = self.starts[selection + 1] - firsts
        entries = _runs(firsts, lengths)
        return Sparse(_starts(lengths), self.slots[entries], self.values[entries])

    def where(self, wanted: NDArray[np.bool_]) -> Sparse:
        if wanted.all():
            return self
        return Sparse(_starts(wanted)[self.starts], self.slots[wanted], self.values[wanted])

    def only(self, renumbered: NDArray[np.int32]) -> Sparse:
        """With new numbers for the slots. Those whose number is -1 are left out."""
        from oddsmith.solver.sparse_kernels import keep_slots

        size = self.starts[-1] - self.starts[0] + 1
        starts, slots, values = np.zeros_like(self.starts), np.empty(size, np.int32), np.empty(size)
        keep_slots(*self.arrays, renumbered, starts, slots, values)
        return Sparse(starts, slots[: starts[-1]].copy(), values[: starts[-1]].copy())

    def with_values(self, function: Callable[[Floats], Floats]) -> Sparse:
        starts, own = self.starts - self.starts[0], self.entries
        return Sparse(starts, self.slots[own], function(self.values[own]))


def _starts(lengths: NDArray[np.generic]) -> Indices:
    starts = np.zeros(len(lengths) + 1, np.intp)
    np.cumsum(lengths, out=starts[1:])
    return starts


def _runs(firsts: Indices, lengths: Indices) -> Indices:
    """The positions in runs that begin at `firsts`, one run after another."""
    starts = _starts(lengths)
    return (firsts - starts[:-1]).repeat(lengths) + np.arange(starts[-1])


def stacked(parts: Sequence[Sparse]) -> Sparse:
    """The rows of each part, one part after another."""
    return Sparse(
        _starts(np.concatenate([np.diff(part.starts) for part in parts])),
        np.concatenate([part.slots[part.entries] for part in parts]),
        np.concatenate([part.values[part.entries] for part in parts]),
    )


def overlaid(parts: Sequence[Sparse]) -> Sparse | None:
    """The same rows, with the entries of every part."""
    if len(parts) <= 1:
        return parts[0] if parts else None
    lengths = [np.diff(part.starts) for part in parts]
    starts = _starts(np.sum(lengths, axis=0))
    slots, values, firsts = np.empty(starts[-1], np.int32), np.empty(starts[-1]), starts[:-1]
    for part, own in zip(parts, lengths, strict=True):
        places = _runs(firsts, own)
        slots[places], values[places] = part.slots[part.entries], part.values[part.entries]
        firsts = firsts + own
    return Sparse(starts, slots, values)
