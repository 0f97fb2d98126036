"""The statements that make, rename and drop structures and models."""

from dataclasses import fields
from typing import Any

from msgspec.structs import replace

from oddsmith import errors
from oddsmith.dmx import syntax, training
from oddsmith.dmx.cases import check_filters
from oddsmith.dmx.conditions import filter_text
from oddsmith.dmx.context import Context
from oddsmith.dmx.conversions import as_number
from oddsmith.dmx.declaring import all_of, check_roles, model_columns, structure_columns
from oddsmith.dmx.definitions import (
    HIDDEN_NODE_RATIO,
    LOGISTIC_REGRESSION,
    NEURAL_NETWORK,
    Column,
    Model,
    Structure,
    now,
)
from oddsmith.dmx.errors import NotSupportedError, ProgrammingError, unknown
from oddsmith.errors import warn
from oddsmith.mining.parameters import Parameters
from oddsmith.notes import quoted
from oddsmith.tables.table import loose


def create_structure(context: Context, statement: syntax.CreateStructure) -> None:
    columns = structure_columns(statement.columns, for_model=False)
    holdout = statement.holdout or syntax.Holdout(None, None, 0)
    if holdout.percent is not None and not 1 <= holdout.percent <= 100:
        raise ProgrammingError("A holdout is from 1 to 100 PERCENT.", holdout.at)
    if (holdout.percent or 0) > 50:
        warn(
            f"The holdout of {holdout.percent} percent leaves under half of the cases to train on."
        )
    limits = holdout.percent or 0, holdout.cases or 0, holdout.seed
    structure = Structure(
        statement.name.last, columns, statement.text, now(), now(), *limits, statement.is_session
    )
    context.catalog.add(structure, statement.name.at)


def create_model(context: Context, statement: syntax.CreateModel) -> None:
    columns = structure_columns(statement.columns, for_model=True)
    structure = Structure(f"{statement.name.last}_Structure", columns, statement.text, now(), now())
    structure = replace(structure, is_session=statement.is_session, is_implicit=True)
    picked = model_columns(statement.columns, columns, context.scope)
    model = _model(context, statement, structure, picked)
    context.catalog.add(structure.with_model(model), statement.name.at)


def add_model(context: Context, statement: syntax.AddModel) -> None:
    structure = context.catalog.structure(statement.structure)
    picks = statement.picks or all_of(structure.columns)
    model = _model(
        context, statement, structure, model_columns(picks, structure.columns, context.scope)
    )
    context.catalog.put(structure.with_model(model))


def copy_model(context: Context, statement: syntax.CopyModel) -> None:
    structure, original = context.catalog.model(statement.original)
    model = _model(context, statement, structure, original.columns)
    structure = structure.with_model(model)
    if original.trained is not None:
        structure = training.retrained(context, structure, [model])
    context.catalog.put(structure)


def _model(
    context: Context,
    statement: syntax.CreateModel | syntax.AddModel | syntax.CopyModel,
    structure: Structure,
    columns: tuple[Column, ...],
) -> Model:
    name, algorithm = statement.name, statement.algorithm
    service, parameters = _algorithm(context, algorithm)
    training.refuse_python(structure)
    context.catalog.refuse_taken("MODEL", name.last, name.at)
    check_roles(columns, name.at)
    model = Model(name.last, columns, service, parameters, statement.text, now(), now())
    condition = filter_text(algorithm.filter, context.scope)
    model = replace(model, drillthrough=algorithm.drillthrough, filter=condition)
    try:
        check_filters(structure, model)
    except errors.DataError as error:
        raise ProgrammingError(str(error), _place_of(error, statement) or name.at) from None
    return model


def _place_of(error: errors.DataError, statement: syntax.Statement) -> int | None:
    """Of the name that a filter lacks, or else of the last filter."""
    owners = (
        n for n in syntax.nodes_in(statement) if isinstance(n, syntax.Column | syntax.Algorithm)
    )
    filters = [own.filter for own in owners if own.filter is not None]
    absent = error.columns if isinstance(error, errors.AbsentColumnError) else ()
    named = (
        n for n in syntax.nodes_in(*filters) if isinstance(n, syntax.Name) and n.last in absent
    )
    return next((own.at for own in (*named, *reversed(filters))), None)


def _algorithm(context: Context, algorithm: syntax.Algorithm) -> tuple[str, Parameters]:
    services = {loose(own): own for own in (LOGISTIC_REGRESSION, NEURAL_NETWORK)}
    if (service := services.get(loose(algorithm.name.last))) is None:
        raise NotSupportedError(
            f"The algorithm {quoted(algorithm.name)} is not supported. Use {LOGISTIC_REGRESSION}.",
            algorithm.at,
        )
    known = [field.name.upper() for field in fields(Parameters)]
    known += [HIDDEN_NODE_RATIO] * (service == NEURAL_NETWORK)
    given: dict[str, Any] = {}
    for name, value in algorithm.settings:
        if (own := name.last.upper()) not in known:
            raise unknown(f"parameter of {service} named", name.last, known, name.at)
        if own.lower() in given:
            raise ProgrammingError(f"{own} is given twice.", name.at)
        given[own.lower()] = context.scope.converted(value, as_number)[0]
        try:
            _ = own == HIDDEN_NODE_RATIO or Parameters(**{own.lower(): given[own.lower()]})
        except errors.DataError as error:
            raise ProgrammingError(str(error), value.at) from None
    if service == NEURAL_NETWORK and given.pop(HIDDEN_NODE_RATIO.lower(), None) != 0:
        raise NotSupportedError(
            f"A hidden layer is not supported. {NEURAL_NETWORK} needs ({HIDDEN_NODE_RATIO} = 0), "
            "which makes it logistic regression.",
            algorithm.at,
        )
    return service, Parameters(**given)


def drop(context: Context, statement: syntax.Drop) -> None:
    structure, model = context.catalog.find(statement.kind, statement.name)
    if model is None or structure.is_from_python:
        context.catalog.remove(structure)
    else:
        others = tuple(own for own in structure.models if own is not model)
        context.catalog.put(replace(structure, models=others))


def rename(context: Context, statement: syntax.Rename) -> None:
    catalog, new = context.catalog, statement.new
    structure, model = catalog.find(statement.kind, statement.name)
    if loose(new.last) != loose(statement.name.last):
        catalog.refuse_taken(statement.kind, new.last, new.at)
    if model is None:
        catalog.remove(structure)
        catalog.put(replace(structure, name=new.last, modified=now(), is_implicit=False))
    else:
        renamed = replace(model, name=new.last, modified=now())
        models = tuple(renamed if own is model else own for own in structure.models)
        catalog.put(replace(structure, models=models))
