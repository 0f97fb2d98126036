"""`update`: a model, with more rows."""

import os
from typing import Any

import numpy as np
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.known import outcome_columns
from oddsmith.encoding.response import Response
from oddsmith.errors import DataError, warn
from oddsmith.merging.evidence import Rows, Summary
from oddsmith.merging.newton import Newton
from oddsmith.merging.pooling import Pool
from oddsmith.merging.repeats import fingerprint_of, how_held
from oddsmith.merging.rows import new_rows
from oddsmith.merging.shards import opened
from oddsmith.merging.union import Union
from oddsmith.model.estimate import Penalty, check_ridge
from oddsmith.model.model import Model
from oddsmith.native import Floats
from oddsmith.notes import Note, counted, names
from oddsmith.partitions import single_threaded_blas
from oddsmith.solver.objective import Problem

_FAINT_PRIOR = 1e-6


def update(
    model: Model | str | os.PathLike[str],
    data: Any,
    *,
    target: Any = None,
    weights: Any = None,
    offset: Any = None,
    penalty: Penalty | None = None,
    again: bool = False,
) -> Model:
    """A new model for the rows that `model` was fitted to, and those of `data`.

    The old rows are not read: the model stands in for them, as in `merge`. The new rows count
    with their exact likelihood. They may be few, lack a class, or bring new states and nulls.

    Parameters
    ----------
    model
        A model from `fit`, `merge` or `update`, or the path of a saved one.
    data
        Anything that `fit` takes, or `Cases` with the rows of nested tables.
    target, weights, offset
        Names or arrays. By default, the columns that training had. One number serves as every
        row's weight or offset.
    penalty
        A ridge penalty for the result. The model's own is not carried over.
    again
        Add the rows even if the model is seen to have them already, so that they count twice.
    """
    check_ridge(penalty)
    old = opened(model, "the model")
    response = old.model.response
    given = outcome_columns(response, target, weights, offset)
    notes: list[Note] = []
    with (
        progress.shown("Reading"),
        single_threaded_blas,
        new_rows(old.model, data, *given, notes) as new,
    ):
        message = (
            f"A model of {counted(old.model.n_rows, 'row')} was updated with {new.n_rows:,} more. "
            "The estimates come close to one fit of all the rows, and the log-likelihood is "
            "approximate."
        )
        notes.insert(0, Note("merged", (), message))
        union = Union([old.shard, new.shard], len(response.classes), notes)
        encoding = union.encoding
        _note_new_slots(old.model.encoding, encoding, notes)

        progress.stage("Fitting the new rows")
        design = new.design(encoding)
        rows = Rows(design, new.n_rows, new.rows_by_slot(encoding, design))
        if encoding.intercept and response.has_offset:
            rows.null_log_likelihood = _with_intercept_only(rows, encoding)
        to_old = union.to_shard(0, old.model.encoding)
        summary = Summary(old, to_old, list(range(len(response.classes))))
        totals = old.model.estimate.class_totals + design.class_totals
        pool = Pool(union, _grown(response, totals, weights), [summary], rows)
        if fingerprint := fingerprint_of(new):
            if how := how_held(old, new, design, fingerprint):
                _note_repeat(how, again, notes)
            pool.parts += (fingerprint,)
        return pool.corrected(penalty)


def _note_repeat(how: str, is_meant: bool, notes: list[Note]) -> None:
    if not is_meant:
        raise DataError(
            f"{how}, so they would count twice. Pass only new rows. If they are meant to count "
            "twice, pass `again=True`, or --again."
        )
    notes.append(Note("repeated", (), message := f"{how}, so they now count twice."))
    warn(message)


def _grown(response: Response, class_totals: Floats, weights: Any) -> Response:
    shares = (class_totals / class_totals.sum())[np.argsort(response.solver_order)]
    response = replace(response, target=replace(response.target, shares=tuple(shares.tolist())))
    if weights is None or response.has_weights:
        return response
    return replace(
        response, weights=weights if isinstance(weights, str) else None, has_weights=True
    )


def _note_new_slots(old: Encoding, new: Encoding, notes: list[Note]) -> None:
    known = {atom.label for name in old.by_name for atom in old.atoms_of(name)}
    atoms = [a for name in old.by_name for a in new.atoms.get(name, ()) if a.label not in known]
    if atoms:
        columns = tuple({atom.column: 0 for atom in atoms})
        notes.append(Note("new", columns, f"New in these rows: {names(a.label for a in atoms)}."))


def _with_intercept_only(rows: Rows, encoding: Encoding) -> float:
    """The log-likelihood. The rows may lack a class, whose intercept only a prior keeps finite."""
    problem = Problem(np.zeros(1, np.intp), np.full(1, _FAINT_PRIOR))
    found = Newton([rows], problem, encoding, rows.design.n_classes, [1.0]).solve(rows.zero)
    return rows.null_log_likelihood if found is None else found.solution.log_likelihood
