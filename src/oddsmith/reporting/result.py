"""What `report` returns."""

import html
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from oddsmith.errors import DataError
from oddsmith.evaluation.charts import Chart, check_kind
from oddsmith.evaluation.classes import ClassEvaluation
from oddsmith.evaluation.pipeline import Evaluation
from oddsmith.files import replacing
from oddsmith.forks import require_polars
from oddsmith.notes import names, quoted
from oddsmith.reporting import charts, curves
from oddsmith.reporting.destination import check_destination
from oddsmith.reporting.findings import Findings
from oddsmith.reporting.page import page_of
from oddsmith.reporting.targets import Target

_OWN = ("importance", "odds_ratios", "effect", "favors")
_MEASURED = ("roc", "precision_recall", "gains", "lift", "ks", "calibration", "correct", "profit")
_OF_NUMBERS = ("scatter", "errors")


class Report:
    """It shows in a notebook, and gives each of its charts and tables."""

    def __init__(self, findings: Findings, inputs: Sequence[Any] = ()) -> None:
        self._findings, self._inputs = findings, inputs

    def __repr__(self) -> str:
        return f"<Report on {names(self.targets)}>"

    def _repr_html_(self) -> str:
        """In a frame, where its styles and its policy leave the notebook alone."""
        return (
            f'<iframe title="Report" sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
            'style="width:100%;height:720px;border:0"></iframe>'
        )

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(own.name for own in self._findings.targets)

    @property
    def evaluations(self) -> Mapping[str, Evaluation]:
        """By target, as `evaluate` gives them. There are none without data."""
        return dict(self._findings.evaluations)

    @cached_property
    def html(self) -> str:
        require_polars()
        return page_of(self._findings)

    def save(self, path: str | os.PathLike[str]) -> None:
        check_destination(path, self._inputs)
        content = self.html.encode()
        with replacing(path) as stream:
            stream.write(content)

    def table(
        self, kind: str, of: Any = None, against: Any = None, *, column: str | None = None
    ) -> pl.DataFrame:
        """All the numbers behind 'importance', 'odds_ratios', 'effect' or 'favors'. The arguments
        are as in `chart`."""
        check_kind(kind, _OWN)
        target = self._target(column)
        if kind == "importance":
            return target.importance
        if kind == "effect":
            return target.effect_table(target.effect_of(of))
        if kind == "odds_ratios":
            return target.odds_ratios(_class_of(target, of))
        return target.favours(*_sides(target, of, against))

    def chart(
        self, kind: str, of: Any = None, against: Any = None, *, column: str | None = None
    ) -> Chart:
        """One of 'importance', 'odds_ratios', 'effect' and 'favors'; or with data, 'profit' or any
        chart of an evaluation.

        Parameters
        ----------
        of
            For 'effect', an input. Otherwise a class, by default the positive one.
        against
            For 'favors', a second class. By default, all the others.
        column
            Which target of a mining model, if the report has several.
        """
        target = self._target(column)
        check_kind(kind, _OWN + (_OF_NUMBERS if target.model is None else _MEASURED))
        if kind == "importance":
            return charts.importance_chart(target)
        if kind == "effect":
            return curves.effect_chart(target, target.effect_of(of))
        if kind == "odds_ratios":
            return charts.odds_ratio_chart(target, _class_of(target, of))
        if kind == "favors":
            return charts.favour_chart(target, *_sides(target, of, against))
        if (result := self._findings.evaluations.get(target.name)) is None:
            raise DataError(f"The chart {kind!r} needs rows with their outcome. Pass `data`.")
        if isinstance(result, ClassEvaluation) and (of is not None or kind == "profit"):
            result = result.for_class(target.classes[_class_of(target, of)])
            if kind == "profit":
                return self._findings.profit(result)[1].chart()
        return result.chart(kind)

    def _target(self, column: str | None) -> Target:
        require_polars()
        targets = self._findings.targets
        found = [own for own in targets if column in (None, own.name)]
        if len(found) != 1:
            raise DataError(f"The report is on {names(self.targets)}. Name one with `column=`.")
        return found[0]


def _class_of(target: Target, value: Any) -> int:
    if target.model is None:
        raise DataError(f"{quoted(target.name)} is continuous, so it has no odds. Use 'effect'.")
    if value is not None:
        return target.position(value)
    if target.positive is None:
        raise DataError(f"Name a class after the kind. Choose among {names(target.classes)}.")
    return target.positive


def _sides(target: Target, first: Any, second: Any) -> tuple[str, Any]:
    if target.model is None and first is None and second is None:
        return target.sides(None)
    if target.model is None:
        raise DataError(
            f"{quoted(target.name)} is continuous, so its highest range is set against its "
            "lowest. For other ranges, use the mining model's `discrimination`."
        )
    return target.sides(
        _class_of(target, first), None if second is None else target.position(second)
    )
