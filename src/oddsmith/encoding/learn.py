"""Learning an encoding from a table: which columns are inputs, and how each is read."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from oddsmith.encoding import identifiers, text_types
from oddsmith.encoding.inputs import Input, NumberInput, State
from oddsmith.encoding.specs import PLAIN_STATES, Continuous, Discrete, Spec
from oddsmith.encoding.spellings import plain
from oddsmith.encoding.states import learn_states
from oddsmith.encoding.statistics import (
    MOST_TALLIED,
    Moments,
    Scan,
    Tally,
    some_values,
    survey,
    variety,
)
from oddsmith.errors import DataError, LimitError
from oddsmith.native import Floats
from oddsmith.notes import Note, counted, listing, names, quoted
from oddsmith.partitions import Partitions
from oddsmith.tables.columns import Column, PolarsColumn
from oddsmith.tables.table import Table

MOST_COEFFICIENTS = 10_000
SMALLEST = 1e-70
_ROUNDING = 2e-15
_DRAGGED = 10_000
NARROWING = "Leave a column out, or keep its commonest values with Discrete(states=100)."


class Request(Struct, frozen=True):
    #: The candidate inputs in term order, with what the user said of each.
    specs: Mapping[str, Spec | None]
    #: Columns that the user asked for by name. They are never taken for identifiers.
    named: frozenset[str]
    keeps_constants: bool


class Coverage(Struct, frozen=True):
    """How a numeric column is spread over the rows."""

    weight: float  # of the rows that have a value
    carrying: float  # roughly the weight of the rows that make its variance
    null_rows: float
    probe: Floats

    def is_exact(self) -> bool:
        """Whole numbers carry no rounding, unless only float32 made them whole."""
        present = self.probe[self.probe == self.probe]
        is_single = (present == present.astype(np.float32)).all() and (abs(present) > 2**24).any()
        return _is_whole(present) and not is_single


class Learned(Struct, frozen=True):
    inputs: list[Input]
    scans: Partitions[Scan]
    coverage: dict[str, Coverage]
    constants: dict[str, State | None]


def learn_inputs(
    table: Table,
    request: Request,
    keep: NDArray[np.bool_] | None,
    weights: Floats | None,
    notes: list[Note],
) -> Learned:
    table, day_first = _typed(table, request.specs, keep, notes)
    numeric, caps = [], {}
    for name, spec in request.specs.items():
        if _is_numeric(name, table.columns[name], spec):
            numeric.append(name)
        else:
            narrowed = isinstance(spec, Discrete) and spec.states is not None
            caps[name] = math.inf if narrowed else MOST_TALLIED
    scans = table.batches(len(request.specs), keep).map(Scan)
    statistics = survey(scans, numeric, caps, weights)

    judge = _Judge(table, request, scans, weights, notes)
    found: dict[str, Input | None] = dict(judge.numbers(numeric, statistics.moments))
    found |= {name: judge.states(name, tally) for name, tally in statistics.tallies.items()}
    inputs = [
        replace(column, day_first=day_first[name]) if name in day_first else column
        for name in request.specs
        if (column := found[name]) is not None
    ]
    judge.write_notes(inputs)
    if not inputs:
        reasons = " ".join(str(note) for note in notes if note.kind in _LEFT_OUT)
        raise DataError(f"There is no input column to fit on. {reasons or 'Add one to the table.'}")
    return Learned(inputs, scans, judge.coverage, judge.constants)


def _typed(
    table: Table,
    specs: Mapping[str, Spec | None],
    keep: NDArray[np.bool_] | None,
    notes: list[Note],
) -> tuple[Table, dict[str, bool]]:
    columns: dict[str, Column] = {}
    day_first = {}
    for name, spec in specs.items():
        if (reading := text_types.for_training(table, name, spec, keep, notes)) is not None:
            columns[name] = PolarsColumn(reading.values)
            if reading.day_first is not None:
                day_first[name] = reading.day_first
        if spec is not None and spec.existence_only:
            columns[name] = text_types.presence(columns.get(name, table.columns[name]))
    return table.replacing(columns), day_first


def _is_numeric(name: str, column: Column, spec: Spec | None) -> bool:
    kind = column.kind
    if kind == "other":
        raise DataError(
            f"Column {quoted(name)} has the type {column.series().dtype}, which cannot be an "
            f"input. Leave it out, as with columns={{{name!r}: 'ignore'}}."
        )
    if spec is None:
        return kind in ("number", "date")
    return isinstance(spec, Continuous) and not spec.existence_only


_LEFT_OUT = {
    "empty": "Left out as empty: {}.",
    "constant": "Left out as constant: {}.",
    "identifier": "Left out as identifiers, since most values differ: {}. "
    "Name one in `inputs` to use it.",
}


class _Judge:
    """Turns each column's statistics into an input, or into a reason to leave it out."""

    def __init__(
        self,
        table: Table,
        request: Request,
        scans: Partitions[Scan],
        weights: Floats | None,
        notes: list[Note],
    ) -> None:
        self.table, self.request, self.scans = table, request, scans
        self.weights, self.notes = weights, notes
        self.left_out: dict[str, str] = {}
        self.nulls: dict[str, float] = {}
        self.constants: dict[str, State | None] = {}
        self.coverage: dict[str, Coverage] = {}

    def numbers(self, numeric: list[str], moments: Moments) -> list[tuple[str, Input | None]]:
        probe = moments.probe
        # A dragged mean leaves nearly all the other rows on one side of it.
        balance = np.sign(probe - moments.sums[1, :, None]).sum(axis=1)
        columns = zip(numeric, moments.sums.T.tolist(), probe, balance.tolist(), strict=True)
        return [(name, self._number(name, sums, some, tilt)) for name, sums, some, tilt in columns]

    def _number(self, name: str, sums: list[float], probe: Floats, tilt: float) -> Input | None:
        weight, mean, squares, fourths, nulls = sums
        if nulls:
            self._count_nulls(name, nulls)
        if weight == 0:
            return self._leave_out(name, "empty")
        scale = math.sqrt(max(squares, 0.0) / weight)
        if 0 < max(abs(mean), scale) < SMALLEST:
            raise LimitError(
                f"Column {quoted(name)} has only values below {SMALLEST:g}. Change its units."
            )
        if scale <= _ROUNDING * abs(mean):
            if not nulls and not (self.request.keeps_constants and mean):
                self.constants[name] = mean
                return self._leave_out(name, "constant")
            scale = abs(mean) or 1.0
        is_date = self.table.columns[name].kind == "date"
        may_be_key = identifiers.named_like_key(name) and name not in self.request.named
        if may_be_key and not is_date and _is_whole(probe):
            seen = variety(self.scans, name, None)
            if identifiers.nearly_all_distinct(seen.distinct, seen.cells):
                return self._leave_out(name, "identifier")
        self.coverage[name] = Coverage(
            weight, squares / fourths * squares if fourths else weight, nulls, probe
        )
        centre = mean
        # The probe depends on the order of the rows, so it only says when to take a closer look.
        if (nulls or abs(tilt) > 0.7 * len(probe)) and _drag(probe, mean)[1] > _DRAGGED / 100:
            median, drag = _drag(some_values(self.scans, name), mean)
            centre = median if drag > _DRAGGED else mean
        return NumberInput(name, centre, scale, nulls > 0, is_date)

    def states(self, name: str, tally: Tally | None) -> Input | None:
        spec = self.request.specs[name]
        may_be_identifier = (
            name not in self.request.named and self.table.columns[name].kind == "text"
        )
        if tally is None:
            seen = variety(self.scans, name, self.weights)
            if may_be_identifier and identifiers.is_text_identifier(
                seen.distinct, seen.cells, seen.weight
            ):
                return self._leave_out(name, "identifier")
            raise LimitError(
                f"Column {quoted(name)} has about {seen.distinct:,.0f} states, and a fit is "
                f"limited to {MOST_COEFFICIENTS:,} coefficients. {NARROWING}"
            )
        if not isinstance(spec, Discrete):
            spec = PLAIN_STATES if spec is None else Discrete(existence_only=True)
        blank = [value for value in tally.rows if plain(value, spec.exact) is None]
        nulls = sum(tally.rows[value] for value in blank)
        if nulls:
            self._count_nulls(name, nulls)
        own_notes: list[Note] = []
        column = learn_states(name, tally.weights, spec, own_notes)
        if column.states == (None,):
            return self._leave_out(name, "empty")
        if len(column.states) == 1:
            self.constants[name] = column.states[0]
            self.notes += own_notes
            return self._leave_out(name, "constant")
        cells = sum(tally.rows.values()) - nulls
        weight = sum(tally.weights.values()) - sum(tally.weights[value] for value in blank)
        if may_be_identifier and identifiers.is_text_identifier(
            len(column.states) - bool(blank), cells, weight
        ):
            return self._leave_out(name, "identifier")
        self.notes += own_notes
        return column

    def _count_nulls(self, name: str, nulls: float) -> None:
        self.nulls[name] = nulls
        if (spec := self.request.specs[name]) is not None and spec.not_null:
            raise DataError(
                f"Column {quoted(name)} is declared not_null, but is null in "
                f"{counted(nulls, 'row')}. Fill those cells, or drop the flag."
            )

    def _leave_out(self, name: str, reason: str) -> Any:
        self.left_out[name] = reason
        if reason == "empty":
            self.constants[name] = None

    def write_notes(self, inputs: list[Input]) -> None:
        def note(kind: str, template: str, columns: list[str]) -> None:
            if columns:
                self.notes.append(Note(kind, tuple(columns), template.format(names(columns, 30))))

        if self.left_out:
            self.notes[:] = [
                n for n in self.notes if n.kind != "text" or n.columns[0] not in self.left_out
            ]
            for reason, template in _LEFT_OUT.items():
                note(
                    reason,
                    template,
                    [n for n in self.request.specs if self.left_out.get(n) == reason],
                )
        numbers = [column for column in inputs if isinstance(column, NumberInput)]
        note("date", "Read as days since 1970: {}.", [c.name for c in numbers if c.is_date])
        note(
            "code",
            "Used as numbers, though named like keys or codes: {}. If their order means nothing, "
            "set them to discrete or leave them out.",
            [
                c.name
                for c in numbers
                if c.name not in self.request.named and identifiers.named_like_code(c.name)
            ],
        )
        if gaps := [column.name for column in inputs if column.name in self.nulls]:
            counts = listing((f"{quoted(name)} ({self.nulls[name]:,.0f})" for name in gaps), 30)
            message = f"Rows with nulls are kept, with a (missing) term for each of {counts}."
            self.notes.append(Note("missing", tuple(gaps), message))


def _is_whole(probe: Floats) -> bool:
    return not (probe % 1 > 0).any()


def _drag(values: Floats, mean: float) -> tuple[float, float]:
    """The values' median, and the mean's distance from it in typical gaps. Measured from a mean
    that wild values have dragged far away, the other rows would lose their digits."""
    values = np.sort(values[values == values])
    median = float(values[len(values) // 2]) if len(values) else mean
    gaps = np.sort(np.abs(values[values != median] - median))
    return median, abs(mean - median) / gaps[(len(gaps) - 1) // 2] if len(gaps) > 1 else 0.0
