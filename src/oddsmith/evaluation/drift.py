"""`stability`: how far the scores and the inputs of one table have moved from another's."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from oddsmith import progress
from oddsmith.encoding.response import by_chunk, check_alignment
from oddsmith.encoding.usable import Weighting
from oddsmith.errors import AbsentColumnError, DataError
from oddsmith.evaluation.arithmetic import checked_count
from oddsmith.evaluation.binning import Side, binned_input, binned_scores
from oddsmith.evaluation.shifts import Stability
from oddsmith.evaluation.subjects import Classes, MinedTarget, subject_of
from oddsmith.mining.model import MiningModel
from oddsmith.model.model import Model
from oddsmith.model.piecewise import piecewise
from oddsmith.model.reading import Reader
from oddsmith.native import Floats
from oddsmith.notes import Note, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.tables.table import Table


def stability(
    model: Model | MiningModel,
    expected: Any,
    actual: Any,
    *,
    weights: Any = None,
    offset: Any = None,
    column: str | None = None,
    positive: Any = None,
    groups: int = 10,
) -> Stability:
    """The population stability index of the score and of each input. No target is needed.

    Parameters
    ----------
    expected, actual
        The rows to compare with, such as those of training; and the newer ones.
    weights, offset
        A column's name, or a tuple with a name or an array for each table. By default, the columns
        that training had. A table that lacks that column of weights counts each row once.
    column, positive
        As for `evaluate`. With many classes and no `positive`, each has a score.
    groups
        How many bins of equal weight in `expected` a number is cut into.
    """
    subject, notes = subject_of(model, column, offset), list[Note]()
    reader = subject.scorer if isinstance(subject, Model) else subject.network.reader
    classes = Classes(subject.response) if isinstance(subject, Model) else subject.classes
    name = subject.response.target.name if isinstance(subject, Model) else subject.column.name
    checked_count(groups)
    with progress.shown("Scoring"), single_threaded_blas, ExitStack() as stack:
        side = partial(_side, stack, subject, reader, notes)
        roles, tables = ("expected", "actual"), (expected, actual)
        sides = list(map(side, roles, tables, _pair(weights), _pair(offset), strict=True))
        own_column = name if isinstance(subject, MinedTarget) else None  # never its own input
        inputs = [
            binned
            for own in reader.encoding.by_name.values()
            if own.name in reader.needed and own.name != own_column
            for binned in binned_input(own, sides, groups)
        ]
    scores = list(binned_scores(name, classes, positive, sides, groups))
    return Stability(name, scores, inputs, [float(own.weights.sum()) for own in sides], notes)


def _pair(given: Any) -> tuple[Any, Any]:
    return given if isinstance(given, tuple) and len(given) == 2 else (given, given)


def _side(
    stack: ExitStack,
    subject: Model | MinedTarget,
    reader: Reader,
    notes: list[Note],
    role: str,
    data: Any,
    weights: Any,
    offset: Any,
) -> Side:
    check_alignment(data, {"weights": weights, "offset": offset})
    trained = None
    if isinstance(subject, Model):
        offset = subject.scorer.offset_for(offset)
        trained = subject.response.weights if weights is None else None
    try:
        dataset = stack.enter_context(reader.opened(data, amounts=[weights, offset, trained]))
    except AbsentColumnError as error:
        if trained not in error.columns:
            raise
        dataset = stack.enter_context(reader.opened(data, amounts=[offset]))
    if trained is not None and (weights := dataset.head.find(trained)) is None:
        message = f"The {role} table has no weights {quoted(trained)}, so each row counts once."
        notes.append(Note("weights", (trained,), message))
    rows = Weighting(dataset, weights, None, or_one=True)
    offset_of = by_chunk(dataset, offset, "offset", or_one=True)

    def score(table: Table) -> tuple[Floats, Floats]:
        cases = rows.usable(rows.with_weights(table), None)[0].weights
        outputs = _outputs(subject, table, offset_of(table))
        return outputs, np.ones(table.n_rows) if cases is None else cases

    scored = zip(*piecewise(dataset, score), strict=True)
    outputs, cases = (np.concatenate(own, axis=-1) for own in scored)
    if not cases.any():
        raise DataError(f"The {role} table has no row with a weight above zero to compare.")
    return Side(dataset, outputs, cases)


def _outputs(subject: Model | MinedTarget, table: Table, offset: Any) -> Floats:
    if isinstance(subject, MinedTarget):
        return subject.outputs(table)
    scorer = subject.scorer
    logits = scorer.run(table, offset, lambda block: [block.logits(scorer.weights)], 1)[0]
    return Classes(subject.response).log_probabilities(logits.T)
