"""Naming one class for each row, and counting how that turns out."""

import math
from typing import NamedTuple

import numpy as np

from oddsmith.evaluation.arithmetic import TIE, log_odds_to_exceed, ratio
from oddsmith.evaluation.predictions import ClassPredictions
from oddsmith.native import Codes, Floats


class Confusion(NamedTuple):
    """Of one class against the rest. A false positive is predicted as the class, and is not it."""

    true_positive: float
    false_positive: float
    true_negative: float
    false_negative: float

    @classmethod
    def of(cls, matrix: Floats, position: int) -> Confusion:
        others = np.arange(len(matrix)) != position
        as_others = matrix.sum(axis=0, where=others[:, None])
        return cls(
            float(matrix[position, position]),
            float(matrix[position, others].sum()),
            float(as_others[others].sum()),
            float(as_others[position]),
        )

    @property
    def precision(self) -> float:
        return ratio(self.true_positive, self.true_positive + self.false_positive)

    @property
    def recall(self) -> float:
        return ratio(self.true_positive, self.true_positive + self.false_negative)

    @property
    def specificity(self) -> float:
        return ratio(self.true_negative, self.true_negative + self.false_positive)

    @property
    def f1(self) -> float:
        hits = 2 * self.true_positive
        return ratio(hits, hits + self.false_positive + self.false_negative)


class PassFail(NamedTuple):
    passed: float
    failed: float


def likeliest(logs: Floats, without: int | None = None) -> tuple[Codes, Floats]:
    """Each row's likeliest class, the first of equals; and its log probability."""
    first, *others = (k for k in range(len(logs)) if k != without)
    best, top = np.full(logs.shape[1], first, np.uint16), logs[first]
    for position in others:
        np.maximum(best, (logs[position] > top + TIE) * np.uint16(position), out=best)
        top = np.maximum(top, logs[position])
    return best, top


def at_threshold(predictions: ClassPredictions, positive: int, threshold: float) -> Codes:
    """The positive class where its probability exceeds the threshold; else the likeliest other."""
    is_positive = predictions.log_odds(positive) > log_odds_to_exceed(threshold)
    others = likeliest(predictions.log_probabilities, without=positive)[0]
    return np.where(is_positive, np.uint16(positive), others)


def matrix_of(predictions: ClassPredictions, predicted: Codes) -> Floats:
    """(predicted, actual)"""
    size = len(predictions.classes)
    cells = np.multiply(predicted, size, dtype=np.intp)
    cells += predictions.codes
    return np.bincount(cells, predictions.weights, size**2).reshape(size, size).astype(np.float64)


def own_log_odds(logs: Floats) -> Floats:
    """Of some probabilities against their complements."""
    with np.errstate(divide="ignore"):
        return logs - np.log(-np.expm1(np.minimum(logs, -math.ulp(0))))
