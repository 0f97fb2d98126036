"""`cross_validate`: each fold is scored by a model that learned nothing from it."""

from collections import Counter
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from oddsmith.encoding.response import check_alignment, column_names
from oddsmith.errors import DataError, LimitError, OddsmithError, holding_warnings
from oddsmith.evaluation.learners import Fold, Learner, by_fitting, by_mining
from oddsmith.evaluation.pipeline import evaluation_of
from oddsmith.evaluation.splitting import Splitter
from oddsmith.evaluation.validated import CrossValidation
from oddsmith.fitting.folds import weights_note
from oddsmith.model.unseen import UnseenValues
from oddsmith.notes import Note, names, quoted

MOST_FOLDS = 10_000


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
        opening = by_fitting(data, target, keep, **options)
    else:
        opening = by_mining(data, target, keep, parameters, **options)
    with opening as learner:
        deals_cases = groups is None and learner.has_cases()
        splitter = Splitter(learner.outcomes, int(folds), int(seed), groups, deals_cases)
        _check_classes(learner, splitter, groups is not None)
        done: list[Fold] = []
        with holding_warnings() as warnings:
            for fold in range(folds):
                try:
                    done.append(learner.run(splitter.side(fold, False), splitter.side(fold, True)))
                except OddsmithError as error:
                    raise type(error)(f"In fold {fold + 1} of {folds}: {error}") from error
                evaluation_of(done[0].predictions, *view)  # A wrong argument need not wait.
    notes = [*_across(done), *_from_warnings(warnings)]
    if groups is None:
        notes = list(dict.fromkeys([*notes, *weights_note(learner.outcomes, deals_cases)]))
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


def _check_classes(learner: Learner, splitter: Splitter, has_groups: bool) -> None:
    spread = np.count_nonzero(splitter.totals, axis=0).tolist()
    if lone := [own for own, count in zip(learner.classes, spread, strict=False) if count == 1]:
        cause = "too few groups have it" if has_groups else "too few rows have it"
        raise DataError(
            f"All the cases of {quoted(learner.target)} with the class {names(lone)} are in one "
            f"fold, since {cause}. That fold's model could not learn the class. Leave those rows "
            "out, or join the class with another."
        )


def _across(folds: list[Fold]) -> Iterator[Note]:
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
