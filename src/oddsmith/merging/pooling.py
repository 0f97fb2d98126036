"""From the parts to one model, making the choices that `fit` would make on all their rows."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding.response import Response
from oddsmith.errors import ConvergenceError, SingularMatrixError
from oddsmith.fitting import diagnosis, estimation
from oddsmith.fitting.aliasing import aliases_in
from oddsmith.fitting.estimation import Facts, Plan
from oddsmith.merging.evidence import Census, Evidence, Rows, Summary, added, information_of
from oddsmith.merging.newton import Found, Newton
from oddsmith.merging.union import Union
from oddsmith.model.estimate import Anchor, Penalty
from oddsmith.model.model import Model
from oddsmith.native import Floats
from oddsmith.notes import Note, names
from oddsmith.solver.algebra import Cholesky, in_each_class, square
from oddsmith.solver.objective import Problem
from oddsmith.solver.schedule import Solution
from oddsmith.tables.table import loose

#: How much of the correction to use. The later ones are for when the sum is not convex.
_TRUSTS = 1.0, 0.9, 0.7, 0.4, 0.1, 0.0
_GROWING, _DIVERGED = 2.0, 1e5
_STEADYING = 1e-3


class Pool:
    """The summaries are of the union's first shards, and `new` is of its last."""

    def __init__(
        self,
        union: Union,
        response: Response,
        summaries: Sequence[Summary],
        new: tuple[Rows, Census] | None = None,
    ) -> None:
        self.union, self.encoding, self.notes = union, union.encoding, union.notes
        self.response, self.summaries = response, summaries
        self.parts: list[Evidence] = [*summaries, *([new[0]] if new else [])]
        self.shape = len(response.classes) - 1, self.encoding.layout.n_slots
        census = summaries[0].census()
        for summary in summaries[1:]:
            census += summary.census()
        self.facts = self._facts(census + new[1] if new else census)

    def by_hessian(self) -> Model:
        """IMSL's formula."""
        if self._is_too_wide():
            raise SingularMatrixError(
                "The sum of the Hessians is singular: there are more terms than the rows can "
                "identify. Use method='corrected', or fewer inputs."
            )
        self._refuse_near_aliases()
        plan = estimation.unpenalised(self.facts)
        weights, factor = self._average(plan.problem, 0.0)
        if factor.damping:
            raise SingularMatrixError(
                "The sum of the Hessians is singular. Leave out inputs that nearly repeat others."
            )
        sums = added(summary.at(weights, 0.0) for summary in self.summaries)
        solution = Solution(
            weights, factor.inverse(), -sums.loss, -sums.gradient, information_of(sums)
        )
        return self._model(plan, solution)

    def corrected(self, penalty: Penalty | None) -> Model:
        is_penalised = penalty is not None and penalty.strength > 0
        if not is_penalised and any(own.fitted.model.penalty for own in self.summaries):
            message = "An earlier penalty is not carried over. Pass `penalty` to have one."
            self.notes.append(Note("penalty", (), message))
        if penalty is not None and is_penalised:
            return self._solved(estimation.penalised(self.facts, penalty, self.notes))
        if self._is_too_wide():
            cause, columns = estimation.too_wide_cause(self.facts), tuple(self.encoding.by_name)
            return self._solved(estimation.weak_prior(self.facts, cause, columns, [], self.notes))
        self._refuse_near_aliases()
        separation = self._counted_separation()
        if separation is None:
            plan = estimation.unpenalised(self.facts)
            found = self._search(plan.problem, _TRUSTS[:2])
            separation = self._hidden_separation(found)
            if separation is None:
                return self._solved(plan, found)
        return self._solved(
            estimation.for_separation(self.facts, separation, self.response, self.notes)
        )

    def _facts(self, census: Census) -> Facts:
        encoding, totals = self.encoding, census.counts[:, 0].copy()
        null = census.null_log_likelihood
        if encoding.intercept and not self.response.has_offset:
            null = sum(count * math.log(count / totals.sum()) for count in totals.tolist())
        few = np.flatnonzero((census.fewest_rows > 0) & (census.fewest_rows <= 2)).tolist()
        sparse = {column.name for column in encoding.sparse_numbers}
        thin = [
            encoding.name(slot)
            for slot in few
            if all(a.role != "value" or a.column in sparse for a in encoding.slots[slot])
        ]
        return Facts(
            encoding,
            aliases_in(census.gram, encoding.term_slots()),
            null,
            census.n_rows,
            totals,
            census.counts[:, encoding.layout.states].copy(),
            self.union.null_shares(),
            list(dict.fromkeys(thin)),
        )

    def _is_too_wide(self) -> bool:
        facts, rank = self.facts, len(self.facts.kept())
        cases = max(facts.n_rows, float(facts.class_totals.sum()))
        has_run_out = self.response.type == "labels" and rank >= facts.n_rows
        return has_run_out and diagnosis.may_be_too_wide(
            rank + len(facts.aliases.slots), rank, cases
        )

    def _refuse_near_aliases(self) -> None:
        """With the rows, `fit` tells apart numbers that agree in too many digits for their sums."""
        encoding = self.encoding
        models = [own.fitted.model for own in self.summaries]
        estimated = [set(map(loose, m.terms)) for m in models if not m.estimate.is_shrunk]
        for vector in self.facts.aliases.vectors.T:
            slots = np.flatnonzero(vector).tolist()
            terms = [encoding.name(slot) for slot in slots]
            if slots[-1] < encoding.layout.n_dense and any(
                own.issuperset(map(loose, terms)) for own in estimated
            ):
                columns = names(encoding.columns_of(slots))
                raise SingularMatrixError(
                    f"The sum of the Hessians is singular, since {columns} nearly repeat one "
                    "another. Replace one with its difference from the others, or fit all the "
                    "rows at once."
                )

    def _counted_separation(self) -> diagnosis.Separation | None:
        encoding, counts = self.encoding, self.facts.state_counts
        slots, phrases, leaks = diagnosis.separating_states(encoding, self.response, counts)
        if not slots or not (encoding.intercept or encoding.full_factor is not None):
            return None
        return diagnosis.separation_by(encoding, slots, phrases, leaks)

    def _hidden_separation(self, found: Found | None) -> diagnosis.Separation | None:
        """Classes are not counted by numbers or flags. Separation by one of them shows as an
        estimate that runs away, and less is enough if every model with a say has met it."""
        encoding, union, indices = self.encoding, self.union, range(len(self.summaries))
        noted = [union.noted(index, "separation", "prior") for index in indices]
        suspects = [
            name
            for name in encoding.by_name
            if any(name in own for own in noted)
            and all(name in noted[index] or union.sees_part_of(index, name) for index in indices)
        ]
        columns = suspects
        if found is not None:
            layout, growing = encoding.layout, found.growth > _GROWING
            growing[layout.states] = False
            columns = [
                c for c in encoding.columns_of(np.flatnonzero(growing).tolist()) if c in suspects
            ]
            columns = columns or encoding.columns_of(
                np.flatnonzero(found.growth > _DIVERGED).tolist()
            )
            if not columns:
                return None
        leaks = [c for c in columns if all(c in union.noted(index, "leak") for index in indices)]
        cause = f"There appears to be separation{' by ' * bool(columns)}{names(columns, 30)}."
        return diagnosis.Separation(cause, tuple(columns), leaks)

    def _average(self, problem: Problem, ridge: float) -> tuple[Floats, Cholesky]:
        """The models' weights, averaged by their information. The ridge is on standardised
        slots, and leaves at zero whatever no model has seen."""
        information, product = self.summaries[0].pull()
        for summary in self.summaries[1:]:
            own = summary.pull()
            information, product = information + own[0], product + own[1]
        free = in_each_class(problem.active, *self.shape)
        precision = ridge * np.array(self.encoding.scales()) ** 2
        precision[0] = 0.0
        added_ridge = np.diag(np.tile(precision, self.shape[0])[free])
        factor, weights = Cholesky(square(information, free) + added_ridge), np.zeros(self.shape)
        weights.put(free, factor.solve(product.take(free)))
        return weights, factor

    def _search(self, problem: Problem, trusts: Sequence[float]) -> Found | None:
        start = self._average(problem, _STEADYING)[0]
        for trust in trusts:
            newton = Newton(self.parts, problem, self.encoding, self.shape[0] + 1, trust)
            if found := newton.solve(start):
                if trust < _TRUSTS[1]:
                    message = (
                        "The parts differ too much for the whole correction, so the estimates "
                        "may be far from one fit of all the rows."
                    )
                    self.notes.append(Note("correction", (), message))
                return found
        return None

    def _solved(self, plan: Plan, found: Found | None = None) -> Model:
        if (found := found or self._search(plan.problem, _TRUSTS)) is None:
            raise ConvergenceError(
                "Combining the parts did not converge. Look for extreme values among the inputs, "
                "pass a penalty, or fit all the rows at once."
            )
        return self._model(plan, found.solution)

    def _anchor(self, firth: Floats) -> Anchor | None:
        """One odd row can take Firth's estimate for a rare state far out, where the state's other
        rows leave no trace. Later merges start from an estimate under the weak prior instead."""
        encoding = self.encoding
        active = np.setdiff1d(encoding.symmetric_slots(), estimation.repeats(self.facts))
        precision, sizes = np.array(encoding.scales()) ** 2, np.abs(firth).max(axis=0)
        for slot, atoms in enumerate(encoding.slots):
            if any(atom.role == "value" for atom in atoms):  # A number may have a large effect.
                precision[slot] /= max(1.0, precision[slot] * sizes[slot] ** 2)
        precision[0] = 0.0
        found = self._search(Problem(active, precision[active]), _TRUSTS[:2])
        if found is None:
            return None
        own = found.solution
        return Anchor(own.weights, own.log_likelihood, own.score, own.information)

    def _model(self, plan: Plan, solution: Solution) -> Model:
        estimate, matrices = estimation.result_of(self.facts, plan, solution, self.notes)
        if plan.problem.firth:
            matrices = replace(matrices, anchor=self._anchor(solution.weights))
        estimate = replace(estimate, method="merged", merged_with_prior=estimate.is_shrunk)
        return Model(self.encoding, self.response, estimate, matrices, self.notes)
