"""What acting on the likeliest cases would earn, and where to stop."""

import math
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from oddsmith.encoding.inputs import State
from oddsmith.errors import DataError
from oddsmith.evaluation import summaries
from oddsmith.evaluation.arithmetic import checked_count
from oddsmith.evaluation.ranking import Ranking, first_peak
from oddsmith.evaluation.result import Result
from oddsmith.model.summary import Summary
from oddsmith.native import Floats
from oddsmith.notes import Note

if TYPE_CHECKING:
    from oddsmith.evaluation.charts import Chart


class Profit(Result):
    """The most `profit` comes of acting where the probability exceeds `threshold`, which is a
    `share` of the cases. Of equal profits, that from the fewest cases is taken."""

    MEASURES = ("profit", "threshold", "share", "population")

    positive: State
    profit: float
    threshold: float
    share: float
    population: float
    _ranking: Ranking
    _profits: Floats
    _best: int

    def __init__(
        self,
        ranking: Ranking,
        positive: State,
        revenue: float,
        cost: float,
        fixed_cost: float,
        miss_cost: float,
        population: float | None,
    ) -> None:
        revenue, cost = checked_amount(revenue, "revenue"), checked_amount(cost, "cost")
        fixed_cost, miss_cost = (
            checked_amount(fixed_cost, "fixed_cost"),
            checked_amount(miss_cost, "miss_cost"),
        )
        population = (
            ranking.n_cases if population is None else checked_amount(population, "population")
        )
        missed = ranking.n_positive - ranking.true
        earned = revenue * ranking.true - cost * ranking.selected - miss_cost * missed
        best = first_peak(earned, float(np.abs(earned).max()))
        profits = earned * (population / ranking.n_cases) - fixed_cost
        vars(self).update(
            positive=positive,
            profit=float(profits[best]),
            threshold=float(ranking.thresholds(np.array([best]))[0]),
            share=float(ranking.selected[best]) / ranking.n_cases,
            population=population,
            _ranking=ranking,
            _profits=profits,
            _best=best,
        )

    @property
    def notes(self) -> tuple[Note, ...]:
        message = "No threshold earns more than acting on no case."
        return () if self._best else (Note("profit", (), message),)

    def summary(self) -> Summary:
        return summaries.of_profit(self)

    def table(self, points: int | None = None) -> pl.DataFrame:
        """A row for each distinct score; or at most `points` rows, and the best."""
        ranking = self._ranking
        cuts = ranking.cuts(None if points is None else checked_count(points, "points"))
        cuts = cuts if points is None else np.union1d(cuts, [self._best])
        return pl.DataFrame(
            {
                "threshold": ranking.thresholds(cuts),
                "share": ranking.selected[cuts] / ranking.n_cases,
                "profit": self._profits[cuts],
            }
        )

    def chart(self) -> Chart:
        from oddsmith.evaluation.class_charts import profit_chart

        return profit_chart(self)

    def _details(self) -> dict[str, Any]:
        return {"positive": self.positive}


def checked_amount(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise DataError(f"`{name}` is a finite number that is not negative; got {value!r}.")
    return float(value)
