"""Predict, and the other functions that ask a model about its cases."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from oddsmith.dmx.definitions import Column, named
from oddsmith.dmx.errors import ProgrammingError, unknown
from oddsmith.dmx.expressions import Function, Scope
from oddsmith.dmx.predicting import RANKS, KeyOptions, ModelLayer
from oddsmith.dmx.rowsets import Value
from oddsmith.dmx.states import RANGES, codes_of, ranges_of
from oddsmith.dmx.syntax import Call, Expression, Name
from oddsmith.encoding.inputs import StateInput
from oddsmith.mining.results import Smoothing
from oddsmith.notes import names, quoted
from oddsmith.tables.table import loose

_NULL_OPTIONS = {"EXCLUDE_NULL": False, "INCLUDE_NULL": True}
_KEY_OPTIONS: dict[str, dict[str, Any]] = {
    "EXCLUSIVE": {"among": "lacking"},
    "INCLUSIVE": {"among": "all"},
    "INPUT_ONLY": {"among": "held"},
    "INCLUDE_STATISTICS": {"has_statistics": True},
    "INCLUDE_NODE_ID": {"has_node": True},
    **{own: {"rank": own} for own in RANKS},
    **{own: {} for own in _NULL_OPTIONS},
}


def _word(node: Expression) -> str:
    return str(node).upper() if isinstance(node, Name) else ""


def _subject(scope: Scope, call: Call) -> tuple[ModelLayer, Column, bool]:
    """The predictable column, and whether an inner Predict lets Missing compete."""
    layer = next((own for own in scope.layers if isinstance(own, ModelLayer)), None)
    if layer is None:
        raise ProgrammingError(f"{call.function} needs a model, or a PREDICTION JOIN, after FROM.")
    node, with_missing = call.arguments[0] if call.arguments else call, False
    is_predict = loose(call.function) == "predict"
    match node:
        case Call(arguments=(first, *_)) if loose(node.function) == "predict" and not is_predict:
            with_missing, node = _with_missing(node), first
    if not isinstance(node, Name):
        raise ProgrammingError(f"{call.function} takes a predictable column first.", node.at)
    column = named(layer.predictor.model.columns, node.last)
    if column is None or (node.parts[1:] and not layer.spelling(node)):
        scope.layer_of(node)  # It may be unknown, and not just another table's.
        column = None
    if column is None or not column.is_predictable:
        raise ProgrammingError(
            f"{quoted(node)} is not predictable. The model predicts {names(layer.names())}.",
            node.at,
        )
    return layer, column, with_missing


def _scalar_subject(scope: Scope, call: Call) -> tuple[ModelLayer, Column, bool]:
    if (found := _subject(scope, call))[1].columns:
        raise ProgrammingError(
            f"{call.function} takes a plain column. For a nested table, use Predict(table, "
            "INCLUDE_STATISTICS)."
        )
    return found


def _with_missing(call: Call) -> bool:
    words = [_word(own) for own in call.arguments[1:]]
    if words[1:] or (words and words[0] not in _NULL_OPTIONS):
        raise ProgrammingError(
            "For a plain column, Predict takes EXCLUDE_NULL or INCLUDE_NULL.", call.arguments[-1].at
        )
    return "INCLUDE_NULL" in words


def _predict(scope: Scope, call: Call) -> Value:
    layer, column, _ = _subject(scope, call)
    if not column.columns:
        if loose(call.function) != "predict":
            raise ProgrammingError(f"{call.function} takes a nested table. Use Predict.")
        return layer.predicted(column, _with_missing(call))
    given: dict[str, Any] = {}
    for node in call.arguments[1:]:
        own = _KEY_OPTIONS.get(_word(node))
        if own is None and isinstance(node, Name):
            raise unknown("option", str(node), _KEY_OPTIONS, node.at)
        for name, value in (
            {"top": scope.count(node, "The limit")} if own is None else own
        ).items():
            if given.setdefault(name, value) != value:
                raise ProgrammingError("This option contradicts an earlier one.", node.at)
    return layer.keys(column, KeyOptions(**given))


def _histogram(scope: Scope, call: Call) -> Value:
    layer, column, _ = _scalar_subject(scope, call)
    return layer.histogram(column)


def _of_the_row(statistic: str, scope: Scope, call: Call) -> Value | None:
    """In a subselect over a predicted table, the statistic of each of its rows."""
    node = call.arguments[0] if call.arguments else None
    for layer in scope.layers if not call.arguments[1:] else ():
        own = layer.spelling(Name((statistic,)))
        is_about = node is None or (
            isinstance(node, Name) and (layer.spelling(node) or layer.is_called(node.last))
        )
        if own is not None and is_about:
            return layer.value(own)
    return None


def _statistic(statistic: str, scope: Scope, call: Call) -> Value:
    if (found := _of_the_row(statistic, scope, call)) is not None:
        return found
    layer, column, with_missing = _scalar_subject(scope, call)
    predictor, is_unknown = layer.predictor, np.zeros(1, bool)
    outputs, state = predictor.outputs(column), call.arguments[1] if call.arguments[1:] else None
    if isinstance(state, Name) and not state.parts[1:] and _word(state) not in _NULL_OPTIONS:
        scope.layer_of(state, _NULL_OPTIONS)
    if state is None or _word(state) in _NULL_OPTIONS:
        with_missing = with_missing if state is None else _NULL_OPTIONS[_word(state)]
        codes, chances = map(layer.own, predictor.best(column, with_missing))
    else:
        codes = codes_of(outputs.column, outputs.n_states, scope.scalar(state))
        known, is_unknown = outputs.chances(), codes < 0
        places = np.minimum(codes, len(known) - 1)
        if len(codes) == 1:
            chances = layer.own(known[places[0]])
        else:
            chances = known[places, layer.own(np.arange(known.shape[1]))]
        chances = chances * (codes < len(known))  # Training may have had no Missing.
    smoothing = Smoothing.of(predictor.network, outputs)
    if statistic == "$ADJUSTEDPROBABILITY":
        values = smoothing.adjusted(chances, outputs.shares()[codes])
    elif statistic in RANKS:
        values = (smoothing.support if statistic == "$SUPPORT" else smoothing.probability)(chances)
    else:
        variances = outputs.variances(codes)
        values = variances if statistic == "$VARIANCE" else np.sqrt(variances)
    if is_unknown.any():
        return pl.Series(np.where(is_unknown, np.nan, values), nan_to_null=True)
    return pl.Series(values)


def _range(place: int, scope: Scope, call: Call) -> Value:
    node = call.arguments[0]
    # Under DISTINCT and in a histogram, each row has a bucket of its own.
    if (
        isinstance(node, Name)
        and (found := scope.layer_of(node)[0].hidden(RANGES[place])) is not None
    ):
        return found
    if any(isinstance(own, ModelLayer) for own in scope.layers):
        layer, column, with_missing = _scalar_subject(scope, call)
        states = layer.predictor.outputs(column).column
        if isinstance(states, StateInput) and states.buckets is not None:
            codes = layer.own(layer.predictor.best(column, with_missing)[0])
            return ranges_of(column, states)[place].gather(codes)
    raise ProgrammingError(
        f"{RANGES[place]} takes a DISCRETIZED column that is predicted; or, in SELECT DISTINCT, "
        "one that is DISCRETIZED or CONTINUOUS."
    )


def _of(statistic: str) -> Callable[[Scope, Call], Value]:
    return partial(_statistic, statistic)


_STATE = "[column, state]"
FUNCTIONS = [
    Function(
        "Predict",
        "column [, options ...]",
        "The likeliest state, midpoint or keys; or the estimate.",
        _predict,
    ),
    Function(
        "PredictAssociation",
        "table [, options ...]",
        "A nested table's likeliest keys.",
        _predict,
        True,
    ),
    Function("PredictHistogram", "column", "Every state, with its statistics.", _histogram, True),
    Function("PredictProbability", _STATE, "A state's probability.", _of("$PROBABILITY")),
    Function("PredictSupport", _STATE, "That, times the cases that were fitted.", _of("$SUPPORT")),
    Function(
        "PredictAdjustedProbability",
        _STATE,
        "A probability that favours rare states.",
        _of("$ADJUSTEDPROBABILITY"),
    ),
    Function("PredictVariance", _STATE, "The variance around an estimate.", _of("$VARIANCE")),
    Function("PredictStdev", _STATE, "The standard deviation around an estimate.", _of("$STDEV")),
    *(
        Function(name, "column", f"The {what} of a bucket.", partial(_range, place))
        for place, (name, what) in enumerate(
            zip(RANGES, ("low end", "midpoint", "high end"), strict=True)
        )
    ),
]
