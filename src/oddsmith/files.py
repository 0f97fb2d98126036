"""Writing a file so that a failure never damages the one already there."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from oddsmith.errors import OddsmithError

_TABLE = re.compile(
    r"\.(csv|tsv|psv|tab|jsonl|ndjson|parquet|pq|arrow|feather|xls[xmb]?|ods|db3?|sqlite3?|duckdb)"
    r"(\.(gz|bz2|xz|zst|zip))?\Z",
    re.IGNORECASE,
)


def is_named_like_a_table(path: str | os.PathLike[str]) -> bool:
    return _TABLE.search(os.fspath(path)) is not None


def expanded(path: str | os.PathLike[str]) -> Path:
    """`Path.expanduser` raises for a name such as ~copy.json."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path` once the block has ended well."""
    given = expanded(path)
    try:
        if given.exists() and not given.is_file():  # A pipe or a device has nothing to protect.
            with given.open("wb") as stream:
                yield stream
            return
        target = given.resolve()
        draft = target.with_name(f".oddsmith-{os.urandom(8).hex()}.tmp")
        try:
            with draft.open("xb") as stream:
                if target.exists():
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OddsmithError(f"Cannot write {path}: {error.strerror or error}.") from error
