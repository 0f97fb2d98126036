"""From the parts to one model, making the choices that `fit` would make on all their rows."""

import math
import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding.response import Response
from oddsmith.errors import ConvergenceError, SingularMatrixError, warn
from oddsmith.fitting import estimation
from oddsmith.fitting.aliasing import aliases_in
from oddsmith.fitting.diagnosis import may_be_too_wide
from oddsmith.fitting.estimation import Facts, Plan
from oddsmith.merging.evidence import Census, Evidence, Rows, Summary
from oddsmith.merging.newton import Found
from oddsmith.merging.separation import apparent_separation, counted_separation
from oddsmith.merging.total import Total
from oddsmith.merging.union import Union
from oddsmith.model.estimate import Anchor, Penalty
from oddsmith.model.model import Model
from oddsmith.native import Floats
from oddsmith.notes import Note, names
from oddsmith.solver.objective import Problem
from oddsmith.solver.schedule import Solution
from oddsmith.tables.table import loose


class Pool:
    """The summaries are of the union's first shards, and the rows of its last."""

    def __init__(
        self,
        union: Union,
        response: Response,
        summaries: Sequence[Summary],
        rows: Rows | None = None,
    ) -> None:
        self.union, self.encoding, self.notes = union, union.encoding, union.notes
        self.response, self.models = response, [own.fitted.model for own in summaries]
        self.parts = tuple(sorted({part for own in summaries for part in own.fitted.parts()}))
        self.total = Total(self.encoding, summaries, rows)
        parts: list[Evidence] = [*summaries] if rows is None else [*summaries, rows]
        census = reduce(operator.add, (part.census() for part in parts))
        self.facts, self._is_held = self._facts(census), census.gram.diagonal() > 0

    def by_hessian(self) -> Model:
        if self._is_too_wide():
            raise SingularMatrixError(
                "The sum of the Hessians is singular: there are more terms than the rows can "
                "identify. Use method='corrected', or fewer inputs."
            )
        self._refuse_near_aliases()
        plan = estimation.unpenalised(self.facts)
        return self._model(plan, self.total.by_hessian(plan.problem))

    def corrected(self, penalty: Penalty | None) -> Model:
        facts, notes = self.facts, self.notes
        if penalty is not None and penalty.strength != 0:
            return self._solved(estimation.penalised(facts, penalty, notes))
        if any(model.penalty for model in self.models):
            message = "An earlier penalty is not carried over. Pass `penalty` to have one."
            notes.append(Note("penalty", (), message))
        if self._is_too_wide():
            cause, columns = estimation.too_wide_cause(facts), tuple(self.encoding.by_name)
            return self._solved(estimation.weak_prior(facts, cause, columns, [], notes))
        self._refuse_near_aliases()
        separation = counted_separation(facts, self.response)
        if separation is None:
            plan = estimation.unpenalised(facts)
            found = self.total.search(plan.problem)
            separation = apparent_separation(facts, self.union, self.total.rows, found)
            if separation is None:
                return self._solved(plan, found)
        return self._solved(estimation.for_separation(facts, separation, self.response, notes))

    def _facts(self, census: Census) -> Facts:
        encoding, totals = self.encoding, census.counts[:, 0].copy()
        null = census.null_log_likelihood
        if encoding.intercept and not self.response.has_offset:
            null = sum(count * math.log(count / totals.sum()) for count in totals.tolist())
        few = np.flatnonzero((census.fewest_rows > 0) & (census.fewest_rows <= 2)).tolist()
        thin = [
            encoding.name(slot)
            for slot in few
            if slot >= encoding.layout.sparse.start
            or all(atom.role != "value" for atom in encoding.slots[slot])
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
        n_terms, cases = rank + len(facts.aliases.slots), float(facts.class_totals.sum())
        have_run_out = self.response.type == "labels" and rank >= facts.n_rows
        return have_run_out and may_be_too_wide(n_terms, rank, max(facts.n_rows, cases))

    def _refuse_near_aliases(self) -> None:
        """With the rows, `fit` tells apart numbers that agree in too many digits for their sums."""
        encoding = self.encoding
        estimated = [set(map(loose, m.terms)) for m in self.models if not m.estimate.is_shrunk]
        for vector in self.facts.aliases.vectors.T:
            slots = np.flatnonzero(vector).tolist()
            terms = {loose(encoding.name(slot)) for slot in slots}
            if slots[-1] < encoding.layout.n_dense and any(own >= terms for own in estimated):
                columns = names(encoding.columns_of(slots))
                raise SingularMatrixError(
                    f"The sum of the Hessians is singular, since {columns} nearly repeat one "
                    "another. Replace one with its difference from the others, or fit all the "
                    "rows at once."
                )

    def _solved(self, plan: Plan, found: Found | None = None) -> Model:
        if (found := found or self.total.search(plan.problem)) is None:
            raise ConvergenceError(
                "Combining the parts did not converge. Look for extreme values among the inputs, "
                "pass a penalty, or fit all the rows at once."
            )
        if not found.is_trusted:
            message = (
                "The parts differ too much for the whole correction, so the estimates may be far "
                "from one fit of all the rows."
            )
            self.notes.append(Note("correction", (), message))
        return self._model(plan, found.solution)

    def _model(self, plan: Plan, solution: Solution) -> Model:
        solution = self._cleaned(solution)
        estimate, matrices = estimation.result_of(self.facts, plan, solution, self.notes)
        if self.encoding.intercept and self.response.has_offset:
            message = (
                "With an offset, the null log-likelihood is the sum of the parts' own. It is too "
                "high where their rates differ, so the likelihood ratio errs low."
            )
            self.notes.append(Note("offset", (), message))
        if plan.problem.firth:
            matrices = replace(matrices, anchor=self._anchor(solution.weights))
        if any(note.kind == "robust" for model in self.models for note in model.notes):
            message = (
                "Robust errors are not carried over, so these take the rows as independent. For "
                "robust ones, pass this model and all its rows to `inference.with_robust_errors`."
            )
            self.notes.append(Note("errors", (), message))
            warn(message)
        estimate = replace(
            estimate, method="merged", merged_with_prior=estimate.is_shrunk, parts=self.parts
        )
        return Model(self.encoding, self.response, estimate, matrices, self.notes)

    def _cleaned(self, solution: Solution) -> Solution:
        """Rounding in a slot that is zero on every row would later pass for information."""
        held = np.tile(self._is_held, len(solution.weights))
        information = solution.information * held * held[:, None]
        return replace(solution, score=solution.score * self._is_held, information=information)

    def _anchor(self, firth: Floats) -> Anchor | None:
        """One odd row can take Firth's estimate for a rare state far out, where the state's other
        rows leave no trace. Later merges start from an estimate under the weak prior instead."""
        encoding = self.encoding
        active = np.setdiff1d(encoding.symmetric_slots(), estimation.repeats(self.facts))
        precision, sizes = encoding.scales() ** 2, np.abs(firth).max(axis=0)
        for slot, atoms in enumerate(encoding.slots):
            if any(atom.role == "value" for atom in atoms):  # A number may have a large effect.
                precision[slot] /= max(1.0, precision[slot] * sizes[slot] ** 2)
        precision[0] = 0.0
        found = self.total.search(Problem(active, precision[active]))
        if found is None or not found.is_trusted:
            return None
        own = self._cleaned(found.solution)
        return Anchor(own.weights, own.log_likelihood, own.score, own.information)
