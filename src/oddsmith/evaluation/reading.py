"""From a model and rows to predictions beside outcomes."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding.inputs import NestedInput, NumberInput
from oddsmith.encoding.known import known_outcomes
from oddsmith.encoding.nested_scoring import require_nested
from oddsmith.encoding.numbers import refuse_extremes_in
from oddsmith.encoding.response import (
    Outcomes,
    by_chunk,
    check_alignment,
    column_names,
    fetch,
)
from oddsmith.encoding.statistics import Scan
from oddsmith.encoding.usable import RowCounts, Weighting
from oddsmith.errors import DataError, holding_warnings, warn
from oddsmith.evaluation.arithmetic import mean
from oddsmith.evaluation.predictions import (
    ClassPredictions,
    NumberPredictions,
    Predictions,
    unless_ones,
)
from oddsmith.evaluation.subjects import Classes, MinedTarget, chosen_column, subject_of
from oddsmith.mining.attributes import Observed
from oddsmith.mining.model import MiningModel
from oddsmith.model.model import Model
from oddsmith.model.observed import observed
from oddsmith.model.piecewise import piecewise
from oddsmith.model.reading import column_as_trained
from oddsmith.native import Codes, Floats
from oddsmith.notes import Note, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.solver.blocks import Block
from oddsmith.solver.design import Design
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.table import Table


def predictions_of(
    model: Model | MiningModel,
    data: Any,
    *,
    column: str | None = None,
    target: Any = None,
    weights: Any = None,
    offset: Any = None,
) -> Predictions:
    """As for `evaluate`."""
    column = chosen_column(model, column, target)
    subject = subject_of(model, column, offset)
    found: Predictions
    with progress.shown("Scoring"), holding_warnings() as warnings:
        if isinstance(subject, Model):
            found = _of_model(subject, data, target, weights, offset)
        else:
            found = _of_mining_model(subject, data, target, weights)
    for own in warnings:
        warn(own)
    notes = (Note("reading", (), str(own)) for own in warnings)
    return replace(found, notes=(*found.notes, *notes))


def _of_model(model: Model, data: Any, target: Any, weights: Any, offset: Any) -> ClassPredictions:
    if model.response.target.kind == "existence":  # Rows without a target would be left out.
        name = quoted(model.response.target.name)
        raise DataError(
            f"This model tells whether {name} is there at all, which only its mining model can "
            f"read from rows. Use evaluate(mining_model, data, column={name})."
        )
    with observed(model.scorer, data, target, weights, offset) as rows:
        found = predictions_on(model, rows.design, rows.outcomes)
    found = replace(found, notes=(*rows.notes, *found.notes))
    if not math.isclose(total := rows.design.total, model.n_cases, rel_tol=1e-9):
        return found
    log_likelihood = total * mean(found.actual_logs(), found.weights)
    are_fitted = math.isclose(log_likelihood, model.log_likelihood, rel_tol=1e-8)
    return replace(found, are_fitted=are_fitted)


def predictions_on(model: Model, design: Design, outcomes: Outcomes) -> ClassPredictions:
    classes, slopes = Classes(model.response), model.scorer.weights

    def score(blocks: Iterable[Block]) -> list[tuple[Floats, Codes, Floats]]:
        return [
            (
                classes.log_probabilities(block.logits(slopes).take(classes.in_solver, axis=0)),
                classes.from_solver.take(block.labels),
                block.amounts,
            )
            for block in blocks
        ]

    scored = [own for part in design.parts.results(score) for own in part]
    logs, codes, amounts = zip(*scored, strict=True)
    return ClassPredictions(
        classes.name,
        classes.labels,
        np.concatenate(logs, axis=1),
        np.concatenate(codes),
        unless_ones(np.concatenate(amounts)) if outcomes.is_weighted else None,
        outcomes.n_rows,
        classes.positive,
        notes=tuple(classes.notes),
    )


def _of_mining_model(subject: MinedTarget, data: Any, target: Any, weights: Any) -> Predictions:
    column, classes, name = subject.column, subject.classes, subject.column.name
    if subject.target.item is not None and (not isinstance(target, str | None)):
        raise DataError(f"{quoted(name)} is read from its nested table. Leave `target` out.")
    if target is None or subject.target.item is not None:
        target = subject.target.column.name
    check_alignment(data, {"target": target, "weights": weights})
    is_amount = isinstance(column, NumberInput) and not column.is_date
    amounts = column_names(weights, target if is_amount else None)

    def score(table: Table) -> tuple[Floats, Any, Floats]:
        used = slice(None) if table.keep is None else table.keep
        cases = np.ones(table.n_rows) if table.weights is None else table.weights
        return subject.outputs(table), table.attached["labels"][used], cases[used]

    notes: list[Note] = []
    if (condition := subject.network.mined.filter) is not None:
        message = f"The model's filter is not applied to these rows. It was: {condition}"
        notes.append(Note("filter", (), message))
    with (
        single_threaded_blas,
        subject.network.reader.opened(data, column_names(target), amounts) as dataset,
    ):
        rows = Weighting(dataset, weights, None, or_one=True)
        if isinstance(column, NumberInput) or column.kind == "existence":
            labelled = _with_values(subject, dataset, rows, target, notes)
        else:
            labelled = known_outcomes(dataset, rows, subject.response, target, notes).data
        scored = list(piecewise(labelled, score))
    outputs, actual, cases = (np.concatenate(own, axis=-1) for own in zip(*scored, strict=True))
    used = unless_ones(cases), len(actual)
    if classes is None:
        if not is_amount:
            notes.append(Note("target", (name,), f"{quoted(name)} is measured in days."))
        variances = np.broadcast_to(subject.fit.losses[0], len(actual))
        return NumberPredictions(name, actual, outputs[0], variances, *used, tuple(notes))
    is_existence = subject.response.target.kind == "existence"
    codes = actual if is_existence else classes.from_solver.take(actual)
    return ClassPredictions(
        name,
        classes.labels,
        outputs,
        codes,
        *used,
        classes.positive,
        False,
        (*notes, *classes.notes),
    )


def _with_values(
    subject: MinedTarget, data: Dataset, rows: Weighting, target: Any, notes: list[Note]
) -> Dataset:
    """With "labels" attached: numbers, or whether something is there, which is never null."""
    attribute, trained = subject.target, subject.target.column
    target_of: Callable[[Table], Any] = by_chunk(data, target, "target")

    def look(table: Table) -> tuple[Table, RowCounts]:
        if isinstance(trained, NestedInput):
            require_nested(table, [trained.name])
        own, column = fetch(table, target_of(table), "target")
        own = own or trained.name
        typed = column_as_trained(table.replacing({own: column}), own, trained, [])
        scans = Table({trained.name: typed}, table.n_rows).batches(1).map(Scan)
        values = Observed([attribute], scans)[attribute]
        table, census = rows.usable(rows.with_weights(table), ~np.isnan(values))
        if isinstance(trained, NumberInput):
            refuse_extremes_in(typed, own, table.keep)
        return replace(table, attached={"labels": values}), census

    looks = data.tables.map(look)
    rows.report(looks.reduce(lambda own: own[1]), attribute.name, data.head.source, notes)
    return data.choosing(looks.map(lambda own: own[0]), leaves_rows_out=True)
