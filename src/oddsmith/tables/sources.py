"""From whatever a user passes as data to a `Dataset`."""

from collections.abc import Collection, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from oddsmith import progress
from oddsmith.forks import require_polars, require_polars_unless_plain
from oddsmith.partitions import Partitions, Streamed, in_order
from oddsmith.tables import sizes
from oddsmith.tables.chunks import Chunk, Key, chunks_of, like, stacked, streamed
from oddsmith.tables.clusters import cluster_of
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.folders import paths_of
from oddsmith.tables.frames import from_memory
from oddsmith.tables.needs import Needs
from oddsmith.tables.nesting import has_lists
from oddsmith.tables.pieces import Piece, at_hand, files_pieces, lazy_pieces
from oddsmith.tables.queries import Query, query_pieces
from oddsmith.tables.scratch import Record, Scratch, ScratchFiles
from oddsmith.tables.table import Table

_READING_THREADS = 4  # Each holds a piece, and Polars has threads of its own.
_HELD_AT_ONCE = 2  # Not the number of threads, on which no result may depend.


def opened(data: Any, needs: Needs) -> AbstractContextManager[Dataset]:
    """What is stored for the dataset, here or on a cluster, is let go when the block ends."""
    require_polars_unless_plain()
    if type(data) in (np.ndarray, dict, pl.DataFrame):  # A small call feels every check below.
        return nullcontext(Dataset.of(from_memory(data)))
    if isinstance(data, pl.LazyFrame):
        return _gathered([lazy_pieces(data, needs)], needs)
    if isinstance(data, Query):
        return _gathered([query_pieces(data)], needs)
    if paths := paths_of(data):
        return _gathered(files_pieces(paths, needs), needs)
    if (cluster := cluster_of(data)) is not None:
        return cluster.opened(data, needs)
    return nullcontext(Dataset.of(data if isinstance(data, Table) else from_memory(data)))


def read(data: Any, wanted: Collection[str] = ()) -> Table:
    """All the rows, in memory."""
    with opened(data, Needs(wanted, whole=True)) as dataset:
        return dataset.head


def _keyed(files: list[Iterator[Piece]]) -> Generator[tuple[Key, Piece]]:
    for file, pieces in enumerate(files):
        for index, piece in enumerate(pieces):
            yield Key(file, index), piece


@contextmanager
def _gathered(files: list[Iterator[Piece]], needs: Needs) -> Iterator[Dataset]:
    require_polars()
    progress.stage("Reading")
    with ExitStack() as stack:
        pieces = stack.enter_context(closing(_keyed(files)))
        held: list[Chunk] = []
        whole, cells = needs.whole, 0
        while some := list(islice(pieces, _HELD_AT_ONCE)):
            if not whole and cells > sizes.HELD_CELLS:
                held[0].table.require(needs.required)
                scratch = stack.enter_context(closing(ScratchFiles()))
                first, rest = held[0].table.emptied(), chain(_released(held), iter(some), pieces)
                del some
                dataset = _spilled(rest, first, needs, scratch)
                break
            for key, table in Partitions(some).results(lambda own: (own[0], own[1]())):
                held.append(Chunk(key, like(held[0].table, table) if held else table))
                whole, cells = whole or has_lists(table), cells + table.n_cells
            del table
        else:
            dataset = Dataset.of(held[0].table if len(held) == 1 else stacked(Partitions(held)))
            held.clear()
        yield dataset


def _released(held: list[Chunk]) -> Iterator[tuple[Key, Piece]]:
    while held:
        chunk = held.pop(0)
        yield chunk.key, at_hand(chunk.table)


def _spilled(
    pieces: Iterator[tuple[Key, Piece]], first: Table, needs: Needs, files: ScratchFiles
) -> Dataset:
    def store(keyed: tuple[Key, Piece]) -> list[Record]:
        key, piece = keyed
        return [files.write(chunk) for chunk in chunks_of(key, like(first, piece()), needs)]

    records = list(chain.from_iterable(in_order(store, pieces, _READING_THREADS)))
    return streamed(Streamed(Scratch(files, records)))
