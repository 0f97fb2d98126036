"""Sums over rows from which marginal effects and their gradients follow.

The derivative of the probabilities by the logits is a sum over pairs of classes k < m of
p_k * p_m * (e_k - e_m)(e_k - e_m)'. An effect's gradient has the same form, so it is kept as a
vector over the slots for each pair: its *slopes*.
"""

from functools import cached_property
from typing import Protocol

import numpy as np
from msgspec import Struct
from scipy.special import softmax

from oddsmith.inference.rows import Sums
from oddsmith.inference.subjects import Products, Setting, Subject
from oddsmith.native import Floats
from oddsmith.solver.blocks import Block
from oddsmith.solver.gram import class_pairs


class Effects(Struct, frozen=True):
    estimates: Floats  # (effects, classes)
    slopes: Floats | None  # (effects, pairs, slots)


class View:
    """A block at the model's weights."""

    def __init__(self, block: Block, weights: Floats) -> None:
        self.block, self.weights, self.amounts = block, weights, block.amounts

    @cached_property
    def logits(self) -> Floats:
        return self.block.logits(self.weights)

    @cached_property
    def probabilities(self) -> Floats:
        return self.block.probabilities(self.weights)

    def products(self, vectors: Floats) -> Floats:
        return self.block.products(vectors)

    def summed(self, factors: Floats) -> Floats:
        """factors @ rows"""
        out = np.zeros((len(factors), self.weights.shape[1]))
        self.block.add_transposed(np.ascontiguousarray(factors), out)
        return out


class OneRow(View):
    """A row that no block can hold, since it has shares in place of states."""

    def __init__(self, row: Floats, offset: float, weights: Floats) -> None:
        self.row, self.weights, self.amounts = row, weights, np.ones(1)
        self.logits = _with_reference(self.products(weights) + offset)
        self.probabilities = softmax(self.logits, axis=0)

    def products(self, vectors: Floats) -> Floats:
        return vectors @ self.row[:, None]

    def summed(self, factors: Floats) -> Floats:
        return factors * self.row


class Averager(Protocol):
    subjects: list[Subject]

    def sums(self, view: View) -> Sums: ...

    def effects(self, sums: Sums) -> Effects:
        """Those of each subject in turn."""


def _with_reference(values: Floats) -> Floats:
    return np.concatenate([np.zeros((1, *values.shape[1:])), values])


def _by_pair(probabilities: Floats, amounts: Floats) -> Floats:
    if len(probabilities) == 2:
        return probabilities[:1] * probabilities[1] * amounts
    first, second = class_pairs(len(probabilities)).T
    return (probabilities * amounts)[first] * probabilities[second]


class PlainNumbers:
    """Numbers with no nulls and no interactions. Their coefficients are the same in every row,
    so a few sums serve them all."""

    def __init__(self, subjects: list[Subject], weights: Floats, with_slopes: bool) -> None:
        self.subjects, self.with_slopes = subjects, with_slopes
        self.slots = [subject.own[0] for subject in subjects]
        self.rates = _with_reference(weights[:, self.slots]).T  # (numbers, classes)
        # The slopes need each row's mean rate. With few classes, the probabilities give them all.
        self.by_class = len(weights) <= len(subjects)

    def sums(self, view: View) -> Sums:
        chances = view.probabilities
        sums = [view.amounts.sum(), (chances * view.amounts) @ chances.T]
        if not self.with_slopes:
            return sums
        pairs = _by_pair(chances, view.amounts)
        means = chances[1:] if self.by_class else self.rates @ chances
        return [*sums, view.summed(pairs), np.array([view.summed(pairs * own) for own in means])]

    def effects(self, sums: Sums) -> Effects:
        crossed, *more = (own / sums[0] for own in sums[1:])
        np.fill_diagonal(crossed, 0.0)
        estimates = self.rates * crossed.sum(axis=0) - self.rates @ crossed
        if not more:
            return Effects(estimates, None)
        plain, tilted = more
        if self.by_class:
            tilted = np.tensordot(self.rates[:, 1:], tilted, 1)
        first, second = class_pairs(len(crossed)).T
        slopes = (self.rates[:, first] + self.rates[:, second])[:, :, None] * plain - 2 * tilted
        slopes[np.arange(len(slopes)), :, self.slots] += crossed[first, second]
        return Effects(estimates, slopes)


class AnySubject:
    """One subject of any kind. If it can be lacking, the rows that lack it do not count."""

    def __init__(self, subject: Subject, products: Products, with_slopes: bool) -> None:
        self.subjects, self.subject, self.products = [subject], subject, products
        self.with_slopes, self.involved = with_slopes, products.involving(subject)

    def sums(self, view: View) -> Sums:
        subject, weights, amounts = self.subject, view.weights, view.amounts
        if subject.flag is not None:
            flags = view.products(np.eye(1, weights.shape[1], subject.flag))[0]
            amounts = amounts * subject.presence(flags)
        found = [] if subject.number is None else [self._derivative(view, amounts)]
        if subject.changes:
            own = np.zeros(weights.shape)
            own[:, self.involved] = weights[:, self.involved]
            rest = view.logits - _with_reference(view.products(own))
            start = self._at(view, amounts, rest, subject.changes[0].start)
            for change in subject.changes:
                end = self._at(view, amounts, rest, change.to)
                found.append([after - before for after, before in zip(end, start, strict=True)])
        return [amounts.sum(), *map(np.array, zip(*found, strict=True))]

    def effects(self, sums: Sums) -> Effects:
        total = sums[0] if sums[0] > 0 else np.nan
        return Effects(sums[1] / total, sums[2] / total if self.with_slopes else None)

    def _derivative(self, view: View, amounts: Floats) -> Sums:
        assert self.subject.number is not None
        unit, chances = self.products.at({self.subject.number[0]: 1.0}), view.probabilities
        rates = _with_reference(view.products(unit.pulled(view.weights)))
        rates -= (chances * rates).sum(axis=0)
        estimates = (chances * rates) @ amounts
        if not self.with_slopes:
            return [estimates]
        first, second = class_pairs(len(chances)).T
        pairs = _by_pair(chances, amounts)
        slopes = view.summed(pairs * (rates[first] + rates[second]))
        unit.add(view.summed(pairs), slopes)
        return [estimates, slopes]

    def _at(self, view: View, amounts: Floats, rest: Floats, setting: Setting | None) -> Sums:
        """The sums of the probabilities, and their slopes. `rest` has the other inputs' logits."""
        chances, substitution = view.probabilities, None
        if setting is not None:
            substitution = self.products.at(setting)
            moved = substitution.pulled(view.weights)
            shifts = view.products(moved) if any(substitution.sources) else moved[:, :1]
            chances = softmax(rest + _with_reference(shifts), axis=0)
        if not self.with_slopes:
            return [chances @ amounts]
        slopes = view.summed(_by_pair(chances, amounts))
        if substitution is not None:
            slopes[:, self.involved] = 0.0
            substitution.add(slopes, slopes)
        return [chances @ amounts, slopes]
