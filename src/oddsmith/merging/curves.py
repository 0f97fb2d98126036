"""A model's loss away from its estimate, without its rows. It is the quadratic, twice corrected.

1. A step d changes a group's expected counts S by H d at first, but they cannot pass 0 or the
   group's size n. So with r = H d / S they follow n * softmax(log(S / n) + r), which starts with
   that slope and keeps those limits. Its integral, the group's *curve*, takes the place of the
   group's part of the quadratic.

2. Logits that spread out put more rows near 0 or 1, so the information falls. For normal logits,
   the mean of softplus is close to t * softplus(mean / t), where t squared is linear in their
   variance. So the loss is divided by that t, the *stretch*. This is what undoes the shrinkage of
   slopes in IMSL's formula. A group whose rows are alike has no spread, and is not stretched.

One far-out row can make a small group's curve so flat that nothing would hold its weight within
a hundred logits. A *tether*, in the fourth power of the step, holds such groups and no others.
"""

import math

import numpy as np

from oddsmith.encoding.encoding import Encoding
from oddsmith.merging.groups import Expansion, Groups, with_reference
from oddsmith.native import Floats
from oddsmith.solver.likelihood import Derivatives

_TETHER = 5.0  # logits


class Curves:
    """Losses leave out the value and the slope at the estimate. `trust` scales the corrections."""

    def __init__(self, encoding: Encoding, at: Expansion) -> None:
        groups, weights = Groups(encoding, at), at.weights.ravel()
        self.information, self.slopes, self.shares = at.information, groups.slopes, groups.shares()
        self.to_moves = with_reference(len(at.weights)) / groups.expected[:, :, None]

        by_class = groups.likeness()
        flat = np.minimum(groups.expected, 1) * np.maximum(1 - by_class, 0) ** 4
        self.tethers = flat / (_TETHER * by_class) ** 4
        # With the largest over the classes, no curve claims more information than there is.
        likeness = by_class.max(axis=1)
        sizes, spreads = groups.expected.sum(axis=1) / likeness, np.maximum(1 - likeness**2, 0)
        alike = np.maximum(1 - spreads / spreads[0], 0) if spreads[0] else 0 * spreads
        #: The factor on each group's curve, and the part of that which escapes the stretch.
        self.amounts = sizes * groups.counted_once(np.ones(len(sizes)))
        self.unstretched = sizes * groups.counted_once(alike)
        self.size = sizes[0]
        self.unstretched[0] += self.size  # A common shift does not spread the logits.

        #: Half the gradient of the logits' sum of squares about their mean.
        self.widening = at.information @ weights - groups.logits[0] @ self.slopes[0]
        # An offset spreads the logits without the weights, so the ratio needs its upper bound.
        squares, bound = float(self.widening @ weights), 1 / groups.variances[0].sum()
        #: How fast the stretch grows with that sum of squares.
        self.stiffness = min(spreads[0] / squares, bound) if squares > 0 else 0.0
        #: About what the stretch comes to once every weight is back at zero.
        self.least_stretch = min(likeness[0] ** 2, 1.0)

    def at(self, step: Floats, trust: float) -> Derivatives:
        moves, shares, curves = self._after(step)
        amounts, unstretched = trust * self.amounts, trust * self.unstretched
        gains, change = shares - self.shares, self.information @ step.ravel()
        stiffness, widened = trust * self.stiffness, float(self.widening @ step.ravel())
        if (linear := 1 + stiffness * widened) <= 0:
            return Derivatives(math.inf, 0 * step, self.information, 0.0)

        # What is stretched is the quadratic with curves in place of its groups, less the alike.
        inner = 0.5 * (step.ravel() @ change - amounts @ (self.shares * moves**2).sum(axis=1))
        inner += (amounts - unstretched) @ curves
        rise = self.widening + change
        rise += self._gradient(
            (amounts - unstretched)[:, None] * gains - amounts[:, None] * self.shares * moves
        )
        loss, stretch, bend = _stretched(widened + inner, stiffness, self.least_stretch)
        # The widening alone is to change neither the slope nor the curvature at the estimate.
        loss += 0.5 * stiffness * widened**2 - widened
        gradient = rise / stretch + (linear - 2) * self.widening

        # The common shift is divided by the linear part of the stretch, which keeps it convex.
        outer = unstretched.copy()
        outer[0] += trust * self.size * (1 / linear - 1)
        fall = trust * self.size * stiffness / linear**2
        gradient -= fall * curves[0] * self.widening
        sides = np.array([self.widening, rise, gains[0] @ self.to_moves[0] @ self.slopes[0]])
        among = np.diag([stiffness * (1 + 2 * fall * curves[0] / linear), bend, 0.0])
        among[0, 2] = among[2, 0] = -fall

        taut = trust * self.tethers * moves**2
        loss += outer @ curves + np.vdot(taut, moves**2)
        gradient += self._gradient(outer[:, None] * gains + 4 * taut * moves)
        information = self._information(
            ((amounts - unstretched) / stretch + outer)[:, None, None] * _covariances(shares)
            - (amounts / stretch)[:, None, None] * _covariances(self.shares)
            + 12 * taut[:, :, None] * np.eye(moves.shape[1])
        )
        information += self.information / stretch + sides.T @ among @ sides
        return Derivatives(float(loss), gradient.reshape(step.shape), information, 0.0)

    def firth(self, step: Floats, covariance: Floats, trust: float) -> Derivatives:
        """As `firth_derivatives`, with each group for a row, and the stretch to first order."""
        _, shares, _ = self._after(step)
        flat = self.slopes.reshape(-1, len(covariance))
        among = (flat @ covariance).reshape(self.slopes.shape) @ self.slopes.swapaxes(1, 2)
        centred = self.to_moves - shares[:, None, :] @ self.to_moves
        parts = trust * shares * ((centred @ among) * centred).sum(axis=2)
        leverages = parts.sum(axis=1)
        gradient = self._gradient(self.amounts[:, None] * (leverages[:, None] * shares - parts))
        stretched = trust * np.vdot(covariance, self.information) - self.unstretched @ leverages
        gradient += self.stiffness * max(stretched, 0.0) * self.widening
        made_up = np.maximum(self.amounts * leverages, 0)[:, None, None] * _covariances(shares)
        return Derivatives(0.0, 0.5 * gradient.reshape(step.shape), self._information(made_up), 0.0)

    def _after(self, step: Floats) -> tuple[Floats, Floats, Floats]:
        """For each group: r, the shares of the classes, and the curve for one case."""
        moves = np.matvec(self.to_moves, self.slopes @ step.ravel())
        top = moves.max(axis=1, keepdims=True)
        odds = self.shares * np.exp(moves - top)
        totals = odds.sum(axis=1)
        return moves, odds / totals[:, None], top[:, 0] + np.log(totals)

    def _gradient(self, by_move: Floats) -> Floats:
        flat = self.slopes.reshape(-1, self.slopes.shape[2])
        return np.vecmat(by_move, self.to_moves).ravel() @ flat

    def _information(self, by_moves: Floats) -> Floats:
        flat = self.slopes.reshape(-1, self.slopes.shape[2])
        middle = self.to_moves.swapaxes(1, 2) @ by_moves @ self.to_moves
        return flat.T @ (middle @ self.slopes).reshape(flat.shape)


def _stretched(value: float, stiffness: float, least: float) -> tuple[float, float, float]:
    """(t - 1) / stiffness, where the stretch t is the root of 1 + 2 * stiffness * value; then t,
    which is one over the slope, and the second derivative. Below `least` it follows its tangent."""
    if (squared := 1 + 2 * stiffness * value) < least**2:
        return (value - (1 - least) ** 2 / (2 * stiffness)) / least, least, 0.0
    stretch = math.sqrt(squared)
    return 2 * value / (1 + stretch), stretch, -stiffness / stretch**3


def _covariances(shares: Floats) -> Floats:
    return shares[:, :, None] * (np.eye(shares.shape[1]) - shares[:, None, :])
