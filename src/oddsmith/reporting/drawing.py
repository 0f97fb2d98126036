"""A chart as SVG for the page. Its title and legend are left to HTML, which can wrap them."""

from typing import Any, NamedTuple

import vl_convert
from markupsafe import Markup

from oddsmith.evaluation.charts import BLUE, ORANGE, Chart

#: In pixels. A narrow chart fills a phone, or a third of the page.
NARROW, WIDE = 330, 510
MUTED = "#52606d"
_COLOURS = (
    *(BLUE, ORANGE, "#54a24b", "#d1495b", "#72b7b2"),
    *("#8f63b8", "#e0b828", "#9d755d", "#ff9da6", "#323f4b"),
)
_STYLE = {
    # The renderer measures text in Liberation Sans, whose widths are Arial's.
    "font": "Arial, 'Liberation Sans', Helvetica, sans-serif",
    "aria": False,
    "view": {"stroke": None},
    "legend": {"disable": True},
    "axis": {
        "labelFontSize": 11.5,
        "labelColor": MUTED,
        "labelFlush": True,
        "labelOverlap": True,
        "labelSeparation": 4,
        "tickCount": 5,
        "titleFontSize": 12,
        "titleColor": MUTED,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "gridColor": "#eef1f4",
        "domainColor": "#cbd2d9",
        "tickColor": "#cbd2d9",
    },
}


class Drawing(NamedTuple):
    """Text cannot shrink with a chart and stay legible, so a wide one is also drawn narrow."""

    description: str
    narrow: Markup
    wide: Markup | None
    #: The colour of each label.
    legend: dict[str, str]


class Easel:
    """It draws the charts of one target, in which a class keeps its colour."""

    def __init__(self) -> None:
        self._colours: dict[str, str] = {}

    def draw(self, chart: Chart, *, is_wide: bool = False, height: int | None = None) -> Drawing:
        spec = chart.altair.to_dict(validate=False)
        del spec["title"]
        spec |= {"config": _STYLE, "padding": 0, "background": None}
        spec |= {"height": height or spec["height"], "autosize": "fit-x"}
        legend = self._legend(spec)

        def svg(width: int) -> Markup:
            # Vega escapes the text that it writes.
            return Markup(vl_convert.vegalite_to_svg(spec | {"width": width}, allowed_base_urls=[]))

        return Drawing(chart.title, svg(NARROW), svg(WIDE) if is_wide else None, legend)

    def _legend(self, spec: dict[str, Any]) -> dict[str, str]:
        """It also sets the chart's colours to those of the legend."""
        legend: dict[str, str] = {}
        for layer in spec["layer"]:
            channel = layer["encoding"].get("color", {})
            if "field" not in channel or (scale := channel.get("scale", {})) is None:
                continue
            labels = scale["domain"]
            legend = dict(zip(labels, scale.get("range") or self._of(labels), strict=True))
            channel |= {"legend": None, "scale": {"domain": labels, "range": [*legend.values()]}}
        return legend

    def _of(self, labels: list[str]) -> list[str]:
        taken = [self._colours.get(own) for own in labels]
        free = (own for own in _COLOURS if own not in taken)
        self._colours |= {own: next(free) for own in labels if own not in self._colours}
        return [self._colours[own] for own in labels]
