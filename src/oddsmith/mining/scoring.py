"""A table of cases to score, which may lack some of the inputs."""

from collections.abc import Sequence
from typing import Any, Protocol

import polars as pl
from msgspec.structs import replace

from oddsmith.encoding.inputs import NestedInput
from oddsmith.encoding.items import Items
from oddsmith.encoding.nested_scoring import how_to_pass
from oddsmith.errors import DataError, warn
from oddsmith.mining.attributes import Attribute
from oddsmith.mining.network import Network
from oddsmith.model.reading import column_as_trained
from oddsmith.notes import names
from oddsmith.solver.blocks import BLOCK_CELLS, Block


class Consumer(Protocol):
    #: How many numbers it works out for each row.
    width: int

    def __call__(self, block: Block, rows: slice) -> None: ...


class Scoring:
    """One table's rows, read for some of the targets."""

    def __init__(
        self,
        network: Network,
        data: Any,
        targets: Sequence[Attribute | NestedInput],
        quiet: bool = False,
    ) -> None:
        self.network, reader = network, network.reader
        self.table = table = reader.read(data)
        needed = list(network.encoding.by_name)
        if len(targets) == 1 and isinstance(targets[0], Attribute) and targets[0].item is None:
            needed = [name for name in needed if name != targets[0].name]
        self.present = [name for name in needed if table.find(name) is not None]
        absent = [name for name in needed if table.find(name) is None]
        if absent and table.columns and not quiet:
            self._report(absent)
        self.typed = reader.as_trained(table, self.present)

    def held(self, column: NestedInput) -> Items:
        """The keys that the cases have, whether or not a nested filter passes them."""
        items, remarks = self.typed.columns.get(column.name), list[str]()
        if items is None or column.filter is not None:
            own, unfiltered = self.table.find(column.name), replace(column, filter=None)
            items = column_as_trained(self.table, own, unfiltered, remarks)
        # As an input it has been warned of already, and keys that a filter removed look unseen.
        if column.name not in self.present and column.filter is None:
            for remark in remarks:
                warn(remark)
        assert isinstance(items, Items)
        return items

    def _report(self, absent: list[str]) -> None:
        mined, table = self.network.mined, self.table
        if not any(map(table.find, [*mined.usages, *filter(None, [mined.key])])):
            raise DataError(
                f"None of the model's inputs is in {table.source}. The model has {names(absent)}, "
                f"and the columns here are {names(table.columns)}."
            )
        nested = [column.name for column in self.network.encoding.nested if column.name in absent]
        message = (
            f"Inputs that are absent from {table.source} are read as null: {names(absent, 30)}."
        )
        warn(" ".join([message, *map(how_to_pass, nested[:1])]))

    def run(self, consumers: Sequence[Consumer]) -> None:
        def consume(block: Block, rows: slice) -> None:
            for consumer in consumers:
                consumer(block, rows)

        width = max(consumer.width for consumer in consumers)
        most_rows = max(1, 4 * BLOCK_CELLS // width)
        self.network.reader.each_block(self.typed, self.present, consume, width, None, most_rows)

    def with_kept(
        self, results: pl.DataFrame, keep: list[str], by_row: bool = False
    ) -> pl.DataFrame:
        """Put some of the table's own columns first. Results `by_row` have a column `row`."""
        kept = self.table.require(keep, ", named in `keep`,")
        labels = [
            f"{name}_actual" if name in self.network.predictable and not by_row else name
            for name in kept
        ]
        if clashes := [
            name for name in labels if name in results.columns or labels.count(name) > 1
        ]:
            raise DataError(
                f"The kept column {names(clashes)} has the name of a result. Rename it."
            )
        own = [
            self.table.columns[n].series().alias(label)
            for n, label in zip(kept, labels, strict=True)
        ]
        if by_row:
            own = [series.gather(results["row"]) for series in own]
            if self.table.first_row:
                results = results.with_columns(pl.col("row") + self.table.first_row)
        return pl.DataFrame([*own, *results])
