"""How each result prints."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import polars as pl

from oddsmith.model.summary import (
    Summary,
    class_shares,
    printable,
    spelt_count,
    spelt_number,
    spelt_test,
)
from oddsmith.notes import counted, quoted

if TYPE_CHECKING:
    from oddsmith.evaluation.classes import ClassEvaluation
    from oddsmith.evaluation.numbers import NumberEvaluation
    from oddsmith.evaluation.profits import Profit
    from oddsmith.evaluation.shifts import Stability
    from oddsmith.evaluation.validated import CrossValidation

_WIDEST_MATRIX, _MOST_LINES = 8, 30
_FOLD_MEASURES = {
    "auc": "AUC",
    "ks": "KS",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "accuracy": "Accuracy",
}
_FOLD_ERRORS = {"rmse": "RMSE", "mae": "Mean absolute error", "r2": "R2", "log_score": "Log score"}


def of_classes(result: ClassEvaluation) -> Summary:
    positive, threshold = result.positive, result.threshold
    auc, ks = _number(result.auc), _number(result.ks)
    if not math.isnan(result.auc_lower):
        limits = f"{_number(result.auc_lower)} to {_number(result.auc_upper)}"
        auc += f" ({100 * result.level:g}% limits {limits})"
    if not math.isnan(result.ks_threshold):
        ks += f" (at a probability of {_number(result.ks_threshold)})"
    scope = "each class against the rest, and the mean taken"
    if positive is not None:
        others = [label for label in result.classes if label != positive]
        scope = (
            f"{quoted(positive)} against {quoted(others[0]) if len(others) == 1 else 'the rest'}"
        )
    facts = [
        ("Rows used", _rows(result.n_rows, result.n_cases)),
        ("Classes", class_shares(result.class_totals)),
        ("Compares", scope),
        ("AUC", auc),
        ("Gini", _number(result.gini)),
        ("KS", ks),
        ("Average precision", _number(result.average_precision)),
        ("Log loss", f"{_number(result.log_loss)} (with no inputs {result.null_log_loss:.4f})"),
        ("Brier score", _number(result.brier)),
        ("Calibration error", _number(result.calibration_error)),
    ]
    if positive is not None and (test := result.hosmer_lemeshow()).df:
        rows = "the rows of the fit" if result.predictions.are_fitted else "new rows"
        facts.append(("Hosmer-Lemeshow", f"{spelt_test(*test)}, as for {rows}"))

    rule = "the likeliest class"
    if threshold is not None:
        rule = f"{quoted(positive)} where its probability exceeds {threshold:g}"
    microsoft = (
        f"log score {_number(result.log_score)}, lift {_number(result.log_lift)}, "
        f"RMSE {_number(result.rmse)}, lift chart score {_number(result.lift_score)}"
    )
    measures = [
        ("Predicting", rule),
        ("Accuracy", _number(result.accuracy)),
        ("Precision", _number(result.precision)),
        ("Recall", _number(result.recall)),
        ("Specificity", _number(result.specificity)),
        ("F1", _number(result.f1)),
        ("Microsoft's", microsoft),
    ]
    tables = [_by_class(result.by_class()) if positive is None else _lift(result.lift())]
    if len(result.classes) <= _WIDEST_MATRIX:
        matrix = result.classification_matrix()
        columns = {printable(name): (name, spelt_count) for name in matrix.columns[1:]}
        tables.append(
            _table("Classification matrix", matrix, Predicted=_text("Predicted"), **columns)
        )
    title = f"Evaluation of {quoted(result.target)}"
    return Summary(title, facts, tables, "", measures, list(map(str, result.notes)))


def of_numbers(result: NumberEvaluation) -> Summary:
    facts = [
        ("Rows used", _rows(result.n_rows, result.n_cases)),
        ("Root mean square error", _number(result.rmse)),
        ("Mean absolute error", _number(result.mae)),
        ("Mean error", f"{_number(result.mean_error)} (predicted less actual)"),
        ("Largest error", _number(result.max_error)),
        ("Mean absolute % error", _percentage(result.mape)),
        ("R2", _number(result.r2)),
        ("Log score", _number(result.log_score)),
    ]
    table = _table(
        "Groups, from the lowest predictions up",
        result.calibration(),
        Group=_text("group"),
        Cases=("cases", spelt_count),
        Predicted=("predicted", _number),
        Actual=("actual", _number),
        RMSE=("rmse", _number),
    )
    title = f"Evaluation of {quoted(result.target)}"
    return Summary(title, facts, [table], "", [], list(map(str, result.notes)))


def of_folds(result: CrossValidation) -> Summary:
    pooled, spread = result.pooled.summary(), result.spread()
    shown = _FOLD_MEASURES if "auc" in result.MEASURES else _FOLD_ERRORS
    table = _table(
        "Over the folds",
        spread.filter(pl.col("measure").is_in(list(shown))),
        Measure=("measure", shown.__getitem__),
        Pooled=("pooled", _number),
        **{"Mean of folds": ("mean", _number), "Std. deviation": ("standard_deviation", _number)},
    )
    return Summary(
        f"Cross-validation of {quoted(result.target)}",
        [("Folds", printable(result.dealing)), *pooled.facts],
        [table, *pooled.tables],
        "Each case is scored by a model that was fitted without its fold.",
        pooled.measures,
        list(map(str, result.notes)),
    )


def of_profit(result: Profit) -> Summary:
    facts = [
        ("Most profit", f"{result.profit:,.2f}"),
        ("Threshold", f"act where the probability exceeds {result.threshold:.6g}"),
        ("Acts on", f"{result.share:.1%} of {counted(result.population, 'case')}"),
    ]
    title = f"Profit from {quoted(result.positive)}"
    return Summary(title, facts, [], "", [], list(map(str, result.notes)))


def of_stability(result: Stability) -> Summary:
    facts = [
        ("Expected", counted(result.n_expected, "case")),
        ("Actual", counted(result.n_actual, "case")),
    ]
    table = _table(
        "Population stability index",
        result.table(),
        Name=_text("name"),
        Role=_text("role"),
        PSI=("psi", "{:.4f}".format),
        Shift=_text("shift"),
    )
    legend = "By convention a shift is small under 0.1, and large from 0.25."
    title = f"Population stability for {quoted(result.target)}"
    return Summary(title, facts, [table], legend, [], list(map(str, result.notes)))


def _lift(frame: pl.DataFrame) -> tuple[str, list[list[str]]]:
    return _table(
        "Groups, from the likeliest down",
        frame,
        Group=_text("group"),
        Cases=("cases", spelt_count),
        Positives=("positives", spelt_count),
        **{"Lowest p": ("lowest", _number)},
        Rate=("rate", _percentage),
        Lift=("lift", "{:.2f}".format),
        Gain=("gain", _percentage),
    )


def _by_class(frame: pl.DataFrame) -> tuple[str, list[list[str]]]:
    measures = {"AUC": "auc", "Lower": "auc_lower", "Upper": "auc_upper", "KS": "ks"}
    measures |= {"Precision": "precision", "Recall": "recall", "F1": "f1"}
    return _table(
        "Each class against the rest",
        frame,
        Class=_text("class"),
        Cases=("cases", spelt_count),
        **{heading: (name, _number) for heading, name in measures.items()},
    )


def _table(
    caption: str, frame: pl.DataFrame, /, **columns: tuple[str, Callable[[Any], str]]
) -> tuple[str, list[list[str]]]:
    """Under each heading, a column of the frame and how its cells are spelt."""
    rows = [
        ["-" if row[name] is None else spelt(row[name]) for name, spelt in columns.values()]
        for row in frame.head(_MOST_LINES).iter_rows(named=True)
    ]
    if (more := frame.height - len(rows)) > 0:
        rows.append([f"and {more:,} more", *[""] * (len(columns) - 1)])
    return caption, [list(columns), *rows]


def _text(name: str) -> tuple[str, Callable[[Any], str]]:
    return name, lambda value: printable(str(value))


def _number(value: float) -> str:
    return "undefined" if math.isnan(value) else spelt_number(value)


def _percentage(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.1%}"


def _rows(n_rows: int, n_cases: float) -> str:
    return f"{n_rows:,}" + f", standing for {counted(n_cases, 'case')}" * (n_cases != n_rows)
