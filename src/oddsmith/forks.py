"""A forked process has none of its parent's threads, and Polars would wait for them for ever.

So there, work that needs Polars is refused. Fitting and scoring plain columns do without it.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path

from oddsmith.errors import OddsmithError

_POLARS_THREADS = "polars-0", "async-executor"

_had_threads = _has_lost_threads = False
_is_plain: ContextVar[bool] = ContextVar("is_plain", default=False)


def require_polars() -> None:
    if _has_lost_threads:
        raise OddsmithError(
            "This needs Polars, which cannot run in a process that was forked after its threads "
            "had started. Start the workers with multiprocessing.get_context('spawn'). Or keep to "
            "`fit` and `predict_proba`, on arrays and on pandas columns of numbers and text."
        )


def require_polars_unless_plain() -> None:
    if _has_lost_threads and not _is_plain.get():
        require_polars()


def plain_work() -> AbstractContextManager[None]:
    """A block that uses Polars only through a table's columns, which check for themselves."""
    return _marked() if _has_lost_threads else nullcontext()


@contextmanager
def _marked() -> Iterator[None]:
    token = _is_plain.set(True)
    try:
        yield
    finally:
        _is_plain.reset(token)


def _look_for_threads() -> None:
    global _had_threads
    for task in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # A thread may have ended since.
            _had_threads = _had_threads or task.read_text().startswith(_POLARS_THREADS)


def _note_the_loss() -> None:
    global _has_lost_threads
    _has_lost_threads = _had_threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_look_for_threads, after_in_child=_note_the_loss)
