"""Asking questions of a column of text, in answers that add up across its chunks."""

from collections.abc import Callable, Mapping
from typing import Self

import polars as pl
from msgspec import Struct

from oddsmith.partitions import Partitioned
from oddsmith.tables.columns import Column, NumeralColumn, PolarsColumn
from oddsmith.tables.dataset import GLANCE, Dataset
from oddsmith.tables.dates import looks_like_date
from oddsmith.tables.numerals import as_read, has_codes, plain_numbers, without_null_words
from oddsmith.tables.table import Mask, Table

FEW_VALUES = 20
_MOST_SPELLINGS = 2 * FEW_VALUES

#: From some trimmed spellings to named findings: a mask, or a label for some of them.
type Questions = Callable[[pl.Series], Mapping[str, pl.Series]]


class Cells(Struct, frozen=True):
    """The cells of some kind."""

    count: int = 0
    #: The first few of their spellings, or of their labels.
    spellings: tuple[str, ...] = ()
    #: The first of them, and where it is.
    cell: str = ""
    place: str = ""

    def __bool__(self) -> bool:
        return self.count > 0

    def __add__(self, other: Self) -> Cells:
        spellings = tuple(dict.fromkeys(self.spellings + other.spellings))[:_MOST_SPELLINGS]
        first = self or other
        return Cells(self.count + other.count, spellings, first.cell, first.place)


class Plainness(Struct, frozen=True):
    """Whether every cell is a plain number or a null; and if so, what kinds there are."""

    holds: bool
    has_numbers: bool
    has_codes: bool
    has_fractions: bool = False

    def __add__(self, other: Self) -> Plainness:
        return Plainness(
            self.holds and other.holds,
            self.has_numbers or other.has_numbers,
            self.has_codes or other.has_codes,
            self.has_fractions or other.has_fractions,
        )


def text_of(column: Column, keep: Mask | None = None) -> pl.Series:
    """Rows that are left out become null, so they have no say in the type."""
    series = column.series().cast(pl.String)
    return series if keep is None else series.set(pl.Series(~keep), None)


def with_numerals(text: pl.Series, decimal_mark: str | None) -> Column:
    """Of cells that are text, or were read as numbers already."""
    if text.dtype == pl.Float64:
        return NumeralColumn(None, PolarsColumn(as_read(text)), decimal_mark)
    column, values = PolarsColumn(text), plain_numbers(text, decimal_mark)
    if values is None or values.null_count() == len(values) or has_codes(text, values):
        return column
    return NumeralColumn(column, PolarsColumn(values), decimal_mark)


class _Spellings:
    """Of one chunk, in the order in which they first occur. Questions are asked of each once."""

    def __init__(self, table: Table, name: str) -> None:
        rows = text_of(table.columns[name], table.keep).to_frame("text").with_row_index("row")
        found = rows.group_by("text", maintain_order=True).agg(pl.first("row"), count=pl.len())
        self.frame = found.with_columns(cell=without_null_words(found["text"])).drop_nulls()
        self.place = table.place

    def found(self, answer: pl.Series) -> Cells:
        is_mask = answer.dtype == pl.Boolean
        own = self.frame.filter(answer if is_mask else answer.is_not_null())
        if own.is_empty():
            return Cells()
        labels = own["cell"] if is_mask else answer.drop_nulls()
        spellings = labels.head(1000).unique(maintain_order=True)
        if len(spellings) < _MOST_SPELLINGS:
            spellings = labels.unique(maintain_order=True)
        return Cells(
            int(own["count"].sum()),
            tuple(spellings.head(_MOST_SPELLINGS)),
            own["text"][0],
            self.place(own["row"][0]),
        )


class Text:
    """The cells of a column that are used and are not null."""

    def __init__(self, data: Dataset, name: str) -> None:
        self.data, self.name, self.decimal_mark = data, name, data.head.decimal_mark
        self._spellings: Partitioned[_Spellings] | None = None

    @classmethod
    def of(cls, cells: pl.Series, name: str, decimal_mark: str | None = ".") -> Text:
        table = Table({name: PolarsColumn(cells)}, len(cells), decimal_mark=decimal_mark)
        return cls(Dataset.of(table), name)

    def plainness(self) -> Plainness:
        name, mark = self.name, self.decimal_mark

        def look(table: Table) -> Plainness:
            if isinstance(column := table.columns[name], NumeralColumn):
                return Plainness(True, True, False, column.values.dtype().is_float())
            text = text_of(column, table.keep)
            if (values := plain_numbers(text, mark)) is None:
                return Plainness(False, False, False)
            return Plainness(
                True, values.count() > 0, has_codes(text, values), values.dtype.is_float()
            )

        # The head has this type only if every chunk does, so wide files need no pass per column.
        is_settled = isinstance(self.data.head.columns[name], NumeralColumn)
        return look(self.data.head) if is_settled else self.data.reduce(look)

    def starts_with_dates(self) -> bool:
        name = self.name

        def firsts(table: Table) -> list[str]:
            if isinstance(column := table.columns[name], NumeralColumn):
                return []
            return text_of(column, table.keep).drop_nulls().head(GLANCE).to_list()

        return any(map(looks_like_date, self.data.reduce(firsts, lambda a, b: (a + b)[:GLANCE])))

    def search(self, questions: Questions) -> dict[str, Cells]:
        if self._spellings is None:
            name = self.name
            self._spellings = self.data.tables.map(lambda table: _Spellings(table, name))

        def answer(own: _Spellings) -> dict[str, Cells]:
            return {key: own.found(it) for key, it in questions(own.frame["cell"]).items()}

        return self._spellings.reduce(answer, lambda a, b: {key: a[key] + b[key] for key in a})
