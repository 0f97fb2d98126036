"""The sum of the parts' losses: where to start on it, and how far to trust its curves."""

from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding.encoding import Encoding
from oddsmith.errors import SingularMatrixError
from oddsmith.merging.evidence import Evidence, Rows, Summary, added, information_of
from oddsmith.merging.newton import Found, Newton, factored
from oddsmith.native import Floats
from oddsmith.solver.algebra import Cholesky, in_each_class, square
from oddsmith.solver.objective import Problem
from oddsmith.solver.schedule import Solution

#: How much of the correction to use. The later ones are for where the sum is not convex.
_TRUSTS = 1.0, 0.9, 0.7, 0.4, 0.1, 0.0
_NEARLY_ALL = 0.85
_MIXED_BACK = 0.1
#: On standardised slots. It starts at zero whatever no model has seen.
_STARTING_RIDGE = 1e-3


class Total:
    def __init__(self, encoding: Encoding, summaries: Sequence[Summary], rows: Rows | None) -> None:
        self.encoding, self.summaries, self.rows = encoding, summaries, rows
        self.shape = len(summaries[0].own.weights), encoding.layout.n_slots

    def by_hessian(self, problem: Problem) -> Solution:
        """IMSL's formula."""
        weights, factor = self._average(self.summaries, problem, 0.0)
        if factor.damping:
            raise SingularMatrixError(
                "The sum of the Hessians is singular. Leave out inputs that nearly repeat others."
            )
        sums = added(summary.at(weights, 0.0) for summary in self.summaries)
        return Solution(
            weights, factor.inverse(), min(-sums.loss, 0.0), -sums.gradient, information_of(sums)
        )

    def search(self, problem: Problem) -> Found | None:
        start = self._average(self.summaries, problem, _STARTING_RIDGE)[0]
        if self.rows is None:
            return self._search_from(start, self.summaries, problem)
        parts: list[Evidence] = [*self.summaries, self.rows]
        found = self._search_from(start, parts, problem) if self.rows.are_served_by(start) else None
        return found or self._search_from(
            self._average(parts, problem, _STARTING_RIDGE)[0], parts, problem
        )

    def _search_from(
        self, start: Floats, parts: Sequence[Evidence], problem: Problem
    ) -> Found | None:
        # The summaries that falter are trusted less first, so one odd shard does not cost the rest.
        levels, last = np.zeros(len(self.summaries), np.intp), len(_TRUSTS) - 1
        cases = [summary.fitted.shard.cases for summary in self.summaries]
        for attempt in count():
            trusts = np.take(_TRUSTS, levels)
            each = [*trusts.tolist(), 1.0][: len(parts)]
            newton = Newton(parts, problem, self.encoding, self.shape[0] + 1, each)
            if found := newton.solve(start):
                if problem.precision is not None:
                    found = replace(found, solution=self._mended(found.solution, trusts))
                return replace(found, is_trusted=np.average(trusts, weights=cases) > _NEARLY_ALL)
            if levels.min() == last:
                break
            blamed = [i for i in newton.faltered if i < len(levels) and attempt < last]
            levels[blamed or slice(None)] += 1
            levels = np.minimum(levels, last)
        return None

    def _mended(self, solution: Solution, trusts: Floats) -> Solution:
        """A prior can hide a direction in which the corrected loss is flat, or curves down. No true
        loss does, and a later merge would run away along it. So a little of the models' own
        information is mixed back in, and any curvature that is still negative changes sign."""
        information = solution.information.copy()
        for summary, trust in zip(self.summaries, trusts.tolist(), strict=True):
            corrected = information_of(summary.at(solution.weights, trust))
            information += _MIXED_BACK * (summary.pull()[0] - corrected)
        roots = np.sqrt(np.abs(information.diagonal())) + 1e-100
        unit = information / roots / roots[:, None]
        if factored(unit + 1e-10 * np.eye(len(unit))) is None:
            values, vectors = np.linalg.eigh(unit)
            vectors = vectors[:, values < 0] * roots[:, None] * np.sqrt(-2 * values[values < 0])
            information += vectors @ vectors.T
        return replace(solution, information=information)

    def _average(
        self, parts: Iterable[Evidence], problem: Problem, ridge: float
    ) -> tuple[Floats, Cholesky]:
        """The parts' weights, averaged by their information."""
        free, modelled = in_each_class(problem.active, *self.shape), self.shape[0]
        precision = ridge * self.encoding.scales() ** 2
        precision[0] = 0.0
        information, product = np.diag(np.tile(precision, modelled)[free]), np.zeros(len(free))
        for part in parts:
            own_information, own_product = part.pull()
            information += square(own_information, free)
            product += own_product.take(free)
        factor, weights = Cholesky(information), np.zeros(self.shape)
        weights.put(free, factor.solve(product))
        return weights, factor
