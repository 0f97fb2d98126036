"""The result for a continuous target."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from oddsmith.evaluation import summaries
from oddsmith.evaluation.arithmetic import TIE, grouped, mean, ratio
from oddsmith.evaluation.predictions import NumberPredictions
from oddsmith.evaluation.result import Result
from oddsmith.model.summary import Summary
from oddsmith.native import Floats
from oddsmith.notes import Note

if TYPE_CHECKING:
    from oddsmith.evaluation.charts import Chart


class NumberEvaluation(Result):
    """What `evaluate` returns for a continuous target. An error is predicted less actual."""

    MEASURES = ("rmse", "mae", "mean_error", "max_error", "mape", "r2", "log_score")

    predictions: NumberPredictions

    def __init__(self, predictions: NumberPredictions) -> None:
        vars(self)["predictions"] = predictions

    @property
    def target(self) -> str:
        return self.predictions.target

    @property
    def n_rows(self) -> int:
        return self.predictions.n_rows

    @property
    def n_cases(self) -> float:
        weights = self.predictions.weights
        return float(self.n_rows if weights is None else weights.sum())

    @cached_property
    def rmse(self) -> float:
        return math.sqrt(self._mean(self._errors**2))

    @cached_property
    def mae(self) -> float:
        return self._mean(np.abs(self._errors))

    @cached_property
    def mean_error(self) -> float:
        return self._mean(self._errors)

    @cached_property
    def max_error(self) -> float:
        return float(np.abs(self._errors).max())

    @cached_property
    def mape(self) -> float:
        """The mean absolute error as a share of the actual value."""
        actual = self.predictions.actual
        return self._mean(np.abs(self._errors / actual)) if actual.all() else math.nan

    @cached_property
    def r2(self) -> float:
        """Against the mean of these rows, so it can be negative."""
        gaps = self.predictions.actual - self.predictions.actual[0]  # exactly 0 for a constant
        return 1 - ratio(self.rmse**2, self._mean((gaps - self._mean(gaps)) ** 2))

    @cached_property
    def log_score(self) -> float:
        """The mean log of a normal density with the predicted mean and variance."""
        variances = self.predictions.variances
        if not variances.all():
            return math.nan
        return -self._mean(np.log(2 * math.pi * variances) + self._errors**2 / variances) / 2

    @property
    def notes(self) -> tuple[Note, ...]:
        reasons = (
            (self.mape, "An actual value is 0, so the percentage error is undefined."),
            (self.r2, "Every case has the same actual value, so R2 is undefined."),
            (self.log_score, "The model predicts a variance of 0, so the log score is undefined."),
        )
        own = (Note("undefined", (self.target,), why) for it, why in reasons if math.isnan(it))
        return (*self.predictions.notes, *own)

    def summary(self) -> Summary:
        return summaries.of_numbers(self)

    def calibration(self, groups: int = 10) -> pl.DataFrame:
        """Groups of about equal weight from the lowest predictions up, with their means."""
        own = self.predictions
        tolerance = TIE * float(np.abs(own.predicted).max())
        edges = grouped(own.predicted, own.weights, groups, tolerance)
        members = edges.searchsorted(own.predicted, "right")
        cases = np.bincount(members, own.weights).astype(np.float64)

        def means(values: Floats) -> Floats:
            return (
                np.bincount(members, values * (1 if own.weights is None else own.weights)) / cases
            )

        return pl.DataFrame(
            {
                "group": np.arange(1, len(cases) + 1),
                "cases": cases,
                "predicted": means(own.predicted),
                "actual": means(own.actual),
                "rmse": np.sqrt(means(self._errors**2)),
            }
        )

    def chart(self, kind: str = "scatter") -> Chart:
        """'scatter' sets predicted against actual, and 'errors' the errors against predicted."""
        from oddsmith.evaluation.number_charts import number_chart

        return number_chart(self.predictions, kind)

    @cached_property
    def _errors(self) -> Floats:
        return self.predictions.predicted - self.predictions.actual

    def _mean(self, values: Floats) -> float:
        return mean(values, self.predictions.weights)

    def _details(self) -> dict[str, Any]:
        sizes = {"n_rows": self.n_rows, "n_cases": self.n_cases}
        return {"target": self.target, **sizes, "calibration": self.calibration()}
