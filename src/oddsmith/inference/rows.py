"""Passes over a table's rows, one for one, in a model's encoding.

A `Design` lists a row of counts once for each class. Residuals, clusters and averages need the
row whole, and need only one pass, so nothing is encoded ahead of it.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.encoding.replay import EncodedBatch, Encoder
from oddsmith.encoding.statistics import Scan
from oddsmith.model.observed import typed_batches
from oddsmith.model.reading import Reader
from oddsmith.model.unseen import Unseen
from oddsmith.native import Floats
from oddsmith.partitions import Partitioned, Partitions, split
from oddsmith.solver.blocks import Block
from oddsmith.solver.dense import Dense
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.table import Batch

#: What a pass adds up, item by item. An item can be such a list itself.
type Sums = list[Any]

_CELLS_BY_PAIR = 2_000_000


class Run(Struct, frozen=True):
    """A block whose amounts say how often each row is repeated."""

    block: Block
    #: (classes, rows), for one repeat. None if the block's labels are the outcomes.
    counts: Floats | None

    def observed(self, n_classes: int) -> Floats:
        if self.counts is not None:
            return self.counts
        return 1.0 * (self.block.labels == np.arange(n_classes)[:, None])

    def log_probabilities(self, weights: Floats) -> Floats:
        logits = self.block.logits(weights)
        return logits - np.log(np.exp(logits).sum(axis=0))

    def scored(self, weights: Floats) -> tuple[float, Floats, Floats]:
        """The loss, its gradient, and the expected less the observed counts of all the repeats."""
        block, gradient = self.block, np.zeros(weights.shape)
        if self.counts is None:
            residuals = np.empty((len(weights), len(block)))
            loss, _ = block.add_gradient(weights, gradient, residuals=residuals)
            return loss, gradient, residuals
        logs, counts = self.log_probabilities(weights), self.counts * block.amounts
        residuals = np.ascontiguousarray(np.exp(logs[1:]) * counts.sum(axis=0) - counts[1:])
        block.add_transposed(residuals, gradient)
        return -float(np.vdot(counts, logs)), gradient, residuals


class Share:
    """The batches that one task works on."""

    def __init__(
        self, batches: Sequence[Batch], encoder: Encoder, n_classes: int, mixing: Floats | None
    ) -> None:
        self.batches, self._encoder, self._n_classes = batches, encoder, n_classes
        self._mixing = mixing
        self.unseen: Unseen = Counter()

    def runs(self, in_place: bool = False) -> Iterator[Run]:
        """`in_place` leaves a matrix of numbers where it lies, and so unchecked."""
        for batch in self.batches:
            attached, encoder = batch.table.attached, self._encoder
            part = EncodedBatch(encoder, Scan(batch), attached.get("offset"), self._n_classes, True)
            part.block_rows = min(part.block_rows, 1 + _CELLS_BY_PAIR // self._n_classes**2)
            part.amounts, counts, start = batch.weights(), None, 0
            if "labels" in attached:
                part.labels = batch.select(attached["labels"])
            elif "repeats" in attached:
                part.amounts = np.ascontiguousarray(batch.select(attached["repeats"]))
                counts = np.divide(batch.select(attached["counts"]).T, part.amounts, order="C")
            dense = part.dense()
            if in_place and batch.kept is None and not encoder.pairs:
                dense = dense.as_matrix() if encoder.can_use_raw_numbers else dense
            for block in part.blocks(dense, loaded=not dense.matrix[0]):
                own = slice(start, start := start + len(block))
                yield Run(mixed(block, self._mixing), None if counts is None else counts[:, own])
            part.check_numbers(batch, dense)
            self.unseen.update(part.unseen)


def mixed(block: Block, mixing: Floats | None) -> Block:
    if mixing is None:
        return block
    return replace(block, dense=Dense.of(mixing @ block.numbers()), start=0)


def added(some: Sums | None, others: Sums) -> Sums:
    if some is None:
        return others
    for position, other in enumerate(others):
        if isinstance(other, list):
            added(some[position], other)
        elif isinstance(other, np.ndarray):  # One that came from a cluster is read-only.
            some[position] = some[position] + other
        else:
            some[position] += other
    return some


class Rows(Struct, frozen=True):
    reader: Reader
    data: Dataset
    n_classes: int
    #: Recombines the dense slots as they are read.
    mixing: Floats | None = None
    #: Whether to warn of values that training never saw.
    may_be_new: bool = True

    def sum(self, function: Callable[[Run], Sums]) -> Sums:
        def total(share: Share) -> Sums:
            sums = None
            for run in share.runs():
                sums = added(sums, function(run))
            assert sums is not None
            return sums

        return self.sum_shares(total)

    def sum_shares(self, function: Callable[[Share], Sums]) -> Sums:
        work = self._task(function)
        sums, unseen = self._shares(None).reduce(
            work, lambda a, b: (added(a[0], b[0]), a[1] + b[1])
        )
        self._warn_of(unseen)
        return sums

    def results[Result](
        self, function: Callable[[Share], Result], most_shares: int | None = None
    ) -> Iterator[Result]:
        """In the order of the rows. `most_shares` holds only for rows in memory."""
        unseen: Unseen = Counter()
        for result, own in self._shares(most_shares).results(self._task(function)):
            unseen.update(own)
            yield result
        self._warn_of(unseen)

    def _shares(self, most: int | None) -> Partitioned[Sequence[Batch]]:
        batches = typed_batches(self.reader, self.data)
        if not isinstance(batches, Partitions):
            return batches.map(lambda batch: [batch])
        runs = split(len(batches.parts), most or len(batches.parts))
        return Partitions([batches.parts[run.start : run.stop] for run in runs])

    def _task[Result](
        self, function: Callable[[Share], Result]
    ) -> Callable[[Sequence[Batch]], tuple[Result, Unseen]]:
        encoder, n_classes, mixing = self.reader.encoder, self.n_classes, self.mixing

        def work(batches: Sequence[Batch]) -> tuple[Result, Unseen]:
            share = Share(batches, encoder, n_classes, mixing)
            # An infinite input is refused, but only once its batch has been read.
            with np.errstate(all="ignore"):
                return function(share), share.unseen

        return work

    def _warn_of(self, unseen: Unseen) -> None:
        if self.may_be_new:
            self.reader.warn_of(unseen, self.reader.needed)
