"""The $system rowsets."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Any

import polars as pl

from oddsmith.dmx.content import content_of
from oddsmith.dmx.context import Context
from oddsmith.dmx.conversions import ANY, MOMENT
from oddsmith.dmx.declaring import CONTENTS, DISTRIBUTIONS, FLAGS
from oddsmith.dmx.definitions import (
    HIDDEN_NODE_RATIO,
    LOGISTIC_REGRESSION,
    NEURAL_NETWORK,
    Column,
    Model,
    Structure,
)
from oddsmith.dmx.errors import unknown
from oddsmith.dmx.functions import MINING_FUNCTIONS
from oddsmith.dmx.rowsets import of_records
from oddsmith.dmx.syntax import Name
from oddsmith.encoding.specs import BUCKETS
from oddsmith.mining.model import MiningModel
from oddsmith.mining.parameters import Parameters
from oddsmith.tables.table import Table

Records = Iterator[dict[str, Any]]

_CONTENT = "DMSCHEMA_MINING_MODEL_CONTENT"
_SERVICES = LOGISTIC_REGRESSION, NEURAL_NETWORK
_CLASSIFICATION = 1  # OLE DB's type of service
_OLE_DB_TYPES = {
    "LONG": 20,
    "DOUBLE": 5,
    "DATE": 7,
    "BOOLEAN": 11,
    "TEXT": 130,
    "TABLE": 136,
    ANY: 12,
}
#: Each parameter's meaning and range.
_PARAMETERS = {
    "HOLDOUT_PERCENTAGE": ("The share of the cases that decides when training stops.", "[0,100)"),
    "HOLDOUT_SEED": ("Seeds that draw. With 0, the model's name does.", "(...,...)"),
    "MAXIMUM_INPUT_ATTRIBUTES": (
        "With more inputs, the best are kept. 0 is no limit.",
        "[0,65535]",
    ),
    "MAXIMUM_OUTPUT_ATTRIBUTES": ("With more targets, some are kept. 0 is no limit.", "[0,65535]"),
    "MAXIMUM_STATES": ("States past this many become Missing. 0 is no limit.", "0,[2,65535]"),
    "SAMPLE_SIZE": ("The most cases to fit. 0 is no limit.", "[0,...)"),
    HIDDEN_NODE_RATIO: ("Must be 0, since there is no hidden layer.", "0"),
}
_TYPES = {"#": pl.Int64, "?": pl.Boolean, "@": MOMENT, "%": pl.Float64}


def _schema(text: str) -> dict[str, Any]:
    """Columns are text, unless they end in one of the marks of `_TYPES`."""
    return {name.rstrip("#?@%"): _TYPES.get(name[-1], pl.String) for name in text.split()}


def _dates(own: Model | Structure) -> dict[str, Any]:
    return {
        "DATE_CREATED": own.created,
        "DATE_MODIFIED": own.modified,
        "LAST_PROCESSED": own.processed,
        "IS_POPULATED": own.processed is not None,
        "CREATION_STATEMENT": own.statement,
        "DESCRIPTION": "",
    }


def _models(context: Context) -> Records:
    for structure, model in context.catalog.models:
        hidden_layer = f", {HIDDEN_NODE_RATIO}=0" * (model.service == NEURAL_NETWORK)
        yield _dates(model) | {
            "MODEL_NAME": model.name,
            "MODEL_TYPE": "Classification",
            "SERVICE_TYPE_ID": _CLASSIFICATION,
            "SERVICE_NAME": model.service,
            "PREDICTION_ENTITY": ",".join(c.name for c in model.columns if c.is_predictable),
            "MINING_PARAMETERS": f"{model.parameters}{hidden_layer}",
            "MINING_STRUCTURE": structure.name,
            "MSOLAP_IS_DRILLTHROUGH_ENABLED": model.drillthrough,
            "FILTER": model.filter or "",
            "TRAINING_SET_SIZE": model.n_cases or 0,
        }


def _structures(context: Context) -> Records:
    for own in context.catalog.structures:
        yield _dates(own) | {
            "STRUCTURE_NAME": own.name,
            "HOLDOUT_MAXPERCENT": own.holdout_percent,
            "HOLDOUT_MAXCASES": own.holdout_cases,
            "HOLDOUT_SEED": own.holdout_seed,
            "HOLDOUT_ACTUAL_SIZE": own.n_test_cases,
        }


def _columns_of(owner: Model | Structure) -> Records:
    pairs = [(own, top) for top in owner.columns for own in (top, *top.columns)]
    for position, (column, top) in enumerate(pairs, 1):
        content = column.content
        if content == "DISCRETIZED":
            content += f"({column.method},{column.buckets or BUCKETS})"
        is_predictable = top.is_predictable and (column is top or column.is_key)
        yield {
            "MODEL_NAME": owner.name,
            "STRUCTURE_NAME": owner.name,
            "COLUMN_NAME": column.name,
            "ORDINAL_POSITION": position,
            "IS_NULLABLE": not (column.not_null or column.is_key),
            "DATA_TYPE": _OLE_DB_TYPES[column.type],
            "DISTRIBUTION_FLAG": column.distribution,
            "CONTENT_TYPE": content,
            "MODELING_FLAG": ",".join(["NOT NULL"] * column.not_null + list(column.flags)),
            "IS_RELATED_TO_KEY": False,
            "IS_INPUT": top.usage != "predict_only" and not top.is_key,
            "IS_PREDICTABLE": is_predictable,
            "CONTAINING_COLUMN": "" if column is top else top.name,
            "PREDICTION_SCALAR_FUNCTIONS": _functions_for(column, False),
            "PREDICTION_TABLE_FUNCTIONS": _functions_for(column, True),
            "IS_POPULATED": owner.processed is not None,
            "SOURCE_COLUMN": column.source,
        }


def _functions_for(column: Column, giving_tables: bool) -> str:
    if not column.is_predictable or column.columns:
        return "Predict,PredictAssociation" * (column.is_predictable and giving_tables)
    starts = ("Predict", "Range") if column.content == "DISCRETIZED" else ("Predict",)
    return ",".join(
        own.name
        for own in MINING_FUNCTIONS
        if own.name.startswith(starts)
        and own.returns_table == giving_tables
        and own.signature.strip("[").startswith("column")
    )


def _model_columns(context: Context) -> Records:
    return (record for _, own in context.catalog.models for record in _columns_of(own))


def _structure_columns(context: Context) -> Records:
    return (record for own in context.catalog.structures for record in _columns_of(own))


def _services(_: Context) -> Records:
    for name in _SERVICES:
        yield {
            "SERVICE_NAME": name,
            "SERVICE_TYPE_ID": _CLASSIFICATION,
            "SERVICE_DISPLAY_NAME": name.replace("_", " "),
            "DESCRIPTION": "Logistic regression: a network that has no hidden layer.",
            "PREDICTION_LIMIT": 0,
            "SUPPORTED_DISTRIBUTION_FLAGS": ",".join(DISTRIBUTIONS),
            "SUPPORTED_INPUT_CONTENT_TYPES": ",".join([*CONTENTS, "TABLE"]),
            "SUPPORTED_PREDICTION_CONTENT_TYPES": ",".join([*CONTENTS[1:], "TABLE"]),
            "SUPPORTED_MODELING_FLAGS": ",".join(["NOT NULL", *FLAGS]),
            "ALLOW_INCREMENTAL_INSERT": False,
            "ALLOW_PMML_INITIALIZATION": False,
            "ALLOW_DUPLICATE_KEY": False,
            "MSOLAP_SUPPORTS_DRILLTHROUGH": True,
        }


def _parameters(_: Context) -> Records:
    defaults = {field.name.upper(): field.default for field in fields(Parameters)}
    for service in _SERVICES:
        for name, (description, values) in _PARAMETERS.items():
            if name in defaults or service == NEURAL_NETWORK:
                yield {
                    "SERVICE_NAME": service,
                    "PARAMETER_NAME": name,
                    "PARAMETER_TYPE": "DOUBLE" if name == "HOLDOUT_PERCENTAGE" else "LONG",
                    "IS_REQUIRED": name not in defaults,
                    "PARAMETER_FLAGS": 1,
                    "DESCRIPTION": description,
                    "DEFAULT_VALUE": str(defaults[name]) if name in defaults else None,
                    "VALUE_ENUMERATION": values,
                }


def _functions(_: Context) -> Records:
    for service in _SERVICES:
        for own in MINING_FUNCTIONS:
            yield {
                "SERVICE_NAME": service,
                "FUNCTION_NAME": own.name,
                "FUNCTION_SIGNATURE": f"{own.name}({own.signature})",
                "RETURNS_TABLE": own.returns_table,
                "DESCRIPTION": own.description,
            }


def _tables(_: Context) -> Records:
    for name in (*_ROWSETS, _CONTENT):
        yield {"TABLE_SCHEMA": "$SYSTEM", "TABLE_NAME": name, "TABLE_TYPE": "SCHEMA"}


_COLUMN = (
    "COLUMN_NAME ORDINAL_POSITION# IS_NULLABLE? DATA_TYPE# DISTRIBUTION_FLAG CONTENT_TYPE "
    "MODELING_FLAG IS_RELATED_TO_KEY? RELATED_ATTRIBUTE"
)
_ROWSETS: dict[str, tuple[Callable[[Context], Records], str]] = {
    "DMSCHEMA_MINING_MODELS": (
        _models,
        "MODEL_CATALOG MODEL_SCHEMA MODEL_NAME MODEL_TYPE MODEL_GUID DESCRIPTION MODEL_PROPID# "
        "DATE_CREATED@ DATE_MODIFIED@ SERVICE_TYPE_ID# SERVICE_NAME CREATION_STATEMENT "
        "PREDICTION_ENTITY IS_POPULATED? MINING_PARAMETERS MINING_STRUCTURE LAST_PROCESSED@ "
        "MSOLAP_IS_DRILLTHROUGH_ENABLED? FILTER TRAINING_SET_SIZE#",
    ),
    "DMSCHEMA_MINING_STRUCTURES": (
        _structures,
        "STRUCTURE_CATALOG STRUCTURE_SCHEMA STRUCTURE_NAME STRUCTURE_GUID DESCRIPTION "
        "STRUCTURE_PROPID# DATE_CREATED@ DATE_MODIFIED@ CREATION_STATEMENT IS_POPULATED? "
        "LAST_PROCESSED@ HOLDOUT_MAXPERCENT# HOLDOUT_MAXCASES# HOLDOUT_SEED# HOLDOUT_ACTUAL_SIZE#",
    ),
    "DMSCHEMA_MINING_COLUMNS": (
        _model_columns,
        f"MODEL_CATALOG MODEL_SCHEMA MODEL_NAME {_COLUMN} IS_INPUT? IS_PREDICTABLE? "
        "CONTAINING_COLUMN PREDICTION_SCALAR_FUNCTIONS PREDICTION_TABLE_FUNCTIONS IS_POPULATED? "
        "PREDICTION_SCORE% SOURCE_COLUMN",
    ),
    "DMSCHEMA_MINING_STRUCTURE_COLUMNS": (
        _structure_columns,
        f"STRUCTURE_CATALOG STRUCTURE_SCHEMA STRUCTURE_NAME {_COLUMN} CONTAINING_COLUMN "
        "IS_POPULATED?",
    ),
    "DMSCHEMA_MINING_SERVICES": (
        _services,
        "SERVICE_NAME SERVICE_TYPE_ID# SERVICE_DISPLAY_NAME SERVICE_GUID DESCRIPTION "
        "PREDICTION_LIMIT# SUPPORTED_DISTRIBUTION_FLAGS SUPPORTED_INPUT_CONTENT_TYPES "
        "SUPPORTED_PREDICTION_CONTENT_TYPES SUPPORTED_MODELING_FLAGS ALLOW_INCREMENTAL_INSERT? "
        "ALLOW_PMML_INITIALIZATION? ALLOW_DUPLICATE_KEY? MSOLAP_SUPPORTS_DRILLTHROUGH?",
    ),
    "DMSCHEMA_MINING_SERVICE_PARAMETERS": (
        _parameters,
        "SERVICE_NAME PARAMETER_NAME PARAMETER_TYPE IS_REQUIRED? PARAMETER_FLAGS# DESCRIPTION "
        "DEFAULT_VALUE VALUE_ENUMERATION HELP_FILE HELP_CONTEXT#",
    ),
    "DMSCHEMA_MINING_FUNCTIONS": (
        _functions,
        "SERVICE_NAME FUNCTION_NAME FUNCTION_SIGNATURE RETURNS_TABLE? DESCRIPTION HELP_FILE "
        "HELP_CONTEXT#",
    ),
    "DBSCHEMA_TABLES": (_tables, "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME TABLE_TYPE"),
    "DBSCHEMA_CATALOGS": (lambda _: iter([{"DESCRIPTION": ""}]), "CATALOG_NAME DESCRIPTION"),
    "MDSCHEMA_INPUT_DATASOURCES": (
        lambda context: ({"DATASOURCE_NAME": name} for name in context.sources.names),
        "CATALOG_NAME SCHEMA_NAME DATASOURCE_NAME",
    ),
}


def rowset_named(context: Context, name: Name) -> Table:
    catalog, wanted = context.catalog, name.last.upper()
    if wanted == _CONTENT:
        trained = (own for _, own in catalog.models if own.trained)
        mined = [own for own in trained if isinstance(catalog.trained(own).model, MiningModel)]
        return content_of(catalog, mined)
    if wanted not in _ROWSETS:
        raise unknown("$system rowset", name.last, [*_ROWSETS, _CONTENT], name.at)
    records, columns = _ROWSETS[wanted]
    schema = _schema(columns)
    own = {column: catalog.name for column in schema if "CATALOG" in column}
    return of_records((own | record for record in records(context)), schema)
