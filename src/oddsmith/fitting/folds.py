"""Dealing cases into folds, each class as evenly as it can be."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from oddsmith.native import Codes, Floats

_MOST_CASES = 2.0**53


class Deal(Struct, frozen=True):
    """Of some observations, each with one class and an amount."""

    #: The fold of each, or of its first case.
    folds: Codes
    #: If their cases are dealt apart: those that have more, and (folds, those) of where they went.
    split: NDArray[Any] | None = None
    cases: Floats | None = None

    def held_out(self, fold: int, amounts: Floats) -> Floats:
        held = amounts * (self.folds == fold)
        if self.split is not None and self.cases is not None:
            held[self.split] = self.cases[fold]
        return held


def are_whole(amounts: Floats) -> bool:
    """Such amounts stand for repeated rows, which need not share a fold."""
    return bool((amounts == np.rint(amounts)).all() and amounts.max(initial=0) < _MOST_CASES)


def dealt(labels: Codes, cases: Floats | None, n_folds: int, seed: tuple[int, int]) -> Deal:
    """`cases` are whole amounts to deal apart. Otherwise each observation stays together."""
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
