"""Which rows count in a fit, with their weights and offsets."""

from typing import Any, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.encoding.response import by_chunk, check_numbers, fetch, read_numbers
from oddsmith.errors import DataError
from oddsmith.native import Floats
from oddsmith.notes import Note, counted, quoted
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.table import Mask, Table


class RowCounts(Struct, frozen=True):
    """How many rows are left after each reason to leave some out."""

    read: int
    with_target: int
    with_weight: int
    used: int

    def __add__(self, other: Self) -> RowCounts:
        return RowCounts(
            self.read + other.read,
            self.with_target + other.with_target,
            self.with_weight + other.with_weight,
            self.used + other.used,
        )


class Weighting:
    """`weights` and `offset` are names, arrays or None; if `or_one`, also single numbers."""

    def __init__(self, data: Dataset, weights: Any, offset: Any, or_one: bool = False) -> None:
        self.has_weights, self.has_offset = weights is not None, offset is not None
        self._weights = by_chunk(data, weights, "weights", or_one)
        self._offset = by_chunk(data, offset, "offset", or_one)
        self.weights_name, self.offset_name = (
            fetch(data.head, given, role)[0] if isinstance(given, str) else None
            for given, role in ((weights, "weights"), (offset, "offset"))
        )

    def with_weights(self, table: Table) -> Table:
        """Keeping the rows whose weight is above zero."""
        if not self.has_weights:
            return table
        weights = read_numbers(table, self._weights(table), "weights")[1]
        return replace(table, weights=weights, keep=weights > 0)

    def weighted(self, data: Dataset) -> Dataset:
        return data.choosing(data.tables.map(self.with_weights), self.has_weights)

    def usable(
        self, table: Table, observed: Mask | None, trials: Floats | None = None
    ) -> tuple[Table, RowCounts]:
        """Keeping, of the rows that have a target and a weight, those that count for something."""
        if table.weights is not None:
            check_numbers(table.weights, self.weights_name, "weights", observed, table=table)
        keep, counts = None, [table.n_rows]
        for mask in (observed, table.keep, None if trials is None else trials > 0):
            if mask is not None:
                keep = mask if keep is None else keep & mask
            counts.append(counts[-1] if keep is None else int(np.count_nonzero(keep)))
        table = replace(table, keep=None if counts[-1] == table.n_rows else keep)
        if self.has_offset:
            offset = read_numbers(table, self._offset(table), "offset")[1]
            check_numbers(offset, self.offset_name, "offset", keep, signed=True, table=table)
            table = replace(table, attached={"offset": offset})
        return table, RowCounts(*counts)

    def report(self, census: RowCounts, target: str, source: str, notes: list[Note]) -> None:
        for lost, reason, column in (
            (census.read - census.with_target, f"no value for {quoted(target)}", target),
            (census.with_target - census.with_weight, "a weight of zero", self.weights_name),
            (census.with_weight - census.used, "no trials", self.weights_name),
        ):
            if lost:
                message = f"Left out {counted(lost, 'row')} with {reason}."
                notes.append(Note("rows", (column or target,), message))
        if not census.used:
            raise DataError(
                f"There is no row to use in {source}. A row needs a value for "
                f"{quoted(target)} and, if there are weights, a weight above zero."
            )
