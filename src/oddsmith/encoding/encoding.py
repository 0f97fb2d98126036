"""An encoding: its inputs, and the slots and terms that follow from them."""

import math
from collections.abc import Iterator, Mapping
from typing import TypeAlias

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
from oddsmith.solver.blocks import Layout

Slot: TypeAlias = tuple[Atom, ...]

INTERCEPT = "(Intercept)"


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


class Encoding:
    def __init__(self, description: Description) -> None:
        self.description, self.intercept = description, description.intercept
        self.full_factor = description.full_factor
        self.by_name = {column.name: column for column in description.inputs}
        numbers = [column for column in description.inputs if isinstance(column, NumberInput)]
        self.numbers = [column for column in numbers if not column.is_sparse]
        self.sparse_numbers = [column for column in numbers if column.is_sparse]
        self.nested = [column for column in description.inputs if isinstance(column, NestedInput)]
        self.discrete = [column for column in description.inputs if isinstance(column, StateInput)]
        self.pairs = [(self.by_name[a], self.by_name[b]) for a, b in description.interactions]
        self.atoms = {column.name: column.atoms() for column in description.inputs}

        #: The slots of each input, then of each interaction.
        self._effects: list[list[Slot]] = [[(a,) for a in atoms] for atoms in self.atoms.values()]
        for first, second in description.interactions:
            self._effects.append([(a, b) for a in self.atoms[first] for b in self.atoms[second]])
        dense: list[Slot] = [()]
        coded: list[Slot] = []
        sparse: list[Slot] = []
        state_counts = []
        sparse_inputs = {c.name for c in self.sparse_numbers} | {c.name for c in self.nested}
        for slots in self._effects:
            has_states = slots[-1][0].role == "fallback", slots[-1][-1].role == "fallback"
            if slots[0][0].column in sparse_inputs:
                sparse += slots
            elif all(has_states):
                coded += slots
                state_counts.append(len(slots))
            else:
                (sparse if any(has_states) else dense).extend(slots)
        self.slots = dense + coded + sparse
        self.layout = Layout(len(dense), state_counts, len(sparse))
        self.positions = {slot: position for position, slot in enumerate(self.slots)}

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
        return [0] * self.intercept + [
            self.positions[slot]
            for slots in self._effects
            for slot in slots
            if (slot[0].role not in roles and slot[-1].role not in roles) or slot in whole
        ]

    def origin(self, column: NumberInput) -> float:
        return column.centre if self.intercept and not column.is_sparse else 0.0

    def first_slot(self, column: Input) -> int:
        return self.positions[self.atoms[column.name][0],]

    def items(self) -> Iterator[tuple[Item, list[Atom]]]:
        """Of all the nested tables, each with its atoms."""
        for column in self.nested:
            atoms, start = self.atoms[column.name], 0
            for item in column.items:
                yield item, atoms[start : (start := start + width_of(item))]

    def scales(self) -> list[float]:
        """The typical size of each slot's values."""
        own = {self.atoms[c.name][-1]: c.scale for c in (*self.numbers, *self.sparse_numbers)}
        for item, atoms in self.items():
            if item.spread is not None:
                own[atoms[-1]] = math.sqrt(item.spread.variance) or 1.0
        scales = [1.0] * len(self.slots)
        for position, slot in enumerate(self.slots):
            for atom in slot:
                scales[position] *= own.get(atom, 1.0)
        return scales

    def variances(self, null_shares: Mapping[str, float]) -> list[float]:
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
        return [
            scale**2 * math.prod([spreads.get(atom, 1.0) for atom in slot])
            for slot, scale in zip(self.slots, self.scales(), strict=True)
        ]

    def name(self, position: int) -> str:
        return ":".join([atom.label for atom in self.slots[position]]) or INTERCEPT

    def columns_of(self, positions: list[int]) -> list[str]:
        return list(dict.fromkeys(atom.column for at in positions for atom in self.slots[at]))

    def in_reading_order(self, positions: list[int]) -> list[int]:
        """The same slots, with each missing indicator after its value."""
        if not any(column.has_missing for column in self.numbers):
            return positions
        ranks = {0: 0}
        for slots in self._effects:
            for slot in sorted(slots, key=lambda slot: [atom.role == "missing" for atom in slot]):
                ranks[self.positions[slot]] = len(ranks)
        return sorted(positions, key=ranks.__getitem__)
