"""What every estimate starts from: the null model, a subsample, and the aliased terms."""

import math

import numpy as np
from msgspec import Struct

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.learn import Learned
from oddsmith.encoding.replay import EncodedBatch
from oddsmith.encoding.response import Outcomes
from oddsmith.fitting.aliasing import Aliases, Basis, find_aliases, hold_on_all_rows, near_aliases
from oddsmith.fitting.task import Encoded
from oddsmith.native import Floats
from oddsmith.solver.blocks import Block, Layout
from oddsmith.solver.dense import Dense
from oddsmith.solver.design import (
    ROWS_PER_COEFFICIENT,
    Design,
    class_counts,
    sample_size,
    sparse_counts,
    subsample,
)
from oddsmith.solver.likelihood import derivatives
from oddsmith.solver.objective import Problem
from oddsmith.solver.schedule import Start, solve


class Groundwork(Struct, frozen=True):
    encoding: Encoding
    design: Design
    start: Start
    null_log_likelihood: float
    n_rows: int
    state_counts: Floats  # (classes, states)
    sparse_counts: Floats  # (signs, classes, sparse slots)
    #: The slots that can be terms, and those of them that others determine.
    candidates: list[int]
    aliases: Aliases
    #: Where numbers nearly repeat one another, the design to solve on without a prior.
    basis: Basis | None
    null_shares: dict[str, float]
    thin_states: list[str]


def prepare(rows: Encoded) -> Groundwork:
    design, encoding, learned, outcomes = rows.design, rows.encoding, rows.learned, rows.outcomes
    layout, candidates = design.layout, encoding.term_slots()
    counts, signs = class_counts(design), sparse_counts(design)
    listed = signs.sum(axis=(0, 1)) if signs.size else signs[0, 0]
    weights, null_log_likelihood = null_model(rows)

    def start_on(sample: Design) -> Start:
        return Start(weights, sample, derivatives(sample, weights, True), encoding.scales())

    sample = design
    if size := sample_size(design, len(candidates) * len(weights)):
        sample = subsample(design, size, counts, listed, _emphasis(design, encoding, learned, size))
    start = start_on(sample)
    aliases = find_aliases(start, candidates)
    if sample is not design and not hold_on_all_rows(aliases, design, start):
        start = start_on(design)
        aliases = find_aliases(start, candidates)

    basis = None
    if aliases.slots and len(candidates) < design.n_rows:
        near = near_aliases(aliases, encoding, learned.coverage, start)
        if near.slots:
            # The differences go last, so that no slot which they are made from is dropped.
            rank = dict.fromkeys(aliases.slots, 2) | dict.fromkeys(near.slots, 1)
            basis = Basis(design, start, near)
            aliases = basis.aliases(sorted(candidates, key=lambda slot: rank.get(slot, 0)))

    thin = _thin_states(design, encoding, learned, counts, outcomes)
    if layout.n_sparse:
        few = layout.sparse.start + np.flatnonzero((listed > 0) & (listed <= 2))
        thin += dict.fromkeys(map(encoding.name, few.tolist()))
    return Groundwork(
        encoding,
        design,
        start,
        null_log_likelihood,
        outcomes.n_rows,
        counts,
        signs,
        candidates,
        aliases,
        basis,
        rows.null_shares(),
        thin,
    )


def _emphasis(design: Design, encoding: Encoding, learned: Learned, size: int) -> Floats | None:
    """Marks the dense slots whose variance rests on rows that a plain subsample might miss."""
    total = design.total
    enough = ROWS_PER_COEFFICIENT * total / size
    emphasis = np.zeros(design.layout.n_dense)
    for column in encoding.numbers:
        coverage = learned.coverage[column.name]
        *indicator, value = (encoding.positions[atom,] for atom in encoding.atoms[column.name])
        if coverage.carrying < enough and encoding.intercept:
            emphasis[value] = 1 / (column.scale**2 * coverage.weight)
        if indicator and 0 < total - coverage.weight < enough:
            emphasis[indicator] = 1 / (total - coverage.weight)
    return emphasis if emphasis.any() else None


def _thin_states(
    design: Design, encoding: Encoding, learned: Learned, counts: Floats, outcomes: Outcomes
) -> list[str]:
    """The states and missing indicators that only one or two rows have."""
    if outcomes.is_weighted:
        counts = class_counts(design, weighted=False)
    rows = counts.sum(axis=0).tolist()
    thin = [encoding.name(slot) for slot, n in enumerate(rows, design.layout.n_dense) if 0 < n <= 2]
    sparse = [c.name for c in encoding.numbers if 0 < learned.coverage[c.name].null_rows <= 2]
    return [encoding.atoms[name][0].label for name in sparse] + thin


def null_model(rows: Encoded) -> tuple[Floats, float]:
    """The weights and log-likelihood of a model with no inputs."""
    design, encoding = rows.design, rows.encoding
    weights = np.zeros((design.n_classes - 1, design.layout.n_slots))
    intercepts, log_likelihood = _intercepts(design, encoding, rows.outcomes)
    weights[:, 0] = intercepts if encoding.intercept else 0.0
    return weights, log_likelihood


def _intercepts(design: Design, encoding: Encoding, outcomes: Outcomes) -> tuple[Floats, float]:
    """Without an intercept, every coefficient is zero. The offset stays in either case."""
    totals, total = design.class_totals.tolist(), design.total
    intercepts = np.array([math.log(count / totals[0]) for count in totals[1:]])
    if not outcomes.has_offset:
        if not encoding.intercept:
            return intercepts, -total * math.log(len(totals))
        return intercepts, sum(count * math.log(count / total) for count in totals)

    layout = Layout(1)

    def constant_only(part: EncodedBatch) -> list[Block]:
        ones = Dense.of(np.ones((1, len(part.codes))))
        return [
            Block(layout, ones, 0, part.codes[:, :0], None, part.labels, part.amounts, part.offset)
        ]

    bare = Design(layout, design.parts.map(constant_only), design.n_rows, design.class_totals)
    if not encoding.intercept:
        return intercepts, -derivatives(bare, np.zeros((len(intercepts), 1)), False).loss
    weights = (
        intercepts[:, None] - design.parts.reduce(lambda part: part.amounts @ part.offset) / total
    )
    start = Start(weights, bare, derivatives(bare, weights, True), np.ones(1))
    solution = solve(bare, Problem(np.zeros(1, np.intp), precision=np.zeros(1)), start)
    return solution.weights[:, 0], solution.log_likelihood
