"""The CONTENT rowset of some of a catalog's models."""

from collections.abc import Sequence

import polars as pl

from oddsmith.dmx.catalog import Catalog
from oddsmith.dmx.definitions import Model
from oddsmith.dmx.rowsets import hidden, of_frame, rowset
from oddsmith.dmx.table_functions import ANCESTORS
from oddsmith.mining.content import no_content
from oddsmith.tables.table import Table


def content_of(catalog: Catalog, models: Sequence[Model], at: int | None = None) -> Table:
    frames, paths = [no_content()], list[str]()
    for model in models:
        own, above = catalog.trained(model, at).content, {None: " "}
        frames.append(
            own.with_columns(MODEL_CATALOG=pl.lit(catalog.name), MODEL_NAME=pl.lit(model.name))
        )
        for node, parent in own.select("NODE_UNIQUE_NAME", "PARENT_UNIQUE_NAME").iter_rows():
            above[node] = f"{above[parent]}{node} "
            paths.append(above[parent])
    table = of_frame(pl.concat(frames[1:] or frames))
    ancestors = hidden(ANCESTORS), pl.Series(paths, dtype=pl.String)
    return rowset([*table.columns.items(), ancestors], table.n_rows)
