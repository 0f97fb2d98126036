"""CALL: finding a procedure by its name, and those that the viewers ask of a model."""

from collections.abc import Callable
from typing import Any

import polars as pl

from oddsmith.dmx.accuracy import accuracy_results, cross_validation_results
from oddsmith.dmx.context import Context
from oddsmith.dmx.errors import NotSupportedError, ProgrammingError, unknown
from oddsmith.dmx.rowsets import of_frame, of_records
from oddsmith.dmx.syntax import Procedure
from oddsmith.encoding.inputs import NestedInput
from oddsmith.mining.attributes import attributes_of
from oddsmith.tables.table import Table, loose

_ATTRIBUTES = {
    "ATTRIBUTE_ID": pl.Int64,
    "ATTRIBUTE_NAME": pl.String,
    "SHORT_NAME": pl.String,
    "IS_INPUT": pl.Boolean,
    "IS_PREDICTABLE": pl.Boolean,
    "FEATURE_SELECTION": pl.Int64,
}


def _attributes(context: Context, call: Procedure) -> Table:
    if len(call.arguments) != 1:
        raise ProgrammingError("Write GetModelAttributes('model').", call.at)
    model = context.catalog.model(context.scope.name(call.arguments[0]))[1]
    mining = context.catalog.trained(model, call.at).mining
    mined, inputs, targets = mining.network.mined, set(mining.inputs), set(mining.targets)
    predictable = {own.name: own for own in mining.network.targets}
    offered = [column for column in mined.columns if mined.usages[column.name] != "predict_only"]
    given = {own.name: own for own in attributes_of(offered)}
    in_order = {own.name: own for own in attributes_of(mined.columns)} | predictable
    records: list[Any] = []
    for name, own in in_order.items():
        is_nested = isinstance(own.column, NestedInput)
        short = (
            name[len(own.column.name) + 1 :].removesuffix(")").replace(").", ".")
            if is_nested
            else name
        )
        selection = (4 * (name in inputs) + 8 * (name in targets)) or 1
        if name in given or name in predictable:
            row = len(records), name, short, name in given, name in predictable, selection
            records.append(dict(zip(_ATTRIBUTES, row, strict=True)))
    return of_records(records, _ATTRIBUTES)


def _scores(context: Context, call: Procedure) -> Table:
    if len(call.arguments) not in (3, 4):
        raise ProgrammingError(
            "Write GetAttributeScores(model, 'target', value 1, value 2).", call.at
        )
    model, target = (context.scope.name(node) for node in call.arguments[:2])
    mining = context.catalog.trained(context.catalog.model(model)[1], call.at).mining
    found = mining.discrimination(target.last, *map(context.scope.constant, call.arguments[2:]))
    leaning = pl.col("lift_1") / pl.col("lift_2")
    columns = {
        "Attribute": pl.col("attribute"),
        "Value": pl.col("value"),
        "Favors value 1": pl.when(leaning > 1).then("score"),
        "Favors value 2": pl.when(leaning < 1).then("score"),
        "Probability of value 1": pl.col("probability_1"),
        "Probability of value 2": pl.col("probability_2"),
        "Lift for value 1": pl.col("lift_1"),
        "Lift for value 2": pl.col("lift_2"),
    }
    return of_frame(found.select(**columns))


_MINING = "System.Microsoft.AnalysisServices.System.DataMining"
_PROCEDURES: dict[str, Callable[[Context, Procedure], Table]] = {
    "System.SystemGetAccuracyResults": accuracy_results,
    "System.SystemGetCrossValidationResults": cross_validation_results,
    "System.GetModelAttributes": _attributes,
    f"{_MINING}.GetModelAttributes": _attributes,
    f"{_MINING}.NeuralNet.GetAttributeScores": _scores,
}


def call(context: Context, procedure: Procedure) -> Table:
    wanted, at = loose(f".{procedure.name}"), procedure.name.at
    for name, run in _PROCEDURES.items():
        if loose(f".{name}").endswith(wanted):
            return run(context, procedure)
    if "cluster" in wanted:
        raise NotSupportedError(f"{procedure.name.last} belongs to other algorithms.", at)
    known = (name.rpartition(".")[2] for name in _PROCEDURES)
    raise unknown("procedure", str(procedure.name), known, at)
