"""The lasso leaves most slots of a wide design at zero, so it is solved on a few at a time.

A pass over the whole design then shows whether any other slot should have been among them.
"""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from oddsmith.native import Floats, Indices
from oddsmith.partitions import Partitions
from oddsmith.solver.blocks import Block, Layout
from oddsmith.solver.design import Design
from oddsmith.solver.lasso import Descent, Net, effects_of, slopes_of, weights_of
from oddsmith.solver.likelihood import derivatives

_FEWEST = 64
_GROWTH = 2.0
_LEAP = 3.0
_MOST_ROUNDS = 200


class Lasso:
    """Fits under multiples of a net. Each starts from the one before."""

    def __init__(self, design: Design, net: Net, weights: Floats) -> None:
        self._design, self._effects = design, effects_of(weights)
        self._sums = derivatives(design, weights, False)
        self._net, self._strength = net, float(self._urges(net).max())
        layout = design.layout
        #: States cost the same however few of them have an effect.
        self._is_kept = np.zeros(layout.n_slots, bool)
        self._is_kept[0] = self._is_kept[layout.states] = True
        self._slots = np.zeros(0, np.intp)
        self._descent: Descent | None = None

    def solve(self, strength: float, tolerance: float) -> tuple[Floats, float] | None:
        """The weights and their loss, unless the descent fails."""
        # A long leap can land where the rows have no curvature, and steps have no sense of scale.
        while self._strength > 1.5 * _LEAP * strength:
            self._strength /= _LEAP
            self._settle(self._net.times(self._strength), None)
        self._strength = strength
        return self._settle(self._net.times(strength), tolerance)

    def _settle(self, net: Net, tolerance: float | None) -> tuple[Floats, float] | None:
        is_rough = self._widen(net)
        for _ in range(_MOST_ROUNDS):
            descent, slots = self._descent, self._slots
            assert descent is not None
            start = descent.effects
            is_whole = descent.design is self._design
            found = descent.solve(
                net if is_whole else net.on(slots), None if is_rough else tolerance
            )
            if found is None:
                return None
            if is_whole:
                step = weights_of(found - descent.effects)
                return weights_of(found), descent.sums.loss + np.vdot(descent.sums.gradient, step)
            if found is start and (is_rough or tolerance is None):  # Roughly, it is there already.
                if tolerance is None:
                    return weights_of(self._effects), self._sums.loss
                is_rough = False
                continue
            self._effects = np.zeros(self._effects.shape)
            self._effects[:, slots] = found
            self._sums = derivatives(self._design, weights_of(self._effects), False)
            was_rough, is_rough = is_rough, self._widen(net)
            if self._descent is descent and not was_rough:
                return weights_of(self._effects), self._sums.loss
        return None

    def _urges(self, net: Net) -> Floats:
        """For each slot, its steepest slope over its threshold. Above 1, it leaves zero."""
        thresholds = np.where(net.thresholds > 0, net.thresholds, np.inf)
        return (np.abs(slopes_of(self._sums)) / thresholds).max(axis=0)

    def _widen(self, net: Net) -> bool:
        """Take in the slots that want to leave zero. Returns whether some had to wait."""
        design = self._design
        if self._descent is not None and self._descent.design is design:
            return False
        urges = self._urges(net)
        outside = urges > 1
        outside[self._slots] = False
        if self._descent is not None and not outside.any():
            return False
        is_used = self._effects.any(axis=0) & ~self._is_kept
        urges[is_used | self._is_kept] = np.inf
        n_kept = np.count_nonzero(self._is_kept)
        count = _FEWEST + int(_GROWTH * np.count_nonzero(is_used))
        # Rows that are not in memory would have to be narrowed anew in every pass.
        if 2 * count > len(urges) - n_kept or not isinstance(design.parts, Partitions):
            self._descent = Descent(design, self._effects, self._sums)
            return False
        self._slots = slots = np.sort(np.argpartition(-urges, n_kept + count)[: n_kept + count])
        sums = replace(self._sums, gradient=self._sums.gradient.take(slots, axis=1))
        self._descent = Descent(narrowed(design, slots), self._effects.take(slots, axis=1), sums)
        return bool(np.count_nonzero(urges > 1) > len(slots))


def narrowed(design: Design, slots: Indices) -> Design:
    """A copy with only some slots, among them the constant and every state."""
    old = design.layout
    dense, sparse = slots[slots < old.n_dense], slots[slots >= old.sparse.start] - old.sparse.start
    layout = Layout(len(dense), old.state_counts, len(sparse))
    renumbered = np.full(old.n_sparse, -1, np.int32)
    renumbered[sparse] = np.arange(len(sparse))

    def narrow(blocks: Iterable[Block]) -> list[Block]:
        return [
            replace(
                block,
                layout=layout,
                dense=block.dense.only(dense, block.start, block.start + len(block)),
                start=0,
                sparse=block.sparse.only(renumbered) if block.sparse and len(sparse) else None,
            )
            for block in blocks
        ]

    parts = design.parts.map(narrow)
    entries = parts.reduce(lambda blocks: sum(len(b.sparse.values) for b in blocks if b.sparse))
    return replace(design, layout=layout, parts=parts, sparse_width=entries / design.n_rows)
