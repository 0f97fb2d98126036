"""The chart of one input's effect: a curve for a number, and bars for states."""

from typing import Any

import altair as alt
import numpy as np
import polars as pl

from oddsmith.encoding.inputs import MISSING, NumberInput
from oddsmith.evaluation.charts import BLUE, GREY, Chart, finished, plot
from oddsmith.model.summary import printable
from oddsmith.native import Floats
from oddsmith.notes import quoted
from oddsmith.reporting.effects import Effect, NumberEffect, StateEffect
from oddsmith.reporting.rows import Rows
from oddsmith.reporting.spans import is_flag
from oddsmith.reporting.targets import Target
from oddsmith.reporting.wording import amount, percentage, shortened

MOST_EFFECTS, MOST_STATES, MOST_CLASSES = 6, 6, 6
_HEIGHT, _DAY = 200, 86_400_000


def effect_chart(target: Target, effect: Effect) -> Chart:
    title = f"Effect of {quoted(effect.column.name)} on {quoted(target.name)}"
    subtitle = "With the other inputs at their average"
    across = _common_span(target, effect)
    values, predicted = _shown(target, effect)
    if isinstance(effect, NumberEffect) and not is_flag(effect.column):
        layers = _curve(target, effect, values, predicted, across)
        return finished(title, subtitle, *layers, height=_HEIGHT)
    words = [MISSING if own is None else shortened(_whole(own), 38) for own in values]
    if len(predicted) > 1:
        rows = Rows(words, [""] * len(words), (0, 1), format="%", tickCount=4)
        ends, classes = predicted.cumsum(axis=0), _class_names(target)
        bars = rows.bars(
            (ends - predicted).ravel(),
            ends.ravel(),
            [*range(len(words))] * len(classes),
            label=np.repeat(classes, len(words)),
        )
        return rows.finished(title, subtitle, bars.encode(color=_colour(target)))
    rows = Rows(words, [spelt(target, own) for own in predicted[0]], across)
    marks = rows.bars(0.0, predicted[0])
    if target.model is None:  # A bar would have to start at zero.
        marks = rows.marks(x=predicted[0]).mark_circle(size=110, opacity=1)
    return rows.finished(title, subtitle, marks.encode(color=alt.value(BLUE)))


def spelt(target: Target, predicted: float) -> str:
    column = target.column
    return amount(predicted, column) if isinstance(column, NumberInput) else percentage(predicted)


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
    return values, predicted if target.model is None else predicted[target.commonest(MOST_CLASSES)]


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
    if column.has_missing and len(classes) == 1:
        words = f"If missing: {spelt(target, predicted[0, -1])}"
        null = plot(frame.tail(1).select("y", text=pl.lit(words)))
        is_high = predicted[0, -1] > up[0] + 0.9 * (up[1] - up[0])
        text = null.mark_text(align="right", dy=10 if is_high else -9, color="#52606d", fontSize=12)
        layers += [
            null.mark_rule(color=GREY, strokeDash=[4, 4]).encode(y),
            text.encode(y, x=alt.value("width"), text="text:N"),
        ]
    return layers


def _channel(channel: Any, column: Any, span: Any, **axis: Any) -> Any:
    name, axis = "x" if channel is alt.X else "y", {"tickCount": 5, **axis}
    if _is_date(column):
        scale = {"type": "utc", "domain": [_DAY * own for own in span]}
        return channel(f"{name}:T", title=None, scale=scale, axis=axis)
    if not isinstance(column, NumberInput):
        axis["format"] = "~%"
    elif 1000 <= span[0] < span[1] < 10_000:  # Years have no comma.
        axis["format"] = "~f"
    scale = {"domain": list(span), "nice": False, "zero": False}
    return channel(f"{name}:Q", title=None, scale=scale, axis=axis)


def _is_date(column: Any) -> bool:
    return isinstance(column, NumberInput) and column.is_date


def _class_names(target: Target) -> list[str]:
    if target.model is None:
        return [""]
    return [printable(str(target.classes[own])) for own in target.commonest(MOST_CLASSES)]


def _colour(target: Target) -> alt.Color:
    legend = {"symbolType": "stroke", "symbolStrokeWidth": 4}
    return alt.Color("label:N", title=None, scale={"domain": _class_names(target)}, legend=legend)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) else value
