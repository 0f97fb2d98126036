"""Dealing cases into folds, each class as evenly as it can be."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.encoding.response import Outcomes, Response
from oddsmith.native import Codes, Floats, Indices
from oddsmith.notes import Note
from oddsmith.solver.blocks import Block
from oddsmith.solver.design import Design
from oddsmith.tables.table import Table

_MOST_CASES = 2.0**53
_MOST_CELLS = 2_000_000
_LARGE_GROUPS = 2000


class Deal(Struct, frozen=True):
    """Of some observations, each with one class and an amount."""

    #: The fold of each, or of its first case.
    folds: Codes
    #: If their cases are dealt apart: those that have more, and (folds, those) of where they went.
    split: Indices | None = None
    cases: Floats | None = None

    def held_out(self, fold: int, amounts: Floats) -> Floats:
        held = amounts * (self.folds == fold)
        if self.split is not None and self.cases is not None:
            held[self.split] = self.cases[fold]
        return held

    def totals(self, labels: Codes, amounts: Floats | None, n_folds: int, n_classes: int) -> Floats:
        """(folds, classes) of what is held out."""
        totals = np.zeros((n_folds, n_classes))
        if amounts is not None and self.split is not None and self.cases is not None:
            amounts = amounts.copy()
            amounts[self.split] = 0.0
            np.add.at(totals.T, labels[self.split], self.cases.T)
        cells = self.folds * np.intp(n_classes) + labels
        return totals + np.bincount(cells, amounts, totals.size).reshape(totals.shape)


def stand_for_cases(outcomes: Outcomes, response: Response, design: Callable[[], Design]) -> bool:
    """Whether rows are to be dealt case by case. Those of a frequency table must be: with whole
    cells held out, a fit would see only the other classes of their inputs. Rows with sampling or
    class weights must not, or every fold would have every row. Their inputs seldom recur."""

    def are_whole(table: Table) -> bool:
        amounts: Any = table.attached.get("counts", table.weights)
        used = amounts if table.keep is None else amounts[table.keep]
        return bool((used == np.rint(used)).all() and used.max(initial=0) < _MOST_CASES)

    if not outcomes.is_weighted or not outcomes.data.reduce(are_whole, min):
        return False
    if not response.has_weights:
        return True
    return outcomes.n_observations <= _MOST_CELLS and _share_of_mixed_inputs(design()) > 0.5


def _share_of_mixed_inputs(design: Design) -> float:
    """Of the weight, what lies on inputs that come with more than one class."""
    # Rows that differ land apart on a random line, if each slot is on a like scale.
    sizes: Any = design.sum(lambda blocks: sum(map(_squares, blocks)))
    line = np.random.default_rng(0).uniform(1, 2, sizes.shape[1]) / np.sqrt(sizes[0] + 1e-300)
    marks = design.sum(lambda blocks: [(b.times(line), b.labels, b.amounts) for b in blocks])
    spots, labels, amounts = map(np.concatenate, zip(*marks, strict=True))
    order = spots.argsort()
    firsts = np.flatnonzero(np.diff(spots[order], prepend=-np.inf) > 1e-13 * np.abs(spots).max())
    lowest, highest = (end.reduceat(labels[order], firsts) for end in (np.minimum, np.maximum))
    return float(np.add.reduceat(amounts[order], firsts) @ (lowest < highest)) / design.total


def _squares(block: Block) -> Any:
    sums = np.zeros((1, block.layout.n_slots))
    block.squared().add_transposed(np.ones((1, len(block))), sums)
    return sums


def weights_note(outcomes: Outcomes, deals_cases: bool) -> list[Note]:
    if deals_cases:
        message = "The rows are read as a frequency table, and dealt into folds case by case."
    else:
        message = (
            "Each row stays in one fold, whatever its weight. If the rows are the cells of a "
            "frequency table, give the target as whole Counts, which are dealt case by case."
        )
    return [Note("folds", (), message)] * outcomes.is_weighted


def dealt(
    labels: Codes,
    n_folds: int,
    seed: tuple[int, int],
    cases: Floats | None = None,
    rows: Indices | None = None,
) -> Deal:
    """`cases` are whole counts, to be dealt apart. Or the observations have `rows`, in ascending
    order, and those of one row stay together."""
    if rows is not None:
        is_last = np.diff(rows, append=-1) != 0
        folds = dealt(labels[is_last], n_folds, seed).folds
        return Deal(folds.take(is_last.cumsum() - is_last))
    random = np.random.default_rng(seed)
    # One round runs through all the classes, so that the folds' sizes are even too.
    turns = np.resize(random.permutation(n_folds).astype(np.uint16), len(labels))
    for own in np.split(turns, np.bincount(labels).cumsum()[:-1]):
        random.shuffle(own)
    folds = np.empty(len(labels), np.uint16)
    folds[labels.argsort(kind="stable")] = turns
    if cases is None or not len(split := np.flatnonzero(cases > 1)):
        return Deal(folds)
    # At random: even shares would make every fold a copy of the others.
    others = random.multinomial(cases[split].astype(np.int64) - 1, np.full(n_folds, 1 / n_folds))
    others[np.arange(len(split)), folds[split]] += 1
    return Deal(folds, split, np.ascontiguousarray(others.T, np.float64))


def dealt_groups(totals: Floats, n_folds: int, seed: int) -> Codes:
    """The fold of each group, from its cases of each class. The groups that hold most of some
    class go first, each to the fold that has least of its classes so far."""
    shares = totals / totals.sum(axis=0)
    # Without some play in the order, the seed would change nothing.
    sizes = shares.max(axis=1) * np.random.default_rng(seed).uniform(1, 2, len(shares))
    large, small = np.split(np.argsort(-sizes), [max(_LARGE_GROUPS, n_folds)])
    folds, held = np.empty(len(shares), np.uint16), np.zeros((n_folds, shares.shape[1]))
    folds[small] = dealt(shares[small].argmax(axis=1).astype(np.uint16), n_folds, (seed, 0)).folds
    for group in large.tolist():
        fold = folds[group] = (held @ (shares[group] + 1e-9 * sizes[group])).argmin()
        held[fold] += shares[group]
    return folds
