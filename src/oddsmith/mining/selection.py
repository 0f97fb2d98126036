"""Feature selection: which attributes to keep when there are more than the parameters allow."""

from itertools import compress

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.special import entr, gammaln

from oddsmith.encoding.inputs import Input, NestedInput, NumberInput, StateInput
from oddsmith.encoding.statistics import Scan
from oddsmith.mining.attributes import Attribute, Observed, attributes_of, count_of
from oddsmith.mining.tabulation import Tabulation, buckets_in, cuts_of
from oddsmith.native import Floats, Indices
from oddsmith.partitions import Partitioned, Partitions


def best_targets(targets: list[Attribute], scans: Partitioned[Scan], most: int) -> list[Attribute]:
    """By interestingness: how near an attribute's entropy is to the mean of all."""
    observed = Observed([t for t in targets if isinstance(t.column, NumberInput)], scans)
    shares = np.array([0.0 if target.item is None else target.item.share for target in targets])
    entropies = entr(shares) + entr(1 - shares)
    for i, target in enumerate(targets):
        if isinstance(target.column, StateInput):
            entropies[i] = entr(target.column.shares).sum()
        elif isinstance(target.column, NumberInput):
            entropies[i] = entr(np.bincount(_states(observed, target)) / observed.n_cases).sum()
    return list(compress(targets, _best(-((entropies.mean() - entropies) ** 2), most)))


def best_inputs(
    columns: list[Input], targets: list[Attribute], scans: Partitioned[Scan], most: int
) -> list[Input]:
    """By the most that an attribute tells of any one target. Nested tables keep some items."""
    sizes = [count_of([column]) for column in columns]
    scores = _input_scores(columns, sizes, targets, scans)
    kept: list[Input] = []
    for column, own in zip(columns, np.split(_best(scores, most), np.cumsum(sizes)), strict=False):
        if isinstance(column, NestedInput):
            column = replace(column, items=tuple(column.items[i] for i in np.flatnonzero(own)))
        if own.any():
            kept.append(column)
    return kept


def _input_scores(
    columns: list[Input], sizes: list[int], targets: list[Attribute], scans: Partitioned[Scan]
) -> Floats:
    table, observed = Tabulation(columns, scans), Observed(targets, scans)
    # The first target's classes give the totals. After that, the commonest needs no counting.
    states = _states(observed, targets[0])
    counted = {
        k: table.counts(np.flatnonzero(states == k)) for k in np.flatnonzero(np.bincount(states))
    }
    totals = np.sum(list(counted.values()), axis=0)
    seen = np.flatnonzero(totals)
    owners, totals = table.owners[seen], totals[seen]
    n_states = np.bincount(owners, minlength=table.n_attributes)
    firsts = dict(zip((column.name for column in columns), np.cumsum([0, *sizes]), strict=False))
    predicted = {target.column.name for target in targets}
    keys = {
        column.name: np.array([own.subject[1] for own in attributes_of([column])])
        for column in columns
        if column.name in predicted
    }

    def gains_for(target: Attribute) -> Floats:
        states = _states(observed, target)
        classes = np.bincount(states)
        *others, _ = (k for k in classes.argsort() if classes[k])
        if not others:
            return np.full(table.n_attributes, -np.inf)
        counts = [
            (counted[k] if target is targets[0] else table.counts(np.flatnonzero(states == k)))[
                seen
            ]
            for k in others
        ]
        gains = _bdeu(np.array([*counts, totals - sum(counts)]), owners, n_states)
        gains -= _bdeu(classes[classes > 0, None], np.zeros(1, np.intp), np.ones(1, np.intp))
        name, key = target.subject
        if name in keys:
            gains[firsts[name] + np.flatnonzero(keys[name] == key)] = -np.inf
        return gains

    best = Partitions(targets).reduce(gains_for, lambda a, b: np.maximum(a, b))
    return np.where(n_states > 1, best, -np.inf)


def _bdeu(counts: NDArray[np.number], owners: Indices, n_states: Indices) -> Floats:
    """Of each attribute, from (classes, states) of counts, with an equivalent sample size of 1."""
    by_state = 1 / n_states[owners]
    by_cell = by_state / len(counts)
    widths = np.arange(1, n_states.max() + 1)
    priors = gammaln(1 / widths) - len(counts) * gammaln(1 / (widths * len(counts)))
    terms = gammaln(by_cell + counts).sum(axis=0) - gammaln(by_state + counts.sum(axis=0))
    return np.bincount(owners, terms, len(n_states)) + np.append(0, widths * priors)[n_states]


def _states(observed: Observed, target: Attribute) -> NDArray[np.integer]:
    values = observed[target]
    if isinstance(target.column, NumberInput):
        return buckets_in(values[None], cuts_of(values[None]))[0]
    return values


def _best(scores: Floats, most: int) -> NDArray[np.bool_]:
    """Of scores that are equal but for rounding, the earlier is kept."""
    rounded = scores.astype(np.float32)
    last = np.sort(rounded)[-most]
    chosen = rounded > last
    chosen[np.flatnonzero(rounded == last)[: most - np.count_nonzero(chosen)]] = True
    return chosen
