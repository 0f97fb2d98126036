"""The charts of a continuous target, and of two tables' shares."""

import altair as alt
import numpy as np
import polars as pl

from oddsmith.evaluation.charts import BLUE, GREY, Chart, check_kind, finished, guide, plot
from oddsmith.evaluation.predictions import NumberPredictions
from oddsmith.model.summary import printable
from oddsmith.native import Floats
from oddsmith.notes import quoted

CELLS, MOST_BINS = 40, 25


def number_chart(own: NumberPredictions, kind: str) -> Chart:
    """Cases are counted in a grid: a point for each would hold the rows, and blot."""
    check_kind(kind, ("scatter", "errors"))
    if kind == "scatter":
        x, y, titles = own.actual, own.predicted, ("Actual", "Predicted")
        across = up = _span(x, y)
        line = guide((across[0], across[0]), (across[1], across[1]))
    else:
        x, y, titles = own.predicted, own.predicted - own.actual, ("Predicted", "Error")
        across, up = _span(x), _span(y, np.zeros(1))
        line = guide((across[0], 0), (across[1], 0))
    cases, xs, ys = np.histogram2d(x, y, CELLS, [across, up], weights=own.weights)
    i, j = np.nonzero(cases)
    middles = {"x": (xs[i] + xs[i + 1]) / 2, "y": (ys[j] + ys[j + 1]) / 2}
    dots = plot(pl.DataFrame({**middles, "cases": cases[i, j]})).mark_circle(color=BLUE)
    encoded = dots.encode(
        alt.X("x:Q", title=titles[0], scale={"domain": across, "nice": False, "zero": False}),
        alt.Y("y:Q", title=titles[1], scale={"domain": up, "nice": False, "zero": False}),
        alt.Size("cases:Q", title="Cases", scale={"range": [12, 90], "zero": False}),
    )
    title = f"{titles[1]} against {titles[0].lower()} {quoted(own.target)}"
    return finished(title, "Dashed: no error", encoded, line)


def _span(*arrays: Floats) -> list[float]:
    low, high = min(float(a.min()) for a in arrays), max(float(a.max()) for a in arrays)
    margin = max(0.02 * (high - low), 1e-9 * abs(high)) or 1.0
    return [low - margin, high + margin]


def shares_chart(name: str, psi: float, bins: pl.DataFrame) -> Chart:
    subtitle = f"PSI {psi:.3f}"
    if bins.height > MOST_BINS:
        bins = bins.filter(pl.col("psi").rank("ordinal", descending=True) <= MOST_BINS)
        subtitle += f". The {MOST_BINS} bins that moved most"
    bins = bins.with_columns(bin=pl.Series(list(map(printable, bins["bin"]))))
    sides = ["expected", "actual"]
    shares = bins.unpivot(sides, index="bin", variable_name="table", value_name="share")
    bars = plot(shares).mark_bar()
    encoded = bars.encode(
        alt.Y("bin:N", title=None, sort=None),
        alt.YOffset("table:N", sort=None),
        alt.X("share:Q", title="Share of the cases", axis={"format": "~%"}),
        alt.Color("table:N", title=None, scale={"domain": sides, "range": [GREY, BLUE]}),
    )
    return finished(f"Stability of {quoted(name)}", subtitle, encoded, height=26 * bins.height)
