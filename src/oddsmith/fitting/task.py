"""A table that is open, with its target learned and the arguments checked against it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from inspect import signature
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding.classes import learn_response
from oddsmith.encoding.designs import design_of
from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.learn import Learned, Request, learn_inputs, refuse_no_inputs
from oddsmith.encoding.response import Outcomes, Response, check_alignment
from oddsmith.encoding.specs import ColumnSpec, refuse_nulls
from oddsmith.encoding.text_types import count_nulls
from oddsmith.encoding.usable import Weighting
from oddsmith.errors import DataError
from oddsmith.fitting import arguments
from oddsmith.fitting.declarations import declared
from oddsmith.fitting.limits import excess_of, refuse_excess
from oddsmith.notes import Note, names
from oddsmith.partitions import single_threaded_blas
from oddsmith.solver.design import Design
from oddsmith.tables.sources import opened


class Encoded(Struct, frozen=True):
    encoding: Encoding
    response: Response
    design: Design
    learned: Learned
    outcomes: Outcomes
    notes: list[Note]
    #: Too wide for a Hessian.
    is_wide: bool

    def null_shares(self) -> dict[str, float]:
        coverage, total = self.learned.coverage, self.design.total
        numbers = self.encoding.numbers
        return {c.name: 1 - coverage[c.name].weight / total for c in numbers if c.has_missing}


class Task(Struct, frozen=True):
    response: Response
    outcomes: Outcomes
    request: Request
    pairs: arguments.Pairs
    references: Mapping[str, Any]
    intercept: bool
    notes: list[Note]

    def encoded(self, is_penalised: bool) -> Encoded:
        """With an encoding that is learned from the rows of `outcomes` alone."""
        outcomes, request, notes = self.outcomes, self.request, list(self.notes)
        table, n_classes = outcomes.data.head, len(outcomes.class_totals)
        learned = learn_inputs(outcomes.data, request, notes)
        if not learned.inputs:
            refuse_no_inputs(notes)
        description = arguments.description_for(
            learned.inputs, self.references, request, self.pairs, self.intercept, notes
        )
        excess = excess_of(description, n_classes)
        if excess is not None:
            refuse_excess(excess, is_penalised)
        elif learned.constants:  # Only merging needs these, and it needs a Hessian too.
            description = replace(
                description,
                constants=learned.constants,
                constant_types=learned.constant_types,
                column_order=tuple(request.specs),
            )
        description = replace(
            description,
            array_width=len(table.columns) if table.positional else None,
            decimal_mark=table.decimal_mark if table.untyped else None,
        )
        encoding = Encoding(description)
        design = design_of(encoding, learned.scans, outcomes, learned.data.is_costly)
        is_wide = excess is not None
        return Encoded(encoding, self.response, design, learned, outcomes, notes, is_wide)


@contextmanager
def task_for(
    data: Any,
    target: Any,
    keep: Sequence[str] = (),
    /,
    *,
    inputs: Sequence[str] | None = None,
    columns: Mapping[str, ColumnSpec] | None = None,
    interactions: Iterable[tuple[str, str]] = (),
    reference: Mapping[str, Any] | None = None,
    reference_class: Any = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
) -> Iterator[Task]:
    """The arguments are `fit`'s. `keep` names columns that are read, but are not inputs."""
    check_alignment(data, {"target": target, "weights": weights, "offset": offset})
    intercept = bool(intercept)
    if not (inputs is None or isinstance(inputs, str)):
        inputs = list(inputs)

    needs = arguments.needs_of([target, weights, offset], inputs, columns, keep)
    with progress.shown("Reading"), single_threaded_blas, opened(data, needs) as dataset:
        table = dataset.head
        # Skipped empty rows shift a file's scores, but make no difference to a fit.
        notes = [note for note in table.notes if note.kind != "empty rows"]
        dataset, specs, _, not_null = declared(dataset, columns)
        table = dataset.head
        pairs = arguments.pairs_of(table, interactions)
        references = arguments.by_column(table, reference, "reference")

        progress.stage("Looking at the columns")
        target_spec = specs.get(table.find(target) or "") if isinstance(target, str) else None
        response, outcomes = learn_response(
            dataset, target, target_spec, reference_class, weights, offset, notes
        )
        for name in not_null.intersection(response.columns):
            rows_with_weight = Weighting(dataset, weights, None).weighted(dataset)
            refuse_nulls(name, count_nulls(rows_with_weight, name))
        if keep and inputs is None:
            specs = dict.fromkeys(table.require(keep)) | specs
        request = arguments.request_for(
            table, response, target, inputs, specs, not_null, pairs, intercept, notes
        )
        yield Task(response, outcomes, request, pairs, references, intercept, notes)


def check_options(options: Mapping[str, Any]) -> None:
    """For a function that passes its further arguments on to `task_for`."""
    known = [p.name for p in signature(task_for).parameters.values() if p.kind is p.KEYWORD_ONLY]
    if unknown := [name for name in options if name not in known]:
        raise DataError(
            f"There is no argument {names(unknown)} here. Those that describe the table are "
            f"{names(known)}."
        )
