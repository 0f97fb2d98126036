"""A status line on standard error, for work that takes long in a terminal."""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

QUIET_SECONDS = 1.0

_stages: ContextVar[list[str] | None] = ContextVar("stages", default=None)


def stage(description: str) -> None:
    """Say what is being done now. Without a terminal this does nothing."""
    if (stages := _stages.get()) is not None:
        stages[0] = description


def shown(description: str) -> AbstractContextManager[None]:
    wanted = sys.stderr is not None and sys.stderr.isatty() and _stages.get() is None
    return _painted(description) if wanted else nullcontext()


@contextmanager
def _painted(description: str) -> Iterator[None]:
    stages, finished = [description], threading.Event()
    token = _stages.set(stages)
    painter = threading.Thread(target=_paint, args=(stages, finished), daemon=True)
    painter.start()
    try:
        yield
    finally:
        finished.set()
        painter.join()
        _stages.reset(token)


def _paint(stages: list[str], finished: threading.Event) -> None:
    if finished.wait(QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    spinner = Spinner("line", stages[0])
    with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False):
        while not finished.wait(0.1):
            spinner.update(text=stages[0])
