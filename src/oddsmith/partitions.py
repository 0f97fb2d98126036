"""The one primitive: run a function on every partition of the rows, and combine the results.

The partitions depend on the table's shape alone and their results are combined in order, so a
sum has the same bits whatever the number of threads.
"""

import operator
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, reduce
from typing import Any, Protocol

from msgspec import Struct

from oddsmith.errors import OddsmithError

PARTITION_CELLS = 4_000_000
MOST_ROWS = 65_000  # so that a partition's distinct values can be numbered in 16 bits
FEWEST_ROWS_TO_SPLIT = 16_384

_worker = threading.local()


class Partitions[Part](Struct, frozen=True):
    """Partitions held in this process, worked on by a pool of threads."""

    parts: Sequence[Part]

    def map[Result](self, function: Callable[[Part], Result]) -> Partitions[Result]:
        """New partitions, which are kept."""
        return Partitions(list(self.results(function)))

    def spread[Result](self, function: Callable[[Part], Partitions[Result]]) -> Partitions[Result]:
        """Any number of new partitions for each."""
        return Partitions([own for part in self.parts for own in function(part).parts])

    def reduce[Result](
        self,
        function: Callable[[Part], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        if len(self.parts) == 1:
            return function(self.parts[0])
        return reduce(combine, in_order(function, self.parts))

    def results[Result](self, function: Callable[[Part], Result]) -> Iterator[Result]:
        return in_order(function, self.parts) if len(self.parts) > 1 else map(function, self.parts)


class Store(Protocol):
    """Chunks that lie in a scratch file or on a cluster. `work` gives any number of results for a
    chunk. It is sent to where the chunk is, so it must not refer to a store."""

    #: Whether reading a chunk costs next to nothing.
    is_local: bool

    def results[Result](self, work: Callable[[Any], Iterable[Result]]) -> Iterator[Result]: ...

    def reduce[Result](
        self, work: Callable[[Any], Iterable[Result]], combine: Callable[[Result, Result], Result]
    ) -> Result: ...

    def keep(self, work: Callable[[Any], Iterable[Any]]) -> Store: ...


class Streamed[Part](Struct, frozen=True):
    """Partitions that are made anew, for each pass, from the chunks of a store."""

    store: Store
    steps: Callable[[Any], Iterable[Part]] = lambda chunk: [chunk]

    def map[Result](self, function: Callable[[Part], Result]) -> Streamed[Result]:
        steps = self.steps
        return Streamed(self.store, lambda chunk: map(function, steps(chunk)))

    def spread[Result](self, function: Callable[[Part], Partitions[Result]]) -> Streamed[Result]:
        steps = self.steps
        return Streamed(
            self.store, lambda chunk: (own for part in steps(chunk) for own in function(part).parts)
        )

    def reduce[Result](
        self,
        function: Callable[[Part], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        return self.store.reduce(self.map(function).steps, combine)

    def results[Result](self, function: Callable[[Part], Result]) -> Iterator[Result]:
        return self.store.results(self.map(function).steps)

    def kept(self) -> Streamed[Part]:
        """The same partitions, stored so that the steps need not be taken again."""
        return Streamed(self.store.keep(self.steps))


type Partitioned[Part] = Partitions[Part] | Streamed[Part]


def in_order[Part, Result](
    function: Callable[[Part], Result], parts: Iterable[Part], most_threads: int | None = None
) -> Iterator[Result]:
    """Like `map`, on the pool of threads."""
    threads = min(thread_count(), most_threads or sys.maxsize)
    # A task that waited for others in its own pool could wait for ever.
    if threads == 1 or getattr(_worker, "is_one", False):
        yield from map(function, parts)
        return
    # Only a few results wait at a time: one of them can be as large as a Hessian.
    pool = _pool(threads)
    running: deque[Future[Result]] = deque()
    try:
        for part in parts:
            running.append(pool.submit(function, part))
            if len(running) > threads + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


@contextmanager
def as_a_task() -> Iterator[None]:
    """Use this thread alone, where Dask or Spark has shared the cores out already."""
    before, _worker.is_one = getattr(_worker, "is_one", False), True
    try:
        with single_threaded_blas:
            yield
    finally:
        _worker.is_one = before


def row_ranges(n_rows: int, n_columns: int) -> list[range]:
    """Equal runs of rows, one for each partition. There is always at least one."""
    count = max(-(-n_rows * n_columns // PARTITION_CELLS), -(-n_rows // MOST_ROWS))
    if n_rows >= FEWEST_ROWS_TO_SPLIT:
        count += -count % (2 if count <= 2 else 4)  # so that the threads finish together
    return split(n_rows, count)


def split(n_rows: int, count: int) -> list[range]:
    count = max(1, min(count, n_rows))
    return [range(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def thread_count() -> int:
    if setting := os.environ.get("ODDSMITH_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise OddsmithError(f"ODDSMITH_THREADS must be a positive integer, not {setting!r}.")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # joblib and Dask set this in their workers, to share the cores out.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(share), cores or 1) if share.isdecimal() else cores or 1)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "oddsmith", lambda: setattr(_worker, "is_one", True))


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """BLAS's thread count is one setting for the process, so overlapping calls share a limit."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._before = [(library, library.get_num_threads()) for library in _blas()]
                for library, _ in self._before:
                    library.set_num_threads(1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                for library, threads in self._before:
                    library.set_num_threads(threads)


single_threaded_blas = _BlasLimit()

if hasattr(os, "register_at_fork"):  # A child inherits the pool and the lock, but no threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=single_threaded_blas.reset)
