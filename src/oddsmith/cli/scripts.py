"""The command that runs DMX."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import oddsmith
from oddsmith.cli.commands import app
from oddsmith.cli.options import Output, wrong_usage

if TYPE_CHECKING:
    import polars as pl


@app.command(sort_key=10)
def dmx(
    *scripts: Path,
    execute: Annotated[
        list[str] | None, Parameter(name=["--execute", "-e"], allow_leading_hyphen=True)
    ] = None,
    catalog: Annotated[Path | None, Parameter(name=["--catalog", "-c"])] = None,
    source: Annotated[list[str] | None, Parameter(name=["--source", "-s"])] = None,
    parameter: Annotated[list[str] | None, Parameter(name=["--parameter", "-p"])] = None,
    model: list[str] | None = None,
    format: Literal["table", "csv", "json"] | None = None,
    output: Output = None,
    allow_openrowset: bool = False,
) -> None:
    """Run DMX from scripts, from -e, from standard input, or at a prompt.

    Parameters
    ----------
    scripts
        Files of statements, with ; or a line that holds GO between them. They run before any -e.
    execute
        A statement to run. It can be repeated.
    catalog
        The file that keeps structures and models. By default, none is kept.
    source
        NAME=PLACE, for OPENQUERY: a folder of CSV or Parquet files, an SQLite or DuckDB file, or a
        database URL.
    parameter
        NAME=VALUE, for @NAME. The value is a number if it is written as one, and otherwise text.
    model
        NAME=FILE: a saved model to use for this run.
    format
        How to print each rowset. By default, as a table. JSON has a line for each rowset.
    output
        A .csv, .tsv, .parquet or .json file for the last rowset.
    allow_openrowset
        Let statements name files and servers of their own choosing.
    """
    from oddsmith.cli.output import refuse_overwriting
    from oddsmith.cli.rowsets import printer, writer
    from oddsmith.dmx import connect, parse
    from oddsmith.dmx.errors import is_address

    if any(map(is_address, scripts)):
        wrong_usage('A script is a file. Name a database with --source "NAME=URL", in quotes.')
    sources, models = _pairs(source, "--source", "PLACE"), _pairs(model, "--model", "FILE")
    values = {
        name: _typed(text) for name, text in _pairs(parameter, "--parameter", "VALUE").items()
    }
    if output is not None and format is not None:
        wrong_usage("With --output, the file's name sets the format. Leave --format out.")
    places = filter(None, [catalog, *scripts, *models.values(), *sources.values()])
    refuse_overwriting(output, list(filter(os.path.isfile, places)))
    write, show = writer(output) if output else None, printer(format or "table")
    texts = [(f"{path}: ", _read(path)) for path in scripts] + [("", own) for own in execute or ()]
    if not texts and (output or not sys.stdin.isatty()):
        texts = [("", _read(Path("-")))]
    for label, text in texts:  # A mistake in a later script stops the earlier ones too.
        with _naming(label):
            parse(text)

    with connect(catalog, sources, allow_openrowset=allow_openrowset) as connection:
        for name, path in models.items():
            connection.add_model(name, oddsmith.load(path), session=True)
        if not texts:
            from oddsmith.cli.prompt import converse

            converse(lambda text: [show(own) for own in connection.results(text, values)])
        last: list[pl.DataFrame] = []
        for label, text in texts:
            with _naming(label):
                for frame in connection.results(text, values):
                    last = [frame]
                    if write is None:
                        show(frame)
    if write is not None and not last:
        raise oddsmith.DataError(f"No statement returned rows, so {output} is not written.")
    if write is not None:
        refuse_overwriting(output, connection.files_read)
        write(last[0])


@contextmanager
def _naming(label: str) -> Iterator[None]:
    try:
        yield
    except oddsmith.OddsmithError as error:
        raise oddsmith.OddsmithError(f"{label}{error}") from error


def _pairs(items: list[str] | None, option: str, form: str) -> dict[str, str]:
    """An item is never quoted, since it may hold a password."""
    parts = [item.partition("=") for item in items or ()]
    if not all(name and sign and "://" not in name for name, sign, _ in parts):
        wrong_usage(f"{option} takes NAME={form}.")
    if option == "--source" and not all(value for *_, value in parts):
        wrong_usage("A --source has nothing after its name. For this folder, write NAME=.")
    return {name: value for name, _, value in parts}


def _typed(text: str) -> Any:
    """Only what is spelt back the same is a number, so that 007 stays a code."""
    for kind in (int, float):
        with suppress(ValueError):
            if str(kind(text)) == text and math.isfinite(kind(text)):
                return kind(text)
    return text


def _read(path: Path) -> str:
    from oddsmith.tables.lines import decoded

    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as stream:
            return "".join(text for text, _ in decoded(stream, str(path)))
    except OSError as error:
        raise oddsmith.DataError(f"Cannot read the script {path}: {error.strerror}.") from error
