"""The chart of one input's effect: a curve for a number, and bars for states."""

from typing import Any

import altair as alt
import numpy as np
import polars as pl

from oddsmith.encoding.inputs import MISSING, NumberInput
from oddsmith.evaluation.charts import BLUE, Chart, finished, plot
from oddsmith.model.summary import printable
from oddsmith.native import Floats
from oddsmith.notes import quoted
from oddsmith.reporting.effects import Effect, NumberEffect, StateEffect
from oddsmith.reporting.rows import Rows
from oddsmith.reporting.spans import is_flag
from oddsmith.reporting.targets import Target
from oddsmith.reporting.wording import amount, is_extreme, is_year, named, percentage

MOST_EFFECTS, MOST_STATES, MOST_CLASSES = 6, 8, 6
_HEIGHT, _DAY = 210, 86_400_000


def effect_chart(target: Target, effect: Effect) -> Chart:
    title = f"Effect of {quoted(effect.column.name)} on {quoted(target.name)}"
    subtitle = f"{what_is_drawn(target)}, for the average case"
    if isinstance(effect, StateEffect) and len(shown_states(effect)) < len(effect.column.states):
        subtitle += ". The commonest values"
    across = _common_span(target, effect)
    values, predicted = _shown(target, effect)
    if isinstance(effect, NumberEffect) and not is_flag(effect.column):
        layers = _curve(target, effect, values, predicted, across)
        subtitle = f"{subtitle}. {null_words(target, effect)}"
        return finished(title, subtitle, *layers, height=_HEIGHT)
    words = [(MISSING if own is None else str(_whole(own)),) for own in values]
    if len(predicted) > 1:
        rows = Rows(words, [""] * len(words), (0, 1), format="%", tickCount=4)
        ends, classes = predicted.cumsum(axis=0), _class_names(target)
        bars = rows.bars(
            (ends - predicted).ravel(),
            ends.ravel(),
            len(classes),
            label=np.repeat(classes, len(words)),
        )
        return rows.finished(title, subtitle, bars.encode(color=_colour(target)))
    axis: Any = {} if target.model is None else {"format": "~%", "tickCount": 4}
    rows = Rows(words, [spelt(target, own) for own in predicted[0]], across, **axis)
    marks = rows.bars(0.0, predicted[0])
    if target.model is None:  # A bar would have to start at zero.
        marks = rows.marks(x=predicted[0]).mark_circle(size=110, opacity=1)
    return rows.finished(title, subtitle, marks.encode(color=alt.value(BLUE)))


def what_is_drawn(target: Target) -> str:
    if target.model is None:
        return f"The estimate of {named(target.name)}"
    if target.positive is not None:
        return f"The probability of {named(target.classes[target.positive])}"
    if len(target.classes) <= MOST_CLASSES:
        return "The probability of each class"
    return f"The probability of each of the {MOST_CLASSES} commonest classes"


def null_words(target: Target, effect: NumberEffect) -> str:
    """What the dashed line of a curve is, if it has one."""
    if not effect.column.has_missing or is_flag(effect.column):
        return ""
    predicted = _shown(target, effect)[1]
    figure = f", {spelt(target, predicted[0, -1])}" * (len(predicted) == 1)
    return f"Dashed: where it is missing{figure}."


def spelt(target: Target, predicted: float) -> str:
    column = target.column
    return (
        amount(predicted, column, 1) if isinstance(column, NumberInput) else percentage(predicted)
    )


def shown_states(effect: StateEffect) -> list[int]:
    """The commonest, in their own order. Buckets are all shown, up to twice as many."""
    shares = np.array(effect.column.shares)
    most = MOST_STATES * (2 if effect.column.buckets else 1)
    return sorted(np.argsort(-shares, kind="stable")[:most].tolist())


def _shown(target: Target, effect: Effect) -> tuple[pl.Series, Floats]:
    values, predicted = target.curve(effect)
    if isinstance(effect, StateEffect):
        kept = shown_states(effect)
        values, predicted = values[kept], predicted[:, kept]
    elif is_flag(effect.column):
        kept = np.flatnonzero(values.is_in([0.0, 1.0]).fill_null(True)).tolist()
        values, predicted = values[kept], predicted[:, kept]
    return values, predicted if target.model is None else predicted[
        sorted(target.shown(MOST_CLASSES))
    ]


def _common_span(target: Target, effect: Effect) -> tuple[float, float]:
    """One scale for all the main effects, so that a weak one looks weak."""
    effects = [effect, *target.ranked[:MOST_EFFECTS]]
    predicted = np.concatenate([_shown(target, own)[1].ravel() for own in effects])
    low, high = float(predicted.min()), float(predicted.max())
    if target.model is not None:
        return 0.0, min(1.0, 1.1 * high)
    return low - 0.08 * (high - low), high + 0.08 * (high - low)


def _curve(
    target: Target, effect: NumberEffect, values: pl.Series, predicted: Floats, up: Any
) -> list[alt.Chart]:
    column, classes = effect.column, _class_names(target)
    frame = pl.DataFrame(
        {
            "x": pl.concat([values] * len(classes)),
            "y": predicted.ravel(),
            "label": np.repeat(classes, len(values)),
        }
    )
    x = _channel(alt.X, column, (effect.spread.low, effect.spread.high), grid=False)
    y = _channel(alt.Y, target.column, up)
    frame = frame.with_columns(
        pl.col(name) * _DAY for name, own in (("x", column), ("y", target.column)) if _is_date(own)
    )
    colour = _colour(target) if len(classes) > 1 else alt.value(BLUE)
    layers = [plot(frame.drop_nulls()).mark_line(strokeWidth=2.5).encode(x, y, color=colour)]
    if column.has_missing:
        nulls = plot(frame.filter(pl.col("x").is_null()))
        layers.append(nulls.mark_rule(strokeDash=[4, 4]).encode(y, color=colour))
    return layers


def _channel(channel: Any, column: Any, span: Any, **axis: Any) -> Any:
    name, axis = "x" if channel is alt.X else "y", {"tickCount": 5, **axis}
    if _is_date(column):
        scale: Any = {"type": "utc", "domain": [_DAY * own for own in span]}
        days = span[1] - span[0]
        spelling = "%b %Y" if days > 200 else "%Y-%m-%d" if days > 6 else "%d %b %H:%M"
        return channel(f"{name}:T", title=None, scale=scale, axis=axis | {"format": spelling})
    if not isinstance(column, NumberInput):
        axis["format"] = "~%"
    elif is_year(column):
        axis["format"] = "~f"
    elif is_extreme(column):
        axis["format"] = "~g"
    scale = {"domain": list(span), "nice": False, "zero": False}
    return channel(f"{name}:Q", title=None, scale=scale, axis=axis)


def _is_date(column: Any) -> bool:
    return isinstance(column, NumberInput) and column.is_date


def _class_names(target: Target) -> list[str]:
    if target.model is None:
        return [""]
    return [printable(str(target.classes[own])) for own in sorted(target.shown(MOST_CLASSES))]


def _colour(target: Target) -> alt.Color:
    return alt.Color("label:N", title=None, scale={"domain": _class_names(target)})


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) else value
