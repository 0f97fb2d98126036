"""The what-if calculator: a model's scoring steps, cut down to the fields of a form."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.encoding.inputs import NestedInput, NumberInput, StateInput, label
from oddsmith.mining.model import MiningModel
from oddsmith.model.model import Model
from oddsmith.notes import counted
from oddsmith.reporting.effects import NumberEffect
from oddsmith.reporting.fields import Box, Choice, box_of, choice_of
from oddsmith.reporting.spans import digits_for, spread_of
from oddsmith.reporting.targets import Target
from oddsmith.reporting.wording import named, shortened
from oddsmith.steps import Steps, steps_of
from oddsmith.steps.description import Classes, Entry, Nested, Number, Term, n_codes

MOST_FIELDS, MOST_OPTIONS = 60, 1000
#: In all of a report's calculators. A weight takes about 20 bytes, and an option as much as four.
MOST_WEIGHTS, _OPTION = 50_000, 4


@dataclass(frozen=True)
class Calculator:
    fields: list[Choice | Box]
    #: What `calculator.js` reads. Its terms are those of the steps, over the fields and options.
    program: dict[str, Any]
    classes: list[str]
    remarks: list[str]

    @property
    def size(self) -> int:
        cells = sum(len(term["weights"]) for term in self.program["terms"])
        options = sum(len(own.codes) for own in self.fields if isinstance(own, Choice))
        return cells * len(self.program["intercept"]) + _OPTION * options


def calculator_of(model: Model | MiningModel, target: Target, most_weights: int) -> Calculator:
    steps = steps_of(model, target.name)
    n_fields, n_options = MOST_FIELDS, MOST_OPTIONS
    while (found := _Form(steps, target, n_fields, n_options).finished()).size > most_weights:
        if n_options > 10:
            n_options //= 2
        elif n_fields > 1:
            n_fields //= 2
        else:
            break
    return found


class _Form:
    def __init__(self, steps: Steps, target: Target, n_fields: int, n_options: int) -> None:
        self.steps, self.target, self.n_options = steps, target, n_options
        self.fields: list[Choice | Box] = []
        self.terms: list[dict[str, Any]] = []
        self.intercept = np.array(steps.intercept)
        #: By place in the steps, that among the fields.
        self.places: dict[int, int] = {}
        offered = self._by_importance()
        self.n_hidden = max(0, len(offered) - n_fields)
        for _, own in offered[:n_fields]:
            self._add_input(own) if isinstance(own, int) else self._add_entry(*own)
        for term in steps.terms:
            self._add_term(term)
        if steps.offset is not None:
            hint = "The offset, which is added to the log odds."
            box = Box(steps.offset, "number", "0", hint=hint, is_required=True)
            self._add(box, times=[[1.0] * len(self.intercept)])

    def finished(self) -> Calculator:
        outcome, column, remarks = self.steps.target, self.target.column, []
        program = {
            "intercept": self.intercept.tolist(),
            "terms": self.terms,
            "boxes": [[f.origin, f.fill] if isinstance(f, Box) else None for f in self.fields],
            "reference": outcome.reference if isinstance(outcome, Classes) else None,
            "positive": self.target.positive,
        }
        if isinstance(column, NumberInput):
            digits = min(20, max(0, digits_for(column.scale) + (not column.is_date)))
            program |= {"isDate": column.is_date, "digits": digits}
        if self.n_hidden:
            remarks.append(
                f"{counted(self.n_hidden, 'weaker input')} cannot be changed here. A number stays "
                "at its average, a list at its commonest value, and a nested item absent."
            )
        remarks += [
            f"A row of {named(own.name)} counts only where {own.filter}."
            for own in self.steps.nested
            if own.filter
        ]
        return Calculator(self.fields, program, list(map(shortened, self.target.classes)), remarks)

    def _by_importance(self) -> list[tuple[str, Any]]:
        """The place of each input, and each nested entry with its column."""
        found: list[tuple[str, Any]] = [(own.name, at) for at, own in enumerate(self.steps.inputs)]
        found += [own for table in self.steps.nested for own in self._entries(table)]
        ranks = {own.column.name: rank for rank, own in enumerate(self.target.ranked)}
        return sorted(found, key=lambda own: ranks.get(own[0], len(ranks)))

    def _entries(self, table: Nested) -> Iterator[tuple[str, Any]]:
        source = self.target.encoding.by_name[table.name]
        assert isinstance(source, NestedInput)
        items = {(item.key, item.value): item for item in source.items}
        for entry in table.entries:
            item = items[entry.key, entry.value]
            yield source.name_of(item), (entry, source.as_scalar(item))

    def _box(self, column: NumberInput, origin: float, fill: float, is_empty: bool = False) -> Box:
        effect = self.target.effects.by_name.get(column.name)
        spread = effect.spread if isinstance(effect, NumberEffect) else spread_of(column)
        return box_of(column, spread, origin, fill, is_empty)

    def _add_input(self, place: int) -> None:
        reading = self.steps.inputs[place]
        column: Any = self.target.encoding.by_name[reading.name]
        self.places[place] = len(self.fields)
        self.fields.append(
            self._box(column, reading.origin, reading.fill)
            if isinstance(reading, Number)
            else choice_of(reading, column, self.n_options)
        )

    def _add_entry(self, entry: Entry, column: NumberInput | StateInput) -> None:
        nothing = [0.0] * len(self.intercept)
        if isinstance(column, NumberInput):
            box = self._box(column, entry.origin, entry.origin, is_empty=True)
            self._add(box, by=[entry.weights, nothing], times=[entry.slope])
            return
        options = {"present": entry.weights}
        if entry.value is not None:
            states = map(label, column.states)
            options = {
                own: weights for own, (_, weights) in zip(states, entry.states, strict=False)
            }
        labels = ["absent", *map(shortened, options)][: self.n_options + 1]
        choice = Choice(column.name, [*range(len(labels))], labels, 0)
        self._add(choice, by=[nothing, *options.values()][: len(labels)])

    def _add(self, field: Choice | Box, **tables: list[Any]) -> None:
        """With a term for each table, which is `by` the field's code or `times` its value."""
        for role, weights in tables.items():
            self.terms.append({"by": [], "times": [], role: [len(self.fields)], "weights": weights})
        self.fields.append(field)

    def _add_term(self, term: Term) -> None:
        """Over the options that are listed. An input with no field stays where it would start."""
        inputs, places = self.steps.inputs, self.places
        weights = np.reshape(term.weights, [*(n_codes(inputs[own]) for own in term.by), -1])
        for axis, place in enumerate(term.by):
            weights = weights.take(self._codes(place), axis)
        held: list[Any] = [inputs[own] for own in term.times if own not in places]
        weights = weights.reshape(-1, len(self.intercept))
        weights = weights * math.prod(own.fill - own.origin for own in held)
        by, times = ([places[at] for at in own if at in places] for own in (term.by, term.times))
        if by or times:
            self.terms.append({"by": by, "times": times, "weights": weights.tolist()})
        else:
            self.intercept += weights[0]

    def _codes(self, place: int) -> list[int]:
        if place in self.places:
            field = self.fields[self.places[place]]
            return field.codes if isinstance(field, Choice) else [0, 1]
        column = self.target.encoding.by_name[self.steps.inputs[place].name]
        return [int(np.argmax(column.shares)) if isinstance(column, StateInput) else 0]
