"""Limits for predicted probabilities."""

from typing import Literal

import numpy as np
from scipy.special import expit, logsumexp, softmax

from oddsmith.native import Floats
from oddsmith.solver.blocks import Block, Layout
from oddsmith.solver.gram import QuadraticForms, class_pairs
from oddsmith.solver.likelihood import pair_covariances


class Limits:
    """A function of a block, giving the lower and upper probabilities."""

    def __init__(
        self,
        layout: Layout,
        weights: Floats,
        covariance: Floats,
        z: float,
        method: Literal["delta", "imsl"],
    ) -> None:
        self.weights, self.classes = weights, len(weights) + 1
        self.forms = QuadraticForms(layout, pair_covariances(covariance, self.classes))
        self.z, self.method = z, method

    def __call__(self, block: Block) -> list[Floats]:
        logits = block.logits(self.weights)
        if self.method == "imsl":
            return self._shift_every_logit(block, logits)
        first, second = class_pairs(self.classes).T
        # gaps[k, m] is the variance of logit k less logit m.
        gaps = np.zeros((self.classes, self.classes, len(block)))
        gaps[first, second] = gaps[second, first] = self.forms.of(block, slice(0, len(first)))
        lower, upper = np.empty_like(logits), np.empty_like(logits)
        for k in range(self.classes):
            others = logits.copy()
            others[k] = -np.inf
            rest = logsumexp(others, axis=0)
            shares = np.exp(others - rest)
            among_rest = np.einsum("ai,abi,bi->i", shares, gaps, shares) / 2
            half_width = self.z * np.sqrt(
                np.maximum((shares * gaps[k]).sum(axis=0) - among_rest, 0)
            )
            lower[k], upper[k] = (
                expit(logits[k] - rest + side) for side in (-half_width, half_width)
            )
        return [lower, upper]

    def _shift_every_logit(self, block: Block, logits: Floats) -> list[Floats]:
        shifts = np.zeros_like(logits)
        shifts[1:] = self.z * np.sqrt(
            np.maximum(self.forms.of(block, slice(0, self.classes - 1)), 0)
        )
        lower, upper = softmax(logits - shifts, axis=0), softmax(logits + shifts, axis=0)
        lower[0], upper[0] = upper[0].copy(), lower[0].copy()
        return [lower, upper]
