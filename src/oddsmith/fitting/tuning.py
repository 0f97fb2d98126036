"""`strength="auto"`: the penalty under which held-out cases are likeliest."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding.replay import EncodedBatch
from oddsmith.errors import ConvergenceError, DataError
from oddsmith.fitting.folds import Deal, dealt, stand_for_cases, weights_note
from oddsmith.fitting.shrinkage import Shrinkage
from oddsmith.fitting.task import Encoded
from oddsmith.native import Floats
from oddsmith.notes import Note, quoted
from oddsmith.solver.blocks import Block
from oddsmith.solver.design import Design
from oddsmith.tables.table import Mask

N_FOLDS = 5
#: Held-out losses need far fewer digits than coefficients do.
_TOLERANCE = 1e-3
_RIDGE_STEPS, _LASSO_STEPS = 4, 10  # to a decade
_NEGLIGIBLE = 0.01  # of the held-out log-likelihood
_CLEAR = 2.0  # likewise
_WEAKEST = 1e-4  # as a prior's precision


class _Share(Struct, frozen=True):
    """A partition, with the amounts that one side of a fold has."""

    blocks: Iterable[Block]
    amounts: Floats

    def __iter__(self) -> Iterator[Block]:
        start = 0
        for block in self.blocks:
            yield replace(block, amounts=self.amounts[start : (start := start + len(block))])


def _sides(rows: Encoded) -> Iterator[tuple[Design, Design]]:
    """For each fold, the cases to fit and those to hold out."""
    design, n_classes, has_counts = (
        rows.design,
        rows.design.n_classes,
        rows.response.type != "labels",
    )
    deals_cases = False
    if design.parts.reduce(lambda part: part.folds is None, min):
        deals_cases = stand_for_cases(rows.outcomes, rows.response, lambda: design)
        rows.notes.extend(weights_note(rows.outcomes, deals_cases))

    def deal(part: EncodedBatch) -> tuple[EncodedBatch, Deal]:
        seed = 0, part.first_row
        if part.folds is not None:
            return part, Deal(part.folds)
        if deals_cases:
            return part, dealt(part.labels, N_FOLDS, seed, cases=part.amounts)
        return part, dealt(part.labels, N_FOLDS, seed, rows=part.rows if has_counts else None)

    deals = design.parts.map(deal)

    def side(fold: int, is_held: bool, spared: Mask) -> Design:
        def share(own: tuple[EncodedBatch, Deal]) -> _Share:
            part, amounts = own[0], own[0].amounts
            held = own[1].held_out(fold, amounts) * ~spared[part.labels]
            return _Share(part, held if is_held else amounts - held)

        def by_class(blocks: Iterable[Block]) -> Floats:
            return np.sum([np.bincount(b.labels, b.amounts, n_classes) for b in blocks], axis=0)

        parts = deals.map(share)
        return replace(design, parts=parts, class_totals=parts.reduce(by_class))

    for fold in range(N_FOLDS):
        fitted = side(fold, False, np.zeros(n_classes, bool))
        # A class that a fold would take whole stays in the fit, or its odds would have no floor.
        if (spared := fitted.class_totals == 0).any():
            fitted = side(fold, False, spared)
        yield fitted, side(fold, True, spared)


def held_out_losses(shrinkage: Shrinkage, strengths: list[float]) -> Iterator[float]:
    """The mean log loss at each strength, until a fold's fit does not converge."""
    sides = [own for own in _sides(shrinkage.rows) if own[1].total]
    if np.count_nonzero(np.sum([held.class_totals for _, held in sides], axis=0)) < 2:
        target = quoted(shrinkage.rows.response.target.name)
        raise DataError(
            f"Cross-validating a penalty needs two classes of {target} with two rows or more "
            "each. Give the strength as a number."
        )

    def loss(held: Design, weights: Floats) -> float:
        return held.sum(lambda blocks: sum(block.loss(weights) for block in blocks))

    total = sum(held.total for _, held in sides)
    walks = [shrinkage.stages(fitted, strengths, _TOLERANCE) for fitted, _ in sides]
    for stages in zip(*walks, strict=False):
        pairs = zip(sides, stages, strict=True)
        yield sum(loss(held, stage.weights) for (_, held), stage in pairs) / total


def tuned(shrinkage: Shrinkage) -> float:
    """The search goes down from a penalty that leaves nothing, while that still gains."""
    progress.stage("Choosing the penalty")
    rows = shrinkage.rows
    steps = _LASSO_STEPS if shrinkage.l1_ratio else _RIDGE_STEPS
    cases = max(rows.design.total, rows.design.n_rows)
    grid = (shrinkage.strongest * 10 ** (-step / steps) for step in itertools.count())
    weakest = min(_WEAKEST / cases, shrinkage.strongest)
    strengths = list(itertools.takewhile(lambda strength: strength >= weakest, grid))
    losses: list[float] = []
    for strength, loss in zip(strengths, held_out_losses(shrinkage, strengths), strict=False):
        losses.append(loss * cases)
        if _is_past_the_best(losses, steps // 2 + 1, is_faint=strength * cases < 1):
            break
    else:
        if len(losses) < len(strengths) and (not losses or losses[-1] == min(losses)):
            raise ConvergenceError(
                f"Cross-validation was still gaining when a fit did not converge, at a strength of "
                f"{strengths[len(losses)]:.3g}. Give a strength above that, or look for extreme "
                "values among the inputs, weights and offset."
            )
    best, last = int(np.argmin(losses)), strengths[len(losses) - 1]
    message = (
        f"The penalty's strength was chosen by {N_FOLDS}-fold cross-validation: of {len(losses)} "
        f"from {strengths[0]:.3g} down to {last:.3g}, it had the least held-out log loss."
    )
    if best == 0:
        message += " The inputs predicted no better than having none."
    rows.notes.append(Note("tuning", (), message))
    return strengths[best]


def _is_past_the_best(losses: list[float], patience: int, is_faint: bool) -> bool:
    """A level stretch ends the search only under a faint penalty. Under a stronger one, terms may
    be yet to enter."""
    if len(losses) <= patience:
        return False
    recent, least = losses[-patience:], min(losses[:-patience])
    has_stopped = min(recent) > least - _NEGLIGIBLE and recent[-1] > recent[-2] - _NEGLIGIBLE
    return has_stopped and (is_faint or recent[-1] > least + _CLEAR)
