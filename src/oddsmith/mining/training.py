"""Training one target: a walk from strong ridge toward none, for as long as the holdout gains."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.special import xlogy

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import NumberInput, StateInput
from oddsmith.encoding.replay import EncodedBatch, Encoder
from oddsmith.encoding.statistics import Scan
from oddsmith.mining.attributes import Attribute, Observed
from oddsmith.mining.fits import Fit, Ownership, marginal
from oddsmith.native import Floats
from oddsmith.partitions import Partitions, thread_count
from oddsmith.solver.blocks import NO_LABELS, Block
from oddsmith.solver.design import Design, regrouped
from oddsmith.solver.objective import Problem
from oddsmith.solver.path import ridge_path

STRENGTHS = [10 ** (1 - step / 2) for step in range(15)]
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


class _Cases:
    """Some of the cases, encoded once for all the targets."""

    def __init__(
        self, encoder: Encoder, scans: Partitions[Scan], targets: list[Attribute], regroup: bool
    ) -> None:
        self.layout, self.observed = encoder.layout, Observed(targets, scans)

        def encode(scan: Scan) -> list[Block]:
            part = EncodedBatch(encoder, scan, None, 2)
            return list(part.blocks(part.dense()))

        self.parts = scans.map(encode)
        blocks = [block for part in self.parts.parts for block in part]
        self.n_rows = sum(map(len, blocks))
        if regroup and 2 * self.n_rows < len(blocks) * self.layout.block_rows(2):
            self.parts = regrouped(blocks, 2)
        entries = [b.sparse.starts[-1] - b.sparse.starts[0] for b in blocks if b.sparse is not None]
        self.sparse_width = float(sum(entries)) / max(1, self.n_rows)

    def design(
        self, totals: Floats, labels: NDArray[Any], amounts: Floats | None, offset: Floats | None
    ) -> Design:
        parts, start = [], 0
        ones = np.ones(max((len(b) for part in self.parts.parts for b in part), default=0))
        for blocks in self.parts.parts:
            parts.append(own := list[Block]())
            for block in blocks:
                run = slice(start, start := start + len(block))
                own.append(
                    replace(
                        block,
                        labels=labels[run],
                        amounts=ones[: len(block)] if amounts is None else amounts[run],
                        offset=None if offset is None else offset[run],
                    )
                )
        return Design(self.layout, Partitions(parts), self.n_rows, totals, self.sparse_width)


class Trainer:
    def __init__(
        self,
        encoding: Encoding,
        targets: list[Attribute],
        fitted: Partitions[Scan],
        held_out: Partitions[Scan],
    ) -> None:
        self.targets = targets
        encoder, self.ownership = Encoder(encoding), Ownership(encoding)
        self.fitted = _Cases(encoder, fitted, targets, regroup=True)
        self.held_out = _Cases(encoder, held_out, targets, regroup=False)
        nulls = {
            c.name: c.spread.null_share for c in encoding.numbers if c.has_missing and c.spread
        }
        self.variances = np.array(encoding.variances(nulls))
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
        labels, tested = self.fitted.observed[target], self.held_out.observed[target]
        totals, held = (
            np.bincount(own, minlength=column.fallback).astype(np.float64)
            for own in (labels, tested)
        )
        met = totals > 0
        if met.sum() < 2:
            return self._untrained(target, totals, held)
        amounts = None
        if not met.all():  # The other classes have no place in the fit, nor in its holdout loss.
            ranks = np.maximum(met.cumsum() - 1, 0).astype(np.uint16)
            labels, tested, amounts = ranks[labels], ranks[tested], met[tested] * 1.0
        design = self.fitted.design(totals[met], labels, None, None)
        holdout = self.held_out.design(held[met], tested, amounts, None)
        shares = totals[met] / design.total
        start = np.log(shares[1:] / shares[0])

        bare = [-float(xlogy(rows.class_totals, shares).sum()) for rows in (design, holdout)]
        trained = self._walk(target, design, holdout, start, Block.loss, bare, totals, held)
        if met.all():
            return trained
        weights = _with_unmet_classes(trained.weights, met, shares, np.array(column.shares))
        return trained._replace(weights=weights)

    def _continuous(self, target: Attribute, column: NumberInput) -> Trained:
        designs, scores = [], []
        for cases in (self.fitted, self.held_out):
            z = (cases.observed[target] - column.centre) / column.scale
            filled = ~np.isnan(z)
            totals = np.array([np.count_nonzero(filled), 0.0])
            amounts = None if filled.all() else filled * 1.0
            designs.append(cases.design(totals, NO_LABELS, amounts, np.where(filled, -z, 0.0)))
            scores.append(z[filled])
        design, holdout = designs
        totals = np.array([design.total, design.n_rows - design.total])
        held = holdout.class_totals[:1]
        if design.total < 2:
            return self._untrained(target, totals, held)
        mean, variance = scores[0].mean(), column.scale**2

        def loss(block: Block, weights: Floats) -> float:
            return variance * float(block.amounts @ block.residuals(weights[0]) ** 2)

        bare = [variance * float(((own - mean) ** 2).sum()) for own in scores]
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
        for strength, weights in ridge_path(design, problem, best, STRENGTHS):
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
