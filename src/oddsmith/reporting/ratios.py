"""Odds ratios in units that a reader can compare."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from oddsmith.encoding.inputs import MISSING, NumberInput, StateInput, label
from oddsmith.mining.attributes import attributes_of
from oddsmith.model.model import Model, normal_quantile
from oddsmith.reporting.spans import is_flag

_LARGEST_LOG = 700.0
_UNITS = ("day", 1.0), ("hour", 1 / 24), ("minute", 1 / 1440), ("second", 1 / 86_400)


class _Change(NamedTuple):
    #: Its position among the model's terms.
    term: int
    input: str
    words: str
    step: float = 1.0
    #: The term compares with a value of 0, and its slot with the average.
    is_from_average: bool = False


def interacting(model: Model) -> list[str]:
    """The columns that no single odds ratio describes."""
    return list(
        dict.fromkeys(name for pair in model.encoding.description.interactions for name in pair)
    )


def odds_ratios(model: Model, position: int, level: float) -> pl.DataFrame:
    """Of one class against the reference, or of the reference against the only other class. The
    clearest come first."""
    estimate, changes = model.estimate, _changes(model)
    row = model.response.solver_order.index(position) - 1
    sign, row = (-1.0, 0) if row < 0 else (1.0, row)
    terms, steps = [own.term for own in changes], np.array([own.step for own in changes])
    logs = estimate.coefficients[row, terms] * steps
    errors = estimate.standard_errors[row, terms] * steps
    places = {slot: place for place, slot in enumerate(estimate.active)}
    for at, own in enumerate(changes):
        if own.is_from_average:
            place = places.get(estimate.terms[own.term])
            logs[at], errors[at] = _of_slot(model, row, place)
    slots = [estimate.terms[term] for term in terms]
    sizes = np.abs(logs) / errors
    if np.isnan(sizes).any():
        nulls = {own.name: 0.1 for own in model.encoding.numbers if own.has_missing}
        sizes = np.abs(logs) / steps * np.sqrt(model.encoding.variances(nulls)[slots])
    half = normal_quantile(level) * errors
    limits = {"odds_ratio": 0, "lower": -half, "upper": half}
    frame = pl.DataFrame(
        {
            "input": pl.Series([own.input for own in changes], dtype=pl.String),
            "change": pl.Series([own.words for own in changes], dtype=pl.String),
        }
        | {
            name: pl.Series(np.exp((sign * logs + own).clip(-_LARGEST_LOG, _LARGEST_LOG)))
            for name, own in limits.items()
        }
    )
    order = np.argsort(-sizes, kind="stable")
    return frame[order[logs[order] != 0]].fill_nan(None)


def _of_slot(model: Model, row: int, place: int | None) -> tuple[float, float]:
    if place is None:
        return 0.0, math.nan
    weights, cell = model.estimate.weights, row * len(model.estimate.active) + place
    variance = math.nan if model.matrices is None else model.matrices.covariance[cell, cell]
    return weights[row, place], math.sqrt(variance)


def _changes(model: Model) -> list[_Change]:
    encoding = model.encoding
    left_out = {*interacting(model), encoding.full_factor}
    terms = {slot: term for term, slot in enumerate(model.estimate.terms)}
    found = []
    for attribute in attributes_of(encoding.by_name.values()):
        source, column, item = attribute.column, attribute.scalar, attribute.item
        if source.name in left_out:
            continue
        atoms = encoding.atoms_of(source.name) if item is None else source.atoms_of(item)  # type: ignore[union-attr]
        changes: list[tuple[str, float, bool]]
        if isinstance(column, NumberInput):
            null = MISSING if item is None else "present"
            other = "average" if item is None else "absent"
            changes = [(f"{null} vs {other}", 1.0, True), (*_step(column), False)][-len(atoms) :]
        else:
            changes = [(words, 1.0, False) for words in _comparisons(column, item is not None)]
        for atom, change in zip(atoms, changes, strict=False):
            if (term := terms.get(encoding.position_of((atom,)))) is not None:
                found.append(_Change(term, column.name, *change))
    return found


def _comparisons(column: StateInput, is_item: bool) -> list[str]:
    """For each atom."""
    if not is_item:
        reference = label(column.states[column.reference])
        return [f"{label(state)} vs {reference}" for state in column.states]
    return ["present vs absent", *(f"{label(state)} vs absent" for state in column.states)]


def _step(column: NumberInput) -> tuple[str, float]:
    """The power of ten nearest to a standard deviation. Per dollar, every income looks idle."""
    if is_flag(column):
        return "1 vs 0", 1.0
    unit, days = "", 1.0
    if column.is_date:
        unit, days = next((own for own in _UNITS if column.scale > own[1] / 3), _UNITS[-1])
    step = 10.0 ** round(math.log10(column.scale / days))
    return f"+{step:,.12g}" + f" {unit}{'s' * (step != 1)}" * column.is_date, step * days
