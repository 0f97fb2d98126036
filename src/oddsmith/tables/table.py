"""Named columns of one length, and the batches that they are cut into."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from oddsmith.errors import AbsentColumnError
from oddsmith.native import Floats
from oddsmith.notes import Note, names, quoted
from oddsmith.partitions import MOST_ROWS, Partitions, row_ranges
from oddsmith.tables.columns import Column, UnreadColumn

type Mask = NDArray[np.bool_]

ONES = np.ones(MOST_ROWS)


def loose(name: str) -> str:
    """The form in which two spellings of a column's name agree."""
    return name.strip().casefold()


def names_in(given: str | Iterable[str] | None) -> list[str]:
    """An argument that is one name or several, without repeats."""
    return (
        [given] if isinstance(given, str) else list(dict.fromkeys(() if given is None else given))
    )


def spelling_in(known: Collection[str], name: str) -> str | None:
    """The known spelling of a name. Case and outer spaces matter only to break a tie."""
    if name in known:
        return name
    alike = [own for own in known if loose(own) == loose(name)]
    return alike[0] if len(alike) == 1 else None


class Table(Struct, frozen=True):
    columns: Mapping[str, Column]
    n_rows: int
    source: str = "the data"
    #: A text file or a sheet: every column is text until it is interpreted.
    untyped: bool = False
    #: What the file as a whole suggests for cells such as 1,234 that could be read either way.
    decimal_mark: str | None = "."
    #: A plain array, whose columns are named after their positions.
    positional: bool = False
    notes: tuple[Note, ...] = ()
    #: Where the rows start among all of them, if they are only one chunk.
    first_row: int | None = None
    #: If there are several files, the row of this table at which each starts, and its name.
    files: tuple[tuple[int, str], ...] = ()
    #: The rows that are used, unless all are; and how many cases each stands for, unless one.
    keep: Mask | None = None
    weights: Floats | None = None
    #: Further arrays with an entry for each row, such as its class.
    attached: Mapping[str, NDArray[Any]] = {}
    #: How some columns of text are read, where that was settled over all the chunks.
    readings: Mapping[str, Any] = {}

    def place(self, row: int) -> str:
        """How a message names a row."""
        if not self.files:
            return f"row {(self.first_row or 0) + row + 1:,}"
        start, name = self.files[bisect_right(self.files, row, key=lambda file: file[0]) - 1]
        return f"row {row - start + 1:,} of {name}"

    def find(self, name: str) -> str | None:
        return spelling_in(self.columns, name)

    def require(self, wanted: Iterable[object], purpose: str = "") -> list[str]:
        found = {str(name): self.find(str(name)) for name in wanted}
        # Where 'a' and 'A' are both wanted, one column must not serve for the two.
        found = {name: None if own != name and own in found else own for name, own in found.items()}
        if absent := [name for name, own in found.items() if own is None]:
            nearest = get_close_matches(absent[0], [n for n in self.columns if n not in found], 1)
            error = AbsentColumnError(
                f"There is no column {names(absent)}{purpose} in {self.source}. "
                + (f"Did you mean {quoted(nearest[0])}? " if nearest else "")
                + f"Its columns are {names(self.columns, 25)}."
            )
            error.columns = tuple(absent)
            raise error
        return [own for own in found.values() if own is not None]

    @property
    def n_cells(self) -> int:
        return self.n_rows * sum(not isinstance(c, UnreadColumn) for c in self.columns.values())

    @property
    def n_used(self) -> int:
        return self.n_rows if self.keep is None else int(np.count_nonzero(self.keep))

    def run(self, rows: range) -> Table:
        """Some rows of the columns."""
        if len(rows) == self.n_rows:
            return self
        own = slice(rows.start, rows.stop)
        columns = {name: column.rows(own) for name, column in self.columns.items()}
        return replace(self, columns=columns, n_rows=len(rows))

    def emptied(self) -> Table:
        columns = {name: column.emptied() for name, column in self.columns.items()}
        return replace(self, columns=columns, n_rows=0)

    def replacing(self, columns: Mapping[str, Column]) -> Table:
        own: Any = self.columns  # A dictionary, or a matrix's columns, which stay lazy.
        return replace(self, columns=own | dict(columns)) if columns else self

    def batches(self, width: int) -> Partitions[Batch]:
        """The rows that are used, cut for work on `width` columns."""
        batches, keep = [], self.keep
        for rows in row_ranges(self.n_rows, width):
            mask = None if keep is None else keep[rows.start : rows.stop]
            if mask is None or mask.all():
                batches.append(Batch(self, rows, None))
            elif mask.any():
                batches.append(Batch(self, rows, np.flatnonzero(mask).astype(np.int32)))
        return Partitions(batches)


class Batch(Struct, frozen=True):
    """A run of a table's rows, less those that are left out."""

    table: Table
    span: range
    kept: NDArray[Any] | None

    def __len__(self) -> int:
        return len(self.span if self.kept is None else self.kept)

    def __getitem__(self, name: str) -> Column:
        column = self.spanned(name)
        return column if self.kept is None else column.rows(self.kept)

    def spanned(self, name: str) -> Column:
        """The column over the whole run, with the rows that are left out."""
        column = self.table.columns[name]
        if len(self.span) == self.table.n_rows:
            return column
        return column.rows(slice(self.span.start, self.span.stop))

    def select(self, values: NDArray[Any]) -> NDArray[Any]:
        """This batch's part of an array with an entry for each of the table's rows."""
        part = values[self.span.start : self.span.stop]
        return part if self.kept is None else part.take(self.kept, axis=0)

    def weights(self) -> Floats:
        weights = self.table.weights
        return ONES[: len(self)] if weights is None else self.select(weights)

    @property
    def first_row(self) -> int:
        """Of the run, among all the rows."""
        return (self.table.first_row or 0) + self.span.start

    def positions(self) -> NDArray[np.intp]:
        """Where the rows stand in the table."""
        if self.kept is None:
            return np.arange(self.span.start, self.span.stop)
        return np.add(self.kept, self.span.start, dtype=np.intp)

    def place(self, position: int) -> str:
        row = position if self.kept is None else self.kept[position]
        return self.table.place(self.span.start + int(row))
