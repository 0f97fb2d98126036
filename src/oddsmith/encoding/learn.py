"""Learning an encoding from a table: which columns are inputs, and how each is read."""

import math
from collections.abc import Mapping
from itertools import repeat
from typing import Any, NoReturn

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.encoding import identifiers, text_types
from oddsmith.encoding.inputs import Input, NestedInput, NumberInput, Scalar, Spread, State
from oddsmith.encoding.specs import Discrete, Discretized, Nested, Spec, refuse_nulls
from oddsmith.encoding.spellings import plain
from oddsmith.encoding.states import as_states, learn_states, with_details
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
from oddsmith.notes import Note, listing, names, quoted
from oddsmith.partitions import Partitioned
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.matrices import MatrixColumns
from oddsmith.tables.nesting import is_list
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
    not_null: frozenset[str]
    #: Columns with more states keep that many of the commonest; 0 is no limit. With None, a
    #: column that has too many is refused.
    most_states: int | None = None
    #: Give each number its `Spread`, and its mean for a centre whatever its values.
    describes: bool = False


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
    scans: Partitioned[Scan]
    coverage: dict[str, Coverage]
    constants: dict[str, State | None]
    constant_types: dict[str, Scalar]
    #: With its columns as they were surveyed.
    data: Dataset


def learn_inputs(data: Dataset, request: Request, notes: list[Note]) -> Learned:
    sparse, whole = None, request
    if isinstance(data.head.columns, MatrixColumns):
        from oddsmith.encoding.sparse_numbers import learn_sparse

        sparse = learn_sparse(data.head, request.specs, request.describes)
        request = replace(request, specs=sparse.others)
    data, nested = _with_items(data, request, notes)
    specs = {name: spec for name, spec in request.specs.items() if name not in nested}
    data, details = _typed(data, specs, notes)
    table = data.head
    numeric, caps = [], {}
    for name, spec in specs.items():
        if text_types.is_numeric(name, table.columns[name], spec):
            numeric.append(name)
        else:
            narrowed = isinstance(spec, Discrete) and spec.states is not None
            caps[name] = math.inf if narrowed else MOST_TALLIED
    width = len(specs) + len(nested)
    scans = data.tables.spread(lambda own: own.batches(width)).map(Scan)
    statistics = survey(scans, numeric, caps, request.describes)

    judge = _Judge(table, whole, scans, notes)
    found: dict[str, Input | None] = dict(judge.numbers(numeric, statistics.moments))
    found |= {name: judge.states(name, tally) for name, tally in statistics.tallies.items()}
    for name, child in nested.items():
        found[name] = child if child.items else judge.leave_out(name, "empty")
    inputs = [
        with_details(column, details[name]) if name in details else column
        for name in request.specs
        if (column := found[name]) is not None
    ]
    if sparse is not None:
        judge.leave_out_zeros(sparse.zeros)
    judge.write_notes(inputs)
    if sparse is not None:
        others = {column.name: column for column in inputs}
        own = zip(sparse.inputs, whole.specs, strict=True)
        inputs = [column for first, name in own if (column := first or others.get(name))]
    types = judge.types | {
        n: with_details(judge.types[n], details[n]) for n in details if n in judge.types
    }
    return Learned(inputs, scans, judge.coverage, judge.constants, types, data)


def refuse_no_inputs(notes: list[Note]) -> NoReturn:
    reasons = " ".join(str(note) for note in notes if note.kind in _LEFT_OUT)
    raise DataError(f"There is no input column to fit on. {reasons or 'Add one to the table.'}")


def _with_items(
    data: Dataset, request: Request, notes: list[Note]
) -> tuple[Dataset, dict[str, NestedInput]]:
    """Rows that have nested tables are in memory."""
    table, nested, columns = data.head, {}, {}
    for name, spec in request.specs.items():
        column = table.columns[name]
        if spec is None and is_list(column):
            dtype: Any = column.dtype()
            if isinstance(dtype, pl.Array) or dtype.inner.is_float():
                raise DataError(
                    f"Column {quoted(name)} holds vectors, of the type {dtype}. Spread them over "
                    "columns, leave the column out, or, if they name items, set it to Nested()."
                )
            spec = Nested(not_null=name in request.not_null)
            message = f"{quoted(name)} holds lists, and is read as a nested table."
            notes.append(Note("nested", (name,), message))
        if isinstance(spec, Nested):
            from oddsmith.encoding.nested import learn_nested

            nested[name], columns[name] = learn_nested(
                name, column, spec, table.keep, table.weights, request.most_states or None, notes
            )
    return Dataset.of(table.replacing(columns)) if nested else data, nested


def _typed(
    data: Dataset, specs: Mapping[str, Spec | None], notes: list[Note]
) -> tuple[Dataset, dict[str, dict[str, Any]]]:
    """The data as it is to be surveyed, and what each input must record of the changes."""
    text = [name for name in specs if data.head.columns[name].kind == "text"]
    data = data.glanced(text)
    conversions = {
        name: text_types.conversion_for(data, name, spec, notes)
        for name, spec in specs.items()
        if spec is not None or data.head.columns[name].kind == "text"
    }
    details = {name: own.details for name, own in conversions.items() if own.details}
    return text_types.converted(data, conversions), details


_LEFT_OUT = {
    "empty": "Left out as empty: {}.",
    "constant": "Left out as constant: {}.",
    "identifier": "Left out as identifiers, since most values differ: {}. "
    "Name one in `inputs` to use it.",
}


class _Judge:
    """Turns each column's statistics into an input, or into a reason to leave it out."""

    def __init__(
        self, table: Table, request: Request, scans: Partitioned[Scan], notes: list[Note]
    ) -> None:
        self.table, self.request, self.scans, self.notes = table, request, scans, notes
        self.left_out: dict[str, str] = {}
        self.nulls: dict[str, float] = {}
        self.constants: dict[str, State | None] = {}
        self.types: dict[str, Scalar] = {}
        self.coverage: dict[str, Coverage] = {}

    def numbers(self, numeric: list[str], moments: Moments) -> list[tuple[str, Input | None]]:
        probe = moments.probe
        # A dragged mean leaves nearly all the other rows on one side of it.
        balance = np.sign(probe - moments.sums[1, :, None]).sum(axis=1)
        sums = moments.sums if moments.ends is None else np.vstack([moments.sums, moments.ends])
        columns = zip(numeric, sums.T.tolist(), probe, balance.tolist(), strict=True)
        return [(name, self._number(name, sums, some, tilt)) for name, sums, some, tilt in columns]

    def _number(self, name: str, sums: list[float], probe: Floats, tilt: float) -> Input | None:
        weight, mean, squares, fourths, nulls, *ends = sums
        if nulls:
            self._count_nulls(name, nulls)
        if weight == 0:
            return self.leave_out(name, "empty")
        scale = math.sqrt(max(squares, 0.0) / weight)
        if 0 < max(abs(mean), scale) < SMALLEST:
            raise LimitError(
                f"Column {quoted(name)} has only values below {SMALLEST:g}. Change its units."
            )
        variance, is_date = squares / weight, self.table.columns[name].kind == "date"
        if scale <= _ROUNDING * abs(mean):
            if not nulls and not (self.request.keeps_constants and mean):
                self.constants[name] = mean
                self.types[name] = NumberInput(name, mean, 0.0, is_date=is_date)
                return self.leave_out(name, "constant")
            scale, variance = abs(mean) or 1.0, 0.0
        may_be_key = identifiers.named_like_key(name) and name not in self.request.named
        if may_be_key and not is_date and _is_whole(probe):
            seen = variety(self.scans, name)
            if identifiers.nearly_all_distinct(seen.distinct, seen.cells):
                return self.leave_out(name, "identifier")
        self.coverage[name] = Coverage(
            weight, squares / fourths * squares if fourths else weight, nulls, probe
        )
        if self.request.describes:
            spread = Spread(nulls / (weight + nulls), variance, -ends[0], ends[1])
            return NumberInput(name, mean, scale, nulls > 0, is_date, spread=spread)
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
            seen = variety(self.scans, name)
            if may_be_identifier and identifiers.is_text_identifier(
                seen.distinct, seen.cells, seen.weight
            ):
                return self.leave_out(name, "identifier")
            if self.request.most_states is None:
                raise LimitError(
                    f"Column {quoted(name)} has about {seen.distinct:,.0f} states. A fit is "
                    f"limited to {MOST_COEFFICIENTS:,} coefficients, or with a penalty to "
                    f"{MOST_TALLIED:,} states in a column. {NARROWING}"
                )
            again = self.scans.map(lambda scan: Scan(scan.batch))
            tally = survey(again, [], {name: math.inf}).tallies[name]
            assert tally is not None
        is_cut, spec = isinstance(spec, Discretized), as_states(spec)
        blank = [value for value in tally.rows if plain(value, spec.exact) is None]
        nulls = sum(tally.rows[value] for value in blank)
        if nulls:
            self._count_nulls(name, nulls)
        own_notes: list[Note] = []
        column = learn_states(name, tally.weights, spec, own_notes)
        if column.states == (None,):
            if isinstance(self.request.specs[name], Discrete) or spec.existence_only:
                self.types[name] = column
            return self.leave_out(name, "empty")
        if len(column.states) == 1:
            self.constants[name], self.types[name] = column.states[0], column
            self.notes += own_notes
            return self.leave_out(name, "constant")
        cells = sum(tally.rows.values()) - nulls
        weight = sum(tally.weights.values()) - sum(tally.weights[value] for value in blank)
        if may_be_identifier and identifiers.is_text_identifier(
            len(column.states) - bool(blank), cells, weight
        ):
            return self.leave_out(name, "identifier")
        most = self.request.most_states
        if most and len(column.states) - bool(blank) > most and not is_cut and not spec.states:
            own_notes.clear()
            column = learn_states(name, tally.weights, Discrete(most, exact=spec.exact), own_notes)
        self.notes += own_notes
        return column

    def _count_nulls(self, name: str, nulls: float) -> None:
        self.nulls[name] = nulls
        if name in self.request.not_null:
            refuse_nulls(name, nulls)

    def leave_out(self, name: str, reason: str) -> Any:
        self.left_out[name] = reason
        if reason == "empty":
            self.constants[name] = None

    def leave_out_zeros(self, zeros: list[str]) -> None:
        self.left_out |= dict.fromkeys(zeros, "constant")
        self.constants |= dict.fromkeys(zeros, 0.0)
        self.types.update(
            zip(zeros, map(NumberInput, zeros, repeat(0.0), repeat(0.0)), strict=True)
        )

    def write_notes(self, inputs: list[Input]) -> None:
        def note(kind: str, template: str, columns: list[str]) -> None:
            if columns:
                self.notes.append(Note(kind, tuple(columns), template.format(names(columns, 30))))

        if self.left_out:
            self.notes[:] = [
                n for n in self.notes if n.kind != "text" or n.columns[0] not in self.left_out
            ]
            in_order = list(filter(self.left_out.__contains__, self.request.specs))
            for reason, template in _LEFT_OUT.items():
                note(reason, template, [n for n in in_order if self.left_out[n] == reason])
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
