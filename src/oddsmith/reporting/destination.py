"""Where a report may be written."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oddsmith.errors import DataError
from oddsmith.files import expanded
from oddsmith.model.reading import Cases
from oddsmith.tables.folders import paths_of
from oddsmith.tables.queries import Query

_ENDINGS = (".html", ".htm")


def files_of(data: Any) -> list[Path]:
    """Those that a source is read from."""
    if isinstance(data, str | os.PathLike) and Path(data).suffix.lower() in _ENDINGS:
        raise DataError(f"The second argument is the data. To write {data}, pass it as `path=`.")
    if isinstance(data, Cases):
        return [file for own in (data.data, *data.nested.values()) for file in files_of(own)]
    return [own.resolve() for own in paths_of(data.file if isinstance(data, Query) else data)]


def check_destination(path: Any, inputs: Sequence[Path]) -> None:
    """The ending also keeps a report off a model's file, and off files behind a lazy frame."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"`path` is the name of a file to write, not a {type(path).__name__}.")
    own = expanded(path)
    if own.exists() and any(file.exists() and own.samefile(file) for file in inputs):
        raise DataError(f"{path} is an input of this report. Choose another name for the output.")
    if own.suffix.lower() not in _ENDINGS:
        raise DataError(f"Cannot save a report as {path}. End the name in .html.")
