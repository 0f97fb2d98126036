"""The points of each input on a card, and the rows that list them."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import EXISTING, MISSING, NumberInput, Scalar
from oddsmith.errors import DataError
from oddsmith.explanation.averages import means_of, slots_of
from oddsmith.explanation.labels import UNLISTED, state_labels
from oddsmith.native import Floats, Indices
from oddsmith.notes import listing, quoted

PER_UNIT, PER_DAY = "(per unit)", "(per day)"


class Line(NamedTuple):
    input: str
    state: str | None
    points: float
    #: Where a number's points are zero. A date counts days since 1970.
    origin: float | None = None


class Entry(Struct, frozen=True):
    """A column, or one key of a nested table."""

    column: Scalar
    slots: Indices
    #: For each slot. Those of a key are for having it, and then for lacking it, which has no slot.
    points: Floats

    @property
    def name(self) -> str:
        return self.column.name

    def having(self, points: Floats) -> Self:
        return replace(self, points=points)

    def rounded(self) -> Self:
        whole = np.round(self.points) + 0.0  # Not -0.
        if isinstance(self.column, NumberInput):
            whole[-1] = self.points[-1]
        return self.having(whole)

    def add_to(self, weights: Floats, encoding: Encoding) -> None:
        """`weights` give a row's score from its slots."""
        if isinstance(self.column, NumberInput):
            weights[self.slots] += self.points
            weights[0] -= self.points @ means_of(encoding, self.column)
        elif len(self.slots) < len(self.points):
            weights[self.slots] += self.points[0] - self.points[1]
            weights[0] += self.points[1]
        else:
            weights[self.slots] += self.points

    def lines(self) -> Iterator[Line]:
        column, points = self.column, self.points.tolist()
        if isinstance(column, NumberInput):
            yield Line(
                self.name, PER_DAY if column.is_date else PER_UNIT, points[-1], column.centre
            )
            if column.has_missing:
                yield Line(self.name, MISSING, points[0])
            return
        for state, own in zip(state_labels(column), points, strict=False):
            yield Line(self.name, state, own)
        other = points[-2] if column.pooled and column.has_missing else points[-1]
        if column.kind != "existence" and abs(other) > 1e-9:
            yield Line(self.name, UNLISTED, other)


def entries_of(encoding: Encoding, weights: Floats) -> tuple[float, list[Entry]]:
    """The points of the average case, and how far each input moves a row from there. Inputs that
    have no effect are left out."""
    _refuse_what_has_no_line(encoding, weights)
    base, entries = float(weights[0]), []
    for column in encoding.by_name.values():
        if isinstance(column, Scalar):
            slots = slots_of(encoding, column)
            if (own := weights[slots]).any():
                base += (mean := float(own @ means_of(encoding, column)))
                entries.append(
                    Entry(column, slots, own if isinstance(column, NumberInput) else own - mean)
                )
            continue
        for slot, item in enumerate(column.items, encoding.first_slot(column)):
            if not column.values and weights[slot]:
                base += (mean := weights[slot] * item.share)
                key = replace(column.as_scalar(item), states=(EXISTING, None))
                entries.append(Entry(key, np.array([slot]), np.array([weights[slot], 0]) - mean))
    return base, entries


def _refuse_what_has_no_line(encoding: Encoding, weights: Floats) -> None:
    """In each, the points of one thing would depend on another."""
    valued = {column.name for column in encoding.nested if column.values}
    pairs: dict[str, None] = {}
    tables: dict[str, None] = {}
    for slot, position in encoding.positions.items():
        if len(slot) == 2 and weights[position]:
            pairs[quoted(":".join(atom.column for atom in slot))] = None
        elif slot and slot[0].column in valued and weights[position]:
            tables[quoted(slot[0].column)] = None
    for what, found in (("the interaction", pairs), ("the value columns of", tables)):
        if found:
            raise DataError(
                f"A card gives each input points of its own, so it has no place for {what} "
                f"{listing(found)}. Train without, or use `explain`."
            )
