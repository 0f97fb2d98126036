"""The parts of the page that describe a model, each with its caption."""

import math
from dataclasses import dataclass, field
from typing import Any

from oddsmith.evaluation.subjects import MinedTarget
from oddsmith.model.model import Model
from oddsmith.notes import listing
from oddsmith.reporting import charts, curves
from oddsmith.reporting.drawing import Drawing, Easel
from oddsmith.reporting.effects import Effect, NumberEffect
from oddsmith.reporting.ratios import interacting
from oddsmith.reporting.targets import Target
from oddsmith.reporting.wording import named, percentage, shortened, spelt_ratio


@dataclass(frozen=True)
class Figure:
    heading: str
    caption: str
    drawing: Drawing | None = None


@dataclass(frozen=True)
class Section:
    lead: str
    figures: list[Figure] = field(default_factory=list)
    footnote: str = ""


def importance(easel: Easel, target: Target) -> Section:
    table = target.importance
    if table.is_empty():
        return Section("No input moves this model's predictions. It gives every case the same.")
    first, *others = map(named, table["input"].head(3))
    lead = f"{first} moves the prediction most"
    lead += f", followed by {listing(others)}." if others else "."
    caption = (
        "How much each input changes the prediction from case to case; the strongest is 100. "
        "These are associations, and not proof of cause."
    )
    caption += _of_how_many(table.height, "strongest")
    uncounted = [
        named(own.column.name)
        for own in target.ranked
        if isinstance(own, NumberEffect) and own.null.any() and not own.spread.null_share
    ]
    if uncounted:
        caption += (
            f" The effect of a missing {listing(uncounted, 3)} is not counted, since that takes "
            "rows in which it is missing."
        )
    return Section(
        lead, [Figure("", caption, easel.draw(charts.importance_chart(target), is_wide=True))]
    )


def odds_ratios(easel: Easel, target: Target, most_classes: int) -> Section:
    if (model := target.model) is None:
        return Section(f"{named(target.name)} is continuous, so it has no odds ratios.")
    reference = model.response.target.reference
    shown = target.shown(1)
    if len(target.classes) > 2 and target.positive in (None, reference):
        shown = [own for own in target.commonest() if own != reference]
    figures = []
    for position in shown[:most_classes]:
        if (table := target.odds_ratios(position)).is_empty():
            continue
        first, second = (target.classes[own] for own in (position, target.compared(position)))
        name, change, ratio, *_ = table.row(0)
        caption = (
            f"For example, {named(f'{name}: {change}')} multiplies the odds of {named(first)} "
            f"against {named(second)} by {spelt_ratio(ratio)}. {_limits(target, model)}"
            + _of_how_many(table.height, "clearest")
        )
        chart = charts.odds_ratio_chart(target, position)
        figures.append(Figure(shortened(first), caption, easel.draw(chart, is_wide=True)))
    footnote = _of_classes(target, len(figures) + 1)
    if both := interacting(model):
        footnote += (
            f" {listing(map(named, both), 6)} interact, so no single ratio describes them. See "
            "their effects, or try the calculator."
        )
    if (whole := model.encoding.full_factor) is not None and whole not in both:
        footnote += (
            f" With no intercept, {named(whole)} has no reference value, and so no ratios. See "
            "its effect, or try the calculator."
        )
    lead = "Above 1 raises the odds and below 1 lowers them, all else being equal."
    if len(target.classes) > 2:
        lead += f" A class's odds are against {named(target.classes[reference])}."
    return Section(lead if figures else "This model has no odds ratio to show.", figures, footnote)


def _limits(target: Target, model: Model) -> str:
    if isinstance(target.subject, MinedTarget):
        return "There are no intervals: mining shrinks its estimates and keeps no standard errors."
    if math.isnan(model.standard_errors.flat[0]):
        return (
            "There are no intervals: the lasso, the elastic net and very wide fits shrink their "
            "estimates and keep no standard errors."
        )
    lines = f"Lines are {100 * target.level:g}% intervals; grey ones include 1, or no effect."
    shrunk = " A penalty pulls the ratios toward 1, so the intervals are only a guide."
    return lines + shrunk * model.estimate.is_shrunk


def effects(easel: Easel, target: Target, is_measured: bool) -> Section:
    shown = target.ranked[: curves.MOST_EFFECTS]
    what = curves.what_is_drawn(target)
    lead = f"{what} as one input changes, with all the others at their average."
    figures = [
        Figure(
            shortened(own.column.name, 60),
            _of_effect(target, own),
            easel.draw(curves.effect_chart(target, own)),
        )
        for own in shown
    ]
    remarks = []
    if len(target.ranked) > len(shown):
        remarks.append(f"These are the {len(shown)} strongest of {len(target.ranked):,} inputs.")
    if isinstance(model := target.subject, Model):
        if not is_measured and any(isinstance(own, NumberEffect) for own in shown):
            remarks.append(
                "With no rows to look at, a curve spans 1.5 standard deviations on each side of "
                "the average. That can include values that never occur."
            )
        if model.response.has_offset:
            remarks.append("The model's offset is taken as 0.")
    return Section(lead, figures, " ".join(remarks))


def _of_effect(target: Target, effect: Effect) -> str:
    if isinstance(effect, NumberEffect):
        return curves.null_words(target, effect)
    shown, shares = curves.shown_states(effect), effect.column.shares
    if len(shown) == len(shares):
        return ""
    covered = percentage(sum(shares[own] for own in shown))
    return f"The {len(shown)} commonest of {len(shares):,} values; they cover {covered} of cases."


def favours(easel: Easel, target: Target, most_classes: int) -> Section:
    positions: list[Any] = [None] if target.model is None else target.shown(most_classes)
    baseline = "the average case"
    if isinstance(target.subject, MinedTarget):
        baseline = "a case about which nothing is known"
    figures = []
    for position in positions if target.ranked and target.has_sides else ():
        sides = target.sides(position)
        caption = (
            f"Each bar starts from {baseline}, and shows how far one value tips the balance. The "
            "strongest scores 100. A rare value can score high on little evidence."
        )
        chart = charts.favour_chart(target, *sides)
        figures.append(Figure(shortened(sides[0]), caption, easel.draw(chart, is_wide=True)))
    lead = "The values that point most strongly to one outcome or the other."
    return Section(lead, figures, _of_classes(target, len(figures)))


def _of_how_many(whole: int, which: str) -> str:
    return f" These are the {charts.MOST_ROWS} {which} of {whole:,}." * (whole > charts.MOST_ROWS)


def _of_classes(target: Target, shown: int) -> str:
    if target.positive is not None or not 1 < shown < len(target.classes):
        return ""
    return f"Only the commonest of the {len(target.classes):,} classes are listed."
