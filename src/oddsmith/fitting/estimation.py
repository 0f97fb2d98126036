"""Choosing the estimate: maximum likelihood where it exists, else Firth's or a weak prior."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.maps import to_terms
from oddsmith.encoding.response import Response
from oddsmith.errors import SeparationError
from oddsmith.fitting import diagnosis
from oddsmith.fitting.aliasing import Aliases
from oddsmith.fitting.anchors import anchor_for
from oddsmith.fitting.start import Groundwork
from oddsmith.model.estimate import Estimate, Matrices, Method, Penalty
from oddsmith.native import Floats
from oddsmith.notes import Note
from oddsmith.solver.algebra import in_each_class, square
from oddsmith.solver.objective import Problem
from oddsmith.solver.schedule import Solution, solve
from oddsmith.solver.separation import Separated

FEW_STATE_TERMS = 10
CASES_PER_STATE_TERM = 20

_WEAK_PRIOR = (
    "A weak prior, N(0, 1) on each state's effect and each standardised number, keeps the "
    "estimates finite. They are shrunk toward zero and have no p-values."
)


class Facts(Struct, frozen=True):
    """What is known of the rows before there is an estimate."""

    encoding: Encoding
    aliases: Aliases
    null_log_likelihood: float
    n_rows: int
    class_totals: Floats
    state_counts: Floats
    null_shares: Mapping[str, float]
    thin_states: list[str]

    def kept(self) -> list[int]:
        aliased = set(self.aliases.slots)
        return [slot for slot in self.encoding.term_slots() if slot not in aliased]


class Plan(Struct, frozen=True):
    """Which estimate to take."""

    problem: Problem
    #: The aliased slots that it leaves out.
    dropped: list[int]
    penalty: Penalty | None = None


def estimate(
    ground: Groundwork,
    response: Response,
    method: Literal["auto", "ml", "firth"],
    penalty: Penalty | None,
    notes: list[Note],
) -> tuple[Estimate, Matrices]:
    facts = Facts(
        ground.encoding,
        ground.aliases,
        ground.null_log_likelihood,
        ground.n_rows,
        ground.design.class_totals,
        ground.state_counts,
        ground.null_shares,
        ground.thin_states,
    )

    def solved(plan: Plan) -> tuple[Estimate, Matrices]:
        if ground.basis is None or plan.problem.precision is not None:
            solution = solve(ground.design, plan.problem, ground.start)
        else:
            solution = ground.basis.solve(plan.problem)
        result, matrices = result_of(facts, plan, solution, notes)
        if plan.problem.firth:
            matrices = replace(matrices, anchor=anchor_for(ground, solution))
        return result, matrices

    if penalty is not None:
        return solved(penalised(facts, penalty, notes))
    if diagnosis.is_too_wide(ground):
        cause = too_wide_cause(facts)
        if method == "ml":
            raise SeparationError(f"{cause} No maximum exists. Use method='auto', or fewer inputs.")
        if method == "auto":
            return solved(weak_prior(facts, cause, tuple(ground.encoding.by_name), [], notes))

    if method == "firth":
        return solved(unpenalised(facts, firth=True))
    found = diagnosis.evident_separation(ground, response)
    if found is None:
        try:
            return solved(unpenalised(facts))
        except Separated as separated:
            found = diagnosis.explain_separation(ground, facts.kept(), separated)
    if method == "ml":
        raise SeparationError(
            f"{found.cause} Maximum likelihood has no finite answer. Use method='auto' or "
            "'firth', or leave the column out."
        )
    return solved(for_separation(facts, found, response, notes))


def too_wide_cause(facts: Facts) -> str:
    return (
        f"There are {len(facts.encoding.term_slots()):,} terms, more than the rows can identify, "
        "so there is always separation."
    )


def for_separation(
    facts: Facts, found: diagnosis.Separation, response: Response, notes: list[Note]
) -> Plan:
    notes += found.leak_notes(response.target.name)
    state_terms = sum(slot >= facts.encoding.layout.n_dense for slot in facts.kept())
    if state_terms > max(FEW_STATE_TERMS, facts.class_totals.min() / CASES_PER_STATE_TERM):
        reason = (
            f"Firth's estimate overstates rare classes with as many as {state_terms:,} state terms."
        )
        return weak_prior(facts, f"{found.cause} {reason}", found.columns, repeats(facts), notes)
    message = f"{found.cause} Maximum likelihood has no finite answer, so Firth's method is used."
    notes.append(Note("separation", found.columns, message))
    return unpenalised(facts, firth=True)


def repeats(facts: Facts) -> list[int]:
    """A prior covers every state, but a number that repeats others would count twice."""
    slots, n_dense = facts.encoding.slots, facts.encoding.layout.n_dense
    return [s for s in facts.aliases.slots if s < n_dense and slots[s][0].role == "value"]


def unpenalised(facts: Facts, firth: bool = False) -> Plan:
    return Plan(Problem(np.array(facts.kept()), firth=firth), facts.aliases.slots)


def penalised(facts: Facts, penalty: Penalty, notes: list[Note]) -> Plan:
    """With ridge alone."""
    notes.append(penalty.note("so they have no p-values"))
    precision = facts.encoding.variances(facts.null_shares)
    precision *= float(penalty.strength) * sum(facts.class_totals.tolist())
    return Plan(_with_prior(facts.encoding, precision, []), [], penalty)


def weak_prior(
    facts: Facts, cause: str, columns: tuple[str, ...], dropped: list[int], notes: list[Note]
) -> Plan:
    notes.append(Note("prior", columns, f"{cause} {_WEAK_PRIOR}"))
    precision = facts.encoding.scales() ** 2
    return Plan(_with_prior(facts.encoding, precision, dropped), dropped)


def _with_prior(encoding: Encoding, precision: Floats, dropped: list[int]) -> Problem:
    active = [slot for slot in encoding.symmetric_slots() if slot not in dropped]
    precision[0] = 0.0
    return Problem(np.array(active), precision[active])


def result_of(
    facts: Facts, plan: Plan, solution: Solution, notes: list[Note]
) -> tuple[Estimate, Matrices]:
    encoding, gone, active = facts.encoding, set(plan.dropped), plan.problem.active.tolist()
    notes += diagnosis.alias_notes(encoding, facts.aliases, plan.dropped)
    terms = encoding.in_reading_order([slot for slot in encoding.term_slots() if slot not in gone])
    aliases = facts.aliases.vectors
    if len(gone) < len(facts.aliases.slots):
        aliases = aliases[:, [slot in gone for slot in facts.aliases.slots]]
    to_raw = to_terms(encoding, active, terms, aliases)
    weights, size = solution.weights.take(active, axis=1), len(active)
    own = [solution.covariance[k : k + size, k : k + size] for k in range(0, weights.size, size)]
    variances = [(to_raw * (to_raw @ covariance)).sum(axis=1) for covariance in own]
    method: Method = "firth" if plan.problem.firth else "ml"
    n_parameters = float(weights.size)
    if plan.problem.precision is not None:
        method = "penalized"
        free = in_each_class(plan.problem.active, len(weights), encoding.layout.n_slots)
        n_parameters = float(np.vdot(solution.covariance, square(solution.information, free)))
    result = Estimate(
        method=method,
        penalty=plan.penalty,
        active=active,
        weights=weights,
        terms=terms,
        coefficients=(to_raw @ weights.T).T,
        standard_errors=np.sqrt(variances),
        log_likelihood=solution.log_likelihood,
        null_log_likelihood=facts.null_log_likelihood,
        n_parameters=n_parameters,
        n_rows=facts.n_rows,
        class_totals=facts.class_totals,
    )
    return result, Matrices(
        solution.covariance,
        solution.information,
        solution.score,
        facts.state_counts,
        aliases,
        facts.thin_states,
    )
