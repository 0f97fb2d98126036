"""The one target that is explained, of either kind of model, and the odds that are meant."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from oddsmith.encoding.inputs import NumberInput, Scalar
from oddsmith.encoding.response import by_chunk
from oddsmith.errors import DataError
from oddsmith.evaluation.predictions import position_of
from oddsmith.evaluation.subjects import Classes, MinedTarget
from oddsmith.mining.scoring import Scoring
from oddsmith.model.model import Model
from oddsmith.model.reading import Reader
from oddsmith.native import Floats
from oddsmith.notes import quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.solver.blocks import Block
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.table import Table
from oddsmith.tables.values import series_of


class Subject:
    def __init__(self, source: Model | MinedTarget) -> None:
        self.scorer = source.scorer if isinstance(source, Model) else None
        self.mined = None if isinstance(source, Model) else source
        self.reader: Reader
        self.column: Scalar
        classes: Classes | None
        if isinstance(source, Model):
            self.reader, self.weights = source.scorer, source.scorer.weights
            self.column, classes = source.response.target, Classes(source.response)
            #: For each class, its row among the logits of a block.
            self.places = classes.in_solver
        else:
            self.reader, self.weights = source.network.reader, source.weights
            self.column, classes = source.column, source.classes
            self.places = np.arange(len(self.weights) + 1)
        self.encoding = self.reader.encoding
        #: Empty for a continuous target.
        self.labels = () if classes is None else classes.labels
        #: If there are two classes, the position of the one whose odds are modelled.
        self.modelled = None if classes is None else classes.positive

    def position(self, label: Any) -> int:
        if not self.labels:
            raise DataError(
                f"{quoted(self.column.name)} is continuous, so it has no class {quoted(label)}. "
                "Leave `toward` and `against` out."
            )
        return position_of(label, self.labels, self.column.name)

    def contrasts(self, positions: list[int], against: int | None) -> Floats:
        """For each of some classes, what the rows of `weights` add to its log odds: against one
        class, or against the geometric mean of the others. No reference class shows in these."""
        count = len(self.labels)
        own = np.eye(count)[positions]
        others = (1 - own) / (count - 1) if against is None else np.eye(count)[against]
        contrasts = np.zeros((len(positions), len(self.places)))
        contrasts[:, self.places[:count]] = own - others
        return contrasts[:, 1:]

    @contextmanager
    def opened(
        self, data: Any, keep: list[str], offset: Any
    ) -> Iterator[tuple[Dataset, Callable[[Table], Any]]]:
        """The rows, and the `offset` argument for each table of them."""
        amounts = [] if self.scorer is None else [self.scorer.offset_for(offset)]
        with single_threaded_blas, self.reader.opened(data, keep, amounts) as dataset:
            yield dataset, by_chunk(dataset, offset, "offset", or_one=True)

    def each_block(
        self, table: Table, offset: Any, consume: Callable[[Block, slice], None], most_rows: int
    ) -> None:
        if self.mined is not None:
            scoring = Scoring(self.mined.network, table, [self.mined.target])
            typed, present, offsets = scoring.typed, scoring.present, None
        else:
            assert self.scorer is not None
            offsets, present = self.scorer.offsets_of(table, offset), self.scorer.needed
            typed = self.scorer.as_trained(table, present)
        self.reader.each_block(typed, present, consume, len(self.places), offsets, most_rows)


class Aim:
    """What the contributions add up to. With several rows of `weights`, a case takes that of its
    predicted class."""

    def __init__(self, subject: Subject, toward: Any, against: Any, to_reasons: bool) -> None:
        column, labels = subject.column, subject.labels
        own, other = (None if c is None else subject.position(c) for c in (toward, against))
        #: The class of each row of `weights`.
        self.labels: pl.Series | None = None
        if isinstance(column, NumberInput):
            self.weights, self.offset_factors = subject.weights * column.scale, np.zeros(1)
            self.weights[0, 0] += column.centre
            return
        if own is None and other is not None and len(labels) == 2:
            own = 1 - other
        if other is not None and own in (None, other):
            raise DataError("With `against`, name another class in `toward`.")
        # As in `predict`, a target that is only there or not is never predicted as Missing.
        if own is None and (column.kind == "existence" or not to_reasons):
            own = subject.modelled
        positions = list(range(len(labels))) if own is None else [own]
        contrasts = subject.contrasts(positions, other)
        self.weights, self.offset_factors = contrasts @ subject.weights, contrasts.sum(axis=1)
        self.labels = series_of([labels[position] for position in positions])
