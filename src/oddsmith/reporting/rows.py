"""Charts with a row for each thing. Its words lie above its bar, so they fit a phone."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from oddsmith.evaluation.charts import GREY, Chart, finished, plot

INK, TRACK = "#1f2933", "#eef1f4"
ROW, BAR = 36, 10
#: From the top of a row, in pixels.
_WORDS, _MIDDLE = 10, 24
_LETTER = 6.8


class Rows:
    """`across` is the domain of the bars. `words` go on the left, and `figures` on the right."""

    def __init__(
        self, words: Sequence[str], figures: Sequence[str], across: Sequence[float], **axis: Any
    ) -> None:
        self.words, self.figures, self.height = list(words), list(figures), ROW * len(words) + 2
        self._scale = {"domain": list(across), "nice": False, "zero": False}
        self._scale |= {"type": axis.pop("type", "linear")}
        self._axis = {"grid": False, "domain": False, "title": None, **axis} if axis else None
        self._across = across

    def marks(self, rows: Any = None, at: int = _MIDDLE, **columns: Any) -> alt.Chart:
        """`x` and any further columns, for each row or for those that are listed."""
        places = [ROW * row + at for row in (range(len(self.words)) if rows is None else rows)]
        return plot(pl.DataFrame({"y": places, **columns})).encode(
            alt.X("x:Q", scale=self._scale, axis=self._axis),
            alt.Y("y:Q", scale=None),
        )

    def bars(self, start: Any, end: Any, rows: Any = None, **columns: Any) -> alt.Chart:
        marks = self.marks(rows, x=start, x2=end, **columns)
        return marks.mark_rule(strokeWidth=BAR).encode(x2="x2:Q")

    def ticks(self, x: float) -> alt.Chart:
        return self.marks(x=x).mark_tick(color=GREY, size=BAR + 4, thickness=1, orient="vertical")

    def finished(self, title: str, subtitle: str, *layers: alt.Chart) -> Chart:
        low, high = self._across
        room = _LETTER * max(map(len, self.figures), default=0) + 10
        limit = alt.ExprRef(f"width - {room}")
        words = self.marks(at=_WORDS, x=low, text=self.words)
        figures = self.marks(at=_WORDS, x=high, text=self.figures)
        return finished(
            title,
            subtitle,
            self.bars(low, high).encode(color=alt.value(TRACK)),
            *layers,
            words.mark_text(align="left", color=INK, fontSize=12.5, limit=limit).encode(
                text="text:N"
            ),
            figures.mark_text(align="right", color="#52606d", fontSize=12).encode(text="text:N"),
            height=self.height,
            framed=False,
        )
