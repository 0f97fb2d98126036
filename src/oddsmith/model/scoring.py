"""Running a function of a model's blocks over new rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith import progress
from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.maps import to_scoring_slots
from oddsmith.encoding.response import Response, by_chunk, check_numbers, read_numbers
from oddsmith.errors import DataError
from oddsmith.forks import plain_work
from oddsmith.model.estimate import Estimate
from oddsmith.model.piecewise import piecewise
from oddsmith.model.reading import Reader
from oddsmith.model.shortcut import Shortcut, is_short
from oddsmith.native import Floats
from oddsmith.partitions import single_threaded_blas
from oddsmith.solver.blocks import Block
from oddsmith.tables.table import Table


class Scorer(Reader):
    is_strict = True

    def __init__(self, encoding: Encoding, response: Response, estimate: Estimate) -> None:
        # A column whose every term was left out need not be there.
        super().__init__(encoding, encoding.columns_of(estimate.active))
        self.response, self.order = response, response.solver_order
        self.to_slots = to_scoring_slots(encoding, estimate.active)
        with single_threaded_blas:
            self.weights = np.ascontiguousarray((self.to_slots @ estimate.weights.T).T)

    @cached_property
    def _shortcut(self) -> Shortcut | None:
        if self.response.has_offset:
            return None
        return Shortcut.of(self, self.weights, self.order)

    def probabilities(self, data: Any, offset: Any) -> Floats:
        shortcut = offset is None and is_short(data) and self._shortcut
        if shortcut and (found := shortcut.probabilities(data)) is not None:
            return found
        return self.run(data, offset, lambda block: [block.probabilities(self.weights)], 1)[0]

    def run(
        self,
        data: Any,
        offset: Any,
        function: Callable[[Block], list[Floats]],
        n_results: int,
        most_rows: int | None = None,
    ) -> list[Floats]:
        """`function` gives (classes, rows) arrays for a block, in the solver's order. They come
        back as (rows, classes), with the classes sorted."""
        with (
            progress.shown("Scoring"),
            single_threaded_blas,
            plain_work(),
            self.opened(data, amounts=[self.offset_for(offset)]) as dataset,
        ):
            offset_of = by_chunk(dataset, offset, "offset", or_one=True)
            runs = list(
                piecewise(
                    dataset,
                    lambda own: self._run(own, offset_of(own), function, n_results, most_rows),
                )
            )
        return runs[0] if len(runs) == 1 else list(map(np.concatenate, zip(*runs, strict=True)))

    def _run(
        self,
        table: Table,
        offset: Any,
        function: Callable[[Block], list[Floats]],
        n_results: int,
        most_rows: int | None,
    ) -> list[Floats]:
        def consume(block: Block, rows: slice) -> None:
            for out, by_class in zip(results, function(block), strict=True):
                for position, values in zip(self.order, by_class, strict=True):
                    out[rows, position] = values

        offsets = self.offsets_of(table, offset)
        results = [np.empty((table.n_rows, len(self.order))) for _ in range(n_results)]
        typed = self.as_trained(table, self.needed)
        self.each_block(typed, self.needed, consume, len(self.order), offsets, most_rows)
        return results

    def offset_for(self, given: Any) -> Any:
        return self.response.offset if given is None else given

    def offsets_of(self, table: Table, offset: Any) -> Floats | None:
        offset = self.offset_for(offset)
        if offset is None and self.response.has_offset:
            raise DataError("The model was fitted with an offset. Pass `offset=` for these rows.")
        if offset is None:
            return None
        name, values = read_numbers(table, offset, "offset")
        check_numbers(values, name, "offset", signed=True, table=table)
        return values
