"""What Dask and Spark share: chunks as bytes, and tasks that run a pass over some of them."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from importlib import import_module
from typing import Any, NamedTuple

from oddsmith.errors import OddsmithError
from oddsmith.partitions import Store, Streamed, as_a_task
from oddsmith.tables.chunks import Chunk, Key, chunks_of, stacked, streamed
from oddsmith.tables.columns import UnreadColumn
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.frames import from_memory, is_instance, table_of
from oddsmith.tables.needs import Needs, with_unread
from oddsmith.tables.packing import pickled

#: Takes the packets of a partition, or of earlier tasks, and gives new ones.
type Task = Callable[[Iterable[bytes]], Iterator[bytes]]

_ALIGNMENT = 16


def cluster_of(data: Any) -> Any:
    """The adapter for a Dask or Spark frame, or None."""
    if is_instance(data, "dask.dataframe", "DataFrame"):
        return import_module("oddsmith.tables.dask_frames")
    if is_instance(data, "pyspark.sql", "DataFrame"):
        return import_module("oddsmith.tables.spark_frames")
    return None


def packet(value: Any) -> bytes:
    """Its arrays follow the pickle, so that they can be read without a copy."""
    views = pickled(value)
    index = pickle.dumps([len(view) for view in views])
    parts: list[Any] = [len(index).to_bytes(_ALIGNMENT), index, *views]
    return b"".join(own for part in parts for own in (part, bytes(-len(part) % _ALIGNMENT)))


def unpacked(content: bytes, writable: bool = False) -> Any:
    """Raises the error that a task met, if that is what it holds."""
    view = memoryview(bytearray(content) if writable else content)
    size = int.from_bytes(view[:_ALIGNMENT])
    parts, start = [], _ALIGNMENT + size
    for size in pickle.loads(view[_ALIGNMENT:start]):
        start += -start % _ALIGNMENT
        parts.append(view[start : (start := start + size)])
    value = pickle.loads(parts[0], buffers=parts[1:])
    if isinstance(value, OddsmithError):
        raise value
    return value


def task(values: Callable[[Iterable[Any]], Iterable[Any]]) -> Task:
    """A user's error travels as a result, so that it is neither retried nor buried in a log."""

    def run(inputs: Iterable[Any]) -> Iterator[bytes]:
        try:
            with as_a_task():
                yield from map(packet, values(inputs))
        except OddsmithError as error:
            yield packet(error)

    return run


def working(work: Callable[[Any], Iterable[Any]], combine: Any = None) -> Task:
    """For a partition's chunks: every result, or their combination if there are any."""

    def values(packets: Iterable[bytes]) -> Iterable[Any]:
        results = (result for own in packets for result in work(unpacked(own)))
        return results if combine is None else _combined(results, combine)

    return task(values)


def combining(combine: Any) -> Task:
    return task(lambda packets: _combined((unpacked(own, True) for own in packets), combine))


def total(packets: Iterable[bytes], combine: Any) -> Any:
    return reduce(combine, (unpacked(own, writable=True) for own in packets))


def _combined(results: Iterator[Any], combine: Any) -> list[Any]:
    return [reduce(combine, results, first) for first in results]


class Projection(NamedTuple):
    """Which of a frame's columns are fetched, and how its partitions become chunks."""

    names: list[str]
    positions: list[int]
    needs: Needs

    @classmethod
    def of(cls, names: list[str], needs: Needs) -> Projection:
        table_of((name, UnreadColumn(0)) for name in names).require(needs.required)
        return cls(names, needs.positions(names), needs)

    @property
    def used(self) -> list[str]:
        return [self.names[position] for position in self.positions]

    def chunks(self, partition: int, frames: Iterable[Any]) -> Iterator[Chunk]:
        for index, frame in enumerate(frames):
            table = with_unread(from_memory(frame), self.names)
            yield from chunks_of(Key(0, partition, index), table, self.needs)

    def dataset(self, store: Store) -> Dataset:
        chunks: Streamed[Chunk] = Streamed(store)
        return Dataset.of(stacked(chunks)) if self.needs.whole else streamed(chunks)
