"""Penalised fits that keep no Hessian: the lasso, the elastic net, and ridge on a wide design."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from oddsmith import progress
from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.maps import to_terms
from oddsmith.errors import ConvergenceError
from oddsmith.fitting.start import null_model
from oddsmith.fitting.task import Encoded
from oddsmith.model.estimate import Estimate, Penalty
from oddsmith.model.model import Model
from oddsmith.native import Floats
from oddsmith.solver.design import Design
from oddsmith.solver.lasso import slopes_of
from oddsmith.solver.likelihood import derivatives
from oddsmith.solver.objective import Problem
from oddsmith.solver.path import Stage, walk

#: Squared standard errors, for each weight, before the last step.
_TOLERANCE, _EVERY_DIGIT = 1e-8, 1e-12
_FEW_CELLS = 1_000_000
#: Ridge never brings a weight to zero, so its path begins where this much lasso would.
_LEAST_L1_RATIO = 1e-3


class Shrinkage:
    def __init__(self, rows: Encoded, l1_ratio: float) -> None:
        self.rows, self.l1_ratio = rows, l1_ratio
        self._start, self._null_log_likelihood = null_model(rows)
        self._active = np.array(rows.encoding.symmetric_slots())
        self._variances = rows.encoding.variances(rows.null_shares())[self._active]
        self._variances[self._active == 0] = 0.0

    @cached_property
    def _deviations(self) -> Floats:
        """A bare key's two states share its effect, which halves a square but not a sum."""
        encoding = self.rows.encoding
        bare = [encoding.positions[own[0],] for item, own in encoding.items() if item.value is None]
        return np.sqrt(self._variances * (1 + np.isin(self._active, bare)))

    @cached_property
    def _terms(self) -> list[int]:
        return self.rows.encoding.in_reading_order(self.rows.encoding.term_slots())

    @cached_property
    def steepest(self) -> float:
        """The strength of a lasso that just keeps every effect at zero."""
        design, deviations = self.rows.design, self._deviations
        slopes = slopes_of(derivatives(design, self._start, False))[:, self._active]
        ratios = np.abs(slopes[:, deviations > 0]) / deviations[deviations > 0]
        # A margin for rounding, and a floor for inputs that say exactly nothing.
        return max((1 + 1e-9) * float(ratios.max(initial=0)) / design.total, 1e-9)

    @property
    def strongest(self) -> float:
        return self.steepest / max(self.l1_ratio, _LEAST_L1_RATIO)

    def stages(
        self, design: Design, strengths: Iterable[float], tolerance: float
    ) -> Iterator[Stage]:
        """`design` has all the rows, or some of them. They end where a fit does not converge."""
        total, ratio = design.total, self.l1_ratio
        thresholds = total * ratio * self._deviations if ratio else None
        problem = Problem(
            self._active, total * (1 - ratio) * self._variances, thresholds=thresholds
        )
        # However large or small the weights are, a standard error is that of the rows.
        return walk(design, problem, self._start, strengths, tolerance * total / design.n_rows)

    def fitted(self, strengths: list[float]) -> list[Model]:
        progress.stage("Fitting all rows")
        design = self.rows.design
        is_small = design.n_rows * design.layout.n_slots <= _FEW_CELLS
        stages = self.stages(design, strengths, _EVERY_DIGIT if is_small else _TOLERANCE)
        models = list(map(self._model, stages))
        if len(models) < len(strengths):
            raise ConvergenceError(
                f"The fit did not converge at a strength of {strengths[len(models)]:g}. Use a "
                "stronger penalty, or look for extreme values among the inputs, weights and offset."
            )
        return models

    def _model(self, stage: Stage) -> Model:
        rows, penalty = self.rows, Penalty(stage.strength, self.l1_ratio)
        # A column whose weights are all zero is then not needed for scoring.
        is_used = np.abs(stage.weights).max(axis=0) > 0
        is_used[self._active[0]] |= rows.encoding.intercept or not is_used.any()
        estimate = bare_estimate(
            rows.encoding,
            np.flatnonzero(is_used).tolist(),
            stage.weights[:, is_used],
            self._terms,
            penalty,
            (-float(stage.loss), self._null_log_likelihood),
            rows.outcomes.n_rows,
            rows.design.class_totals,
        )
        note = penalty.note("and they have no standard errors or p-values")
        return Model(rows.encoding, rows.response, estimate, None, [*rows.notes, note])


def bare_estimate(
    encoding: Encoding,
    active: list[int],
    weights: Floats,
    terms: list[int],
    penalty: Penalty | None,
    log_likelihoods: tuple[float, float],
    n_rows: int,
    class_totals: Floats,
) -> Estimate:
    """Without what a Hessian gives. The second log-likelihood is that with no inputs."""
    coefficients = (to_terms(encoding, active, terms, np.zeros((0, 0))) @ weights.T).T + 0.0
    return Estimate(
        method="penalized",
        penalty=penalty,
        active=active,
        weights=np.ascontiguousarray(weights),
        terms=terms,
        coefficients=coefficients,
        standard_errors=np.broadcast_to(math.nan, coefficients.shape),
        log_likelihood=log_likelihoods[0],
        null_log_likelihood=log_likelihoods[1],
        n_parameters=math.nan,
        n_rows=n_rows,
        class_totals=class_totals,
    )
