"""An encoding: its inputs, and the slots and terms that follow from them."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.encoding.inputs import (
    Atom,
    Input,
    Item,
    NestedInput,
    NumberInput,
    Scalar,
    State,
    StateInput,
    width_of,
)
from oddsmith.native import Floats
from oddsmith.solver.blocks import Layout

type Slot = tuple[Atom, ...]

INTERCEPT = "(Intercept)"
_NO_SLOTS = np.zeros(0, np.intp)


class Description(Struct, frozen=True):
    """All that is stored of an encoding."""

    inputs: tuple[Input, ...]
    interactions: tuple[tuple[str, str], ...] = ()
    intercept: bool = True
    #: Without an intercept, this discrete input has a term for every state, as in R.
    full_factor: str | None = None
    #: The columns of the array that training had, if it had one: their names are only positions.
    array_width: int | None = None
    #: The training file's, for a file to score that leaves its own in doubt.
    decimal_mark: str | None = None
    #: The one value of each column that was left out as constant or empty. Without it, models
    #: that were fitted site by site could not be combined.
    constants: dict[str, State | None] = {}
    #: How some of those were read, and where they all stood among the inputs.
    constant_types: dict[str, Scalar] = {}
    column_order: tuple[str, ...] = ()
    #: In a column that has a Missing state, an unseen state is read as that, not as the mean.
    unseen_is_missing: bool = False


def _is_sparse_number(column: Input) -> bool:
    return type(column) is NumberInput and column.is_sparse


class Encoding:
    """There can be a million sparse numbers, each with one slot and no more to it than a name and
    a scale. So `atoms` and `positions` leave them out, and `sparse_slots` says where they are."""

    def __init__(self, description: Description) -> None:
        self.description, self.intercept = description, description.intercept
        self.full_factor = description.full_factor
        self.sparse_numbers: list[NumberInput] = []
        #: The inputs that are not sparse numbers.
        self.others: dict[str, Input] = {}
        self.atoms: dict[str, list[Atom]] = {}
        effects: list[list[Slot] | int] = []
        for is_sparse, group in groupby(description.inputs, _is_sparse_number):
            if is_sparse:
                run: list[Any] = list(group)
                self.sparse_numbers += run
                effects.append(len(run))
                continue
            for column in group:
                self.others[column.name], self.atoms[column.name] = column, column.atoms()
                effects.append([(atom,) for atom in self.atoms[column.name]])
        others = self.others.values()
        self.numbers = [column for column in others if isinstance(column, NumberInput)]
        self.nested = [column for column in others if isinstance(column, NestedInput)]
        self.discrete = [column for column in others if isinstance(column, StateInput)]
        self.pairs = [(self.others[a], self.others[b]) for a, b in description.interactions]
        for first, second in description.interactions:
            effects.append([(a, b) for a in self.atoms[first] for b in self.atoms[second]])
        self._lay_out(effects)

    def _lay_out(self, effects: list[list[Slot] | int]) -> None:
        """From the slots of each input, or the length of a run of sparse numbers, and then those
        of each interaction."""
        dense: list[Slot | None] = [()]
        coded: list[Slot | None] = []
        sparse: list[Slot | None] = []
        state_counts, runs = [], []
        for slots in effects:
            if isinstance(slots, int):
                runs.append((len(sparse), len(sparse) + slots))
                sparse += [None] * slots
                continue
            has_states = slots[-1][0].role == "fallback", slots[-1][-1].role == "fallback"
            if all(has_states):
                coded += slots
                state_counts.append(len(slots))
            else:
                (sparse if any(has_states) or slots[0][0].key >= 0 else dense).extend(slots)
        self._slots = dense + coded + sparse
        self.layout = Layout(len(dense), state_counts, len(sparse))
        self.positions = {slot: at for at, slot in enumerate(self._slots) if slot is not None}
        first = self.layout.sparse.start
        ranges = [range(first + start, first + stop) for start, stop in runs]
        self.sparse_slots = _NO_SLOTS
        if ranges:
            self.sparse_slots = np.concatenate([np.arange(r.start, r.stop) for r in ranges])
        self._effects = [ranges.pop(0) if isinstance(own, int) else own for own in effects]

    @cached_property
    def by_name(self) -> dict[str, Input]:
        inputs = self.description.inputs
        return {column.name: column for column in inputs} if self.sparse_numbers else self.others

    @cached_property
    def _sparse_names(self) -> dict[int, str]:
        names = (column.name for column in self.sparse_numbers)
        return dict(zip(self.sparse_slots.tolist(), names, strict=True))

    @cached_property
    def _sparse_positions(self) -> dict[str, int]:
        return {name: position for position, name in self._sparse_names.items()}

    @cached_property
    def slots(self) -> list[Slot]:
        return list(map(self.slot, range(self.layout.n_slots)))

    def slot(self, position: int) -> Slot:
        known = self._slots[position]
        return tuple(self.atoms_of(self._sparse_names[position])) if known is None else known

    def atoms_of(self, name: str) -> list[Atom]:
        """Of any input."""
        return self.atoms.get(name) or self.by_name[name].atoms()

    def position_of(self, slot: Slot) -> int:
        """Of any slot. Another encoding may have an interaction the other way round."""
        for own in (slot, slot[::-1]):
            if (position := self.positions.get(own)) is not None:
                return position
        (atom,) = slot
        return self._sparse_positions[atom.column]

    def term_slots(self) -> list[int]:
        """The slots that can be terms, each after all those that it builds on."""
        return self._slots_without("fallback", "reference")

    def symmetric_slots(self) -> list[int]:
        """The slots that a prior covers: reference states too, if a constant can absorb them."""
        has_constant = self.intercept or self.full_factor is not None
        slots = self._slots_without("fallback") if has_constant else self.term_slots()
        # An item that every case has lacks the Missing state that its first slot stands in for.
        idle = {self.positions[atoms[0],] for item, atoms in self.items() if item.share == 1}
        return [slot for slot in slots if slot not in idle] if idle else slots

    def _slots_without(self, *roles: str) -> list[int]:
        whole = (
            {(a,) for a in self.atoms[self.full_factor][:-1]}
            if self.full_factor is not None
            else ()
        )
        found = [0] * self.intercept
        for slots in self._effects:
            if isinstance(slots, range):
                found += slots
                continue
            for slot in slots:
                if (slot[0].role not in roles and slot[-1].role not in roles) or slot in whole:
                    found.append(self.positions[slot])
        return found

    def origin(self, column: NumberInput) -> float:
        return column.centre if self.intercept and not column.is_sparse else 0.0

    def first_slot(self, column: Input) -> int:
        return self.position_of((self.atoms_of(column.name)[0],))

    def items(self) -> Iterator[tuple[Item, list[Atom]]]:
        """Of all the nested tables, each with its atoms."""
        for column in self.nested:
            atoms, start = self.atoms[column.name], 0
            for item in column.items:
                yield item, atoms[start : (start := start + width_of(item))]

    def scales(self) -> Floats:
        """The typical size of each slot's values."""
        own = {self.atoms[c.name][-1]: c.scale for c in self.numbers}
        for item, atoms in self.items():
            if item.spread is not None:
                own[atoms[-1]] = math.sqrt(item.spread.variance) or 1.0
        scales = self._products(own)
        if self.sparse_numbers:
            scales[self.sparse_slots] = [column.scale for column in self.sparse_numbers]
        return scales

    def _products(self, factors: Mapping[Atom, float]) -> Floats:
        """For each slot, of its atoms' factors. Any that is not given is 1."""
        products = np.ones(self.layout.n_slots)
        for slot, position in self.positions.items():
            product = 1.0
            for atom in slot:
                product *= factors.get(atom, 1.0)
            products[position] = product
        return products

    def variances(self, null_shares: Mapping[str, float]) -> Floats:
        """Of each slot, taking the two sides of an interaction as independent. Ridge on z-scores
        is a prior with these as its precisions."""
        shares = {self.atoms[name][0]: share for name, share in null_shares.items()}
        for column in self.discrete:
            shares.update(zip(self.atoms[column.name], column.shares, strict=False))
        spreads = {atom: share * (1 - share) for atom, share in shares.items()}
        for item, (present, *states) in self.items():
            # A bare key's one slot carries the weights of two states, Existing and Missing.
            spreads[present] = item.share * (1 - item.share) / (2 if item.value is None else 1)
            spreads.update(zip(states, (p * (1 - p) for p in item.shares), strict=False))
        return self.scales() ** 2 * self._products(spreads)

    def name(self, position: int) -> str:
        if (slot := self._slots[position]) is None:
            return self._sparse_names[position]
        return ":".join([atom.label for atom in slot]) or INTERCEPT

    def columns_of(self, positions: list[int]) -> list[str]:
        found: list[str] = []
        for position in positions:
            if (slot := self._slots[position]) is None:
                found.append(self._sparse_names[position])
            else:
                found += [atom.column for atom in slot]
        return list(dict.fromkeys(found))

    def in_reading_order(self, positions: list[int]) -> list[int]:
        """The same slots, with each missing indicator after its value."""
        if not any(column.has_missing for column in self.numbers):
            return positions
        order = [0]
        for slots in self._effects:
            if isinstance(slots, range):
                order += slots
            else:
                own = sorted(slots, key=lambda slot: [atom.role == "missing" for atom in slot])
                order += map(self.positions.__getitem__, own)
        return list(filter(set(positions).__contains__, order))
