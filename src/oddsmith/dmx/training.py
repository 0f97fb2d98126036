"""INSERT INTO and DELETE FROM."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from oddsmith import errors, progress
from oddsmith.dmx import cases, syntax
from oddsmith.dmx.context import Context
from oddsmith.dmx.definitions import Binding, Column, Model, Structure, as_picked, key_of, now
from oddsmith.dmx.errors import DataError, Error, ProgrammingError
from oddsmith.dmx.parsing import parse
from oddsmith.dmx.rowsets import Value, rowset
from oddsmith.dmx.states import learned_states
from oddsmith.dmx.trained import Trained
from oddsmith.fitting.declarations import Declared
from oddsmith.mining.model import MiningModel
from oddsmith.mining.pipeline import train
from oddsmith.mining.structure import structure_of
from oddsmith.notes import Note, counted, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.table import Table

_REPEATABLE = syntax.OpenQuery, syntax.Shape, syntax.Child, syntax.Name, syntax.Literal


def _subject(
    context: Context, kind: str | None, name: syntax.Name, endings: tuple[str, ...]
) -> tuple[Structure, Model | None, str]:
    ending = name.last.upper() if name.parts[1:] else ""
    if name.parts[2:] or (ending and ending not in endings):
        raise ProgrammingError(
            f"After the name, only .{' or .'.join(endings)} can follow here. Put a name that has a "
            "dot in [...].",
            name.at,
        )
    structure, model = context.catalog.find(kind, syntax.Name(name.parts[:1], at=name.at))
    refuse_python(structure)
    return structure, model, ending


def refuse_python(structure: Structure) -> None:
    if structure.is_from_python:
        raise ProgrammingError(
            "This model was trained in Python, so DMX cannot clear it, copy it or train it again. "
            "DROP it, and add a new one."
        )


def insert(context: Context, statement: syntax.Insert) -> None:
    structure, model, ending = _subject(context, statement.kind, statement.name, ("COLUMN_VALUES",))
    models = structure.models if model is None else [model]
    if statement.source is None:
        if ending:
            raise ProgrammingError("COLUMN_VALUES needs a list of columns and a source.")
        context.catalog.put(retrained(context, structure, models))
        return
    if structure.processed if model is None else model.trained:
        kind, name = ("STRUCTURE", structure.name) if model is None else ("MODEL", model.name)
        raise ProgrammingError(
            f"{quoted(name)} is already trained, and training is never incremental. Run DELETE "
            f"FROM MINING {kind} first.",
            statement.name.at,
        )
    if model is not None and structure.models[1:] and not ending:
        raise ProgrammingError(
            f"The structure {quoted(structure.name)} has other models. Train it instead, with "
            "INSERT INTO MINING STRUCTURE.",
            statement.name.at,
        )
    binding = Binding(statement.text, _columns_of(structure, model))
    values, rows = _read(context, statement, binding)
    if ending:
        context.catalog.put(
            _with_states(context, structure, model, rowset(values.items(), rows.n_rows))
        )
        return
    can_repeat = all(isinstance(own, _REPEATABLE) for own in syntax.nodes_in(statement.source))
    structure = replace(structure, binding=binding if can_repeat else None)
    structure = _with_cases(context, structure, cases.loaded(structure, values, rows))
    context.catalog.put(retrained(context, structure, models))


def _columns_of(structure: Structure, model: Model | None) -> tuple[Column, ...]:
    return model.columns if model else tuple(map(as_picked, structure.columns))


def _read(context: Context, insert: Any, binding: Binding) -> tuple[dict[str, Value], Table]:
    rows = context.rows(insert.source)
    return cases.bound(insert.targets, rows, binding.columns, insert.name.at), rows


def _with_cases(context: Context, structure: Structure, loaded: Table) -> Structure:
    part, count = context.catalog.keep("cases", loaded), int(cases.is_test(loaded).sum())
    return replace(structure, cases=part, n_test_cases=count, processed=now())


def _with_states(
    context: Context, structure: Structure, model: Model | None, rows: Table
) -> Structure:
    owner = model or structure
    columns = _columns_of(structure, model)
    known = context.catalog.part(owner.states) if owner.states else {}
    part = context.catalog.keep("states", known | learned_states(columns, rows))
    return (
        structure.with_model(replace(model, states=part))
        if model
        else replace(structure, states=part)
    )


def retrained(context: Context, structure: Structure, models: Sequence[Model]) -> Structure:
    """From the cached cases, or else from the source of the last INSERT."""
    if structure.cases is not None:
        loaded = context.catalog.cases(structure)
    elif structure.binding is not None:
        loaded = _reloaded(context, structure, structure.binding)
        # A model that keeps its training must not be tested on a holdout of other cases.
        if not any(own.trained and own not in models for own in structure.models):
            structure = _with_cases(context, structure, loaded)
    else:
        raise ProgrammingError(
            f"The structure {quoted(structure.name)} has no cached cases, and no source that can "
            "be read again. Give INSERT INTO a list of columns and a source."
        )
    training = cases.side(loaded, tested=False)
    for model in models:
        try:
            with progress.shown(f"Training {quoted(model.name)}"), single_threaded_blas:
                mining, states = _mined(structure, model, training)
        except errors.OddsmithError as error:
            raise DataError(f"The model {quoted(model.name)} cannot be trained. {error}") from error
        trained = context.catalog.keep("trained", Trained(mining))
        model = replace(model, trained=trained, processed=now(), n_cases=mining.n_cases)
        structure = structure.with_model(
            replace(model, states=context.catalog.keep("states", states))
        )
    return structure


def _reloaded(context: Context, structure: Structure, binding: Binding) -> Table:
    try:
        return cases.loaded(structure, *_read(context, parse(binding.statement)[0], binding))
    except Error as error:  # Its place is in another text.
        raise type(error)(f"In the source of the last INSERT: {error}") from error


def _mined(structure: Structure, model: Model, training: Table) -> tuple[MiningModel, Any]:
    """With the states of the columns that training left out as constant."""
    passing, notes = cases.passing(structure, model, training, training), list[Note]()
    specs = {column.name: column.spec() for column in model.columns}
    if model.filter is not None:
        if not passing.n_rows:
            raise DataError(f"None of the {counted(training.n_rows, 'case')} passes its filter.")
        specs = cases.specs_of(model.columns, cases.seen_by(model.columns, training))
        message = f"The filter keeps {passing.n_rows:,} of {counted(training.n_rows, 'case')}."
        notes.append(Note("filter", (), message))
    not_null = frozenset(column.name for column in model.columns if column.not_null)
    given = Declared(Dataset.of(cases.seen_by(model.columns, passing)), specs, [], not_null)
    roles = {
        usage: [column.name for column in model.columns if column.usage == usage]
        for usage in ("predict", "predict_only")
    }
    found = structure_of(given, roles, None, None, notes)
    found = found._replace(key=key_of(model.columns).name, filter=model.filter)
    mining = train(found, model.parameters, model.name, notes)
    usages = mining.network.mined.usages
    return mining, learned_states(tuple(c for c in model.columns if c.name not in usages), passing)


def delete(context: Context, statement: syntax.Delete) -> None:
    catalog = context.catalog
    structure, model, ending = _subject(
        context, statement.kind, statement.name, ("CONTENT", "CASES")
    )
    if model is not None and ending == "CASES":
        raise ProgrammingError(
            f"Cases belong to the structure. Use DELETE FROM MINING STRUCTURE on "
            f"{quoted(structure.name)}.",
            statement.name.at,
        )
    if model is not None:
        if model.trained is not None:
            model = replace(model.untrained(), states=catalog.keep("states", catalog.states(model)))
        catalog.put(structure.with_model(model))
        return
    structure = replace(structure, cases=None, n_test_cases=0)
    if ending != "CASES":
        cleared = tuple(replace(own.untrained(), states=None) for own in structure.models)
        structure = replace(structure, processed=None, states=None, models=cleared)
    catalog.put(structure)
