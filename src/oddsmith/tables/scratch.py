"""A store of chunks in scratch files, for tables that should not be held in memory.

The files have no names, so the system removes them however the process ends. A chunk is mapped
into memory only while a pass works on it.
"""

import mmap
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import reduce
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np

from oddsmith.errors import OddsmithError
from oddsmith.partitions import in_order
from oddsmith.tables.packing import pickled

_ALIGNMENT = 64


class _Extent(NamedTuple):
    file: IO[bytes]
    start: int
    size: int


class _Span(NamedTuple):
    extent: _Extent
    offset: int
    size: int


#: A pickle, and then the arrays that it refers to.
Record = list[_Span]
_Maps = dict[_Extent, memoryview]


def scratch_folder() -> str:
    """On many systems /tmp is itself memory, and /var/tmp is meant for large files."""
    folder = tempfile.gettempdir()
    is_default = folder == "/tmp" and "TMPDIR" not in os.environ
    return "/var/tmp" if is_default and os.access("/var/tmp", os.W_OK) else folder


class ScratchFiles:
    """One for each thread, since writes to one file wait for each other."""

    def __init__(self) -> None:
        self._files: dict[int, IO[bytes]] = {}
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        for file in list(self._files.values()):
            with suppress(OSError):  # After a full disk, what is still buffered cannot be written.
                file.close()

    def write(self, value: Any, maps: _Maps | None = None) -> Record:
        """Arrays that lie in `maps` are in the files already, and are not written again."""
        views = pickled(value)
        known = [_find(view, maps or {}) for view in views]
        try:
            new = iter(self._append([v for v, span in zip(views, known, strict=True) if not span]))
        except OSError as error:
            raise OddsmithError(
                f"Cannot write a scratch file in {scratch_folder()}: {error.strerror}. A large "
                "table needs about 8 bytes there for each number. Free some space, or set TMPDIR "
                "to another folder."
            ) from error
        return [span or next(new) for span in known]

    def _append(self, views: list[memoryview]) -> list[_Span]:
        if (thread := threading.get_ident()) not in self._files and not self._is_closed:
            self._files[thread] = tempfile.TemporaryFile(prefix="oddsmith-", dir=scratch_folder())  # noqa: SIM115
        file, offsets = self._files[thread], []
        start = file.seek(file.tell() + -file.tell() % mmap.ALLOCATIONGRANULARITY)
        for view in views:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            offsets.append(file.tell() - start)
            file.write(view)
        file.flush()
        extent = _Extent(file, start, file.tell() - start)
        return [_Span(extent, at, len(view)) for at, view in zip(offsets, views, strict=True)]


def _address(view: memoryview) -> int:
    return np.frombuffer(view, np.uint8).__array_interface__["data"][0]


def _find(view: memoryview, maps: _Maps) -> _Span | None:
    for extent, mapped in maps.items():
        if 0 <= (offset := _address(view) - _address(mapped)) <= extent.size - len(view):
            return _Span(extent, offset, len(view))
    return None


def _read(record: Record) -> tuple[Any, _Maps]:
    maps = {
        extent: memoryview(
            mmap.mmap(
                extent.file.fileno(), extent.size, access=mmap.ACCESS_READ, offset=extent.start
            )
        )
        for extent in {span.extent for span in record}
    }
    content, *buffers = (maps[extent][at : at + size] for extent, at, size in record)
    return pickle.loads(content, buffers=buffers), maps


class Scratch:
    is_local = True

    def __init__(self, files: ScratchFiles, records: list[Record]) -> None:
        self.files, self.records = files, records

    def results[Result](self, work: Callable[[Any], Iterable[Result]]) -> Iterator[Result]:
        return chain.from_iterable(in_order(lambda own: list(work(_read(own)[0])), self.records))

    def reduce[Result](
        self, work: Callable[[Any], Iterable[Result]], combine: Callable[[Result, Result], Result]
    ) -> Result:
        return reduce(combine, self.results(work))

    def keep(self, work: Callable[[Any], Iterable[Any]]) -> Scratch:
        def rewrite(record: Record) -> list[Record]:
            chunk, maps = _read(record)
            return [self.files.write(value, maps) for value in work(chunk)]

        return Scratch(self.files, list(chain.from_iterable(in_order(rewrite, self.records))))
