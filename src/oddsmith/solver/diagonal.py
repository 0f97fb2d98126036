"""A stand-in for the Hessian, for models too wide to form or to factor one.

It takes the slots as uncorrelated once centred, and every row as spread over the classes alike.
"""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct
from scipy.linalg import eigh

from oddsmith.native import Floats, Indices
from oddsmith.solver.blocks import Block
from oddsmith.solver.design import Design


class Outline(Struct, frozen=True):
    """The information, as one matrix over the classes times one variance for each slot."""

    classes: Floats  # summed over the rows
    means: Floats
    variances: Floats

    @classmethod
    def at(cls, design: Design, weights: Floats, least_squares: bool) -> Outline:
        modelled, size = weights.shape

        def accumulate(blocks: Iterable[Block]) -> Floats:
            sums, classes = np.zeros((2, size)), np.zeros((modelled, modelled))
            for block in blocks:
                if least_squares:
                    spreads = block.amounts
                    classes += spreads.sum()
                else:
                    p = block.probabilities(weights)
                    weighted = p * block.amounts
                    spreads = (weighted * (1 - p)).sum(axis=0)
                    classes += np.diag(weighted[1:].sum(axis=1)) - weighted[1:] @ p[1:].T
                block.add_transposed(spreads[None], sums[:1])
                block.squared().add_transposed(spreads[None], sums[1:])
            return np.append(sums, classes)

        sums, classes = np.split(design.sum(accumulate), [2 * size])
        means, squares = sums.reshape(2, size) / sums[0]
        return cls(classes.reshape(modelled, modelled), means, np.maximum(squares - means**2, 0))


class Diagonal:
    """Solves with an outline plus a prior. Slots are centred if the first is the constant."""

    def __init__(
        self, outline: Outline, active: Indices, precision: Floats, among_classes: Floats
    ) -> None:
        # Along these axes the classes' matrix and the prior's are both diagonal.
        spreads, self.axes = eigh(outline.classes, among_classes)
        self.means, variances = outline.means[active], outline.variances[active]
        if active[0] == 0:
            self.means[0], variances[0] = 0.0, 1.0
        else:
            self.means, variances = 0 * self.means, variances + self.means**2
        self.diagonal = np.outer(np.maximum(spreads, 1e-12 * spreads[-1]), variances) + precision

    def solve(self, right: Floats) -> Floats:
        turned = self.axes.T @ right.reshape(self.diagonal.shape)
        step = (turned - turned[:, :1] * self.means) / self.diagonal
        step[:, 0] -= step @ self.means
        return (self.axes @ step).ravel()
