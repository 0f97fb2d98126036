"""What a caller needs of a source, so that the rest need not be read."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.tables.columns import UnreadColumn
from oddsmith.tables.table import Table, loose


class Needs(Struct, frozen=True):
    #: Columns that should be there, which tell a file's header from its title.
    wanted: Collection[str] = ()
    #: Those whose absence is an error, which need not wait for a large source to be read.
    required: Collection[str] = ()
    #: The only columns that are used; and some that are not.
    only: Collection[str] | None = None
    without: Collection[str] = ()
    #: Those whose text must not be given up for the numbers that it holds.
    verbatim: Collection[str] = ()
    #: Whether the rows must all be in memory, as they must for a nested table.
    whole: bool = False

    def positions(self, names: Sequence[str]) -> list[int]:
        """Of the columns that are used. At least one, since the rows must still be counted."""
        only = None if self.only is None else set(map(loose, self.only))
        used = [n not in self.without and (only is None or loose(n) in only) for n in names]
        return [i for i, is_used in enumerate(used) if is_used] or [0] * bool(names)


def with_unread(table: Table, names: Sequence[str]) -> Table:
    """With all the names of its source, though only some columns were read."""
    if len(table.columns) == len(names):
        return table
    unread = UnreadColumn(table.n_rows)
    return replace(table, columns={name: table.columns.get(name, unread) for name in names})
