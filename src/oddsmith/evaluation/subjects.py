"""The one target that is judged, of either kind of model, and how to score a table for it."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding.inputs import MISSING, NumberInput, State, StateInput
from oddsmith.encoding.response import Response
from oddsmith.errors import DataError
from oddsmith.evaluation.arithmetic import log_softmax
from oddsmith.mining.attributes import Attribute, predicts_null
from oddsmith.mining.model import MiningModel
from oddsmith.mining.network import Network
from oddsmith.mining.scoring import Scoring
from oddsmith.mining.single import response_of
from oddsmith.model.model import Model
from oddsmith.native import Floats
from oddsmith.notes import Note, quoted
from oddsmith.solver.blocks import Block
from oddsmith.steps.building import chosen_target
from oddsmith.tables.table import Table


class Classes:
    """The classes that a case can have. Cases without a target are skipped, so Missing is none of
    them, unless the target is only whether something is there."""

    def __init__(self, response: Response) -> None:
        column, order = response.target, response.solver_order
        self.name, self.notes = column.name, list[Note]()
        labels: list[State] = [MISSING if own is None else own for own in response.classes]
        self.drops_missing = predicts_null(column)
        self.labels = tuple(labels[:-1] if self.drops_missing else labels)
        if len(self.labels) < 2:
            raise DataError(
                f"Training saw only one class of {quoted(self.name)}, so the model always predicts "
                "it and there is nothing to measure. Train on cases of two classes or more."
            )
        if self.drops_missing:
            rare = " A state that training pooled into Missing is no value." * column.pooled
            message = (
                f"The model also predicts that {quoted(self.name)} is missing. Its probabilities "
                f"are taken given that there is a value.{rare}"
            )
            self.notes.append(Note("target", (self.name,), message))
        #: The position of each class that the solver has, and the reverse.
        self.from_solver, self.in_solver = np.array(order, np.uint16), np.argsort(order)
        self.positive = None if len(self.labels) > 2 else int(column.reference != 1)

    def log_probabilities(self, logits: Floats) -> Floats:
        """From (classes, rows) in sorted order, whose largest in each row is zero."""
        return log_softmax(logits[:-1] - logits[:-1].max(axis=0) if self.drops_missing else logits)


class MinedTarget:
    def __init__(self, network: Network, target: Attribute) -> None:
        self.network, self.target, self.column = network, target, target.scalar
        self.fit, weights = network.fit_of(target)
        self.classes = None
        if isinstance(self.column, StateInput):
            self.response = response_of(network, target)
            self.classes = Classes(self.response)
        self.weights = network.for_scoring(weights)

    def outputs(self, table: Table) -> Floats:
        """For the rows that are kept: (classes, rows) of log probabilities, or (1, rows) of
        estimates."""
        collector = _Collector(self)
        if table.n_used:
            Scoring(self.network, replace(table, attached={}), [self.target]).run([collector])
        height = 1 if self.classes is None else len(self.classes.labels)
        blocks = (own for _, own in sorted(collector.blocks.items()))
        return np.concatenate([np.empty((height, 0)), *blocks], axis=1)


class _Collector:
    def __init__(self, subject: MinedTarget) -> None:
        self.subject, self.width = subject, len(subject.weights) + 1
        self.blocks: dict[int, Floats] = {}

    def __call__(self, block: Block, rows: slice) -> None:
        column, classes, weights = self.subject.column, self.subject.classes, self.subject.weights
        if classes is not None:
            self.blocks[rows.start] = classes.log_probabilities(block.logits(weights))
        else:
            assert isinstance(column, NumberInput)
            self.blocks[rows.start] = column.centre + column.scale * block.times(weights[0])[None]


def chosen_column(model: Any, column: str | None, target: Any) -> str | None:
    """Without `column`, a `target` that names one of a mining model's targets chooses it."""
    if isinstance(model, MiningModel) and column is None and isinstance(target, str):
        return target if target in model else None
    return column


def subject_of(model: Any, column: str | None, offset: Any) -> Model | MinedTarget:
    if isinstance(model, Model):
        name = model.response.target.name
        if column is not None and column != name:
            raise DataError(
                f"`column` chooses among a mining model's targets. This model predicts only "
                f"{quoted(name)}. To name the column of actual classes, use `target`."
            )
        return model
    if not isinstance(model, MiningModel):
        raise DataError(
            f"The first argument is a model from `fit`, `mine` or `load`, not a "
            f"{type(model).__name__}."
        )
    if offset is not None:
        raise DataError("A mining model has no offset. Leave `offset` out.")
    return MinedTarget(model.network, chosen_target(model.network, column))
