"""A chart that shows and saves with no network, and the pieces that all charts share."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import altair as alt
import polars as pl
import vl_convert

from oddsmith.errors import DataError
from oddsmith.files import replacing
from oddsmith.notes import names

WIDTH, HEIGHT = 380, 300
BLUE, ORANGE, GREY = "#4c78a8", "#f58518", "#999999"


@dataclass(frozen=True, eq=False, repr=False)
class Chart:
    """It holds a bounded number of points, and no rows. `altair` is there to restyle."""

    title: str
    altair: alt.LayerChart | alt.FacetChart

    def svg(self) -> str:
        return vl_convert.vegalite_to_svg(self.altair.to_dict(), allowed_base_urls=[])

    def png(self, scale: float = 2.0) -> bytes:
        return vl_convert.vegalite_to_png(self.altair.to_dict(), scale=scale, allowed_base_urls=[])

    def save(self, path: str | os.PathLike[str]) -> None:
        """As PNG or SVG, by the end of the name."""
        content = self.png() if format_of(path) == ".png" else self.svg().encode()
        with replacing(path) as stream:
            stream.write(content)

    def _repr_svg_(self) -> str:
        """Altair's own display would fetch its scripts from the internet."""
        return self.svg()

    def __repr__(self) -> str:
        return f"<Chart: {self.title}>"


def format_of(path: str | os.PathLike[str]) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".png", ".svg"):
        raise DataError(f"Cannot save a chart as {path}. End the name in .png or .svg.")
    return suffix


def check_kind(kind: Any, kinds: Collection[str]) -> None:
    if not isinstance(kind, str) or kind not in kinds:
        raise DataError(f"There is no chart {kind!r} of this result. Choose among {names(kinds)}.")


def plot(frame: pl.DataFrame) -> alt.Chart:
    """Users' text goes only into values and the title. Vega reads a field's name as a path, and
    builds expressions from an axis's title."""
    return alt.Chart({"values": frame.to_dicts()})


def guide(*points: tuple[float, float]) -> alt.Chart:
    """A dashed line to compare with."""
    frame = pl.DataFrame(points, {"x": pl.Float64, "y": pl.Float64}, orient="row")
    line = plot(frame).mark_line(color=GREY, strokeDash=[4, 4], strokeWidth=1)
    return line.encode(x="x:Q", y="y:Q")


def finished(
    title: str, subtitle: str, *layers: alt.Chart, height: int = HEIGHT, framed: bool = True
) -> Chart:
    heading = alt.Title(title, subtitle=subtitle, anchor="start", limit=WIDTH + 150)
    chart = alt.layer(*layers).properties(title=heading, width=WIDTH, height=height)
    chart = chart if framed else chart.configure_view(stroke=None)
    return Chart(title, chart.configure_axis(gridColor="#eeeeee"))
