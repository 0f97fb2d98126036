"""Limits from the profile likelihood."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from oddsmith import progress
from oddsmith.errors import ConvergenceError, DataError
from oddsmith.inference.constrained import Held, Peak
from oddsmith.inference.reading import Given
from oddsmith.inference.training import training_rows
from oddsmith.inference.validity import check_model, refuse, why_no_likelihood
from oddsmith.model.model import Model, normal_quantile
from oddsmith.native import Floats
from oddsmith.notes import names, quoted

_PURPOSE = "A profile interval"
_MOST_FITS = 200
#: How much worse than the last fit a start may be. Further out, rows have no curvature left.
_STRIDE = 20.0
_NEARLY_QUADRATIC = 0.05
#: In z. A last secant step from this close leaves next to nothing.
_CLOSE = 1e-6


def profile_intervals(
    model: Model,
    data: Any,
    level: float = 0.95,
    *,
    terms: str | Iterable[str] | None = None,
    target: Any = None,
    weights: Any = None,
    offset: Any = None,
) -> pl.DataFrame:
    """For each class and term, the values that a likelihood-ratio test would not reject. A Firth
    model's are from the penalised likelihood.

    Parameters
    ----------
    data
        The rows that the model was fitted to, in any order.
    terms
        Those to profile, if not all. Each limit takes a few fits.
    target, weights, offset
        Names or arrays. By default, the columns that training had.
    """
    check_model(model)
    refuse(_PURPOSE, why_no_likelihood(model))
    z, chosen, modelled = normal_quantile(level), _positions(model, terms), model.n_classes - 1
    rows, reaches = [], []
    with (
        progress.shown("Reading"),
        training_rows(model, data, Given(target, weights, offset), _PURPOSE) as training,
    ):
        peak, to_terms = Peak(training), training.to_terms
        for k in range(modelled):
            for term in chosen:
                name = quoted(model.terms[term])
                progress.stage(f"Profiling {name}")
                combination = np.zeros((modelled, len(training.active)))
                combination[k] = np.eye(1, model.n_coefficients, term)[0] @ to_terms
                rows.append(k * model.n_coefficients + term)
                reaches.append(
                    [_reach(peak, side * combination.ravel(), z, name) for side in (-1, 1)]
                )
    below, above = np.array(reaches).reshape(-1, 2).T
    table = model.table()[rows].select("class", "term", "estimate")
    return table.with_columns(
        lower=table["estimate"] - pl.Series(below), upper=table["estimate"] + pl.Series(above)
    ).with_columns(
        odds_ratio=pl.col("estimate").exp(),
        odds_ratio_lower=pl.col("lower").exp(),
        odds_ratio_upper=pl.col("upper").exp(),
    )


def _positions(model: Model, terms: str | Iterable[str] | None) -> list[int]:
    if terms is None:
        return list(range(model.n_coefficients))
    wanted = list(terms) if np.iterable(terms) and not isinstance(terms, str) else [terms]
    if unknown := [term for term in wanted if term not in model.terms]:
        raise DataError(
            f"The model has no term {names(unknown)}. Its terms are {names(model.terms, 25)}."
        )
    return [model.terms.index(term) for term in wanted]


def _reach(peak: Peak, combination: Floats, z: float, name: str) -> float:
    """How far the combination can rise before the root of the statistic reaches z.

    That root is nearly linear in the rise, so the secant method needs few fits.
    """
    error = math.sqrt(combination @ peak.covariance @ combination)
    unit = combination / error
    direction = peak.covariance @ unit  # It raises the combination by one standard error.
    inside, outside = 0.0, math.inf
    before, root_before, position, rise = 0.0, 0.0, peak.position, z
    for _ in range(_MOST_FITS):
        start = position + (rise - before) * direction
        held = peak.held(unit[None], start, root_before**2 + z**2 + _STRIDE)
        if held is None:
            rise = (before + rise) / 2
            if abs(rise - before) < 1e-12 * rise:
                break
            continue
        close = max(_CLOSE, peak.noise / z)
        is_found = abs(math.sqrt(held.statistic) - z) < close or outside - inside < 1e-9 * rise
        if is_found and (better := _higher_maximum(peak, unit, rise, held)):
            # No secant runs from one maximum to another, so the search sets out afresh.
            before, root_before, position = rise, math.sqrt(better.statistic), better.position
            inside, outside, direction, rise = rise, math.inf, peak.covariance @ unit, 1.01 * rise
            continue
        root = math.sqrt(held.statistic)
        inside, outside = (rise, outside) if root < z else (inside, rise)
        slope = (root - root_before) / (rise - before)
        guess = rise + (z - root) / slope if slope > 0 else math.inf
        if is_found:
            return error * (guess if inside <= guess <= min(outside, 2 * rise) else rise)
        if not inside < guess < min(outside, 2 * rise):
            guess = min((inside + outside) / 2, 2 * rise)
        direction = (held.position - position) / (rise - before)
        before, root_before, position, rise = rise, root, held.position, guess
    raise ConvergenceError(
        f"The likelihood is too flat in {name} for a limit to be found. Leave it out of `terms`, "
        "or fit with method='firth'. Any weights must be frequencies, not shares."
    )


def _higher_maximum(peak: Peak, unit: Floats, rise: float, held: Held) -> Held | None:
    """Far from quadratic, Firth's likelihood can have several maxima, and the one that was followed
    from the estimate may have fallen behind another."""
    if not peak.problem.firth or abs(math.sqrt(held.statistic) / rise - 1) < _NEARLY_QUADRATIC:
        return None
    direction = peak.covariance @ unit
    shrunk = (share * peak.position for share in (1.0, 0.5, 0.0))
    starts = (own + direction * (unit @ (held.position - own)) for own in shrunk)
    others = filter(None, (peak.held(unit[None], start) for start in starts))
    best = min(others, key=lambda own: own.statistic, default=held)
    return best if best.statistic < held.statistic - 1e-4 else None
