"""Penalised fits that keep no Hessian: the lasso, the elastic net, and ridge on a wide design."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from oddsmith import progress
from oddsmith.errors import ConvergenceError
from oddsmith.fitting.bare import BareModels
from oddsmith.fitting.start import null_model
from oddsmith.fitting.task import Encoded
from oddsmith.model.estimate import Penalty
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
        self._slots = rows.encoding.symmetric_slots()
        self._active = np.array(self._slots)
        self._variances = rows.encoding.variances(rows.null_shares())[self._active]
        self._variances[self._active == 0] = 0.0

    @cached_property
    def _deviations(self) -> Floats:
        """A bare key's two states share its effect, which halves a square but not a sum."""
        encoding = self.rows.encoding
        bare = [encoding.positions[own[0],] for item, own in encoding.items() if item.value is None]
        return np.sqrt(self._variances * (1 + np.isin(self._active, bare)))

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
        rows, design, models = self.rows, self.rows.design, []
        is_small = design.n_rows * design.layout.n_slots <= _FEW_CELLS
        bare = BareModels(
            rows.encoding,
            rows.response,
            self._slots,
            rows.outcomes.n_rows,
            design.class_totals,
            self._null_log_likelihood,
        )
        stages = self.stages(design, strengths, _EVERY_DIGIT if is_small else _TOLERANCE)
        for strength, weights, loss in stages:
            penalty = Penalty(strength, self.l1_ratio)
            notes = *rows.notes, penalty.note("and they have no standard errors or p-values")
            models.append(bare.of(weights.take(self._active, axis=1), -loss, penalty, notes))
        if len(models) < len(strengths):
            raise ConvergenceError(
                f"The fit did not converge at a strength of {strengths[len(models)]:g}. Use a "
                "stronger penalty, or look for extreme values among the inputs, weights and offset."
            )
        return models
