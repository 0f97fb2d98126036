"""Which terms the others determine, and which only come too close for a Hessian to tell."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.learn import Coverage
from oddsmith.encoding.maps import each_class
from oddsmith.native import Floats
from oddsmith.solver.algebra import dependence, square
from oddsmith.solver.blocks import Block
from oddsmith.solver.dense import Dense
from oddsmith.solver.design import Design
from oddsmith.solver.likelihood import derivatives
from oddsmith.solver.objective import Problem
from oddsmith.solver.schedule import Solution, Start, solve
from oddsmith.solver.separation import Separated

_SINGLE_PRECISION = 1e-6
_FINEST_DIFFERENCE = 5e-8  # of the columns' spread


class Aliases(Struct, frozen=True):
    slots: list[int]
    #: (all slots, aliased slots): for each, a combination of slots that is zero on every row.
    vectors: Floats


def find_aliases(start: Start, candidates: list[int]) -> Aliases:
    """On the rows of the start's sample, keeping the earlier of the candidates."""
    return aliases_in(_gram(start), candidates)


def aliases_in(gram: Floats, candidates: list[int]) -> Aliases:
    found = dependence(square(gram, np.array(candidates)))
    vectors = np.zeros((len(gram), len(found.dependent)))
    if vectors.size:
        vectors[candidates] = found.null_vectors
    return Aliases([candidates[position] for position in found.dependent], vectors)


def _gram(start: Start) -> Floats:
    """The first class's block of the information: X'WX with positive weights."""
    assert start.sums.information is not None
    return start.sums.information[: len(start.scales), : len(start.scales)]


def hold_on_all_rows(aliases: Aliases, design: Design, start: Start) -> bool:
    """Whether a subsample's aliases are the table's. One random mixture of them tells."""
    if not aliases.slots:
        return True
    sizes = np.linalg.norm(aliases.vectors * np.sqrt(_gram(start).diagonal())[:, None], axis=0)
    shares = np.random.default_rng(0).uniform(1, 2, len(sizes)) / np.where(sizes > 0, sizes, 1e-100)
    mixture = aliases.vectors @ shares
    share = design.class_totals[1] / design.total

    def squares(blocks: Iterable[Block]) -> float:
        return sum(float(block.amounts @ block.times(mixture) ** 2) for block in blocks)

    return design.sum(squares) * share * (1 - share) < 1e-12


class _Differenced(Struct, frozen=True):
    """A partition whose dense slots are recombined as they are read."""

    blocks: Iterable[Block]
    mixing: Floats

    def __iter__(self) -> Iterator[Block]:
        for block in self.blocks:
            yield replace(block, dense=Dense.of(self.mixing @ block.numbers()), start=0)


class Basis:
    """The design with some numbers replaced by what earlier ones leave unexplained.

    Start and end times that differ by seconds are both real inputs, but their sums of squares
    agree in every digit. Their difference, taken row by row, has all of its digits.
    """

    def __init__(self, design: Design, start: Start, near: Aliases) -> None:
        self.to_slots = np.eye(len(start.scales))
        self.to_slots[:, near.slots] = near.vectors
        dense = slice(design.layout.n_dense)
        mixing = self.to_slots[dense, dense].T

        def differenced(rows: Design) -> Design:
            return replace(rows, parts=rows.parts.map(lambda part: _Differenced(part, mixing)))

        self.design = differenced(design)
        sample = self.design if start.sample is design else differenced(start.sample)
        sums = derivatives(sample, start.weights, information=True)
        self.start = replace(start, sample=sample, sums=sums)

    def aliases(self, candidates: list[int]) -> Aliases:
        found = find_aliases(self.start, candidates)
        return Aliases(found.slots, self.to_slots @ found.vectors)

    def solve(self, problem: Problem) -> Solution:
        """The solution in the original slots."""
        try:
            found = solve(self.design, problem, self.start)
        except Separated as separated:
            raise Separated(separated.direction @ self.to_slots.T, separated.proven) from None
        inverse = 2 * np.eye(len(self.to_slots)) - self.to_slots
        return Solution(
            found.weights @ self.to_slots.T,
            each_class(square(self.to_slots, problem.active), found.covariance),
            found.log_likelihood,
            found.score @ inverse,
            each_class(inverse.T, found.information),
        )


def near_aliases(
    aliases: Aliases, encoding: Encoding, coverage: Mapping[str, Coverage], start: Start
) -> Aliases:
    """The aliases among numbers that miss zero, in most rows, by more than rounding."""
    n_dense = encoding.layout.n_dense
    among_numbers = np.flatnonzero(~aliases.vectors[n_dense:].any(axis=0))
    if not len(among_numbers):
        return Aliases([], aliases.vectors[:, :0])
    vectors = aliases.vectors[:n_dense, among_numbers].T
    origins, rounding = np.zeros((n_dense, 1)), np.full(n_dense, _SINGLE_PRECISION)
    rounding[0] = 0.0
    for column in encoding.numbers:
        slot = encoding.positions[encoding.atoms[column.name][-1],]
        origins[slot] = encoding.origin(column)
        if coverage[column.name].is_exact():
            rounding[slot] = 0.0
    floor = _FINEST_DIFFERENCE * (np.abs(vectors) * start.scales[:n_dense])[:, 1:].max(
        axis=1, keepdims=True
    )

    def weight_that_misses(blocks: Iterable[Block]) -> Floats:
        total = np.zeros(len(vectors))
        for block in blocks:
            numbers = block.numbers()
            slack = floor + (np.abs(vectors) * rounding) @ np.abs(numbers + origins)
            total += (np.abs(vectors @ numbers) > slack) @ block.amounts
        return total

    near = among_numbers[start.sample.sum(weight_that_misses) > start.sample.total / 2]
    return Aliases([aliases.slots[position] for position in near], aliases.vectors[:, near])
