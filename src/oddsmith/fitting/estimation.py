"""Choosing the estimate: maximum likelihood where it exists, else Firth's or a weak prior."""

from typing import Literal

import numpy as np

from oddsmith.encoding.maps import to_terms
from oddsmith.encoding.response import Response
from oddsmith.errors import SeparationError
from oddsmith.fitting import diagnosis
from oddsmith.fitting.start import Groundwork
from oddsmith.model.estimate import Estimate, Matrices, Method, Penalty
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


def estimate(
    ground: Groundwork,
    response: Response,
    method: Literal["auto", "ml", "firth"],
    penalty: Penalty | None,
    notes: list[Note],
) -> tuple[Estimate, Matrices]:
    if penalty is not None and penalty.strength > 0:
        message = (
            f"A ridge penalty of strength {penalty.strength:g} shrinks the estimates toward zero, "
            "so they have no p-values."
        )
        notes.append(Note("penalty", (), message))
        return _with_prior(ground, penalty, [], notes)
    if diagnosis.is_too_wide(ground):
        cause = (
            f"There are {len(ground.candidates):,} terms, more than the rows can identify, so "
            "there is always separation."
        )
        if method == "ml":
            raise SeparationError(f"{cause} No maximum exists. Use method='auto', or fewer inputs.")
        if method == "auto":
            notes.append(Note("prior", tuple(ground.encoding.by_name), f"{cause} {_WEAK_PRIOR}"))
            return _with_prior(ground, None, [], notes)

    aliased = set(ground.aliases.slots)
    kept = [slot for slot in ground.candidates if slot not in aliased]
    if method == "firth":
        return _unpenalised(ground, kept, True, notes)
    found = diagnosis.evident_separation(ground, response)
    if found is None:
        try:
            return _unpenalised(ground, kept, False, notes)
        except Separated as separated:
            found = diagnosis.explain_separation(ground, kept, separated)
    if method == "ml":
        raise SeparationError(
            f"{found.cause} Maximum likelihood has no finite answer. Use method='auto' or "
            "'firth', or leave the column out."
        )
    notes += found.leak_notes(response.target.name)
    slots, layout = ground.encoding.slots, ground.design.layout
    state_terms = sum(slot >= layout.n_dense for slot in kept)
    if state_terms > max(FEW_STATE_TERMS, ground.design.class_totals.min() / CASES_PER_STATE_TERM):
        reason = (
            f"Firth's estimate overstates rare classes with as many as {state_terms:,} state terms."
        )
        notes.append(Note("prior", found.columns, f"{found.cause} {reason} {_WEAK_PRIOR}"))
        # The prior covers every state, but a number that repeats others would count twice.
        repeats = [
            s for s in ground.aliases.slots if s < layout.n_dense and slots[s][0].role == "value"
        ]
        return _with_prior(ground, None, repeats, notes)
    message = f"{found.cause} Maximum likelihood has no finite answer, so Firth's method is used."
    notes.append(Note("separation", found.columns, message))
    return _unpenalised(ground, kept, True, notes)


def _unpenalised(
    ground: Groundwork, kept: list[int], firth: bool, notes: list[Note]
) -> tuple[Estimate, Matrices]:
    problem, basis = Problem(np.array(kept), firth=firth), ground.basis
    solution = (
        solve(ground.design, problem, ground.start) if basis is None else basis.solve(problem)
    )
    notes += diagnosis.alias_notes(ground, ground.aliases.slots)
    return _result(ground, solution, "firth" if firth else "ml", None, kept, ground.aliases.slots)


def _with_prior(
    ground: Groundwork, penalty: Penalty | None, dropped: list[int], notes: list[Note]
) -> tuple[Estimate, Matrices]:
    active = [slot for slot in ground.encoding.symmetric_slots() if slot not in dropped]
    precision = ground.start.scales**2
    if penalty is not None:
        precision = np.array(ground.encoding.variances(ground.null_shares))
        precision *= penalty.strength * ground.design.total
    precision[0] = 0.0
    solution = solve(ground.design, Problem(np.array(active), precision[active]), ground.start)
    notes += diagnosis.alias_notes(ground, dropped)
    return _result(ground, solution, "penalized", penalty, active, dropped)


def _result(
    ground: Groundwork,
    solution: Solution,
    method: Method,
    penalty: Penalty | None,
    active: list[int],
    dropped: list[int],
) -> tuple[Estimate, Matrices]:
    encoding, gone = ground.encoding, set(dropped)
    terms = encoding.in_reading_order([slot for slot in ground.candidates if slot not in gone])
    aliases = ground.aliases.vectors
    if len(dropped) < len(ground.aliases.slots):
        aliases = aliases[:, [slot in gone for slot in ground.aliases.slots]]
    to_raw = to_terms(encoding, active, terms, aliases)
    weights, size = solution.weights.take(active, axis=1), len(active)
    own = [solution.covariance[k : k + size, k : k + size] for k in range(0, weights.size, size)]
    variances = [(to_raw * (to_raw @ covariance)).sum(axis=1) for covariance in own]
    n_parameters = float(weights.size)
    if method == "penalized":
        free = in_each_class(np.array(active), len(weights), encoding.layout.n_slots)
        n_parameters = float(np.vdot(solution.covariance, square(solution.information, free)))
    result = Estimate(
        method=method,
        penalty=penalty,
        active=active,
        weights=weights,
        terms=terms,
        coefficients=(to_raw @ weights.T).T,
        standard_errors=np.sqrt(variances),
        log_likelihood=solution.log_likelihood,
        null_log_likelihood=ground.null_log_likelihood,
        n_parameters=n_parameters,
        n_rows=ground.n_rows,
        class_totals=ground.design.class_totals,
    )
    return result, Matrices(
        solution.covariance,
        solution.information,
        solution.score,
        ground.state_counts,
        aliases,
        ground.thin_states,
    )
