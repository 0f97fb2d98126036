"""The charts of a model that predicts classes."""

import math
from typing import TYPE_CHECKING, Any

import altair as alt
import polars as pl

from oddsmith.errors import DataError
from oddsmith.evaluation.charts import BLUE, ORANGE, Chart, check_kind, finished, guide, plot
from oddsmith.model.summary import printable
from oddsmith.notes import quoted

if TYPE_CHECKING:
    from oddsmith.evaluation.classes import ClassEvaluation
    from oddsmith.evaluation.profits import Profit

POINTS, MOST_CLASSES = 300, 10
_CASES = "Share of the cases, likeliest first"
_DIAGONAL = (0.0, 0.0), (1.0, 1.0)


class _Curves:
    """Of the positive class, or of each of the commonest classes."""

    def __init__(self, result: ClassEvaluation) -> None:
        self.result, self.views = result, [result]
        self.scope = f"{quoted(result.positive)} in {quoted(result.target)}"
        if result.positive is None:
            totals = result.class_totals
            present = [label for label in totals if totals[label]]
            shown = sorted(present, key=lambda label: -totals[label])[:MOST_CLASSES]
            self.views = [result.for_class(label) for label in present if label in shown]
            some = "each class" if len(shown) == len(present) else f"{len(shown)} commonest classes"
            self.scope = f"{quoted(result.target)}, {some}"
        self.is_one = result.positive is not None
        self.rate = result.class_totals[self.views[0].positive] / result.n_cases  # type: ignore[index]

    def table(self, name: str, *arguments: Any) -> pl.DataFrame:
        return pl.concat(
            getattr(view, name)(*arguments).with_columns(
                pl.lit(printable(str(view.positive))).alias("class")
            )
            for view in self.views
        )

    def plot(self, frame: pl.DataFrame, x: str, y: str, *more: str) -> alt.Chart:
        own = frame.select("class", *more, x=x, y=y).drop_nulls().with_row_index("step")
        labels = own["class"].unique(maintain_order=True).to_list()
        colour = alt.Color("class:N", title="Class", scale={"domain": labels})
        return plot(own).encode(color=alt.value(BLUE) if self.is_one else colour)

    def line(self, frame: pl.DataFrame, x: str, y: str, *axes: Any, **style: Any) -> alt.Chart:
        return self.plot(frame, x, y).mark_line(**style).encode(*axes, order="step:Q")

    def stated(self, name: str, value: float) -> str:
        return f"{name} {value:.3f}" + ("" if self.is_one else ", the mean over the classes")


def _share(channel: Any, title: str, top: float = 1.0) -> Any:
    field = "x:Q" if channel is alt.X else "y:Q"
    return channel(field, title=title, axis={"format": "~%"}, scale={"domain": [0, top]})


def _roc(own: _Curves) -> Chart:
    axes = _share(alt.X, "False positive rate"), _share(alt.Y, "True positive rate")
    line = own.line(own.table("roc", POINTS), "false_positive_rate", "true_positive_rate", *axes)
    auc = own.stated("AUC", own.result.auc)
    return finished(f"ROC curve of {own.scope}", auc, guide(*_DIAGONAL), line)


def _precision_recall(own: _Curves) -> Chart:
    axes = _share(alt.X, "Recall"), _share(alt.Y, "Precision")
    frame = own.table("precision_recall", POINTS)
    # Each precision holds back to the recall before it, as average precision counts it.
    starts = frame.unique("class", keep="first", maintain_order=True).with_columns(recall=0.0)
    line = own.line(
        pl.concat([starts, frame]), "recall", "precision", *axes, interpolate="step-before"
    )
    guides = [guide((0, own.rate), (1, own.rate))] * own.is_one
    average = own.stated("Average precision", own.result.average_precision)
    return finished(f"Precision and recall of {own.scope}", average, *guides, line)


def _gains(own: _Curves) -> Chart:
    axes = _share(alt.X, _CASES), _share(alt.Y, "Share of the positives reached")
    line = own.line(own.table("gains", POINTS), "share", "gain", *axes)
    guides = [guide(*_DIAGONAL), *[guide((0, 0), (own.rate, 1), (1, 1))] * own.is_one]
    subtitle = "Dashed: a random order"
    if own.is_one:
        subtitle = f"Score {own.result.lift_score:.3f}. {subtitle}, and the ideal one"
    return finished(f"Gains of {own.scope}", subtitle, *guides, line)


def _lift(own: _Curves) -> Chart:
    axes = _share(alt.X, _CASES), alt.Y("y:Q", title="Cumulative lift")
    line = own.line(own.table("lift", 20), "share", "cumulative_lift", *axes, point=True)
    subtitle = "The rate among the cases so far, over the rate among all"
    return finished(f"Lift of {own.scope}", subtitle, guide((0, 1), (1, 1)), line)


def _ks(own: _Curves) -> Chart:
    gap = (pl.col("true_positive_rate") - pl.col("false_positive_rate")).abs()
    axes = (
        _share(alt.X, "Threshold"),
        alt.Y("y:Q", title="Gap between true and false positive rates"),
    )
    line = own.line(own.table("roc", POINTS).with_columns(gap=gap), "threshold", "gap", *axes)
    result = own.result
    guides = [guide((result.ks_threshold, 0), (result.ks_threshold, result.ks))] * own.is_one
    return finished(f"KS of {own.scope}", own.stated("KS", result.ks), *guides, line)


def _calibration(own: _Curves) -> Chart:
    frame = own.table("calibration")
    top = min(1.0, 1.05 * frame.select(pl.max_horizontal("upper", "predicted").max()).item())
    axes = _share(alt.X, "Predicted", top), _share(alt.Y, "Observed", top)
    line = own.line(frame, "predicted", "observed", *axes, point=True)
    limits = own.plot(frame, "predicted", "lower", "upper").mark_rule(opacity=0.5)
    subtitle = f"Groups of equal size, with {100 * own.result.level:g}% limits"
    layers = guide((0, 0), (top, top)), limits.encode(*axes, y2="upper:Q"), line
    return finished(f"Calibration of {own.scope}", subtitle, *layers)


def _correct(own: _Curves) -> Chart:
    frame = own.result.correct(POINTS).select(x="share", y="correct")
    axes = _share(alt.X, "Share of the cases, surest first"), _share(alt.Y, "Right, of all cases")
    line = plot(frame).mark_line(color=BLUE).encode(*axes)
    title = f"Right predictions of {quoted(own.result.target)}"
    return finished(title, "Dashed: the ideal", guide(*_DIAGONAL), line)


_KINDS = {
    "roc": _roc,
    "precision_recall": _precision_recall,
    "gains": _gains,
    "lift": _lift,
    "ks": _ks,
    "calibration": _calibration,
    "correct": _correct,
}


def class_chart(result: ClassEvaluation, kind: str) -> Chart:
    check_kind(kind, _KINDS)
    if kind not in ("calibration", "correct") and math.isnan(result.auc):
        raise DataError(
            f"The chart {kind!r} needs cases both of a class and outside it, and these rows of "
            f"{quoted(result.target)} lack one or the other. Use rows that have both."
        )
    return _KINDS[kind](_Curves(result))


def profit_chart(result: Profit) -> Chart:
    axes = _share(alt.X, _CASES), alt.Y("y:Q", title="Profit")
    line = plot(result.table(POINTS).select(x="share", y="profit")).mark_line(color=BLUE)
    best = plot(pl.DataFrame({"x": [result.share], "y": [result.profit]}))
    subtitle = f"Most at a threshold of {result.threshold:.4g}: {result.profit:,.2f}"
    return finished(
        f"Profit from {quoted(result.positive)}",
        subtitle,
        guide((0, 0), (1, 0)),
        line.encode(*axes),
        best.mark_circle(color=ORANGE, size=70, opacity=1).encode(*axes),
    )
