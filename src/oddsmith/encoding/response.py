"""The target, weights and offset: what they are, and their values in a table."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.encoding import text_types
from oddsmith.encoding.inputs import State, StateInput
from oddsmith.encoding.specs import Counts
from oddsmith.errors import DataError
from oddsmith.native import Floats
from oddsmith.notes import counted, quoted
from oddsmith.tables.columns import Column
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.frames import column_of, is_instance
from oddsmith.tables.table import Mask, Table

type ResponseType = Literal["labels", "counts", "trials"]

_ONE_TABLE = Table({}, 0)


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
    """The classes are in the solver's order."""

    #: Each table says which rows are used and how many cases each stands for. Attached to it are
    #: "labels" or "counts", and any "offset" and "folds".
    data: Dataset
    class_totals: Floats
    n_rows: int
    #: With counts, a row comes once for each class that it has.
    n_observations: int
    is_weighted: bool
    has_offset: bool


def fetch(table: Table, given: Any, role: str) -> tuple[str | None, Column]:
    """A column from its name or from an array, with its name in the table if it has one."""
    if isinstance(given, str):
        (name,) = table.require([given], f" for the {role}")
        return name, table.columns[name]
    if isinstance(given, Column):
        return None, given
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


def by_chunk(data: Dataset, given: Any, role: str, or_one: bool = False) -> Callable[[Table], Any]:
    """An argument as each table needs it: an array is cut to the table's own rows. If `or_one`,
    one number may serve for every row."""
    if or_one and isinstance(given, int | float | np.number):
        return lambda table: np.full(table.n_rows, given)
    if data.chunks is None or given is None or isinstance(given, str | Counts):
        return lambda _: given
    if not data.chunks.store.is_local:
        raise DataError(f"With rows on a cluster, the {role} must be the name of a column.")
    matrix = np.asarray(given) if is_counts(given) else None
    whole = replace(data.head, n_rows=data.n_rows)
    _, column = fetch(whole, given if matrix is None else matrix[:, 0], role)

    def own(table: Table) -> Any:
        rows = slice(table.first_row or 0, (table.first_row or 0) + table.n_rows)
        return column.rows(rows) if matrix is None else matrix[rows]

    return own


def read_numbers(table: Table, given: Any, role: str) -> tuple[str | None, Floats]:
    name, column = fetch(table, given, role)
    return name, text_types.as_amounts(table, column, name or role)


def check_numbers(
    values: Floats,
    name: str | None,
    role: str,
    among: Mask | None = None,
    signed: bool = False,
    table: Table = _ONE_TABLE,
) -> None:
    bad = ~np.isfinite(values) if signed else ~((values >= 0) & (values < np.inf))
    if among is not None:
        bad &= among
    if bad.any():
        row = int(bad.argmax())
        value = "a null" if np.isnan(values[row]) else f"{values[row]:g}"
        place = f"The {role}" if name is None else f"Column {quoted(name)} ({role})"
        rule = "a finite number" if signed else "a finite number that is not negative"
        raise DataError(f"{place} has {value} in {table.place(row)}. Every row needs {rule}.")


def count_columns(table: Table, target: Any) -> tuple[str, ...]:
    if not isinstance(target, Counts):
        return ()
    found = table.require(target.names, " for the counts")
    return tuple(found if target.trials else sorted(found))


def read_counts(table: Table, target: Any) -> tuple[tuple[str, ...], Floats]:
    """The columns read, and (rows, classes) of counts, with NaN where the target is null."""
    names: list[str | None]
    if isinstance(target, Counts):
        names = list(count_columns(table, target))
        columns = [read_numbers(table, name, "counts")[1] for name in names]
    else:
        columns = [read_numbers(table, values, "counts")[1] for values in np.asarray(target).T]
        names = [None] * len(columns)
    for name, values in zip(names, columns, strict=True):
        check_numbers(values, name, "counts", among=~np.isnan(values), table=table)
    if isinstance(target, Counts) and target.trials:
        successes, trials = columns
        if len(rows := np.flatnonzero(successes > trials)):
            raise DataError(
                f"R{table.place(rows[0])[1:]} has {successes[rows[0]]:g} in {quoted(names[0])} but "
                f"only {trials[rows[0]]:g} in {quoted(names[1])}. Successes cannot exceed trials."
            )
        columns = [trials - successes, successes]
    return tuple(name for name in names if name is not None), np.column_stack(columns)


def is_counts(target: Any) -> bool:
    shape: Any = getattr(target, "shape", ())
    return isinstance(target, Counts) or (len(shape) == 2 and shape[1] > 1)


def column_names(*given: Any) -> list[str]:
    """The columns that some arguments name."""
    named = (item.names if isinstance(item, Counts) else [item] for item in given)
    return [name for items in named for name in items if isinstance(name, str)]


def check_alignment(data: Any, arrays: Mapping[str, Any]) -> None:
    """Rows are matched by position, which is wrong if pandas labels them differently."""
    if not is_instance(data, "pandas", "DataFrame"):
        return
    for role, array in arrays.items():
        if not is_instance(array, "pandas", "Series", "DataFrame") or array.index.equals(
            data.index
        ):
            continue
        # An index that merely counts the rows says nothing of where they came from.
        counts_rows = any(np.array_equal(it.index, np.arange(len(it))) for it in (data, array))
        if len(array) == len(data) and (not counts_rows or array.index.isin(data.index).all()):
            raise DataError(
                f"The {role} and the table differ in their index, or in its order. Align them, as "
                "with .loc[table.index], or pass .to_numpy() to match rows by position."
            )
