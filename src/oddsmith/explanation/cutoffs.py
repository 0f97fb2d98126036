"""The most profitable threshold on a card's scores."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith import progress
from oddsmith.encoding.inputs import State
from oddsmith.errors import DataError
from oddsmith.evaluation.profits import checked_amount
from oddsmith.evaluation.ranking import Ranking, first_peak
from oddsmith.evaluation.result import Result
from oddsmith.model.model import Model
from oddsmith.model.observed import observed
from oddsmith.model.summary import Summary
from oddsmith.native import Codes, Floats
from oddsmith.notes import Note, counted, names, quoted
from oddsmith.solver.blocks import Block


class Payoffs(NamedTuple):
    """For one case."""

    true_positive_profit: float
    true_negative_profit: float
    false_positive_cost: float
    false_negative_cost: float

    def check(self) -> None:
        if not sum(checked_amount(value, name) for name, value in self._asdict().items()):
            raise DataError(f"A cutoff needs at least one of {names(self._fields)}.")


def ranking_of(
    model: Model, points: Floats, favoured: int, data: Any, target: Any, weights: Any
) -> tuple[Ranking, list[Note]]:
    """Of some rows by their scores, with notes on those left out. `points` are by slot."""
    if model.response.target.kind == "existence":
        raise DataError(
            f"A cutoff needs a column of classes, and the model tells only whether "
            f"{quoted(model.response.target.name)} is there. Use `evaluate` and its `profit`."
        )

    def score(blocks: Iterable[Block]) -> list[tuple[Floats, Codes, Floats]]:
        return [(block.times(points), block.labels, block.amounts) for block in blocks]

    with progress.shown("Scoring"), observed(model.scorer, data, target, weights, None) as rows:
        scored = [own for part in rows.design.parts.results(score) for own in part]
    scores, labels, amounts = map(np.concatenate, zip(*scored, strict=True))
    is_positive = labels == model.response.solver_order.index(favoured)
    return Ranking(scores, is_positive, amounts), rows.notes


class Cutoff(Result):
    """The most `profit` comes of taking for positive the cases that score `threshold` or more,
    which are a `share` of all. Their mistakes' `cost` is taken off already. Of equal profits, that
    from the fewest cases is taken."""

    MEASURES = ("threshold", "profit", "cost", "share")

    positive: State
    threshold: float
    profit: float
    cost: float
    share: float
    _table: pl.DataFrame
    _n_cases: float
    _notes: list[Note]

    def __init__(
        self, ranking: Ranking, positive: State, payoffs: Payoffs, is_whole: bool, notes: list[Note]
    ) -> None:
        true, false, scores = ranking.true, ranking.false, ranking.log_odds
        costs = payoffs.false_positive_cost * false
        costs += payoffs.false_negative_cost * (ranking.n_positive - true)
        profits = payoffs.true_positive_profit * true - costs
        profits += payoffs.true_negative_profit * (ranking.n_negative - false)
        # Halfway between two scores, so that rounding moves no case.
        middles = (scores[:-1] + scores[1:]) / 2
        thresholds = np.concatenate([np.floor(scores[:1]) + 1, middles, np.floor(scores[-1:])])
        table = pl.DataFrame(
            {
                "threshold": np.ceil(thresholds).astype(int) if is_whole else thresholds,
                "profit": profits,
                "cost": costs,
                "share": ranking.selected / ranking.n_cases,
            }
        )
        best = first_peak(profits, float(np.abs(profits).max()))
        if not best:
            notes = [*notes, Note("profit", (), "No threshold earns more than taking no case.")]
        vars(self).update(
            table.row(best, named=True),
            positive=positive,
            _table=table,
            _n_cases=ranking.n_cases,
            _notes=notes,
        )

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(self._notes)

    def table(self) -> pl.DataFrame:
        """The same four measures at each threshold that makes a difference, from the highest."""
        return self._table.clone()

    def summary(self) -> Summary:
        facts = [
            ("Threshold", f"a score of {self.threshold:,.7g} or more"),
            ("Taken", f"{self.share:.1%} of {counted(self._n_cases, 'case')}"),
            ("Profit", f"{self.profit:,.2f}, after {self.cost:,.2f} for mistakes"),
        ]
        title = f"The most profitable threshold for {quoted(self.positive)}"
        return Summary(title, facts, [], "", [], list(map(str, self.notes)))

    def _details(self) -> dict[str, Any]:
        return {"positive": self.positive}
