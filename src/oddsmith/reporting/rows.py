"""Charts with a row for each thing. Its words lie above its bar, so they fit a phone."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from oddsmith.evaluation.charts import GREY, Chart, finished, plot
from oddsmith.reporting.drawing import MUTED, NARROW, WIDE
from oddsmith.reporting.wording import shortened

_INK, _TRACK = "#1f2933", "#eef1f4"
#: In pixels: a row, its bar, and how far down it the words and the bar are centred.
_ROW, _BAR, _WORDS, _MIDDLE = 38, 10, 11, 25
_LETTER = 6.3


class Rows:
    """`words` go on the left: a name, and any value of it. `figures` go on the right. `across` is
    the domain of the bars, which have an axis only if it is described."""

    def __init__(
        self,
        words: Sequence[tuple[str, ...]],
        figures: Sequence[str],
        across: Sequence[float],
        scale: str = "linear",
        **axis: Any,
    ) -> None:
        self._words, self._figures, self._across = words, list(figures), across
        self._scale = {"domain": list(across), "nice": False, "zero": False, "type": scale}
        self._axis = {"grid": False, "domain": False, "title": None, **axis} if axis else None

    def marks(self, repeats: int = 1, at: float = _MIDDLE, **columns: Any) -> alt.Chart:
        """`x` and any further columns, for each row; and so again, if there are `repeats`."""
        places = [_ROW * row + at for row in range(len(self._words))] * repeats
        frame = pl.DataFrame({"y": places, **columns}).with_columns(y2=pl.col("y") + _BAR)
        return plot(frame).encode(
            alt.X("x:Q", scale=self._scale, axis=self._axis), alt.Y("y:Q", scale=None)
        )

    def bars(self, start: Any, end: Any, repeats: int = 1, **columns: Any) -> alt.Chart:
        marks = self.marks(repeats, _MIDDLE - _BAR / 2, x=start, x2=end, **columns)
        return marks.mark_rect().encode(alt.X2("x2:Q"), alt.Y2("y2:Q"))

    def ticks(self, x: float) -> alt.Chart:
        return self.marks(x=x).mark_tick(color=GREY, size=_BAR, thickness=1, orient="vertical")

    def finished(self, title: str, subtitle: str, *layers: alt.Chart) -> Chart:
        low, high = self._across
        taken = _LETTER * max(map(len, self._figures)) + 8
        short, long = (
            [_fitted(own, int((width - taken) / _LETTER)) for own in self._words]
            for width in (NARROW, WIDE)
        )
        words = self.marks(at=_WORDS, x=low, short=short, long=long).mark_text(
            align="left",
            color=_INK,
            fontSize=12.5,
            text=alt.ExprRef(f"width < {WIDE - 20} ? datum.short : datum.long"),
            limit=alt.ExprRef(f"width - {taken}"),
        )
        figures = self.marks(at=_WORDS, x=high, text=self._figures)
        return finished(
            title,
            subtitle,
            self.bars(low, high).encode(color=alt.value(_TRACK)),
            *layers,
            words,
            figures.mark_text(align="right", color=MUTED, fontSize=12).encode(alt.Text("text:N")),
            height=_ROW * len(self._words) - 2,
            framed=False,
        )


def _fitted(words: tuple[str, ...], letters: int) -> str:
    if len(words) == 1:
        return shortened(words[0], letters)
    name, value = words
    name = shortened(name, max(letters * 2 // 5, letters - 2 - len(value)))
    return f"{name}: {shortened(value, letters - 2 - len(name))}"
