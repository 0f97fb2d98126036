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
    #: A source can be any query, so reading one leads back to the executor.
    reader: Callable[[Context, syntax.Source], Table]

    def rows(self, source: syntax.Source) -> Table:
        return self.reader(self, source)
