"""The measures of a model that predicts classes."""

import math
from collections.abc import Callable
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from oddsmith.encoding.inputs import State
from oddsmith.errors import DataError
from oddsmith.evaluation import decisions
from oddsmith.evaluation.arithmetic import dot, log_odds_to_exceed, mean
from oddsmith.evaluation.decisions import Confusion, PassFail
from oddsmith.evaluation.predictions import ClassPredictions, position_of
from oddsmith.evaluation.ranking import HosmerLemeshow, Ranking
from oddsmith.evaluation.result import Result
from oddsmith.model.model import normal_quantile
from oddsmith.native import Codes, Floats
from oddsmith.notes import names, quoted

DECILES = 10


class ClassMeasures(Result):
    """Each is worked out when it is first asked for. Those of one class against the rest are of
    `positive`; if there is none, they are the plain mean over the classes that the rows have."""

    MEASURES = (
        *("auc", "auc_standard_error", "auc_lower", "auc_upper", "gini", "ks", "ks_threshold"),
        *("average_precision", "lift_score", "log_loss", "null_log_loss", "brier"),
        *("calibration_error", "hosmer_lemeshow_statistic", "hosmer_lemeshow_p"),
        *("accuracy", "precision", "recall", "specificity", "f1", "log_score", "log_lift", "rmse"),
    )

    predictions: ClassPredictions
    #: None predicts the likeliest class.
    threshold: float | None
    #: Of the confidence limits.
    level: float
    _position: int | None
    _z: float
    _rankings: dict[int, Ranking]

    def __init__(
        self,
        predictions: ClassPredictions,
        positive: Any = None,
        threshold: float | None = None,
        level: float = 0.95,
    ) -> None:
        position = predictions.positive
        if positive is not None:
            position = position_of(positive, predictions.classes, predictions.target)
        vars(self).update(predictions=predictions, threshold=threshold, level=level)
        vars(self).update(_position=position, _z=normal_quantile(level), _rankings={})
        if threshold is not None:
            log_odds_to_exceed(threshold)
            self._chosen("A threshold")

    @property
    def target(self) -> str:
        return self.predictions.target

    @property
    def classes(self) -> tuple[State, ...]:
        return self.predictions.classes

    @property
    def positive(self) -> State | None:
        return None if self._position is None else self.classes[self._position]

    @property
    def n_rows(self) -> int:
        return self.predictions.n_rows

    @property
    def n_cases(self) -> float:
        """What the rows stand for, once weights and trials are counted."""
        return float(self._totals.sum())

    @property
    def class_totals(self) -> dict[State, float]:
        return dict(zip(self.classes, self._totals.tolist(), strict=True))

    @property
    def auc(self) -> float:
        return self._averaged(lambda k: self._ranking(k).auc)

    @property
    def auc_standard_error(self) -> float:
        return self._of_positive(lambda ranking: ranking.auc_standard_error)

    @property
    def auc_lower(self) -> float:
        return self._of_positive(lambda ranking: ranking.auc_limits(self._z)[0])

    @property
    def auc_upper(self) -> float:
        return self._of_positive(lambda ranking: ranking.auc_limits(self._z)[1])

    @property
    def gini(self) -> float:
        return 2 * self.auc - 1

    @property
    def ks(self) -> float:
        return self._averaged(lambda k: self._ranking(k).ks[0])

    @property
    def ks_threshold(self) -> float:
        return self._of_positive(lambda ranking: ranking.ks[1])

    @property
    def average_precision(self) -> float:
        return self._averaged(lambda k: self._ranking(k).average_precision)

    @property
    def lift_score(self) -> float:
        """The area under Microsoft's lift chart, over that under its ideal line."""
        if self._position is not None:
            return self._ranking(self._position).lift_score
        right = self._correctness
        return 2 * right.gains_area * right.n_positive / right.n_cases if right.n_positive else 0.0

    @cached_property
    def log_loss(self) -> float:
        return 0.0 - mean(self._actual_logs, self.predictions.weights)

    @cached_property
    def null_log_loss(self) -> float:
        """Of predicting the shares that the classes have in these rows."""
        shares = self._totals[self._totals > 0] / self.n_cases
        return 0.0 - dot(shares, np.log(shares))

    @cached_property
    def brier(self) -> float:
        """With over two classes, the squared errors are summed over them."""
        logs, codes = self.predictions.log_probabilities, self.predictions.codes
        squares = np.square(np.expm1(self._actual_logs))
        for position, own in enumerate(logs if len(logs) > 2 else ()):
            squares += np.exp(2 * own) * (codes != position)
        return mean(squares, self.predictions.weights)

    @property
    def calibration_error(self) -> float:
        return self._averaged(lambda k: self._ranking(k).calibration_error(DECILES))

    def hosmer_lemeshow(self, groups: int = DECILES, fitted: bool | None = None) -> HosmerLemeshow:
        """Rows that the model was `fitted` to lose two degrees of freedom. By default they are
        recognised by their log-likelihood."""
        ranking = self._ranking(self._chosen("The Hosmer-Lemeshow test"))
        are_fitted = self.predictions.are_fitted if fitted is None else bool(fitted)
        return ranking.hosmer_lemeshow(groups, are_fitted)

    @property
    def hosmer_lemeshow_statistic(self) -> float:
        return self._of_positive(lambda _: self.hosmer_lemeshow().statistic)

    @property
    def hosmer_lemeshow_p(self) -> float:
        return self._of_positive(lambda _: self.hosmer_lemeshow().p_value)

    @property
    def accuracy(self) -> float:
        return float(self._matrix.trace() / self._matrix.sum())

    @property
    def precision(self) -> float:
        if self._position is not None:
            return self._confusion(self._position).precision
        # Leaving out a class that is never predicted would flatter the mean.
        return self._averaged(lambda k: float(np.nan_to_num(self._confusion(k).precision)))

    @property
    def recall(self) -> float:
        return self._averaged(lambda k: self._confusion(k).recall)

    @property
    def specificity(self) -> float:
        return self._averaged(lambda k: self._confusion(k).specificity)

    @property
    def f1(self) -> float:
        return self._averaged(lambda k: self._confusion(k).f1)

    @property
    def log_score(self) -> float:
        return 0.0 - self.log_loss

    @property
    def log_lift(self) -> float:
        """Microsoft's Lift: the mean log of how much likelier the model makes the actual class."""
        return self.null_log_loss - self.log_loss

    @cached_property
    def rmse(self) -> float:
        """Microsoft's: of 1 less the probability of the likeliest class, right or wrong."""
        return math.sqrt(mean(np.square(np.expm1(self._likeliest[1])), self.predictions.weights))

    def counts(self, threshold: float | None = None) -> Confusion:
        """True and false positives and negatives, by default at this result's own threshold."""
        return Confusion.of(self._matrix_at(threshold), self._chosen("Counting positives"))

    def pass_fail(self, threshold: float | None = None) -> PassFail:
        """A case passes if its likeliest class is right, with a probability above `threshold`."""
        best, top = self._likeliest
        passes = best == self.predictions.codes
        if threshold is not None:
            passes &= decisions.own_log_odds(top) > log_odds_to_exceed(threshold)
        failed, passed = np.bincount(passes, self.predictions.weights, 2).tolist()
        return PassFail(float(passed), float(failed))

    def _chosen(self, purpose: str) -> int:
        if self._position is None:
            raise DataError(
                f"{purpose} needs one class to set against the rest, and {quoted(self.target)} "
                f"has {names(self.classes)}. Name it with `positive=`, or --positive."
            )
        return self._position

    def _averaged(self, measure: Callable[[int], float]) -> float:
        if self._position is not None:
            return measure(self._position)
        return fmean(map(measure, np.flatnonzero(self._totals).tolist()))

    def _of_positive(self, measure: Callable[[Ranking], float]) -> float:
        return math.nan if self._position is None else measure(self._ranking(self._position))

    def _ranking(self, position: int) -> Ranking:
        if position not in self._rankings:
            own = self.predictions
            ranking = Ranking(own.log_odds(position), own.codes == position, own.weights)
            self._rankings[position] = ranking
        return self._rankings[position]

    @cached_property
    def _correctness(self) -> Ranking:
        """From the surest prediction down, with the right ones as the positives."""
        (best, top), own = self._likeliest, self.predictions
        return Ranking(decisions.own_log_odds(top), best == own.codes, own.weights)

    @cached_property
    def _totals(self) -> Floats:
        own = self.predictions
        return np.bincount(own.codes, own.weights, len(own.classes)).astype(np.float64)

    @cached_property
    def _actual_logs(self) -> Floats:
        return self.predictions.actual_logs()

    @cached_property
    def _likeliest(self) -> tuple[Codes, Floats]:
        return decisions.likeliest(self.predictions.log_probabilities)

    @cached_property
    def _matrix(self) -> Floats:
        if self.threshold is None:
            return decisions.matrix_of(self.predictions, self._likeliest[0])
        return self._matrix_at(self.threshold)

    def _matrix_at(self, threshold: float | None) -> Floats:
        if threshold is None:
            return self._matrix
        predicted = decisions.at_threshold(self.predictions, self._chosen("A threshold"), threshold)
        return decisions.matrix_of(self.predictions, predicted)

    def _confusion(self, position: int) -> Confusion:
        return Confusion.of(self._matrix, position)
