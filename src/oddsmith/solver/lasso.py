"""Descent on the loss plus a penalty that has absolute values in it.

With a Hessian, each step is the minimum of a quadratic plus the penalty (proximal Newton). Without
one, it is an L-BFGS step within the present signs (Andrew and Gao's OWL-QN).

The penalty is on *effects*. With two classes these are the weights. With more, every class has its
own, the reference too, so that the choice of reference makes no difference.
"""

import math
from collections import deque
from functools import cache

import numpy as np
from msgspec import Struct
from scipy.linalg import blas

from oddsmith.native import Floats, Indices
from oddsmith.solver.design import Design
from oddsmith.solver.diagonal import Outline
from oddsmith.solver.likelihood import Derivatives, derivatives
from oddsmith.solver.objective import LARGEST_HESSIAN, Problem, curvature_cost
from oddsmith.solver.optimiser import ARMIJO, MEMORY, preconditioned

#: The threshold of an effect that stays at zero. Infinity times zero would be NaN.
NEVER = 1e200
#: This leaves every effect at zero, and more would overflow.
_STRONGEST = 1e50
_MOST_STEPS = 5000
_CHEAP_HESSIAN = 25  # gradients
_SLOW = 0.01  # of the decrement before
_STALE_OUTLINE = 30  # steps
_ROUGH = 1e-3  # of the loss


@cache
def _to_weights(n_classes: int) -> Floats:
    return np.ones((1, 1)) if n_classes == 2 else np.eye(n_classes)[1:] - np.eye(n_classes)[0]


def weights_of(effects: Floats) -> Floats:
    return effects if len(effects) == 1 else effects[1:] - effects[0]


def effects_of(weights: Floats) -> Floats:
    return weights.copy() if len(weights) == 1 else np.vstack([0 * weights[:1], weights])


def slopes_of(sums: Derivatives) -> Floats:
    """The loss's gradient, by effect."""
    gradient = sums.gradient
    return gradient if len(gradient) == 1 else np.vstack([-gradient.sum(axis=0), gradient])


class Net(Struct, frozen=True):
    """The elastic net: sum(thresholds * |effects| + ridge * effects ** 2 / 2)."""

    thresholds: Floats
    ridge: Floats

    @classmethod
    def of(cls, problem: Problem, design: Design) -> Net:
        shape = _to_weights(design.n_classes).shape[1], design.layout.n_slots
        thresholds, ridge = np.full(shape, NEVER), np.zeros(shape)
        thresholds[:, problem.active], ridge[:, problem.active] = (
            problem.thresholds,
            problem.precision,
        )
        if design.n_classes > 2:
            thresholds[0, 0] = NEVER  # The other intercepts are measured from this one.
            ridge *= 2
        return cls(thresholds, ridge)

    def times(self, strength: float) -> Net:
        strength = min(strength, _STRONGEST)
        return Net(strength * self.thresholds, strength * self.ridge)

    def on(self, slots: Indices) -> Net:
        return Net(self.thresholds.take(slots, axis=1), self.ridge.take(slots, axis=1))

    def change(self, old: Floats, new: Floats) -> float:
        """Term by term, which keeps the digits of a small change in a large sum."""
        absolute = np.vdot(self.thresholds, np.abs(new) - np.abs(old))
        return float(absolute + 0.5 * np.vdot(self.ridge * (new + old), new - old))


class _Outlined(Struct, frozen=True):
    """An outline's diagonal, over some effects. The first are the intercepts, if they are free."""

    diagonal: Floats
    means: Floats
    #: Where each class's effects begin, and how many intercepts there are: one each, or none.
    bounds: list[int]
    centred: list[bool]

    def solve(self, right: Floats) -> Floats:
        step = right / self.diagonal
        for start, stop, is_centred in zip(
            self.bounds, self.bounds[1:], self.centred, strict=False
        ):
            if is_centred:
                own = slice(start + 1, stop)
                step[own] -= right[start] * self.means[own] / self.diagonal[own]
                step[start] -= step[own] @ self.means[own]
        return step


class Descent:
    """Keeps its place and what it knows of the curvature, from one penalty to the next."""

    def __init__(self, design: Design, effects: Floats, sums: Derivatives | None = None) -> None:
        self.design, self.effects = design, effects
        self.sums = sums or derivatives(design, weights_of(effects), False)
        self._slopes = slopes_of(self.sums)
        self._cost = math.inf
        if effects.size <= LARGEST_HESSIAN:
            self._cost = curvature_cost(design, design.n_rows, effects.size)
        self._matrix: Floats | None = None
        self._outline: Outline | None = None
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
        #: Steps since the curvature was last measured, and their further cost in gradients.
        self._age, self._toil = 0, 0.0

    def solve(self, net: Net, tolerance: float | None) -> Floats | None:
        """The effects at the minimum, one unchecked step from the place where this stops.
        `tolerance` bounds the decrement of that step, for each effect that is not zero. With None,
        the fit is only a rough one on the way to another."""
        previous = math.inf
        for count in range(_MOST_STEPS):
            if self._matrix is None and (self._cost < _CHEAP_HESSIAN or count > 2 * self._cost):
                self._move_to(
                    self.effects, derivatives(self.design, weights_of(self.effects), True)
                )
            slopes = self._slopes + net.ridge * self.effects
            signs, doubt = np.sign(self.effects), 0.0
            if self._matrix is None:
                step, decrement, doubt = self._within_signs(net, slopes, signs)
            else:
                step, decrement = self._proximal(net, slopes, self._matrix)
                signs[:] = 0.0
            if tolerance is None:
                if decrement <= _ROUGH * self.sums.loss:
                    return self.effects
            elif max(decrement, doubt) <= tolerance * max(1, int(np.count_nonzero(self.effects))):
                return _stepped(self.effects, step, signs)
            is_slow = decrement > _SLOW * previous and self._age + self._toil >= self._cost
            renew = self._matrix is not None and (self._cost < 1 or is_slow)
            if not self._search(net, step, signs, decrement, renew):
                if not self._age and (self._matrix is not None or not self._history):
                    return self.effects if decrement < 1e-10 * self.sums.loss else None
                self._matrix, self._outline, self._age = None, None, 0
                self._history.clear()
            previous = decrement
        return None

    def _proximal(self, net: Net, slopes: Floats, matrix: Floats) -> tuple[Floats, float]:
        from oddsmith.solver.quadratic import minimum

        start = self.effects
        reached, rounds = minimum(matrix, net.ridge, net.thresholds, start, slopes)
        if rounds:  # A stale matrix costs these as well as passes.
            self._toil += rounds * curvature_cost(self.design, 0, int(np.count_nonzero(reached)))
        absolute = np.vdot(net.thresholds, np.abs(reached) - np.abs(start))
        return reached - start, -float(np.vdot(reached - start, slopes) + absolute)

    def _within_signs(self, net: Net, slopes: Floats, signs: Floats) -> tuple[Floats, float, float]:
        """The step, its decrement, and a floor on that in case the history misleads. It also gives
        a sign to each zero that may leave, and takes it from the intercepts."""
        is_free = (signs != 0) | (np.abs(slopes) > net.thresholds)
        is_free[:, 0] |= net.thresholds[:, 0] == 0
        free = np.flatnonzero(is_free)
        own, thresholds, ridge = slopes.take(free), net.thresholds.take(free), net.ridge.take(free)
        held = signs.take(free)
        wanted = np.where(held == 0, -np.sign(own), held) * (thresholds > 0)
        signs.put(free, wanted)
        own += thresholds * wanted

        if self._outline is None or self._age > _STALE_OUTLINE:
            self._outline = Outline.at(self.design, weights_of(self.effects), False)
            self._age = 0
        outline, lift = self._outline, _to_weights(self.design.n_classes)
        classes, slots = np.divmod(free, slopes.shape[1])
        variances = np.where(slots == 0, 1.0, outline.variances[slots])
        spreads = np.maximum(
            (lift.T @ outline.classes @ lift).diagonal(), 1e-12 * self.design.total
        )
        curvature = _Outlined(
            spreads[classes] * variances
            + ridge
            + 1e-12 * thresholds**2 / self.design.total
            + 1e-290,
            outline.means[slots],
            classes.searchsorted(np.arange(len(slopes) + 1)).tolist(),
            (net.thresholds[:, 0] == 0).tolist(),
        )
        pairs = ((moved.take(free), change.take(free)) for moved, change in self._history)
        history = [(moved, change + ridge * moved) for moved, change in pairs]
        direction = -preconditioned(own, curvature, [p for p in history if p[0] @ p[1] > 0])
        decrement = -float(direction @ own)
        step = np.zeros(slopes.shape)
        step.put(free, direction)
        return step, decrement, 0.1 * float(own @ curvature.solve(own))

    def _search(self, net: Net, step: Floats, signs: Floats, decrement: float, renew: bool) -> bool:
        """Armijo's rule, and no row may be thrown so far that it has no curvature left."""
        before = self.sums
        for attempt in range(40):
            effects = _stepped(self.effects, step, signs)
            sums = derivatives(self.design, weights_of(effects), renew)
            rise = sums.loss - before.loss + net.change(self.effects, effects)
            is_safe = sums.worst <= 2 * before.worst + 10
            if is_safe and rise <= 1e-13 * before.loss - ARMIJO * decrement:
                self._move_to(effects, sums)
                return True
            shrink = 0.5 if attempt < 5 else 0.1
            step, decrement = shrink * step, shrink * decrement
        return False

    def _move_to(self, effects: Floats, sums: Derivatives) -> None:
        slopes = slopes_of(sums)
        moved, change = (effects - self.effects).ravel(), (slopes - self._slopes).ravel()
        self.effects, self.sums, self._slopes = effects, sums, slopes
        self._age += 1
        if sums.information is not None:
            self._matrix = _by_effect(sums.information, self.design.n_classes)
            self._age, self._toil = 0, 0.0
        elif self._matrix is None:
            self._history.append((moved, change))
        elif (seen := moved @ change) > 0 and (own := moved @ (image := self._matrix @ moved)) > 0:
            for vector, factor in ((change, 1 / seen), (image, -1 / own)):  # BFGS, in place
                blas.dger(factor, vector, vector, a=self._matrix.T, overwrite_a=True)


def _stepped(effects: Floats, step: Floats, signs: Floats) -> Floats:
    """An effect that has a sign stops at zero."""
    reached = effects + step
    reached[reached * signs < 0] = 0.0
    return reached


def _by_effect(information: Floats, n_classes: int) -> Floats:
    if n_classes == 2:
        return information.copy()
    lift, slots = _to_weights(n_classes), len(information) // (n_classes - 1)
    for _ in range(2):
        rows = lift.T @ information.reshape(n_classes - 1, -1)
        information = np.ascontiguousarray(rows.reshape(n_classes * slots, -1).T)
    return information
