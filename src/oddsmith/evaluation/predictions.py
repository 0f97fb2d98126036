"""What a model said of some rows, beside what happened: all that measuring needs."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.encoding.inputs import State, StateInput
from oddsmith.encoding.response import check_numbers
from oddsmith.encoding.spellings import Matcher, kind_of, plain
from oddsmith.errors import DataError
from oddsmith.native import Codes, Floats
from oddsmith.notes import Note, names, quoted


class ClassPredictions(Struct, frozen=True):
    """With counts, a row comes once for each class that it has."""

    target: str
    classes: tuple[State, ...]
    #: (classes, rows)
    log_probabilities: Floats
    #: The position of each row's class in `classes`.
    codes: Codes
    #: Above zero; None if each row counts once.
    weights: Floats | None
    n_rows: int
    #: The position of the class whose odds are modelled, if there are two.
    positive: int | None
    #: Whether the model was fitted to just these rows.
    are_fitted: bool = False
    notes: tuple[Note, ...] = ()

    @classmethod
    def of(
        cls,
        classes: Sequence[State],
        codes: Any,
        *,
        probabilities: Any = None,
        log_probabilities: Any = None,
        weights: Any = None,
        target: str = "y",
    ) -> Self:
        """From either kind of (rows, classes) array. Of two classes, the second is positive."""
        if (probabilities is None) == (log_probabilities is None):
            raise DataError("Pass one of `probabilities` and `log_probabilities`.")
        with np.errstate(all="ignore"):
            logs = np.asarray(log_probabilities if probabilities is None else probabilities, float)
            logs, codes = logs if probabilities is None else np.log(logs), np.asarray(codes)
            if len(classes) < 2 or codes.ndim != 1 or logs.shape != (len(codes), len(classes)):
                raise DataError(
                    "The probabilities need a row for each code and a column for each of two or "
                    f"more classes; got the shape {logs.shape} for the classes {names(classes)}."
                )
            logs = np.ascontiguousarray(logs.T)
            _require(abs(np.exp(logs).sum(axis=0) - 1) < 1e-5, "probabilities that add up to 1")
        _require(np.isin(codes, np.arange(len(classes))), "a code that is a position in `classes`")
        used, weights = _used(weights, len(codes))
        codes, logs = codes[used].astype(np.uint16), np.minimum(logs[:, used], 0, order="C")
        positive = 1 if len(classes) == 2 else None
        return cls(target, tuple(classes), logs, codes, weights, len(codes), positive)

    def actual_logs(self) -> Floats:
        """The log probability of each row's own class."""
        cells = np.multiply(self.codes, len(self.codes), dtype=np.intp)
        cells += np.arange(len(self.codes))
        return self.log_probabilities.take(cells)

    def log_odds(self, position: int) -> Floats:
        return log_odds_of(self.log_probabilities, position)


class NumberPredictions(Struct, frozen=True):
    target: str
    actual: Floats
    predicted: Floats
    #: The variance that the model gives each prediction.
    variances: Floats
    weights: Floats | None
    n_rows: int
    notes: tuple[Note, ...] = ()

    @classmethod
    def of(
        cls, actual: Any, predicted: Any, variance: Any, *, weights: Any = None, target: str = "y"
    ) -> Self:
        """`variance` is one number, or one for each row."""
        actual, predicted, variance = (np.asarray(a, float) for a in (actual, predicted, variance))
        if actual.ndim != 1 or {predicted.shape, variance.shape or actual.shape} != {actual.shape}:
            raise DataError("`actual`, `predicted` and `variance` need one number for each row.")
        variance = np.broadcast_to(variance, actual.shape)
        check_numbers(actual, None, "actual value", signed=True)
        check_numbers(predicted, None, "prediction", signed=True)
        check_numbers(variance, None, "variance")
        used, weights = _used(weights, len(actual))
        return cls(target, actual[used], predicted[used], variance[used], weights, len(used))


type Predictions = ClassPredictions | NumberPredictions


def pooled[Alike: (ClassPredictions, NumberPredictions)](parts: Sequence[Alike]) -> Alike:
    """All the rows of several parts, such as folds."""
    first = parts[0]
    weights = None
    if any(part.weights is not None for part in parts):
        weights = np.concatenate([_weights_of(part) for part in parts])
    fields: dict[str, Any] = {}
    if isinstance(first, ClassPredictions):
        if others := [part.classes for part in parts if part.classes != first.classes]:
            raise DataError(
                f"Predictions of the classes {names(first.classes)} cannot be pooled with those "
                f"of {names(others[0])}. Every part's model needs every class."
            )
        arrays, fields = ["log_probabilities", "codes"], {"are_fitted": False}
    else:
        arrays = ["actual", "predicted", "variances"]
    for name in arrays:
        fields[name] = np.concatenate([getattr(part, name) for part in parts], axis=-1)
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    n_rows = sum(part.n_rows for part in parts)
    return replace(first, weights=weights, n_rows=n_rows, notes=notes, **fields)


def log_odds_of(logs: Floats, position: int) -> Floats:
    """Of one class against the rest. Unlike probabilities, they do not round to a tie at 1."""
    own = logs[position]
    if len(logs) == 2:
        return own - logs[1 - position]
    with np.errstate(divide="ignore"):
        rest = np.log(-np.expm1(own))
    if len(sure := np.flatnonzero(own > -1e-8)):
        rest[sure] = np.logaddexp.reduce(np.delete(logs[:, sure], position, axis=0))
    return own - rest


def position_of(value: Any, classes: tuple[State, ...], target: str) -> int:
    """Of the class that a user means, however it is spelt."""
    states = tuple(plain(own, exact=True) for own in classes)
    if value in states:
        return states.index(value)
    column = StateInput(target, kind_of(classes[0]), states, (), 0)
    if (code := Matcher(column).code(value)) == column.fallback:
        raise DataError(
            f"{quoted(value)} is not a class of {quoted(target)}. Choose among {names(classes)}."
        )
    return code


def unless_ones(weights: Floats | None) -> Floats | None:
    """Rows without weights are ranked several times faster."""
    return None if weights is None or (weights == 1).all() else weights


def _weights_of(part: Predictions) -> Floats:
    rows = part.codes if isinstance(part, ClassPredictions) else part.actual
    return np.ones(len(rows)) if part.weights is None else part.weights


def _used(weights: Any, n_rows: int) -> tuple[Any, Floats | None]:
    """The rows whose weight is above zero, and those weights."""
    amounts = np.ones(n_rows) if weights is None else np.asarray(weights, float)
    if amounts.shape != (n_rows,):
        raise DataError(f"`weights` needs one number for each of the {n_rows:,} rows.")
    check_numbers(amounts, None, "weights")
    if not len(used := np.flatnonzero(amounts)):
        raise DataError("There is no row to measure. A row needs a weight above zero.")
    return used, unless_ones(amounts[used])


def _require(is_right: Any, need: str) -> None:
    if not is_right.all():
        raise DataError(f"Every row needs {need}, which row {is_right.argmin() + 1:,} lacks.")
