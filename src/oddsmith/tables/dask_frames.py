"""A Dask DataFrame as a store of chunks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import dask
from dask.base import get_scheduler

from oddsmith.tables import clusters
from oddsmith.tables.clusters import Projection, Task
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.needs import Needs
from oddsmith.tables.scratch import Scratch, ScratchFiles

_FAN_IN = 8


@contextmanager
def opened(frame: Any, needs: Needs) -> Iterator[Dataset]:
    projection, frame = _projected(frame, needs)
    partitions = frame.to_delayed()
    client = getattr(get_scheduler(collections=[frame]), "__self__", None)
    if not hasattr(client, "submit"):
        with closing(ScratchFiles()) as files:
            yield projection.dataset(_scratch(partitions, projection, files))
        return
    futures: list[Any] = []
    try:
        yield projection.dataset(
            _Futures(client, _each(partial(_packets, projection), partitions), futures)
        )
    finally:
        for future in futures:
            future.release()


def _projected(frame: Any, needs: Needs) -> tuple[Projection, Any]:
    if any(isinstance(name, bool) for name in frame.columns.tolist()):  # They would select rows.
        frame = frame.map_partitions(lambda rows: rows.rename(columns=str))
    projection = Projection.of([str(name) for name in frame.columns], needs)
    return projection, frame[list(frame.columns[projection.positions])]


def _each(function: Callable[[int, Any], Any], partitions: list[Any]) -> list[Any]:
    delayed = dask.delayed(function, name=None, pure=False)
    return [delayed(index, partition) for index, partition in enumerate(partitions)]


def _scratch(partitions: list[Any], projection: Projection, files: ScratchFiles) -> Scratch:
    """Without a cluster, Dask would keep every chunk in memory."""
    stored = _each(lambda i, rows: list(map(files.write, projection.chunks(i, [rows]))), partitions)
    found = dask.compute(*stored, scheduler="threads")
    return Scratch(files, [record for records in found for record in records])


def _packets(projection: Projection, index: int, rows: Any) -> list[bytes]:
    return list(clusters.task(partial(projection.chunks, index))([rows]))


def _run(task: Task, *inputs: list[bytes]) -> list[bytes]:
    return list(task(packet for packets in inputs for packet in packets))


class _Futures:
    """The scheduler knows how each was made, so it makes again what a lost worker held."""

    is_local = False

    def __init__(self, client: Any, partitions: list[Any], owned: list[Any]) -> None:
        self.client, self.owned = client, owned
        self.partitions = client.compute(partitions)
        owned += self.partitions

    def _mapped(self, task: Task, groups: Iterable[list[Any]] | None = None) -> list[Any]:
        # As the result of a task of its own, it is sent to each worker once.
        shared = self.client.submit(lambda: task, pure=False)
        groups = ([own] for own in self.partitions) if groups is None else groups
        return [self.client.submit(_run, shared, *group, pure=False) for group in groups]

    def results[Result](self, work: Callable[[Any], Iterable[Result]]) -> Iterator[Result]:
        for future in self._mapped(clusters.working(work)):
            yield from map(clusters.unpacked, future.result())

    def reduce[Result](
        self, work: Callable[[Any], Iterable[Result]], combine: Callable[[Result, Result], Result]
    ) -> Result:
        sums = self._mapped(clusters.working(work, combine))
        while len(sums) > _FAN_IN:
            groups = [sums[first : first + _FAN_IN] for first in range(0, len(sums), _FAN_IN)]
            sums = self._mapped(clusters.combining(combine), groups)
        return clusters.total((own for found in self.client.gather(sums) for own in found), combine)

    def keep(self, work: Callable[[Any], Iterable[Any]]) -> _Futures:
        return _Futures(self.client, self._mapped(clusters.working(work)), self.owned)


def mapped(frame: Any, function: Callable[[Any], Any], needs: Needs) -> Any:
    """`function` takes some rows of the needed columns, and gives a frame of their kind."""
    _, frame = _projected(frame, needs)
    return frame.map_partitions(function, meta=function(frame._meta))
