"""The effects of discrete columns that are in no interaction, all in one loop over the rows."""

import math

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from oddsmith.inference.averages import Effects, View
from oddsmith.inference.rows import Sums
from oddsmith.inference.subjects import Subject
from oddsmith.native import Floats
from oddsmith.solver.blocks import Layout

#: Effects on the logits up to this size can be multiplied, as powers, without overflow.
LARGEST_EFFECT = 100.0
_ERROR = 1e-12


def _nodes(effects: Floats) -> tuple[Floats, Floats | None]:
    """For (classes - 1, states) of effects, fewer that determine the sums at them all, and the
    (states, nodes) map from one to the other; or the effects themselves.

    With two classes the sums are smooth functions of one number. The logistic curve's nearest
    poles are at ±iπ, which sets how fast Chebyshev interpolation converges.
    """
    if len(effects) > 1:
        return effects, None
    middle, half = (effects.max() + effects.min()) / 2, max(float(np.ptp(effects)) / 2, 1e-3)
    count = 1 + math.ceil(-math.log(_ERROR) / math.asinh(math.pi / half))
    if count >= effects.size:
        return effects, None
    points = chebpts1(count)
    wanted = chebvander((effects[0] - middle) / half, count - 1)
    return (middle + half * points)[None], wanted @ np.linalg.inv(chebvander(points, count - 1))


class PlainStates:
    def __init__(
        self, subjects: list[Subject], layout: Layout, weights: Floats, with_slopes: bool
    ) -> None:
        self.subjects, self.with_slopes = subjects, with_slopes
        self.nodes = [_nodes(weights[:, subject.own[:-1]]) for subject in subjects]
        columns = {layout.n_dense + first: at for at, (first, _) in enumerate(layout.state_ranges)}
        counts = [nodes.shape[1] for nodes, _ in self.nodes]
        self.owners = np.repeat([columns[subject.own[0]] for subject in subjects], counts)
        self.bounds = np.cumsum(counts)[:-1]
        self.powers = np.ones((len(weights) + 1, sum(counts)))
        self.powers[1:] = np.exp(np.concatenate([nodes for nodes, _ in self.nodes], axis=1))
        self.undoing = np.ones((layout.n_states, len(weights) + 1))
        for subject in subjects:
            self.undoing[np.subtract(subject.own, layout.n_dense), 1:] = np.exp(
                -weights[:, subject.own].T
            )

    def sums(self, view: View) -> Sums:
        from oddsmith.solver.row_kernels import swapped_sums

        tables = self.undoing, self.owners, self.powers
        sums = swapped_sums(view.block, view.probabilities, *tables, self.with_slopes)
        return [view.amounts.sum(), *sums]

    def effects(self, sums: Sums) -> Effects:
        total, means, by_slot = sums
        by_node = by_slot.reshape(
            len(by_slot), by_slot.shape[1] // len(self.owners), len(self.owners)
        )
        estimates, slopes = [], []
        for subject, (_, to_states), chances, own in zip(
            self.subjects,
            self.nodes,
            np.split(means.T / total, self.bounds),
            np.split(by_node.T / total, self.bounds),
            strict=True,
        ):
            if to_states is not None:
                chances, own = to_states @ chances, np.tensordot(to_states, own, 1)
            own[:, :, subject.own] = 0.0
            own[np.arange(len(own)), :, subject.own[:-1]] = own[:, :, 0]
            settings = [subject.changes[0].start, *(change.to for change in subject.changes)]
            start, *ends = (slot - subject.own[0] for each in settings for slot in each or ())
            estimates.append(chances[ends] - chances[start])
            slopes.append(own[ends] - own[start])
        return Effects(
            np.concatenate(estimates), np.concatenate(slopes) if self.with_slopes else None
        )
