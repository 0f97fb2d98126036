"""Fitting one fold after another, where only their predictions are wanted.

Large folds share most of their rows, so one's estimate and Hessian take the next to its own
optimum in about three passes. Anything unusual gets a whole fit.
"""

from typing import Literal

import numpy as np
from msgspec.structs import replace

from oddsmith.fitting import diagnosis
from oddsmith.fitting.bare import BareModels
from oddsmith.fitting.estimation import estimate
from oddsmith.fitting.pipeline import fitted
from oddsmith.fitting.start import Groundwork, prepare
from oddsmith.fitting.task import Encoded, Task
from oddsmith.model.estimate import Penalty
from oddsmith.model.model import Model
from oddsmith.solver.objective import Objective, Problem
from oddsmith.solver.optimiser import descend

#: Squared standard errors for each weight, before a last step that takes nearly all of that.
_TOLERANCE = 1e-5
#: Toward a maximum that does not exist, the steps would go on for longer.
_MOST_STEPS = 6


class Refitter:
    def __init__(self, method: Literal["auto", "ml", "firth"], penalty: Penalty | None) -> None:
        self._method, self._penalty = method, penalty
        self._last: Model | None = None

    def __call__(self, task: Task) -> Model:
        if self._penalty is not None:
            return fitted(task, self._method, self._penalty)
        rows = task.encoded(is_penalised=False)
        ground = prepare(rows)
        if self._last is not None and (model := _from_nearby(self._last, rows, ground)):
            return model
        result, matrices = estimate(ground, rows.response, self._method, None, rows.notes)
        self._last = Model(rows.encoding, rows.response, result, matrices, rows.notes)
        return self._last


def _from_nearby(last: Model, rows: Encoded, ground: Groundwork) -> Model | None:
    design, encoding, old, aliases = rows.design, rows.encoding, last.estimate, ground.aliases
    # A term that these rows cannot identify would keep the value that the held-out ones gave it.
    active = [slot for slot in ground.candidates if slot not in aliases.slots]
    is_alike = (
        last.method == "ml" and encoding.slots == last.encoding.slots and active == old.active
    )
    is_plain = ground.start.sample is not design and ground.basis is None
    if not (is_alike and is_plain) or diagnosis.evident_separation(ground, rows.response):
        return None
    objective = Objective(
        Problem(np.array(active), hessian_free=True), design, ground.start.sample, exact=True
    )
    curvature = objective.factored(objective.restricted(last.whole("A refit").information))
    start = replace(objective.at(old.weights.ravel(), False), curvature=curvature)
    tolerance = (_TOLERANCE * old.weights.size / design.n_rows) ** 0.5
    stop = descend(objective, start, tolerance, _MOST_STEPS, final=False, on_average=True)
    if not stop.converged or objective.movement(stop.step) > 0.05:
        return None
    sizes = ground.n_rows, design.class_totals, ground.null_log_likelihood
    bare = BareModels(encoding, rows.response, active, *sizes, aliases.slots)
    weights = (stop.point.position + stop.step).reshape(old.weights.shape)
    notes = [*rows.notes, *diagnosis.alias_notes(encoding, aliases, aliases.slots)]
    return bare.of(weights, -stop.point.sums.loss, None, notes)
