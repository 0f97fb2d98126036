"""An encoding: its inputs, and the slots and terms that follow from them."""

from typing import TypeAlias

from msgspec import Struct

from oddsmith.encoding.inputs import Atom, Input, NumberInput, State, StateInput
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


class Encoding:
    def __init__(self, description: Description) -> None:
        self.description, self.intercept = description, description.intercept
        self.full_factor = description.full_factor
        self.by_name = {column.name: column for column in description.inputs}
        self.numbers = [column for column in description.inputs if isinstance(column, NumberInput)]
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
        for slots in self._effects:
            has_states = slots[-1][0].role == "fallback", slots[-1][-1].role == "fallback"
            if all(has_states):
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
        return self._slots_without("fallback") if has_constant else self.term_slots()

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
        return column.centre if self.intercept else 0.0

    def scales(self) -> list[float]:
        """The typical size of each slot's values."""
        own = {self.atoms[column.name][-1]: column.scale for column in self.numbers}
        scales = [1.0] * len(self.slots)
        for position, slot in enumerate(self.slots):
            for atom in slot:
                scales[position] *= own.get(atom, 1.0)
        return scales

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
