"""The tables of one class against the rest. A share of nothing is NaN."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from oddsmith.evaluation.ranking import Ranking

type Columns = dict[str, Any]


def frame_of(columns: Mapping[str, Any]) -> pl.DataFrame:
    """With null for what is undefined."""
    return pl.DataFrame(columns).fill_nan(None)


def roc(ranking: Ranking, points: int | None) -> Columns:
    cuts = ranking.cuts(points)
    return {
        "threshold": ranking.thresholds(cuts),
        "false_positive_rate": ranking.false[cuts] / ranking.n_negative,
        "true_positive_rate": ranking.true[cuts] / ranking.n_positive,
    }


def precision_recall(ranking: Ranking, points: int | None) -> Columns:
    cuts = ranking.cuts(points)[1:]
    return {
        "threshold": ranking.thresholds(cuts),
        "recall": ranking.true[cuts] / ranking.n_positive,
        "precision": ranking.true[cuts] / ranking.selected[cuts],
    }


def gains(ranking: Ranking, points: int | None) -> Columns:
    cuts = ranking.cuts(points)
    share, gain = ranking.selected[cuts] / ranking.n_cases, ranking.true[cuts] / ranking.n_positive
    return {
        "threshold": ranking.thresholds(cuts),
        "share": share,
        "gain": gain,
        "lift": gain / share,
        "ideal": np.minimum(ranking.selected[cuts] / ranking.n_positive, 1),
    }


def correct(ranking: Ranking, points: int | None) -> Columns:
    """Where a positive case is a right prediction."""
    cuts = ranking.cuts(points)
    return {
        "threshold": ranking.thresholds(cuts),
        "share": ranking.selected[cuts] / ranking.n_cases,
        "correct": ranking.true[cuts] / ranking.n_cases,
    }


def lift(ranking: Ranking, count: int) -> Columns:
    cuts, cases, positives, _ = ranking.groups(count)
    ends = cuts[1:]
    share, gain = ranking.selected[ends] / ranking.n_cases, ranking.true[ends] / ranking.n_positive
    return {
        "group": np.arange(1, len(cuts)),
        "highest": ranking.probabilities[cuts[:-1]],
        "lowest": ranking.probabilities[ends - 1],
        "cases": cases,
        "positives": positives,
        "rate": positives / cases,
        "lift": positives / cases * ranking.n_cases / ranking.n_positive,
        "share": share,
        "gain": gain,
        "cumulative_lift": gain / share,
        "ks": gain - ranking.false[ends] / ranking.n_negative,
    }


def calibration(ranking: Ranking, count: int, z: float) -> Columns:
    """From the least likely group up, with Wilson's limits for the observed rate."""
    cases, positives, expected = (own[::-1] for own in ranking.groups(count)[1:])
    rate = np.minimum(positives / cases, 1)
    centre = (positives + z**2 / 2) / (cases + z**2)
    reach = z * np.sqrt(positives * (1 - rate) + z**2 / 4) / (cases + z**2)
    return {
        "group": np.arange(1, len(cases) + 1),
        "cases": cases,
        "positives": positives,
        "expected": expected,
        "predicted": expected / cases,
        "observed": rate,
        "lower": np.maximum(centre - reach, 0),
        "upper": np.minimum(centre + reach, 1),
    }
