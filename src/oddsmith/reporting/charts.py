"""The charts of what a model has learned: importance, odds ratios and favours."""

import math
from typing import Any

import altair as alt
import numpy as np
import polars as pl

from oddsmith.encoding.inputs import NumberInput
from oddsmith.errors import DataError
from oddsmith.evaluation.charts import BLUE, ORANGE, Chart
from oddsmith.mining.discrimination import ranges_of
from oddsmith.model.summary import printable
from oddsmith.notes import quoted
from oddsmith.reporting.rows import Rows
from oddsmith.reporting.targets import Target
from oddsmith.reporting.wording import amount, shortened, spelt_ratio

MOST_ROWS = 12
_FURTHEST_RATIO = 1000.0


def importance_chart(target: Target) -> Chart:
    table = _first_rows(target, target.importance)
    sizes = table["importance"]
    rows = Rows(table.select("input").rows(), [f"{x:.0f}" for x in sizes], (0, 100))
    return rows.finished(
        f"What matters most for {quoted(target.name)}",
        "How far each input moves the prediction; the strongest is 100",
        rows.bars(0.0, sizes).encode(color=alt.value(BLUE)),
    )


def odds_ratio_chart(target: Target, position: int) -> Chart:
    table = _first_rows(target, target.odds_ratios(position)).sort(
        "odds_ratio", descending=True, maintain_order=True
    )
    ratios, lower, upper = (table[name] for name in ("odds_ratio", "lower", "upper"))
    logs = np.abs(np.log(pl.concat([ratios, lower, upper]).drop_nulls().to_numpy()))
    reach = min(math.exp(min(max(1.08 * logs.max(), 0.25), 100)), _FURTHEST_RATIO)
    figures = [
        spelt_ratio(ratio)
        + ("" if low is None else f" ({spelt_ratio(low)} to {spelt_ratio(high)})")
        for ratio, low, high in zip(ratios, lower, upper, strict=True)
    ]
    words = table.select("input", "change").rows()
    ticks = _ratio_ticks(reach)
    rows = Rows(words, figures, (1 / reach, reach), "log", values=ticks, format="~g")
    ratios, lower, upper = (own.clip(1 / reach, reach) for own in (ratios, lower, upper))
    colours = [
        "#7b8794" if low is not None and low < 1 < high else BLUE if ratio > 1 else ORANGE
        for ratio, low, high in zip(ratios, lower, upper, strict=True)
    ]
    colour = alt.Color("colour:N", scale=None)
    limits = rows.marks(x=lower.fill_null(ratios), x2=upper.fill_null(ratios), colour=colours)
    points = rows.marks(x=ratios, colour=colours).mark_circle(size=75, opacity=1)
    first, second = (target.classes[own] for own in (position, target.compared(position)))
    has_limits = lower.null_count() < len(lower)
    return rows.finished(
        f"Odds ratios of {quoted(first)} against {quoted(second)}",
        f"With {100 * target.level:g}% limits" if has_limits else "This model has no limits",
        rows.ticks(1.0),
        limits.mark_rule(strokeWidth=2.5).encode(alt.X2("x2:Q"), colour),
        points.encode(colour),
    )


def favour_chart(target: Target, first: str, second: Any) -> Chart:
    table = _first_rows(target, target.favours(first, second).drop_nulls("favors"))
    is_first = table["favors"] == first
    sides = [brief_value(target, None, own) for own in (first, second)]
    headings = [f"Favors {shortened(side, 60)}" for side in sides]
    words = [
        (name, brief_value(target, name, value))
        for name, value in table.select("attribute", "value").iter_rows()
    ]
    rows = Rows(words, [f"{score:.0f}" for score in table["score"]], (-100, 100))
    bars = rows.bars(
        0.0,
        table["score"] * (1 - 2 * is_first.cast(pl.Int8)),
        side=[headings[not own] for own in is_first],
    )
    scale = {"domain": headings, "range": [BLUE, ORANGE]}
    colour = alt.Color("side:N", title=None, scale=scale, legend={"orient": "top"})
    return rows.finished(
        f"What favors each value of {quoted(target.name)}",
        "The strongest scores 100",
        bars.encode(color=colour),
        rows.ticks(0.0),
    )


def brief_value(target: Target, name: str | None, value: Any) -> str:
    """A value of an input, or of the target. Microsoft's ranges have too many digits to read."""
    if value is ...:
        return "the others"
    effect = None if name is None else target.effects.by_name.get(name)
    column: Any = target.column if name is None else effect and effect.column
    for own in ranges_of(column) if isinstance(column, NumberInput) else ():
        if own.label == value and own.low < own.high:
            return f"{amount(own.low, column)} to {amount(own.high, column)}"
    return printable(value)


def _first_rows(target: Target, table: pl.DataFrame) -> pl.DataFrame:
    if table.is_empty():
        raise DataError(
            f"The model of {quoted(target.name)} has nothing to draw in this chart. Choose another."
        )
    return table.head(MOST_ROWS)


def _ratio_ticks(reach: float) -> list[float]:
    choices = (1.5, [1.1, 1.25]), (2.2, [1.25, 2]), (6, [2, 4]), (30, [2, 5, 20])
    steps = next((own for most, own in choices if reach < most), [10, 100, 1000])
    above = [step for step in steps if step <= reach]
    return sorted([1, *above, *(round(1 / step, 2 if step < 100 else 3) for step in above)])
