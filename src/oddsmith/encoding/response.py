"""The target, weights and offset: what they are, and their values in a table."""

from typing import Any, Literal, TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from oddsmith.encoding import text_types
from oddsmith.encoding.inputs import State, StateInput
from oddsmith.encoding.specs import Counts
from oddsmith.errors import DataError
from oddsmith.native import Codes, Floats
from oddsmith.notes import counted, quoted
from oddsmith.tables.columns import Column
from oddsmith.tables.frames import column_of
from oddsmith.tables.table import Table

ResponseType: TypeAlias = Literal["labels", "counts", "trials"]
Mask: TypeAlias = NDArray[np.bool_]


class Response(Struct, frozen=True):
    type: ResponseType
    #: The classes, as the states of a column with the target's name.
    target: StateInput
    #: The label column; a column for each class; or successes and trials. Empty for an array.
    columns: tuple[str, ...]
    weights: str | None = None
    offset: str | None = None
    has_weights: bool = False
    has_offset: bool = False
    #: The labels were floats, which states do not record.
    float_labels: bool = False

    @property
    def classes(self) -> tuple[State, ...]:
        states: Any = self.target.states
        floats: Any = (None if state is None else float(state) for state in states)
        return tuple(floats) if self.float_labels else states

    @property
    def solver_order(self) -> list[int]:
        """The positions of the classes, with the reference first."""
        reference = self.target.reference
        return [reference, *(k for k in range(len(self.target.states)) if k != reference)]

    def as_target(self) -> str | Counts | None:
        if not self.columns:
            return None
        if self.type == "trials":
            return Counts(self.columns[0], trials=self.columns[1])
        return Counts(*self.columns) if self.type == "counts" else self.columns[0]


class Outcomes(Struct, frozen=True):
    """Arrays over all of a table's rows, with the classes in the solver's order."""

    #: Which rows are used, unless all are.
    keep: Mask | None
    labels: Codes | None
    counts: Floats | None
    #: How many cases each row stands for, unless all stand for one.
    cases: Floats | None
    offset: Floats | None
    class_totals: Floats
    n_rows: int


def fetch(table: Table, given: Any, role: str) -> tuple[str | None, Column]:
    """A column from its name or from an array, with its name in the table if it has one."""
    if isinstance(given, str):
        (name,) = table.require([given], f" for the {role}")
        return name, table.columns[name]
    if np.ndim(given) == 2 and np.shape(given)[1] == 1 and not isinstance(given, list):
        given = np.asarray(given)[:, 0]
    column = column_of(given) if np.iterable(given) else None
    if column is None or len(column) != table.n_rows:
        found = repr(given) if column is None else counted(len(column), "value")
        raise DataError(
            f"The {role} must be a column's name, or a value for each of the "
            f"{counted(table.n_rows, 'row')}; got {found}."
        )
    return None, column


def read_numbers(table: Table, given: Any, role: str) -> tuple[str | None, Floats]:
    name, column = fetch(table, given, role)
    return name, text_types.as_amounts(table, column, name or role)


def check_numbers(
    values: Floats, name: str | None, role: str, among: Mask | None = None, signed: bool = False
) -> None:
    bad = ~np.isfinite(values) if signed else ~((values >= 0) & (values < np.inf))
    if among is not None:
        bad &= among
    if bad.any():
        row = int(bad.argmax())
        value = "a null" if np.isnan(values[row]) else f"{values[row]:g}"
        place = f"The {role}" if name is None else f"Column {quoted(name)} ({role})"
        rule = "a finite number" if signed else "a finite number that is not negative"
        raise DataError(f"{place} has {value} in row {row + 1:,}. Every row needs {rule}.")


def read_counts(table: Table, target: Any) -> tuple[tuple[str, ...], Floats]:
    """The columns read, and (rows, classes) of counts, with NaN where the target is null."""
    names: list[str | None]
    if isinstance(target, Counts):
        found = table.require(target.names, " for the counts")
        names = list(found if target.trials else sorted(found))
        columns = [read_numbers(table, name, "counts")[1] for name in names]
    else:
        columns = [read_numbers(table, values, "counts")[1] for values in np.asarray(target).T]
        names = [None] * len(columns)
    for name, values in zip(names, columns, strict=True):
        check_numbers(values, name, "counts", among=~np.isnan(values))
    if isinstance(target, Counts) and target.trials:
        successes, trials = columns
        if len(rows := np.flatnonzero(successes > trials)):
            raise DataError(
                f"Row {rows[0] + 1:,} has {successes[rows[0]]:g} in {quoted(names[0])} but only "
                f"{trials[rows[0]]:g} in {quoted(names[1])}. Successes cannot exceed trials."
            )
        columns = [trials - successes, successes]
    return tuple(name for name in names if name is not None), np.column_stack(columns)


def is_counts(target: Any) -> bool:
    shape: Any = getattr(target, "shape", ())
    return isinstance(target, Counts) or (len(shape) == 2 and shape[1] > 1)
