"""What the names in an expression refer to: layers of columns, innermost first."""

from collections.abc import Iterator
from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

from oddsmith import errors
from oddsmith.dmx.rowsets import Value, gathered, hidden, value_of, visible
from oddsmith.dmx.syntax import Name
from oddsmith.native import Indices
from oddsmith.tables.table import Table, loose


class Layer(Struct, frozen=True):
    """The columns of one table."""

    table: Table
    #: The names that can qualify them.
    labels: tuple[str | None, ...] = ()
    #: The table's row for each row of the scope, unless they are the same.
    rows: Indices | None = None
    read: dict[str, Value] = field(default_factory=dict)

    def at(self, rows: Indices) -> Self:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def is_called(self, label: str) -> bool:
        return any(own is not None and loose(own) == loose(label) for own in self.labels)

    def spelling(self, name: Name) -> str | None:
        """The column that a name refers to. That of a flattened table may have dots itself."""
        parts = name.parts
        for start in range(min(len(parts), 3)):
            if not start or self.is_called(parts[start - 1]):
                own = ".".join(parts[start:])
                is_statistic = own.startswith("$")
                if found := self.table.find(own) or (is_statistic and self.table.find(hidden(own))):
                    return found
        return None

    def is_nested(self, name: str) -> bool:
        return self.table.columns[name].kind == "nested"

    def names(self) -> list[str]:
        return visible(self.table)

    def known(self) -> list[str]:
        """To suggest for a name that is not found."""
        statistics = (own[1:] for own in self.table.columns if own.startswith(hidden("$")))
        return [*self.names(), *statistics]

    def value(self, name: str) -> Value:
        if name not in self.read:
            self.read[name] = value_of(self.table, name)
        return gathered(self.read[name], self.rows)

    def values(self) -> Iterator[tuple[str, Value]]:
        """What `*` gives. A file's column that has no one type stays text."""
        for name in self.names():
            try:
                yield name, self.value(name)
            except errors.DataError:
                yield name, gathered(self.table.columns[name].series(), self.rows)

    def hidden(self, name: str) -> Value | None:
        """A hidden column."""
        own = self.table.find(hidden(name))
        return None if own is None else self.value(own)
