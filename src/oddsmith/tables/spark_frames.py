"""A Spark DataFrame as a store of chunks."""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.errors import PySparkTypeError
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema, to_arrow_type

from oddsmith.errors import DataError
from oddsmith.notes import quoted
from oddsmith.tables import clusters
from oddsmith.tables.clusters import Projection
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.needs import Needs
from oddsmith.tables.sizes import chunk_rows

_FEW_PARTITIONS = 32


@contextmanager
def opened(frame: Any, needs: Needs) -> Iterator[Dataset]:
    if type(frame).__module__.startswith("pyspark.sql.connect"):
        raise DataError(
            "Spark Connect has no RDDs, which fitting needs. Use a classic session, or write the "
            "table as Parquet and pass its files."
        )
    projection, frame = _projected(frame, needs)

    def pack(batches: Iterator[Any]) -> Iterator[Any]:
        index = TaskContext.get().partitionId()
        for packet in clusters.task(lambda own: projection.chunks(index, own))(
            _joined(batches, projection)
        ):
            # From a DataFrame to an RDD, ASCII passes several times as fast as other bytes.
            yield pa.record_batch([pa.array([b64encode(packet)], pa.string())], ["packet"])

    # One chunk with no rows says what the types are, even if no partition has any.
    blank = clusters.task(lambda own: projection.chunks(-1, own))([_no_rows(frame, projection)])
    packets = frame.mapInArrow(pack, "packet string").rdd.map(lambda row: b64decode(row[0]))
    persisted: list[Any] = []
    try:
        yield projection.dataset(_Packets(packets, persisted, list(blank)))
    finally:
        for own in persisted:
            own.unpersist()


def _projected(frame: Any, needs: Needs) -> tuple[Projection, Any]:
    projection = Projection.of(frame.columns, needs)
    # Spark reads a dot or a backtick in a name as syntax, so the columns travel by position.
    frame = frame.toDF(*(f"c{position}" for position in range(len(projection.names))))
    return projection, frame.select([f"c{position}" for position in projection.positions])


def _no_rows(frame: Any, projection: Projection) -> Any:
    for name, field in zip(projection.used, frame.schema, strict=True):
        try:
            to_arrow_type(field.dataType, timezone="UTC")
        except PySparkTypeError as error:
            raise DataError(
                f"Column {quoted(name)} has the type {field.dataType.simpleString()}, which Spark "
                "cannot hand over. Cast it, or leave it out."
            ) from error
    return (
        to_arrow_schema(frame.schema, timezone="UTC").empty_table().rename_columns(projection.used)
    )


def _joined(batches: Iterable[Any], projection: Projection) -> Iterator[Any]:
    """Spark's batches are small, and each chunk costs something in every pass."""
    held, n_rows = list[Any](), 0
    for batch in batches:
        if held and n_rows + batch.num_rows > chunk_rows(batch.num_columns):
            yield pa.Table.from_batches(held).combine_chunks().rename_columns(projection.used)
            held, n_rows = [], 0
        held.append(batch)
        n_rows += batch.num_rows
    if held:
        yield pa.Table.from_batches(held).combine_chunks().rename_columns(projection.used)


class _Packets:
    """An RDD of them, persisted. Spark makes again any part of it that is lost."""

    is_local = False

    def __init__(self, rdd: Any, persisted: list[Any], here: list[bytes]) -> None:
        self.rdd, self.persisted, self.here = rdd, persisted, here
        # They are bytes already, and Java need not serialise them again.
        persisted.append(rdd.persist(StorageLevel.MEMORY_AND_DISK_DESER))

    def results[Result](self, work: Callable[[Any], Iterable[Result]]) -> Iterator[Result]:
        found = self.rdd.mapPartitions(clusters.working(work)).toLocalIterator(True)
        return map(clusters.unpacked, found)

    def reduce[Result](
        self, work: Callable[[Any], Iterable[Result]], combine: Callable[[Result, Result], Result]
    ) -> Result:
        task, count = clusters.working(work, combine), self.rdd.getNumPartitions()
        if count <= _FEW_PARTITIONS:
            sums = self.rdd.mapPartitions(task)
        else:
            # Spark's own treeReduce adds in the order of arrival, which would change the bits.
            size, then = math.isqrt(count) + 1, clusters.combining(combine)
            sums = (
                self.rdd.mapPartitionsWithIndex(lambda i, own: ((i, it) for it in task(own)))
                .partitionBy(size, lambda i: i // size)
                .mapPartitions(lambda pairs: then(packet for _, packet in sorted(pairs)))
            )
        return clusters.total(chain(task(self.here), sums.collect()), combine)

    def keep(self, work: Callable[[Any], Iterable[Any]]) -> _Packets:
        return _Packets(self.rdd.mapPartitions(clusters.working(work)), self.persisted, [])


def mapped(frame: Any, function: Callable[[Any], Any], needs: Needs) -> Any:
    """`function` takes some rows of the needed columns, and gives a table of their kind."""
    projection, frame = _projected(frame, needs)
    schema = function(_no_rows(frame, projection)).schema
    declared = from_arrow_schema(schema, prefer_timestamp_ntz=True)
    wanted = to_arrow_schema(declared, timezone="UTC")

    def run(batches: Iterator[Any]) -> Iterator[Any]:
        for rows in _joined(batches, projection):
            yield from function(rows).cast(wanted).to_batches()

    return frame.mapInArrow(run, declared)
