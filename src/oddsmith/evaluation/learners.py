"""How a fold's model is made and scored: by `fit`, or by `mine`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding import text_types
from oddsmith.encoding.classes import learn_response
from oddsmith.encoding.response import Outcomes
from oddsmith.encoding.specs import Continuous
from oddsmith.errors import DataError
from oddsmith.evaluation.predictions import Predictions
from oddsmith.evaluation.reading import predictions_of, predictions_on
from oddsmith.fitting.arguments import needs_of
from oddsmith.fitting.declarations import declared
from oddsmith.fitting.folds import stand_for_cases
from oddsmith.fitting.pipeline import check_estimate
from oddsmith.fitting.refits import Refitter
from oddsmith.fitting.task import check_options, task_for
from oddsmith.mining.parameters import parameters_of
from oddsmith.mining.pipeline import train
from oddsmith.mining.structure import listed, structure_of
from oddsmith.model.estimate import Penalty
from oddsmith.model.observed import design_for
from oddsmith.native import Indices
from oddsmith.notes import Note, names, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.sources import opened


class Fold(NamedTuple):
    predictions: Predictions
    rows: Indices
    notes: tuple[Note, ...]


class Learner(NamedTuple):
    target: str
    #: In the solver's order; empty for a continuous target.
    classes: list[Any]
    outcomes: Outcomes
    #: Whether the rows stand for cases that can be dealt apart.
    has_cases: Callable[[], bool]
    #: From the cases to fit, and those held out.
    run: Callable[[Outcomes, Outcomes], Fold]


@contextmanager
def by_fitting(
    data: Any,
    target: Any,
    keep: list[str],
    method: Any = "auto",
    penalty: Penalty | None = None,
    **options: Any,
) -> Iterator[Learner]:
    check_estimate(method, penalty)
    check_options(options)
    with task_for(data, target, keep, **options) as whole:
        notes, response, refit = list(whole.notes), whole.response, Refitter(method, penalty)
        typed = text_types.interpreted(whole.outcomes.data, whole.request.specs, notes)

        def run(training: Outcomes, held: Outcomes) -> Fold:
            model = refit(replace(whole, outcomes=training, notes=notes))
            design = design_for(model.scorer, held)
            rows = np.concatenate(list(design.parts.results(lambda part: part.positions())))
            return Fold(predictions_on(model, design, held), rows, model.notes)

        classes = [response.classes[k] for k in response.solver_order]
        has_cases = partial(
            stand_for_cases,
            whole.outcomes,
            response,
            lambda: whole.encoded(is_penalised=True).design,
        )
        outcomes = replace(whole.outcomes, data=typed)
        yield Learner(response.target.name, classes, outcomes, has_cases, run)


@contextmanager
def by_mining(
    data: Any, target: Any, keep: list[str], parameters: Any, **options: Any
) -> Iterator[Learner]:
    settings = parameters_of(parameters)
    inputs, columns = options.pop("inputs", None), options.pop("columns", None)
    if others := [name for name, value in options.items() if value is not None]:
        raise DataError(f"`parameters` asks for `mine`, which takes no {names(others)}.")
    if not isinstance(target, str):
        raise DataError("With `parameters`, the target is the name of a column.")
    inputs = None if inputs is None else listed(inputs, "inputs")
    needs = replace(needs_of([target], inputs, columns, keep), whole=True)
    with progress.shown("Reading"), single_threaded_blas, opened(data, needs) as dataset:
        notes: list[Note] = []
        given = declared(dataset, columns)
        table, (name,) = given.data.head, given.data.head.require([target], " for the target")
        if table.columns[name].kind == "nested":
            raise DataError(f"{quoted(name)} is a nested table, which cannot be cross-validated.")
        specs = dict.fromkeys(table.require(keep) if inputs is None else ()) | given.specs
        # The folds must agree on what the classes are.
        specs |= text_types.with_cuts(given.data, {name: specs[name]} if name in specs else {})
        roles = {"predict_only": [name]}
        structure = structure_of(given._replace(specs=specs), roles, inputs, None, notes)
        classes, outcomes = _strata(structure.data, name, structure.request.specs[name], notes)

        def run(_: Outcomes, held: Outcomes) -> Fold:
            tested = held.data.head.keep
            assert tested is not None
            # Cases without a target are never tested, but `mine` learns from them too.
            others = Dataset.of(replace(table, keep=~tested))
            model = train(structure._replace(data=others), settings, name, list(notes))
            found = predictions_of(model, replace(table, keep=None), weights=1.0 * tested)
            # The rows of other folds are no news, and warnings are added up over the folds.
            kept = (note for note in found.notes if note.kind not in ("rows", "reading"))
            found = replace(found, notes=tuple(kept))
            return Fold(found, np.flatnonzero(tested), model.notes)

        yield Learner(name, classes, outcomes, lambda: False, run)


def _strata(data: Dataset, name: str, spec: Any, notes: list[Note]) -> tuple[list[Any], Outcomes]:
    """A continuous target has one stratum: the cases that have a value."""
    typed = text_types.interpreted(data, {name: spec}, []).head.columns[name]
    if not (isinstance(spec, Continuous) or (typed.kind == "date" and spec is None)):
        response, outcomes = learn_response(data, name, spec, None, None, None, notes)
        return [response.classes[k] for k in response.solver_order], outcomes
    keep, labels = ~np.isnan(typed.numbers()), np.zeros(data.n_rows, np.uint16)
    table, count = replace(data.head, keep=keep, attached={"labels": labels}), int(keep.sum())
    return [], Outcomes(Dataset.of(table), np.array([1.0 * count]), count, count, False, False)
