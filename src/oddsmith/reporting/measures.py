"""The part of the page that tells how well a model did on some rows."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oddsmith.evaluation.class_charts import MOST_CLASSES
from oddsmith.evaluation.classes import ClassEvaluation
from oddsmith.evaluation.numbers import NumberEvaluation
from oddsmith.evaluation.pipeline import Evaluation
from oddsmith.model.summary import spelt_count
from oddsmith.reporting.drawing import Easel
from oddsmith.reporting.findings import Findings
from oddsmith.reporting.sections import Figure
from oddsmith.reporting.wording import figure, named, percentage, shortened

_HEIGHT, _WIDEST_MATRIX, _MOST_LISTED, _SHADES = 230, 6, 30, 5
_MATRIX_LETTERS = 26


class Tile(NamedTuple):
    name: str
    value: str
    meaning: str


class Cell(NamedTuple):
    text: str
    shade: int
    is_right: bool


class Matrix(NamedTuple):
    labels: list[str]
    #: Of the columns. Where the labels are too long for that, both are numbered.
    headings: list[str]
    #: By predicted class, and then by actual class.
    cells: list[list[Cell]]
    caption: str


@dataclass(frozen=True)
class Measures:
    tiles: list[Tile]
    figures: list[Figure]
    matrix: Matrix | None = None
    #: The first row holds the headings.
    by_class: list[list[str]] | None = None


def measures_of(easel: Easel, findings: Findings, result: Evaluation) -> Measures:
    if isinstance(result, NumberEvaluation):
        return _of_numbers(easel, result)
    figures = [] if math.isnan(result.auc) else _rankings(easel, result)
    caption = (
        "Cases are grouped by their predicted probability. Points near the dashed line mean that "
        f"it can be taken at face value. Bars are {100 * result.level:g}% intervals."
    )
    figures.append(_figure(easel, result, "calibration", "Calibration", caption))
    if not math.isnan(result.auc):
        figures.append(_profit(easel, findings, result))
    by_class = _by_class(result) if len(result.classes) > 2 else None
    return Measures(_tiles(result), figures, _matrix(result), by_class)


def _figure(easel: Easel, result: Evaluation, kind: str, heading: str, caption: str) -> Figure:
    return Figure(heading, caption, easel.draw(result.chart(kind), height=_HEIGHT))


def _tiles(result: ClassEvaluation) -> list[Tile]:
    totals, ranking = result.class_totals, "0.5 is chance and 1 is a perfect ranking."
    if result.positive is None:
        ranking += " This is the mean over the classes."
    elif not math.isnan(result.auc_lower):
        limits = f"{result.auc_lower:.3f} to {result.auc_upper:.3f}"
        ranking += f" {100 * result.level:g}% interval: {limits}."
    commonest = max(totals, key=totals.__getitem__)
    guess = percentage(totals[commonest] / result.n_cases)
    cases = f"In {sum(map(bool, totals.values())):,} classes."
    if result.positive is not None:
        share = percentage(totals[result.positive] / result.n_cases)
        cases = f"{share} of them are {named(result.positive)}."
    losses = f"Lower is better. With no inputs it would be {figure(result.null_log_loss)}."
    return [
        Tile("AUC", figure(result.auc), ranking),
        Tile(
            "Accuracy",
            percentage(result.accuracy),
            f"Always guessing {named(commonest)} would get {guess} right.",
        ),
        Tile("Log loss", figure(result.log_loss), losses),
        Tile("Cases", spelt_count(result.n_cases), cases),
    ]


def _rankings(easel: Easel, result: ClassEvaluation) -> list[Figure]:
    roc = "The further a curve bows above the dashed line, the better the model ranks the cases."
    lift = "How many times commoner a class is among its likeliest cases than among all."
    gains = "How much of a class is reached by taking its likeliest cases first."
    if result.positive is not None:
        positive, groups = named(result.positive), result.lift()
        top = groups.row(0, named=True)
        reached = groups.filter(groups["share"] >= 0.295).row(0, named=True)
        lift = (
            f"In the likeliest {top['share']:.0%} of cases, {positive} is "
            f"{top['cumulative_lift']:.1f} times as common as among all."
        )
        gains = (
            f"The likeliest {reached['share']:.0%} of cases hold {reached['gain']:.0%} of all "
            f"{positive}. The dashed lines are a random order and a perfect one."
        )
    elif sum(map(bool, result.class_totals.values())) > MOST_CLASSES:
        roc += f" These charts have the {MOST_CLASSES} commonest classes."
    return [
        _figure(easel, result, "roc", "ROC curve", roc),
        _figure(easel, result, "gains", "Gains", gains),
        _figure(easel, result, "lift", "Lift", lift),
    ]


def _profit(easel: Easel, findings: Findings, result: ClassEvaluation) -> Figure:
    if result.positive is None:
        result = result.for_class(max(result.class_totals, key=result.class_totals.__getitem__))
    stakes, profit = findings.profit(result)
    terms = f"acting on a case costs {stakes.cost:,.12g} and each {named(result.positive)} reached"
    caption = "These amounts are made up. " * stakes.is_example
    caption += f"If {terms} brings {stakes.revenue:,.12g}, "
    if profit.share:
        caption += (
            f"profit peaks at {figure(profit.profit)} by acting on the likeliest "
            f"{percentage(profit.share)}: those above a probability of "
            f"{percentage(profit.threshold)}. That peak is chosen on these rows, so it flatters."
        )
    else:
        caption += "it is best to act on no case."
    heading = "Profit, as an example" if stakes.is_example else "Profit"
    return Figure(heading, caption, easel.draw(profit.chart(), height=_HEIGHT))


def _matrix(result: ClassEvaluation) -> Matrix:
    counts = result.classification_matrix()[:, 1:].to_numpy()
    labels = [shortened(own, 36) for own in result.classes]
    rule = "Each case is given its likeliest class."
    if result.threshold is not None:
        rule = f"{named(result.positive)} is predicted above {percentage(result.threshold)}."
    caption = f"{rule} Blue cells are right predictions, and orange ones are mistakes."
    if result.positive is not None and not counts[result.classes.index(result.positive)].any():
        caption += (
            f" By that rule no case is {named(result.positive)}; a lower threshold would find some."
        )
    is_cut = len(labels) > _WIDEST_MATRIX
    if is_cut:
        kept = sorted(np.argsort(-counts.sum(axis=0), kind="stable")[: _WIDEST_MATRIX - 1])
        groups = np.eye(len(labels))[kept]
        groups = np.vstack([groups, 1 - groups.sum(axis=0)])
        caption += f" The {len(labels) - len(kept):,} rarer classes are put together."
        counts, labels = groups @ counts @ groups.T, [*(labels[own] for own in kept), "Rest"]
    shades = np.ceil(_SHADES * counts / np.maximum(counts.sum(axis=0), 1e-300) - 0.1).astype(int)
    if is_cut:
        shades[-1, -1] = 0  # It has right and wrong predictions alike.
    spelt = spelt_count if len(labels) < 5 else _compact
    cells = [
        [Cell(spelt(count), max(0, int(shades[i, j])), i == j) for j, count in enumerate(row)]
        for i, row in enumerate(counts.tolist())
    ]
    headings = labels
    if max(map(len, labels)) * len(labels) > _MATRIX_LETTERS:
        headings = [f"({number})" for number in range(1, len(labels) + 1)]
        labels = list(map("{} {}".format, labels, headings, strict=True))
    return Matrix(labels, headings, cells, caption)


def _compact(count: float) -> str:
    if count < 10_000:
        return spelt_count(count)
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:,.1f}M"


def _by_class(result: ClassEvaluation) -> list[list[str]]:
    table = result.by_class().sort("cases", descending=True, maintain_order=True)
    rows = [["Class", "Cases", "AUC", "Precision", "Recall"]]
    for own in table.head(_MOST_LISTED).iter_rows(named=True):
        shares = (
            "-" if own[name] is None else percentage(own[name]) for name in ("precision", "recall")
        )
        auc = "-" if own["auc"] is None else f"{own['auc']:.3f}"
        rows.append([shortened(own["class"]), spelt_count(own["cases"]), auc, *shares])
    more = table.height - _MOST_LISTED
    return rows + [[f"and {more:,} more", "", "", "", ""]] * (more > 0)


def _of_numbers(easel: Easel, result: NumberEvaluation) -> Measures:
    tiles = [
        Tile("R²", figure(result.r2), "The share of the variation that the model accounts for."),
        Tile("Mean absolute error", figure(result.mae), "How far off an estimate is, on average."),
        Tile("Root mean square error", figure(result.rmse), "Large misses count for more in this."),
        Tile("Cases", spelt_count(result.n_cases), f"With a value of {named(result.target)}."),
    ]
    scatter = "A larger dot stands for more cases. On the dashed line the estimate is exact."
    errors = "A bend or a fan in the dots shows a pattern that the model misses."
    figures = [
        _figure(easel, result, "scatter", "Predicted against actual", scatter),
        _figure(easel, result, "errors", "Errors", errors),
    ]
    return Measures(tiles, figures)
