"""Linear maps between the solver's slots and what is reported or scored.

Slots are centred, have nulls filled in, and may include reference states. Terms are in raw
units, read a null as 0, and are measured from the reference state.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from oddsmith.encoding.encoding import Encoding, Slot
from oddsmith.encoding.inputs import Atom, NumberInput, StateInput
from oddsmith.native import Floats

Combination: TypeAlias = list[tuple[Slot, float]]
Entry: TypeAlias = tuple[int, int, float]
#: A NumPy array, or a SciPy sparse array once that is worth its overhead.
Matrix: TypeAlias = Any


def to_terms(encoding: Encoding, active: list[int], terms: list[int], aliases: Floats) -> Matrix:
    """The (terms, active slots) map from weights to coefficients.

    Each column of `aliases` combines the slots to zero on the training rows. These move a
    weight that would land on a dropped term to the terms that it depends on.
    """
    size = encoding.layout.n_slots
    to_all = _matrix(_raw_entries(encoding, active), (size, len(active)))
    if not aliases.size:
        return to_all[terms]
    dropped = sorted(set(encoding.term_slots()) - set(terms))
    if not abs(to_all[dropped]).sum():
        return to_all[terms]
    involved = np.flatnonzero(aliases.any(axis=1)).tolist()
    vanishing = _matrix(_raw_entries(encoding, involved), (size, len(involved))) @ aliases[involved]
    moves = np.linalg.solve(vanishing[dropped].T, vanishing[terms].T).T
    return to_all[terms] - moves @ to_all[dropped]


def to_scoring_slots(encoding: Encoding, active: list[int]) -> Matrix:
    """The (slots, active slots) map that gives each fall-back slot its column's mean effect."""

    def as_mean(atom: Atom) -> Combination:
        column = encoding.by_name[atom.column]
        if atom.role == "fallback" and isinstance(column, StateInput):
            if encoding.description.unseen_is_missing and column.states[-1] is None:
                return [((encoding.atoms[column.name][-2],), 1.0)]
            return [
                ((a,), p) for a, p in zip(encoding.atoms[column.name], column.shares, strict=False)
            ]
        return [((atom,), 1.0)]

    size, columns = encoding.layout.n_slots, {slot: i for i, slot in enumerate(active)}
    entries = _expanded(encoding, range(size), as_mean)
    for item, (present, *states) in encoding.items():
        if item.share == 1 and encoding.intercept:  # Its absence was never seen.
            for atom, share in zip(states, item.shares, strict=False):
                own = encoding.positions[atom,]
                entries += [(own, 0, share), (own, encoding.positions[present,], -share)]
    return _matrix(
        [(at, columns[s], v) for s, at, v in entries if s in columns], (size, len(active))
    )


def between(encoding: Encoding, other: Encoding, rule: Callable[[Atom], Combination]) -> Matrix:
    """The (other's slots, slots) map of weights, where `rule` gives each atom in the other's."""
    size = encoding.layout.n_slots
    return _matrix(_expanded(encoding, range(size), rule, other), (other.layout.n_slots, size))


def each_class(matrix: Matrix, blocks: Floats) -> Floats:
    """A class-by-class matrix, with every block B turned into matrix @ B @ matrix.T"""
    old = matrix.shape[1]
    for _ in range(2):
        blocks = np.concatenate(
            [matrix @ rows for rows in blocks.reshape(-1, old, blocks.shape[1])]
        ).T
    return (blocks + blocks.T) / 2


def _raw_entries(encoding: Encoding, positions: list[int]) -> list[Entry]:
    nested: dict[Atom, Combination] = {}
    for item, (present, *others) in encoding.items():
        if item.states:
            nested[present] = [((state,), 1.0) for state in others]
        elif others:
            nested[others[0]] = [((others[0],), 1.0), ((present,), -item.centre)]

    def in_raw_terms(atom: Atom) -> Combination:
        if atom.key >= 0:
            return nested.get(atom) or [((atom,), 1.0)]
        column, atoms = encoding.by_name[atom.column], encoding.atoms[atom.column]
        if atom.role == "value" and isinstance(column, NumberInput):
            filled: Combination = [((atoms[0],), column.centre)] if column.has_missing else []
            return [((atom,), 1.0), ((), -encoding.origin(column)), *filled]
        if atom.role == "reference":
            return [((), 1.0), *(((other,), -1.0) for other in atoms if other.role == "state")]
        return [((atom,), 1.0)]

    entries = _expanded(encoding, positions, in_raw_terms)
    if encoding.full_factor is None:
        return entries
    states = [encoding.positions[atom,] for atom in encoding.atoms[encoding.full_factor][:-1]]
    return [(row, at, v) for slot, at, v in entries for row in (states if slot == 0 else [slot])]


def _expanded(
    encoding: Encoding,
    positions: Iterable[int],
    rule: Callable[[Atom], Combination],
    into: Encoding | None = None,
) -> list[Entry]:
    """(slot, index among the positions, factor), once `rule` has rewritten every atom."""
    entries, slots, found = [], encoding.slots, (into or encoding).positions
    for index, position in enumerate(positions):
        parts: Combination = [((), 1.0)]
        for atom in slots[position]:
            parts = [(a + b, x * y) for b, y in rule(atom) for a, x in parts]
        for slot, factor in parts:
            # Another encoding may have an interaction the other way round.
            entries.append((found[slot if slot in found else slot[::-1]], index, factor))
    return entries


def _matrix(entries: list[Entry], shape: tuple[int, int]) -> Matrix:
    if shape[0] * shape[1] <= 40_000:
        matrix = np.zeros(shape)
        for row, column, value in entries:
            matrix[row, column] += value
        return matrix
    from scipy import sparse

    rows, columns, values = zip(*entries, strict=True)
    return sparse.csr_array((values, (rows, columns)), shape=shape, dtype=float)
