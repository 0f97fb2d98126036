"""`cross_validate`: each fold is scored by a model that learned nothing from it."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding import text_types
from oddsmith.encoding.classes import learn_response
from oddsmith.encoding.response import Outcomes, check_alignment, column_names
from oddsmith.encoding.specs import Continuous
from oddsmith.errors import DataError, LimitError, OddsmithError, holding_warnings
from oddsmith.evaluation.pipeline import evaluation_of
from oddsmith.evaluation.predictions import Predictions
from oddsmith.evaluation.reading import predictions_of, predictions_on
from oddsmith.evaluation.splitting import Splitter
from oddsmith.evaluation.validated import CrossValidation
from oddsmith.fitting.arguments import needs_of
from oddsmith.fitting.declarations import declared
from oddsmith.fitting.pipeline import check_estimate
from oddsmith.fitting.refits import Refitter
from oddsmith.fitting.task import task_for
from oddsmith.mining.parameters import parameters_of
from oddsmith.mining.pipeline import train
from oddsmith.mining.structure import listed, structure_of
from oddsmith.model.estimate import Penalty
from oddsmith.model.observed import design_for
from oddsmith.model.unseen import UnseenValues
from oddsmith.native import Indices
from oddsmith.notes import Note, names, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.sources import opened

MOST_FOLDS = 10_000


class _Fold(NamedTuple):
    predictions: Predictions
    rows: Indices
    notes: tuple[Note, ...]


class _Learner(NamedTuple):
    target: str
    #: In the solver's order; empty for a continuous target.
    classes: list[Any]
    outcomes: Outcomes
    #: Whether the target is counts, with no weights on them.
    has_cases: bool
    #: From the cases to fit, and those held out.
    run: Callable[[Outcomes, Outcomes], _Fold]


def cross_validate(
    data: Any,
    target: Any,
    folds: int = 10,
    *,
    groups: Any = None,
    seed: int = 0,
    positive: Any = None,
    threshold: float | None = None,
    level: float = 0.95,
    parameters: Any = None,
    **options: Any,
) -> CrossValidation:
    """Measure how a model of this table would do on new rows.

    The rows are dealt into folds with equal shares of each class. Each fold is scored by a model
    of the others, whose encoding is learned from them alone.

    Parameters
    ----------
    data, target, options
        As in `fit`.
    groups
        A column's name or an array. Rows of one group, such as a patient's, stay in one fold.
    seed
        The same seed gives the same folds.
    positive, threshold, level
        As in `evaluate`.
    parameters
        With `Parameters`, the models come from `mine`, and the options are `inputs` and `columns`.
    """
    _check_counts(folds, seed)
    check_alignment(data, {"groups": groups})
    keep, view = column_names(groups), (positive, threshold, level)
    if parameters is None:
        opening = _fitting(data, target, keep, **options)
    else:
        opening = _mining(data, target, keep, parameters, **options)
    with opening as learner:
        splitter = Splitter(learner.outcomes, int(folds), int(seed), groups, learner.has_cases)
        _check_classes(learner, splitter, groups is not None)
        done: list[_Fold] = []
        with holding_warnings() as warnings:
            for fold in range(folds):
                try:
                    done.append(learner.run(splitter.side(fold, False), splitter.side(fold, True)))
                except OddsmithError as error:
                    raise type(error)(f"In fold {fold + 1} of {folds}: {error}") from error
                evaluation_of(done[0].predictions, *view)  # A wrong argument need not wait.
    notes = [*_across(done), *_from_warnings(warnings)]
    if learner.outcomes.is_weighted and not splitter.deals_cases and groups is None:
        message = (
            "Each row stays in one fold, whatever its weight. If the rows are the cells of a "
            "frequency table, give the target as whole Counts, which are dealt case by case."
        )
        notes.append(Note("folds", (), message))
    dealing = ", stratified by class" * bool(learner.classes)
    if groups is not None:
        dealing += f", keeping each {quoted(groups) if keep else 'group'} together"
    held_out = [(fold.predictions, fold.rows) for fold in done]
    return CrossValidation(held_out, view, f"{folds:,}{dealing}, with seed {seed}", notes)


def _check_counts(folds: Any, seed: Any) -> None:
    if not isinstance(folds, Integral) or int(folds) < 2:
        raise DataError(f"`folds` is a whole number from 2 up, not {folds!r}.")
    if int(folds) > MOST_FOLDS:
        raise LimitError(f"There can be at most {MOST_FOLDS:,} folds, not {folds:,}.")
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise DataError(f"`seed` is a whole number from 0 up, not {seed!r}.")


def _check_classes(learner: _Learner, splitter: Splitter, has_groups: bool) -> None:
    spread = np.count_nonzero(splitter.totals, axis=0).tolist()
    if lone := [own for own, count in zip(learner.classes, spread, strict=False) if count == 1]:
        cause = "too few groups have it" if has_groups else "too few rows have it"
        raise DataError(
            f"All the cases of {quoted(learner.target)} with the class {names(lone)} are in one "
            f"fold, since {cause}. That fold's model could not learn the class. Leave those rows "
            "out, or join the class with another."
        )


@contextmanager
def _fitting(
    data: Any,
    target: Any,
    keep: list[str],
    method: Any = "auto",
    penalty: Penalty | None = None,
    **options: Any,
) -> Iterator[_Learner]:
    check_estimate(method, penalty)
    with task_for(data, target, keep, **options) as whole:
        notes, response, refit = list(whole.notes), whole.response, Refitter(method, penalty)
        typed = text_types.interpreted(whole.outcomes.data, whole.request.specs, notes)

        def run(training: Outcomes, held: Outcomes) -> _Fold:
            model = refit(replace(whole, outcomes=training, notes=notes))
            design = design_for(model.scorer, held)
            rows = np.concatenate(list(design.parts.results(lambda part: part.positions())))
            return _Fold(predictions_on(model, design, held), rows, model.notes)

        classes = [response.classes[k] for k in response.solver_order]
        has_cases = response.type != "labels" and not response.has_weights
        outcomes = replace(whole.outcomes, data=typed)
        yield _Learner(response.target.name, classes, outcomes, has_cases, run)


@contextmanager
def _mining(
    data: Any, target: Any, keep: list[str], parameters: Any, **options: Any
) -> Iterator[_Learner]:
    settings = parameters_of(parameters)
    inputs, columns = options.pop("inputs", None), options.pop("columns", None)
    if others := [name for name, value in options.items() if value is not None]:
        raise DataError(f"`parameters` asks for `mine`, which takes no {names(others)}.")
    if not isinstance(target, str):
        raise DataError("With `parameters`, the target is the name of a column.")
    inputs = None if inputs is None else listed(inputs, "inputs")
    needs = replace(needs_of([target, *keep], inputs, columns), whole=True)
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

        def run(_: Outcomes, held: Outcomes) -> _Fold:
            tested = held.data.head.keep
            assert tested is not None
            # Cases without a target are never tested, but `mine` learns from them too.
            others = Dataset.of(replace(table, keep=~tested))
            model = train(structure._replace(data=others), settings, name, list(notes))
            found = predictions_of(model, replace(table, keep=tested))
            return _Fold(found, np.flatnonzero(tested), model.notes)

        yield _Learner(name, classes, outcomes, False, run)


def _strata(data: Dataset, name: str, spec: Any, notes: list[Note]) -> tuple[list[Any], Outcomes]:
    """A continuous target has one stratum: the cases that have a value."""
    typed = text_types.interpreted(data, {name: spec}, []).head.columns[name]
    if not (isinstance(spec, Continuous) or (typed.kind == "date" and spec is None)):
        response, outcomes = learn_response(data, name, spec, None, None, None, notes)
        return [response.classes[k] for k in response.solver_order], outcomes
    keep, labels = ~np.isnan(typed.numbers()), np.zeros(data.n_rows, np.uint16)
    table, count = replace(data.head, keep=keep, attached={"labels": labels}), int(keep.sum())
    return [], Outcomes(Dataset.of(table), np.array([1.0 * count]), count, count, False, False)


def _across(folds: list[_Fold]) -> Iterator[Note]:
    """The first of each kind of note that the models have, and how many have one."""
    firsts: dict[tuple[str, tuple[str, ...]], tuple[int, Note]] = {}
    counts: Counter[Any] = Counter()
    texts = Counter(note for fold in folds for note in set(fold.notes))
    for number, fold in enumerate(folds, 1):
        counts.update({(note.kind, note.columns) for note in fold.notes})
        for note in fold.notes:
            key = note.kind, str(note) if texts[note] == len(folds) else note.columns
            firsts.setdefault(key, (number, note))  # type: ignore[arg-type]
    for number, note in firsts.values():
        if texts[note] == len(folds):
            yield note
        else:
            others = counts[note.kind, note.columns] - 1
            place = f"In fold {number}" + f", and likewise in {others} more" * (others > 0)
            yield Note(note.kind, note.columns, f"{place}: {note}")


def _from_warnings(warnings: list[Any]) -> list[Note]:
    unseen = [own for own in warnings if isinstance(own, UnseenValues)]
    texts = dict.fromkeys(str(own) for own in warnings if not isinstance(own, UnseenValues))
    for own in unseen[1:]:
        unseen[0] += own
    return [Note("unseen", (), f"Among held-out rows: {own}") for own in [*unseen[:1], *texts]]
