"""Training one target: a walk from strong ridge toward none, for as long as the holdout gains."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.special import xlogy

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import NumberInput, StateInput
from oddsmith.encoding.replay import Encoder
from oddsmith.mining.attributes import Attribute
from oddsmith.mining.cases import EncodedCases, Observations
from oddsmith.mining.fits import Fit, Ownership, marginal
from oddsmith.mining.sampling import Draw
from oddsmith.native import Floats
from oddsmith.partitions import Partitions, thread_count
from oddsmith.solver.blocks import NO_LABELS, Block
from oddsmith.solver.design import Design
from oddsmith.solver.objective import Problem
from oddsmith.solver.path import walk

STRENGTHS = [10 ** (1 - step / 2) for step in range(15)]
#: Of the logits, on average over the rows.
_TOLERANCE = 1e-5
#: The loss has levelled off once a step adds only this share to its fall.
_LEVEL = 1e-3
_NOTICEABLE = 3.0


class Trained(NamedTuple):
    fit: Fit
    weights: Floats
    #: The holdout's cases of each class, or those with a value.
    held_out: list[float]
    #: Whether the walk ended because a fit did not converge.
    stalled: bool = False


class Trainer:
    def __init__(self, encoding: Encoding, targets: list[Attribute], draw: Draw) -> None:
        self.targets = targets
        encoder, self.ownership = Encoder(encoding), Ownership(encoding)
        self.fitted = EncodedCases(encoder, draw.fitted(), draw.n_fitted, targets, True)
        self.held_out = EncodedCases(encoder, draw.held_out(), draw.n_held_out, targets, False)
        nulls = {
            c.name: c.spread.null_share for c in encoding.numbers if c.has_missing and c.spread
        }
        self.variances = encoding.variances(nulls)
        self.variances[0] = 0.0
        self.slots = np.array(encoding.symmetric_slots())

    def train_all(self) -> Sequence[Trained]:
        """The threads share out many targets, or else the cases of each. The bits are the same."""
        if len(self.targets) < 2 * thread_count():
            return list(map(self._train, self.targets))
        return Partitions(self.targets).map(self._train).parts

    def _train(self, target: Attribute) -> Trained:
        column = target.scalar
        if isinstance(column, NumberInput):
            return self._continuous(target, column)
        return self._discrete(target, column)

    def _discrete(self, target: Attribute, column: StateInput) -> Trained:
        totals, held = (
            cases.sum(target, lambda codes: 1.0 * np.bincount(codes, minlength=column.fallback))
            for cases in (self.fitted, self.held_out)
        )
        met = totals > 0
        if met.sum() < 2:
            return self._untrained(target, totals, held)
        ranks = np.maximum(met.cumsum() - 1, 0).astype(np.uint16)

        def labelled(codes: NDArray[Any]) -> Observations:
            # The other classes have no place in the fit, nor in its holdout loss.
            return (
                Observations(codes) if met.all() else Observations(ranks[codes], met[codes] * 1.0)
            )

        design = self.fitted.design(target, totals[met], labelled)
        holdout = self.held_out.design(target, held[met], labelled)
        shares = totals[met] / design.total
        start = np.log(shares[1:] / shares[0])

        bare = [-float(xlogy(rows.class_totals, shares).sum()) for rows in (design, holdout)]
        trained = self._walk(target, design, holdout, start, Block.loss, bare, totals, held)
        if met.all():
            return trained
        weights = _with_unmet_classes(trained.weights, met, shares, np.array(column.shares))
        return trained._replace(weights=weights)

    def _continuous(self, target: Attribute, column: NumberInput) -> Trained:
        def scores(values: NDArray[Any]) -> Floats:
            return (values - column.centre) / column.scale

        def powers(values: NDArray[Any]) -> Floats:
            z = scores(values[~np.isnan(values)])
            return np.array([len(z), z.sum(), z @ z])

        def as_offset(values: NDArray[Any]) -> Observations:
            filled = ~np.isnan(values)
            amounts = None if filled.all() else filled * 1.0
            return Observations(NO_LABELS, amounts, np.where(filled, -scores(values), 0.0))

        both = self.fitted, self.held_out
        sums = [cases.sum(target, powers) for cases in both]
        design, holdout = (
            cases.design(target, np.array([own[0], 0.0]), as_offset)
            for cases, own in zip(both, sums, strict=True)
        )
        totals = np.array([design.total, design.n_rows - design.total])
        held = holdout.class_totals[:1]
        if design.total < 2:
            return self._untrained(target, totals, held)
        mean, variance = sums[0][1] / sums[0][0], column.scale**2

        def loss(block: Block, weights: Floats) -> float:
            return variance * float(block.amounts @ block.residuals(weights[0]) ** 2)

        bare = [variance * float(own @ [mean**2, -2 * mean, 1]) for own in sums]
        return self._walk(target, design, holdout, mean, loss, bare, totals, held)

    def _untrained(self, target: Attribute, totals: Floats, held: Floats) -> Trained:
        fit, weights = marginal(
            target.scalar, target.subject, self.fitted.n_rows, len(self.variances)
        )
        return Trained(replace(fit, class_totals=totals.tolist()), weights, held.tolist())

    def _walk(
        self,
        target: Attribute,
        design: Design,
        holdout: Design,
        intercepts: Any,
        loss: Callable[[Block, Floats], float],
        bare: list[float],
        totals: Floats,
        held: Floats,
    ) -> Trained:
        """`bare` has the summed loss with no inputs, of the fitted cases and of the holdout."""

        def mean_loss(rows: Design, weights: Floats) -> float:
            def total(blocks: Iterable[Block]) -> float:
                return sum(loss(block, weights) for block in blocks)

            return rows.sum(total) / rows.total

        active = self.slots[self.ownership.others(target.subject)[self.slots]]
        is_number = isinstance(target.column, NumberInput)
        problem = Problem(active, design.total * self.variances[active], least_squares=is_number)
        best = np.zeros((design.n_classes - 1, len(self.variances)))
        best[:, 0] = intercepts
        chosen, losses, stalled = None, list[float](), False
        tolerance = _TOLERANCE**2 * design.total / (len(active) * len(best))
        for strength, weights, _ in walk(design, problem, best, STRENGTHS, tolerance):
            if holdout.total:
                losses.append(mean_loss(holdout, weights))
            if len(losses) < 2 or losses[-1] < min(losses[:-1]):
                chosen, best = strength, weights
            if strength == STRENGTHS[-1] or _has_stopped_falling(losses, holdout.total, is_number):
                break
        else:
            stalled = True
        own = mean_loss(design, best), bare[0] / design.total
        tested = (min(losses), bare[1] / holdout.total) if losses else None
        fit = Fit(target.subject, chosen, totals.tolist(), own, tested)
        return Trained(fit, best, held.tolist(), stalled)


def _has_stopped_falling(losses: list[float], n_cases: float, is_squared: bool) -> bool:
    """Under a strong ridge the weights can be so small that a rise is only chance. So none counts
    until the walk has made some difference to the holdout's log-likelihood."""
    if len(losses) < 2:
        return False
    spread = max(losses) - min(losses)
    noticeable = _NOTICEABLE * (2 * max(losses) if is_squared else 1)
    return n_cases * spread > noticeable and losses[-2] - losses[-1] < _LEVEL * spread


def _with_unmet_classes(
    weights: Floats, met: NDArray[np.bool_], among_met: Floats, shares: Floats
) -> Floats:
    """A class that no fitted case has follows the mean of the other logits. Its odds are those of
    its share of all the cases where the inputs say nothing, and lower where they do."""
    logits = np.zeros((len(met), weights.shape[1]))
    logits[np.flatnonzero(met)[1:]] = weights
    logits[~met] = among_met[1:] @ weights
    logits[~met, 0] += np.log(shares[~met] / shares[met].sum()) - among_met @ np.log(among_met)
    return logits[1:] - logits[0]
