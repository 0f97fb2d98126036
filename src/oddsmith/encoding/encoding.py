"""An encoding: its inputs, and the slots and terms that follow from them."""

from functools import cached_property
from itertools import product
from typing import TypeAlias

from msgspec import Struct

from oddsmith.encoding.inputs import Atom, Input, NumberInput, StateInput
from oddsmith.solver.blocks import Layout

Slot: TypeAlias = tuple[Atom, ...]
Effect: TypeAlias = tuple[Input, ...]

INTERCEPT = "(Intercept)"


class Encoding(Struct, frozen=True, dict=True):
    inputs: tuple[Input, ...]
    interactions: tuple[tuple[str, str], ...] = ()
    intercept: bool = True
    #: Without an intercept, this discrete input has a term for every state, as in R.
    full_factor: str | None = None
    #: The columns of the array that training had, if it had one: their names are only positions.
    array_width: int | None = None

    @cached_property
    def by_name(self) -> dict[str, Input]:
        return {column.name: column for column in self.inputs}

    @cached_property
    def numbers(self) -> list[NumberInput]:
        return [column for column in self.inputs if isinstance(column, NumberInput)]

    @cached_property
    def discrete(self) -> list[StateInput]:
        return [column for column in self.inputs if isinstance(column, StateInput)]

    @cached_property
    def effects(self) -> list[Effect]:
        """Each input, then each interaction."""
        pairs = [(self.by_name[a], self.by_name[b]) for a, b in self.interactions]
        return [*((column,) for column in self.inputs), *pairs]

    @cached_property
    def atoms(self) -> dict[str, list[Atom]]:
        return {column.name: column.atoms() for column in self.inputs}

    @cached_property
    def slots_by_effect(self) -> list[list[Slot]]:
        return [list(product(*(self.atoms[c.name] for c in effect))) for effect in self.effects]

    @cached_property
    def _arranged(self) -> tuple[list[Slot], Layout]:
        dense: list[Slot] = [()]
        coded: list[list[Slot]] = []
        sparse: list[Slot] = []
        for effect, slots in zip(self.effects, self.slots_by_effect, strict=True):
            first, last = isinstance(effect[0], StateInput), isinstance(effect[-1], StateInput)
            if first and last:
                coded.append(slots)
            else:
                (sparse if first or last else dense).extend(slots)
        layout = Layout(len(dense), [len(slots) for slots in coded], len(sparse))
        return [*dense, *(slot for slots in coded for slot in slots), *sparse], layout

    @property
    def slots(self) -> list[Slot]:
        return self._arranged[0]

    @property
    def layout(self) -> Layout:
        return self._arranged[1]

    @cached_property
    def positions(self) -> dict[Slot, int]:
        return {slot: position for position, slot in enumerate(self.slots)}

    def _where(self, *excluded: str) -> list[int]:
        chosen = [0] if self.intercept else []
        for effect, slots in zip(self.effects, self.slots_by_effect, strict=True):
            barred = (
                ("fallback",)
                if len(effect) == 1 and effect[0].name == self.full_factor
                else excluded
            )
            chosen += [
                self.positions[slot]
                for slot in slots
                if slot[0].role not in barred and slot[-1].role not in barred
            ]
        return chosen

    def term_slots(self) -> list[int]:
        """The slots that can be terms, each after all those that it builds on."""
        return self._where("fallback", "reference")

    def symmetric_slots(self) -> list[int]:
        """The slots that a prior covers: reference states too, if a constant can absorb them."""
        has_constant = self.intercept or self.full_factor is not None
        return self._where("fallback") if has_constant else self.term_slots()

    def origin(self, column: NumberInput) -> float:
        return column.centre if self.intercept else 0.0

    def scale(self, slot: Slot) -> float:
        scale = 1.0
        for atom in slot:
            if atom.role == "value":
                scale *= self.by_name[atom.column].scale  # type: ignore[union-attr]
        return scale

    def name(self, position: int) -> str:
        return ":".join([atom.label for atom in self.slots[position]]) or INTERCEPT

    def columns_of(self, positions: list[int]) -> list[str]:
        return list(dict.fromkeys(atom.column for at in positions for atom in self.slots[at]))

    def in_reading_order(self, positions: list[int]) -> list[int]:
        """The same slots, with each missing indicator after its value."""
        if not any(column.has_missing for column in self.numbers):
            return positions
        ranks = {0: 0}
        for slots in self.slots_by_effect:
            for slot in sorted(slots, key=lambda slot: [atom.role == "missing" for atom in slot]):
                ranks[self.positions[slot]] = len(ranks)
        return sorted(positions, key=ranks.__getitem__)
