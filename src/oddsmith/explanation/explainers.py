"""The columns of an explanation for one table: every contribution, or the largest few."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from oddsmith.explanation import kernels
from oddsmith.explanation.attribution import Attribution
from oddsmith.explanation.subjects import Aim, Subject
from oddsmith.explanation.wording import Wording
from oddsmith.native import Codes, Floats
from oddsmith.partitions import FEWEST_ROWS_TO_SPLIT, in_order
from oddsmith.solver.blocks import BLOCK_CELLS, Block
from oddsmith.solver.dense import Dense
from oddsmith.tables.table import Table

#: In log odds, or a continuous target's standard deviations. Below this is only rounding.
_LEAST_REASON = 1e-10


class Explainer(ABC):
    def __init__(self, subject: Subject, aim: Aim) -> None:
        self.subject, self.aim = subject, aim
        self.attribution = Attribution(subject.encoding, aim.weights)
        self._taken = set(self.attribution.names)

    @abstractmethod
    def columns(self, table: Table, offset: Any) -> list[pl.Series]: ...

    def own_name(self, word: str) -> str:
        """In brackets, like the intercept's; and in more of them if an input has that name."""
        name = f"({word})"
        return self.own_name(name) if name in self._taken else name

    def _run(
        self,
        table: Table,
        offset: Any,
        consume: Callable[[Block, slice, Codes, Floats], None],
        most_rows: int,
    ) -> tuple[Codes, list[pl.Series], list[pl.Series]]:
        """`consume` takes a block, its rows, their aims and a place for their totals. The results
        are the aims; the offset's column, if any; and those of the total and the class."""
        subject, aim = self.subject, self.aim
        aims, totals = np.zeros(table.n_rows, np.uint16), np.empty(table.n_rows)
        scorer, places = subject.scorer, subject.places[: len(aim.weights)]
        has_offset = scorer is not None and (scorer.response.has_offset or offset is not None)
        offsets = np.empty(table.n_rows * has_offset)

        def explain(block: Block, rows: slice) -> None:
            block = replace(block, dense=Dense.of(block.numbers()), start=0)
            if len(places) > 1:
                probabilities = block.probabilities(subject.weights)
                kernels.likeliest(probabilities, places, aims[rows], np.empty(kernels.TILE))
            consume(block, rows, aims[rows], totals[rows])
            if block.offset is not None:
                offsets[rows] = block.offset * aim.offset_factors[aims[rows]]
                totals[rows] += offsets[rows]

        subject.each_block(table, offset, explain, most_rows)
        shifts = [pl.Series(self.own_name("offset"), offsets)] if has_offset else []
        if (labels := aim.labels) is None:
            return aims, shifts, [pl.Series(self.own_name("estimate"), totals)]
        classes = _gathered(labels, aims).alias(self.own_name("class"))
        return aims, shifts, [pl.Series(self.own_name("logit"), totals), classes]

    def _add_up(self, block: Block, aims: Codes, out: Floats, first: int, totals: Floats) -> None:
        own = self.attribution
        kernels.add_columns(
            block.numbers(), block.codes, aims, own.routes, own.cells, own.constants,
            own.intercepts, out, first, totals,
        )  # fmt: skip
        if block.sparse is not None:
            entries = *block.sparse.arrays, own.owners, own.entry_weights
            kernels.add_entries(*entries, aims, out, first, totals)


class Contributions(Explainer):
    def __init__(self, subject: Subject, aim: Aim) -> None:
        super().__init__(subject, aim)
        self._baselines = pl.Series(self.own_name("baseline"), self.attribution.baselines)
        self._order = self.attribution.in_model_order()

    def columns(self, table: Table, offset: Any) -> list[pl.Series]:
        names = self.attribution.names
        parts = np.empty((len(names), table.n_rows))

        def consume(block: Block, rows: slice, aims: Codes, totals: Floats) -> None:
            self._add_up(block, aims, parts, rows.start, totals)

        aims, offsets, totals = self._run(table, offset, consume, BLOCK_CELLS)
        inputs = (pl.Series(names[index], parts[index]) for index in self._order)
        return [*inputs, *offsets, _gathered(self._baselines, aims), *totals]


class Reasons(Explainer):
    """Only what raises the odds is a reason. For a continuous target either direction is."""

    def __init__(self, subject: Subject, aim: Aim, count: int) -> None:
        super().__init__(subject, aim)
        self.count, own = count, self.attribution
        self.wording = Wording(own)
        self._index_mask = 2 ** len(own.names).bit_length() - 1
        self._sign_mask = -1 if aim.labels is not None else 2**63 - 1
        least = np.float64(_LEAST_REASON * getattr(subject.column, "scale", 1.0))
        #: The key of no input, which every reason must beat.
        self._floor = int(least.view(np.int64)) & ~self._index_mask
        absent = own.constants[:, len(own.scalars) :]
        keys = absent.view(np.int64) & self._sign_mask | self._index_mask
        order = np.argsort(~keys, axis=1, kind="stable")
        self._absences = (order + len(own.scalars)).astype(np.int32, order="C")

    def columns(self, table: Table, offset: Any) -> list[pl.Series]:
        return [own for columns in self._parts(table, offset) for own in columns]

    def reason_columns(self, table: Table, offset: Any) -> list[pl.Series]:
        return self._parts(table, offset)[0]

    def _parts(self, table: Table, offset: Any) -> tuple[list[pl.Series], list[pl.Series]]:
        """The columns of the reasons; and those of the total and the class."""
        own, wording = self.attribution, self.wording
        texts = np.empty((self.count, table.n_rows), np.uint32)
        sizes = np.empty((self.count, table.n_rows))

        def consume(block: Block, rows: slice, aims: Codes, totals: Floats) -> None:
            parts = np.empty((len(own.scalars), len(block)))
            tops = np.full((self.count, len(block)), self._floor)
            self._add_up(block, aims, parts, 0, totals)
            masks, n_inputs = (self._index_mask, self._sign_mask), own.constants.shape[1]
            kernels.rank_columns(parts, *masks, tops.view(np.float64), np.empty(kernels.TILE))
            kernels.name_columns(
                parts, block.numbers(), block.codes, wording.sources, wording.pivots, tops,
                self._index_mask, texts, sizes, rows.start,
            )  # fmt: skip
            if block.sparse is not None and self._absences.size:
                kernels.rank_entries(
                    *block.sparse.arrays, own.owners, own.entry_weights, aims, own.constants,
                    self._absences, wording.sources, wording.pivots, tops, *masks,
                    texts, sizes, rows.start,
                    np.zeros((n_inputs, 3)), np.empty(n_inputs, np.intp), tops[:, 0].copy(),
                )  # fmt: skip

        def pair(rank: int) -> tuple[pl.Series, pl.Series]:
            return (
                _gathered(wording.texts, texts[rank]).alias(f"reason_{rank + 1}"),
                pl.Series(f"contribution_{rank + 1}", sizes[rank], nan_to_null=True),
            )

        most_rows = max(256, BLOCK_CELLS // (len(own.scalars) + self.count))
        totals = self._run(table, offset, consume, most_rows)[2]
        threads = 1 if table.n_rows < FEWEST_ROWS_TO_SPLIT else None
        pairs = in_order(pair, range(self.count), threads)
        return [column for columns in pairs for column in columns], totals


def _gathered(values: pl.Series, positions: Any) -> pl.Series:
    if len(values) == 1:
        return values.new_from_index(0, len(positions))
    return values[pl.Series(positions.astype(np.uint32, copy=False))]
