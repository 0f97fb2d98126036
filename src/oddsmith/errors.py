"""What can go wrong. Each message names the cause, the place and the way out."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any


class OddsmithError(Exception):
    """The root of every error that a user can cause."""


class DataError(OddsmithError, ValueError):
    """The table, or an argument that describes it, cannot be used as it is."""


class AbsentColumnError(DataError):
    """A table lacks these `columns`."""

    columns: tuple[str, ...] = ()


class LimitError(DataError):
    """The input is past a stated limit."""


class SeparationError(OddsmithError):
    """Maximum likelihood was asked for, and no maximum exists."""


class ConvergenceError(OddsmithError):
    """The optimiser stopped short of the optimum."""


class SingularMatrixError(OddsmithError):
    """A matrix that has to be inverted is singular."""


class ModelFileError(OddsmithError):
    """A model file cannot be read, or lacks what was asked of it."""


class OddsmithWarning(UserWarning):
    """The call succeeded, and did something that the caller should know of."""


_held: ContextVar[list[Any] | None] = ContextVar("held", default=None)


@contextmanager
def holding_warnings() -> Iterator[list[Any]]:
    """Collect this thread's warnings instead of giving them."""
    held: list[Any] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


def warn(message: object) -> None:
    """Warn from the caller's line, however deep in the package the cause was found."""
    import inspect

    if (held := _held.get()) is not None:
        held.append(message)
        return
    package = str(Path(__file__).parent)
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(str(message), OddsmithWarning, stacklevel=level)
