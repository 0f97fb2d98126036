"""The procedures that measure models: on the cached cases, and by cross-validation."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from oddsmith.dmx import cases
from oddsmith.dmx.context import Context
from oddsmith.dmx.conversions import as_number
from oddsmith.dmx.definitions import Column, Model, Structure
from oddsmith.dmx.errors import DataError, NotSupportedError, ProgrammingError, unknown
from oddsmith.dmx.rowsets import of_records, taken
from oddsmith.dmx.states import codes_of, learned_states
from oddsmith.dmx.syntax import Name, Procedure
from oddsmith.encoding.inputs import StateInput
from oddsmith.evaluation.classes import ClassEvaluation
from oddsmith.evaluation.pipeline import evaluate
from oddsmith.evaluation.validation import cross_validate
from oddsmith.notes import quoted
from oddsmith.tables.table import Table, loose

MOST_FOLDS, MOST_SESSION_FOLDS = 256, 10
_TRAINING, _TEST, _FILTERED = 1, 2, 4
_MEASURES = {
    **dict.fromkeys(("ModelName", "AttributeName", "AttributeState"), pl.String),
    **dict.fromkeys(("PartitionIndex", "PartitionSize"), pl.Int64),
    **dict.fromkeys(("Test", "Measure"), pl.String),
    "Value": pl.Float64,
}


class _Judged(NamedTuple):
    """The arguments that the two procedures have in common."""

    structure: Structure
    #: Each model, its predictable column, and the name of the target.
    targets: list[tuple[Model, Column, str]]
    counts: list[int]
    state: Any
    threshold: float | None


def _judged(context: Context, call: Procedure, counts: tuple[str, ...]) -> _Judged:
    nodes, scope, catalog = list(call.arguments), context.scope, context.catalog
    listed: list[Name] = []
    while nodes and (isinstance(nodes[0], Name) or isinstance(scope.constant(nodes[0]), str)):
        listed.append(scope.name(nodes.pop(0)))
    if not listed or not len(counts) < len(nodes) <= len(counts) + 4:
        raise ProgrammingError(
            f"Write {call.name.last}(structure [, models], {', '.join(counts)}, 'target' "
            "[, state [, threshold]]).",
            call.at,
        )
    structure = catalog.structure(listed[0])
    numbers = [scope.count(nodes.pop(0), what) for what in counts]
    target, state = scope.name(nodes[0]), scope.constant(nodes[1]) if nodes[1:] else None
    threshold = scope.converted(nodes[2], as_number)[0] if nodes[2:] else None
    if threshold is not None and not 0 <= threshold <= 1:
        raise ProgrammingError("A threshold is a probability, from 0 to 1.", nodes[2].at)
    models = []
    for name in listed[1:]:
        owner, model = catalog.model(name)
        if owner is not structure:
            raise ProgrammingError(f"{quoted(name)} is a model of another structure.", name.at)
        models.append(model)
    found = [own for model in models or structure.models if (own := _target(model, target.last))]
    if not found or len(found) < len(models):
        lacking = [own for own in models or structure.models if not _target(own, target.last)]
        known = (column.name for own in lacking for column in own.columns if column.is_predictable)
        owner_name = quoted((lacking[0] if models else structure).name)
        raise unknown(f"predictable column of {owner_name} named", target.last, known, target.at)
    return _Judged(structure, found, numbers, state, threshold)


def _target(model: Model, wanted: str) -> tuple[Model, Column, str] | None:
    """By its name in the model, or else in the structure; or a key, as in Products(Helmet)."""
    table, bracket, key = wanted.partition("(")
    for field in ("name", "source"):
        for column in (own for own in model.columns if own.is_predictable):
            if loose(getattr(column, field)) == loose(wanted):
                return model, column, column.name
            if column.columns and bracket and loose(getattr(column, field)) == loose(table):
                return model, column, f"{column.name}({key}"
    return None


def _measures(judged: _Judged, model: Model, name: str, index: int, result: Any) -> Iterator[Any]:
    values: dict[tuple[str, str], float] = {}
    if not isinstance(result, ClassEvaluation):
        errors = {"Root Mean Square Error": result.rmse, "Mean Absolute Error": result.mae}
        values = {
            ("Estimation", n): v for n, v in (errors | {"Log Score": result.log_score}).items()
        }
    else:
        if judged.state is None:
            counts = dict(zip(("Pass", "Fail"), result.pass_fail(judged.threshold), strict=True))
        else:
            found = result.counts(judged.threshold)
            kinds = "True Positive", "False Positive", "True Negative", "False Negative"
            counts = {own: getattr(found, own.lower().replace(" ", "_")) for own in kinds}
        scores = {
            "Log Score": result.log_score,
            "Lift": result.log_lift,
            "Root Mean Square Error": result.rmse,
        }
        values = {("Classification", own): value for own, value in counts.items()}
        values |= {("Likelihood", own): value for own, value in scores.items()}
    state = None if judged.state is None else str(judged.state)
    for (test, measure), value in values.items():
        row = model.name, name, state, index, int(result.n_cases), test, measure, value
        yield dict(zip(_MEASURES, row, strict=True))


def _positive(judged: _Judged, column: Column, whole: Table) -> Any:
    """The state as the model spells it. Any value selects its bucket."""
    if judged.state is None or column.columns or "MODEL_EXISTENCE_ONLY" in column.flags:
        return judged.state
    if column.content == "CONTINUOUS":
        raise ProgrammingError(f"{quoted(column.name)} is continuous, so its state must be NULL.")
    known = learned_states((column,), cases.side(whole, tested=False)).get(column.name)
    if not isinstance(known, StateInput):
        return judged.state
    states = [own for own in known.states if own is not None]
    code = codes_of(known, len(states), pl.Series([judged.state]))[0]
    return states[code] if 0 <= code < len(states) else judged.state


def accuracy_results(context: Context, call: Procedure) -> Table:
    judged = _judged(context, call, ("data_set",))
    structure, (mask,), records = judged.structure, judged.counts, list[Any]()
    if mask > 7 or not mask & (_TRAINING | _TEST):
        raise ProgrammingError(
            "data_set is 1 for training cases, 2 for test cases or 3 for both. Add 4 to apply each "
            "model's filter."
        )
    whole = context.catalog.cases(structure, call.at)
    rows = whole if mask & _TRAINING and mask & _TEST else cases.side(whole, bool(mask & _TEST))
    if not rows.n_rows:
        raise DataError(f"{quoted(structure.name)} has no test cases. Create it WITH HOLDOUT.")
    for model, column, name in judged.targets:
        own = cases.passing(structure, model, whole, rows) if mask & _FILTERED else rows
        mining, seen = (
            context.catalog.trained(model, call.at).mining,
            cases.seen_by(model.columns, own),
        )
        result = evaluate(mining, seen, column=name, positive=_positive(judged, column, whole))
        records += _measures(judged, model, name, 0, result)
    return of_records(records, _MEASURES)


def cross_validation_results(context: Context, call: Procedure) -> Table:
    judged = _judged(context, call, ("folds", "max_cases"))
    structure, (folds, most), records = judged.structure, judged.counts, list[Any]()
    whole = context.catalog.cases(structure, call.at)
    training = rows = cases.side(whole, tested=False)
    if 0 < most < rows.n_rows:
        rows = taken(rows, cases.drawn(structure, rows.n_rows, most, " folds"))
    limit = min(rows.n_rows, MOST_SESSION_FOLDS if structure.is_session else MOST_FOLDS)
    if not 2 <= folds <= limit:
        raise ProgrammingError(f"Here, folds is from 2 to {limit}, not {folds}.")
    for model, column, name in judged.targets:
        if column.columns:
            raise NotSupportedError("A nested table cannot be cross-validated.")
        used = tuple(
            own
            for own in model.columns
            if own is column or not (own.is_key or own.usage == "predict_only")
        )
        result = cross_validate(
            cases.seen_by(used, cases.passing(structure, model, whole, rows)),
            name,
            folds,
            positive=_positive(judged, column, whole),
            parameters=model.parameters,
            columns=cases.specs_of(used, cases.seen_by(used, training)),
        )
        for index, fold in enumerate(result.folds, 1):
            records += _measures(judged, model, name, index, fold)
    return of_records(records, _MEASURES)
