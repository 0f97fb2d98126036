"""The command that exports a model."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import oddsmith
from oddsmith.cli.commands import app
from oddsmith.cli.options import Names, Output, names, pairs, wrong_usage

_FORMATS = {".sql": "sql", ".pmml": "pmml", ".xml": "pmml", ".onnx": "onnx"}


@app.command(sort_key=9.7)
def export(
    model: Path,
    /,
    *,
    output: Output = None,
    form: Annotated[Literal["sql", "pmml", "onnx"] | None, Parameter(name="--format")] = None,
    column: str | None = None,
    dialect: str | None = None,
    table: str | None = None,
    keep: Names = None,
    rename: Names = None,
    nested: list[str] | None = None,
) -> None:
    """Write a model as SQL, PMML or ONNX, to score rows without Python.

    Numbers and dates must be stored as such there. Text such as $7,993.24 or 01/26/2026, which
    fit and predict can read, has to be converted first.

    Parameters
    ----------
    model
        A saved model.
    output
        Where to write it. By default, SQL and PMML go to standard output.
    form
        By default, as the output's name ends: in .sql, .pmml, .xml or .onnx.
    column
        The target, if a mining model has several.
    dialect
        For SQL: tsql, postgres, duckdb, sqlite, spark, snowflake or bigquery.
    table
        For SQL: the table or view to score.
    keep
        For SQL: columns to copy into the result.
    rename
        For SQL: inputs or results that have another name in the database, each as THERE=MODEL.
    nested
        For SQL: where a nested table's rows are, as NAME=TABLE.
    """
    from oddsmith.cli.output import refuse_overwriting
    from oddsmith.files import is_named_like_a_table, replacing

    for_sql = bool(dialect or table or keep or rename or nested)
    by_name = None if output is None else _FORMATS.get(output.suffix.lower())
    chosen = form or by_name or ("sql" if for_sql else None)
    if chosen is None:
        wrong_usage("Give --format, or an output whose name ends in .sql, .pmml or .onnx.")
    if chosen != "sql" and for_sql:
        wrong_usage("--dialect, --table, --keep, --rename and --nested are only for SQL.")
    if chosen == "onnx" and output is None:
        wrong_usage("ONNX is not text. Name a file with --output.")
    if output is not None and is_named_like_a_table(output):
        wrong_usage(f"{output} is a name for a table. End it in .{chosen}.")
    refuse_overwriting(output, [model])

    if chosen == "onnx":
        content = oddsmith.export.onnx(oddsmith.load(model), column=column).SerializeToString()
    elif chosen == "pmml":
        content = oddsmith.export.pmml(oddsmith.load(model), column=column).encode()
    elif dialect is None or table is None:
        wrong_usage("SQL needs --dialect and --table.")
    else:
        query = oddsmith.export.sql(
            oddsmith.load(model),
            table=table,
            dialect=dialect,
            column=column,
            keep=names(keep),
            rename=pairs(names(rename), "--rename", "THERE=MODEL"),
            nested=pairs(nested, "--nested", "NAME=TABLE"),
        )
        content = f"{query}\n".encode()
    if output is None:
        sys.stdout.buffer.write(content)
        return
    with replacing(output) as stream:
        stream.write(content)
