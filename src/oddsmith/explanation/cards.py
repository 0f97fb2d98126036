"""A scorecard: its table, its summary and the scores that it gives."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from oddsmith import progress
from oddsmith.encoding.buckets import value_of
from oddsmith.encoding.inputs import NumberInput, State
from oddsmith.evaluation.result import Result
from oddsmith.explanation.cutoffs import Cutoff, Payoffs, ranking_of
from oddsmith.explanation.entries import PER_DAY, Entry, Line
from oddsmith.explanation.labels import UNLISTED
from oddsmith.explanation.subjects import Subject
from oddsmith.model.frames import beside, kept_columns
from oddsmith.model.model import Model
from oddsmith.model.piecewise import piecewise
from oddsmith.model.summary import Summary, printable
from oddsmith.native import Floats
from oddsmith.notes import Note, quoted
from oddsmith.solver.blocks import BLOCK_CELLS, Block
from oddsmith.tables.table import Table, names_in

BASE = "(base)"
_MOST_PRINTED = 1000
_SCHEMA = {"input": pl.String, "state": pl.String, "points": pl.Float64, "origin": pl.Float64}


class Scorecard(Result):
    """What `scorecard` and `prediction_calculator` return. It is immutable.

    A row's score is `base` and the points of each input. High scores favour the class `good`.
    """

    MEASURES = ("base",)

    base: float
    good: State
    _model: Model
    _subject: Subject
    _favoured: int
    _lines: list[Line]
    _facts: list[tuple[str, str]]
    _weights: Floats
    _is_whole: bool

    def __init__(
        self,
        model: Model,
        favoured: int,
        base: float,
        entries: list[Entry],
        facts: list[tuple[str, str]],
    ) -> None:
        subject, weights = Subject(model), np.zeros(model.encoding.layout.n_slots)
        weights[0] = base
        for entry in entries:
            entry.add_to(weights, model.encoding)
        has_numbers = any(isinstance(entry.column, NumberInput) for entry in entries)
        vars(self).update(
            base=float(base),
            good=subject.labels[favoured],
            _model=model,
            _subject=subject,
            _favoured=favoured,
            _lines=[Line(BASE, None, base), *(line for own in entries for line in own.lines())],
            _facts=facts,
            _weights=weights,
            _is_whole=not has_numbers and bool((weights == weights.round()).all()),
        )

    @property
    def notes(self) -> tuple[Note, ...]:
        """Those of the model."""
        return self._model.notes

    def table(self) -> pl.DataFrame:
        """`input`, `state`, `points` and `origin`, with the base first. A number scores
        points * (value - origin), and a date counts days since 1970."""
        return pl.DataFrame(self._lines, _SCHEMA, orient="row")

    def score(self, data: Any, keep: str | Iterable[str] = ()) -> pl.DataFrame:
        """The `keep` columns and `score`, which is an integer if all points are."""
        with progress.shown("Scoring"):
            return pl.concat(self.scored_frames(data, keep))

    def scored_frames(self, data: Any, keep: str | Iterable[str] = ()) -> Iterator[pl.DataFrame]:
        """The result of `score`, a run of rows at a time."""
        kept = names_in(keep)
        subject, weights, dtype = self._subject, self._weights, int if self._is_whole else float

        def frame(table: Table) -> pl.DataFrame:
            def consume(block: Block, rows: slice) -> None:
                scores[rows] = block.times(weights)

            own, scores = kept_columns(table, kept), np.empty(table.n_rows, dtype)
            subject.each_block(table, None, consume, BLOCK_CELLS)
            return beside(own, [pl.Series("score", scores)])

        with subject.opened(data, kept, None) as (dataset, _):
            yield from piecewise(dataset, frame)

    def cutoff(
        self,
        data: Any,
        *,
        true_positive_profit: float = 0.0,
        true_negative_profit: float = 0.0,
        false_positive_cost: float = 0.0,
        false_negative_cost: float = 0.0,
        target: Any = None,
        weights: Any = None,
    ) -> Cutoff:
        """The most profitable threshold, on rows whose outcome is known. A row that reaches it is
        taken for `good`, which is the positive class. `target` and `weights` are as in `evaluate`.
        """
        payoffs = Payoffs(
            true_positive_profit, true_negative_profit, false_positive_cost, false_negative_cost
        )
        payoffs.check()
        ranking, notes = ranking_of(
            self._model, self._weights, self._favoured, data, target, weights
        )
        return Cutoff(ranking, self.good, payoffs, self._is_whole, notes)

    def summary(self) -> Summary:
        rows = [["Input", "Points"], *map(_cells, self._lines[:_MOST_PRINTED])]
        legend = "Add each input's points to the base. A value with no line scores 0"
        legend += (
            f", or as {UNLISTED}." if any(own.state == UNLISTED for own in self._lines) else "."
        )
        if len(self._lines) > _MOST_PRINTED:
            legend += f" These are the first of {len(self._lines):,} lines; `table()` has them all."
        title = f"Scorecard for {quoted(self._subject.column.name)}"
        return Summary(
            title, self._facts, [("Points", rows)], legend, [], list(map(str, self.notes))
        )

    def _details(self) -> dict[str, Any]:
        return {"good": self.good, "table": self.table()}


def _cells(line: Line) -> list[str]:
    if line.origin is None:
        text = line.input if line.state is None else f"{line.input}={line.state}"
        return [
            printable(text),
            f"{line.points:,.{0 if line.points == round(line.points) else 2}f}",
        ]
    if line.state == PER_DAY:
        text = f"per day after {value_of(line.origin, True):%Y-%m-%d %H:%M}"
    else:
        text = f"per unit above {line.origin:,.8g}"
    return [printable(f"{line.input}, {text}"), f"{line.points:,.5g}"]
