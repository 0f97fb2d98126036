"""What a statement runs against."""

from collections.abc import Callable

from msgspec import Struct

from oddsmith.dmx import syntax
from oddsmith.dmx.catalog import Catalog
from oddsmith.dmx.expressions import Scope
from oddsmith.dmx.sources import Sources
from oddsmith.tables.table import Table


class Context(Struct, frozen=True):
    catalog: Catalog
    sources: Sources
    #: With the functions and the parameters, and no columns.
    scope: Scope
    #: A source can be any query, and queries need a context, so `reading.py` is not imported.
    reader: Callable[[Context, syntax.Source], Table]

    def rows(self, source: syntax.Source) -> Table:
        return self.reader(self, source)
