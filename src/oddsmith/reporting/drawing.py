"""A chart as SVG for the page: of a set width, and with its title left to the page."""

from typing import NamedTuple

import vl_convert
from markupsafe import Markup

from oddsmith.evaluation.charts import Chart

#: In pixels. A narrow chart fills a phone, or a third of the page.
NARROW, WIDE = 330, 510
_MUTED = "#52606d"
_STYLE = {
    # The renderer measures text in Liberation Sans, whose widths are Arial's.
    "font": "Arial, 'Liberation Sans', Helvetica, sans-serif",
    "aria": False,
    "view": {"stroke": None},
    "axis": {
        **{"labelFontSize": 11.5, "labelColor": _MUTED, "labelFlush": True, "tickCount": 5},
        **{"titleFontSize": 12, "titleColor": _MUTED, "titleFontWeight": "normal"},
        **{"gridColor": "#eef1f4", "domainColor": "#cbd2d9", "tickColor": "#cbd2d9"},
        "titlePadding": 8,
    },
    "legend": {
        **{"orient": "bottom", "direction": "horizontal", "columns": 3, "offset": 10},
        **{"labelFontSize": 12, "labelColor": _MUTED, "labelLimit": 85, "columnPadding": 12},
        **{"titleFontSize": 12, "titleColor": _MUTED, "titleFontWeight": "normal"},
    },
}


class Drawing(NamedTuple):
    """Text cannot shrink with a chart and stay legible, so a wide one is also drawn narrow."""

    description: str
    narrow: Markup
    wide: Markup | None


def drawn(chart: Chart, *, is_wide: bool = False, height: int | None = None) -> Drawing:
    spec = chart.altair.to_dict(validate=False)
    del spec["title"]
    spec |= {"config": _STYLE, "padding": 2, "background": None, "height": height or spec["height"]}
    spec["autosize"] = {"type": "fit-x", "contains": "padding"}

    def svg(width: int) -> Markup:
        # Vega escapes the text that it writes.
        return Markup(vl_convert.vegalite_to_svg(spec | {"width": width}, allowed_base_urls=[]))

    return Drawing(chart.title, svg(NARROW), svg(WIDE) if is_wide else None)
