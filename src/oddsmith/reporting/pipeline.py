"""`report`: a model and some rows to one HTML file."""

import os
from typing import Any

from oddsmith.encoding.inputs import NumberInput
from oddsmith.errors import AbsentColumnError, DataError
from oddsmith.evaluation.pipeline import Evaluation, evaluate
from oddsmith.evaluation.subjects import chosen_column, subject_of
from oddsmith.forks import require_polars
from oddsmith.mining.attributes import Attribute, predicts_null
from oddsmith.mining.model import MiningModel
from oddsmith.model.model import Model, normal_quantile
from oddsmith.notes import counted, names, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.reporting.destination import check_destination, files_of
from oddsmith.reporting.findings import Findings
from oddsmith.reporting.origins import Stated, check_stated, origin_of
from oddsmith.reporting.result import Report
from oddsmith.reporting.spans import measured_spreads
from oddsmith.reporting.stakes import given_stakes
from oddsmith.reporting.targets import Target

MOST_TARGETS = 3


def report(
    model: Model | MiningModel,
    data: Any = None,
    path: str | os.PathLike[str] | None = None,
    *,
    rows: Stated | None = None,
    title: str | None = None,
    revenue: float | None = None,
    cost: float | None = None,
    target: Any = None,
    weights: Any = None,
    offset: Any = None,
    column: str | None = None,
    positive: Any = None,
    threshold: float | None = None,
    level: float = 0.95,
) -> Report:
    """Describe a model in one HTML file that works offline and holds no rows.

    Parameters
    ----------
    data
        Rows whose outcome is known. Without them the report has no measures.
    path
        Where to write the file. Without it, the result shows in a notebook and has `save`.
    rows
        'new' if the model saw none of the rows, or 'training' if it saw some. The whole training
        table is recognised without this.
    title
        The heading of the page.
    revenue, cost
        For the profit chart: what each positive case that is acted on brings, and what acting on
        any case costs. Without them the chart is marked as an example.
    target, weights, offset, column, positive, threshold, level
        As in `evaluate`. Without `column`, a mining model's first three targets are reported.
    """
    require_polars()
    inputs = [] if data is None else files_of(data)
    if path is not None:
        check_destination(path, inputs)
    check_stated(rows, data is not None)
    normal_quantile(level)
    stakes, omissions = given_stakes(revenue, cost), list[str]()
    options = {"target": target, "weights": weights, "offset": offset, "threshold": threshold}
    given = [name for name, own in (options | {"revenue": revenue}).items() if own is not None]
    if data is None and given:
        raise DataError(f"`{given[0]}` is for measuring, which needs rows. Pass `data` too.")
    column = chosen_column(model, column, target)
    columns = _columns(model, column, omissions)
    if len(columns) > 1 and any(own is not None for own in (target, positive, threshold, revenue)):
        raise DataError(
            f"The model predicts {names(columns)}, and `target`, `positive`, `threshold` and "
            "`revenue` are for one target. Name it with `column=`, or --column."
        )
    subjects = [subject_of(model, own, offset) for own in columns]

    results: list[Evaluation | None] = []
    for own in columns if data is not None else ():
        try:
            results.append(
                evaluate(model, data, column=own, positive=positive, level=level, **options)
            )
        except AbsentColumnError:
            if len(results) == len(columns) - 1 and not any(results):
                raise
            results.append(None)
            omissions.append(f"The rows lack {quoted(own)}, so it is not measured.")
    spreads = {}
    if results and isinstance(model, Model):
        spreads = measured_spreads(model, data, target, weights, offset)
    with single_threaded_blas:
        targets = [Target(own, positive, level, spreads) for own in subjects]
    if stakes is not None and targets[0].model is None:
        raise DataError(
            f"{quoted(targets[0].name)} is continuous, so it has no profit. Leave `revenue` and "
            "`cost` out."
        )
    measured = [(own, result) for own, result in zip(targets, results, strict=False) if result]
    origin = origin_of(measured, rows) if measured else "none"
    evaluations = {own.name: result for own, result in measured}
    made = Report(Findings(model, title, targets, evaluations, origin, stakes, omissions), inputs)
    if path is not None:
        made.save(path)
    return made


def _columns(model: Any, column: str | None, omissions: list[str]) -> list[str | None]:
    """A mining model's plain columns come first, and then the commonest keys."""
    if column is not None or not isinstance(model, MiningModel):
        return [column]
    usable = sorted(filter(_varies, model.network.kept_targets), key=_precedence)
    if more := [own.name for own in usable[MOST_TARGETS:]]:
        omissions.append(
            f"This report leaves out {counted(len(more), 'further target')}: {names(more, 5)}. "
            "Any target can have a report of its own."
        )
    return [own.name for own in usable[:MOST_TARGETS]] or [model.network.targets[0].name]


def _varies(target: Attribute) -> bool:
    column = target.scalar
    if isinstance(column, NumberInput):
        return True
    return len(column.states) - predicts_null(column) > 1


def _precedence(target: Attribute) -> float:
    return -2.0 if target.item is None else -target.item.share
