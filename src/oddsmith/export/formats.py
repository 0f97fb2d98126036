"""The three exports. A writer, and its library, is imported only when it is asked for."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from oddsmith.export.refusals import ExportError
from oddsmith.mining.model import MiningModel
from oddsmith.model.model import Model
from oddsmith.steps import steps_of
from oddsmith.tables.table import names_in

if TYPE_CHECKING:
    from onnx import ModelProto


def sql(
    model: Model | MiningModel,
    *,
    table: str | Sequence[str],
    dialect: str,
    column: str | None = None,
    keep: str | Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    nested: Mapping[str, str | Sequence[str]] | None = None,
) -> str:
    """A SELECT from `table` of the `keep` columns, `prediction`, and `p_<class>` for each class.

    `table` is a name such as "sales.customers", or a list of its parts. `dialect` is "tsql",
    "postgres", "duckdb", "sqlite", "spark", "snowflake" or "bigquery". `column` chooses a mining
    model's target. `rename` maps names in the database to the model's inputs and results, and
    `nested` maps a nested table's name to its child table.
    """
    from oddsmith.export.sql_dialects import dialect_called
    from oddsmith.export.sql_query import heading_of, query_of
    from oddsmith.export.sql_syntax import Syntax

    syntax = Syntax(dialect_called(dialect), rename or {})
    kept = names_in(keep)
    steps = steps_of(model, column)
    query = syntax.written(query_of(steps, syntax, table, kept, nested or {}))
    return heading_of(steps, syntax) + query


def pmml(model: Model | MiningModel, *, column: str | None = None) -> str:
    """A PMML 4.4 document, to be saved as UTF-8. It has the output `p_<class>` for each class."""
    from oddsmith.export.pmml_document import document_of

    return document_of(steps_of(model, column))


def onnx(model: Model | MiningModel, *, column: str | None = None) -> ModelProto:
    """A graph with a vector of float64 or of strings for each column that the model reads. It
    gives `probabilities`, as (rows, classes), or for a continuous target `prediction`."""
    if find_spec("onnx") is None:
        raise ExportError("Writing ONNX needs the package onnx: pip install 'oddsmith[onnx]'.")
    from oddsmith.export.onnx_model import model_of

    return model_of(steps_of(model, column))
