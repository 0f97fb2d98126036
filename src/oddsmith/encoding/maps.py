"""Linear maps between the solver's slots and what is reported or scored.

Slots are centred, have nulls filled in, and may include reference states. Terms are in raw
units, read a null as 0, and are measured from the reference state.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from oddsmith.encoding.encoding import Encoding, Slot
from oddsmith.encoding.inputs import Atom, NumberInput, StateInput
from oddsmith.native import Floats, Indices

type Combination = list[tuple[Slot, float]]
type Entry = tuple[int, int, float]
#: A NumPy array, or a SciPy sparse array once that is worth its overhead.
type Matrix = Any


def to_terms(encoding: Encoding, active: list[int], terms: list[int], aliases: Floats) -> Matrix:
    """The (terms, active slots) map from weights to coefficients.

    Each column of `aliases` combines the slots to zero on the training rows. These move a
    weight that would land on a dropped term to the terms that it depends on.
    """
    to_all = _to_raw(encoding, active)
    if not aliases.size:
        return to_all[terms]
    dropped = sorted(set(encoding.term_slots()) - set(terms))
    if not abs(to_all[dropped]).sum():
        return to_all[terms]
    involved = np.flatnonzero(aliases.any(axis=1)).tolist()
    vanishing = _to_raw(encoding, involved) @ aliases[involved]
    moves = np.linalg.solve(vanishing[dropped].T, vanishing[terms].T).T
    return to_all[terms] - moves @ to_all[dropped]


def to_scoring_slots(encoding: Encoding, active: list[int]) -> Matrix:
    """The (slots, active slots) map that gives each fall-back slot its column's mean effect."""

    def as_mean(atom: Atom) -> Combination:
        column = encoding.others[atom.column]
        if atom.role == "fallback" and isinstance(column, StateInput):
            if encoding.description.unseen_is_missing and column.has_missing:
                return [((encoding.atoms[column.name][-2],), 1.0)]
            return [
                ((a,), p) for a, p in zip(encoding.atoms[column.name], column.shares, strict=False)
            ]
        return [((atom,), 1.0)]

    entries = _expanded(encoding, ((at, own) for own, at in encoding.positions.items()), as_mean)
    for item, (present, *states) in encoding.items():
        if item.share == 1 and encoding.intercept:  # Its absence was never seen.
            for atom, share in zip(states, item.shares, strict=False):
                own = encoding.positions[atom,]
                entries += [(own, 0, share), (own, encoding.positions[present,], -share)]
    size, plain = encoding.layout.n_slots, encoding.sparse_slots
    columns = np.full(size, -1)
    columns[active] = np.arange(len(active))
    place, plain = columns.tolist(), plain[columns[plain] >= 0]
    entries = [(at, place[slot], v) for slot, at, v in entries if place[slot] >= 0]
    return _matrix(entries, (size, len(active)), (plain, columns[plain]))


def between(encoding: Encoding, other: Encoding, rule: Callable[[Atom], Combination]) -> Matrix:
    """The (other's slots, slots) map of weights, where `rule` gives each atom in the other's."""
    entries = _expanded(other, enumerate(encoding.slots), rule)
    return _matrix(entries, (other.layout.n_slots, encoding.layout.n_slots))


def each_class(matrix: Matrix, blocks: Floats) -> Floats:
    """A class-by-class matrix, with every block B turned into matrix @ B @ matrix.T"""
    old = matrix.shape[1]
    for _ in range(2):
        blocks = np.concatenate(
            [matrix @ rows for rows in blocks.reshape(-1, old, blocks.shape[1])]
        ).T
    return (blocks + blocks.T) / 2


def _to_raw(encoding: Encoding, positions: list[int]) -> Matrix:
    nested: dict[Atom, Combination] = {}
    for item, (present, *others) in encoding.items():
        if item.states:
            nested[present] = [((state,), 1.0) for state in others]
        elif others:
            nested[others[0]] = [((others[0],), 1.0), ((present,), -item.centre)]

    def in_raw_terms(atom: Atom) -> Combination:
        if atom.key >= 0:
            return nested.get(atom) or [((atom,), 1.0)]
        column, atoms = encoding.others[atom.column], encoding.atoms[atom.column]
        if atom.role == "value" and isinstance(column, NumberInput):
            filled: Combination = [((atoms[0],), column.centre)] if column.has_missing else []
            return [((atom,), 1.0), ((), -encoding.origin(column)), *filled]
        if atom.role == "reference":
            return [((), 1.0), *(((other,), -1.0) for other in atoms if other.role == "state")]
        return [((atom,), 1.0)]

    indices: Iterable[int] = range(len(positions))
    ones = None
    if encoding.sparse_numbers:  # Each is its own term.
        own = np.array(positions, np.intp)
        is_plain = np.isin(own, encoding.sparse_slots, kind="table")
        indices, ones = (
            np.flatnonzero(~is_plain).tolist(),
            (own[is_plain], np.flatnonzero(is_plain)),
        )
    entries = _expanded(encoding, ((i, encoding.slot(positions[i])) for i in indices), in_raw_terms)
    if encoding.full_factor is not None:
        states = [encoding.positions[atom,] for atom in encoding.atoms[encoding.full_factor][:-1]]
        entries = [(row, at, v) for s, at, v in entries for row in (states if s == 0 else [s])]
    return _matrix(entries, (encoding.layout.n_slots, len(positions)), ones)


def _expanded(
    into: Encoding, slots: Iterable[tuple[int, Slot]], rule: Callable[[Atom], Combination]
) -> list[Entry]:
    """(position, a slot's own number, factor), once `rule` has rewritten every atom."""
    entries, found = [], into.positions
    for index, atoms in slots:
        parts: Combination = [((), 1.0)]
        for atom in atoms:
            parts = [(a + b, x * y) for b, y in rule(atom) for a, x in parts]
        for slot, factor in parts:
            position = found.get(slot)
            entries.append(
                (into.position_of(slot) if position is None else position, index, factor)
            )
    return entries


def _matrix(
    entries: list[Entry], shape: tuple[int, int], ones: tuple[Indices, Indices] | None = None
) -> Matrix:
    """`ones` has the rows and columns of further entries that are 1."""
    if shape[0] * shape[1] <= 40_000:
        matrix = np.zeros(shape)
        if ones is not None:
            matrix[ones] = 1.0
        for row, column, value in entries:
            matrix[row, column] += value
        return matrix
    from scipy import sparse

    cells = np.array(entries, float).reshape(-1, 3).T
    if ones is not None:
        cells = np.hstack([cells, [*ones, np.ones(len(ones[0]))]])
    return sparse.csr_array((cells[2], tuple(cells[:2].astype(np.intp))), shape=shape)
