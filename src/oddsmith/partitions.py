"""The one primitive: run a function on every partition of the rows, and combine the results.

The partitions depend on the table's shape alone and their results are combined in order, so a
sum has the same bits whatever the number of threads.
"""

import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, reduce
from typing import Any, Generic, TypeVar

from msgspec import Struct

from oddsmith.errors import OddsmithError

Part = TypeVar("Part")
Result = TypeVar("Result")

PARTITION_CELLS = 4_000_000
MOST_ROWS = 65_000  # so that a partition's distinct values can be numbered in 16 bits
FEWEST_ROWS_TO_SPLIT = 16_384

_worker = threading.local()


class Partitions(Struct, Generic[Part], frozen=True):
    """Partitions held in this process, worked on by a pool of threads."""

    parts: Sequence[Part]

    def map(self, function: Callable[[Part], Result]) -> "Partitions[Result]":
        """New partitions, which are kept."""
        results = self._results(function) if len(self.parts) > 1 else map(function, self.parts)
        return Partitions(list(results))

    def reduce(
        self,
        function: Callable[[Part], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        if len(self.parts) == 1:
            return function(self.parts[0])
        return reduce(combine, self._results(function))

    def _results(self, function: Callable[[Part], Result]) -> Iterator[Result]:
        threads = thread_count()
        # A task that waited for others in its own pool could wait for ever.
        if threads == 1 or getattr(_worker, "is_one", False):
            yield from map(function, self.parts)
            return
        # Only a few results wait at a time: one of them can be as large as a Hessian.
        pool = _pool(threads)
        running: deque[Future[Result]] = deque()
        try:
            for part in self.parts:
                running.append(pool.submit(function, part))
                if len(running) > threads + 1:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()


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
