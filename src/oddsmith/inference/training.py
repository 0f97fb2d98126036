"""The rows that a model was fitted to, and the check that the rows given are those."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.encoding.designs import design_of
from oddsmith.encoding.maps import Matrix, each_class, to_terms
from oddsmith.encoding.response import Outcomes
from oddsmith.encoding.statistics import Scan
from oddsmith.errors import DataError
from oddsmith.fitting.aliasing import aliases_in
from oddsmith.inference.reading import Given, observed_rows
from oddsmith.inference.rows import Rows, mixed
from oddsmith.inference.validity import is_robust, refuse, why_no_errors
from oddsmith.model.model import Model
from oddsmith.model.observed import typed_batches
from oddsmith.native import Floats
from oddsmith.notes import counted
from oddsmith.solver.algebra import Cholesky, in_each_class, square
from oddsmith.solver.blocks import Block
from oddsmith.solver.design import Design
from oddsmith.solver.likelihood import derivatives

#: A weight whose variance is inflated by less than this has lost few digits to the others.
_WELL_CONDITIONED = 1e9


class _Mixed(Struct, frozen=True):
    blocks: Iterable[Block]
    mixing: Floats

    def __iter__(self) -> Iterator[Block]:
        return (mixed(block, self.mixing) for block in self.blocks)


def how_counts_differ(model: Model, outcomes: Outcomes) -> str | None:
    if outcomes.n_rows != model.n_rows:
        return f"It used {counted(model.n_rows, 'row')}, and these are {outcomes.n_rows:,}."
    totals = model.estimate.class_totals
    if (np.abs(outcomes.class_totals - totals) > 1e-7 * totals).any():
        return "The classes add up to other totals, so the target or the weights differ."
    return None


def has_same_loss(model: Model, loss: float) -> bool:
    """Up to a fraction of one row's share, which allows for numbers that were written as text."""
    slack = 1e-5 * model.n_cases / model.n_rows - 1e-9 * model.log_likelihood
    return abs(loss + model.log_likelihood) <= slack


class Training:
    """Numbers that nearly repeat one another are read as their differences, as the fit read them.
    `weights` and `covariance` are for the slots as they are read."""

    def __init__(self, model: Model, rows: Rows, outcomes: Outcomes, purpose: str) -> None:
        self.model, self._outcomes, self._purpose = model, outcomes, purpose
        self._matrices, layout = model.whole(purpose), model.encoding.layout
        self._refuse(how_counts_differ(model, outcomes))
        self.active = np.array(model.estimate.active)
        self.free = in_each_class(self.active, model.n_classes - 1, layout.n_slots)
        self.weights = np.zeros((model.n_classes - 1, layout.n_slots))
        self.weights[:, self.active] = model.estimate.weights
        self._to_slots, mixing = self._differences(), None
        self._gradient = -self._matrices.score
        if self._to_slots is not None:
            self.weights = np.ascontiguousarray(2 * self.weights - self.weights @ self._to_slots.T)
            self._gradient = self._gradient @ self._to_slots
            mixing = self._to_slots[: layout.n_dense, : layout.n_dense].T
        self.rows = replace(rows, mixing=mixing, may_be_new=False)

        #: The inverse information, over the free weights.
        self.covariance = self._matrices.covariance
        if mixing is not None or model.method == "merged" or is_robust(model):
            sums = derivatives(self.design, self.weights, information=True)
            assert sums.information is not None
            information = square(sums.information, self.free)
            if information.diagonal().all():
                self.covariance = Cholesky(information).inverse()
            self.check(sums.loss, sums.gradient)

    def _differences(self) -> Floats | None:
        """The map from weights on the slots as read to the model's, unless they are the same."""
        matrices, size = self._matrices, self.weights.shape[1]
        inflation = matrices.covariance.diagonal() * matrices.information.diagonal()[self.free]
        if inflation.max() < _WELL_CONDITIONED:
            return None
        dense = [slot for slot in self.active.tolist() if slot < self.model.encoding.layout.n_dense]
        near = aliases_in(matrices.information[:size, :size], dense) if dense else None
        if near is None or not near.slots:
            return None
        to_slots = np.eye(size)
        to_slots[:, near.slots] = near.vectors
        return to_slots

    @cached_property
    def design(self) -> Design:
        """For many passes."""
        data, mixing = self._outcomes.data, self.rows.mixing
        scans = typed_batches(self.model.scorer, data).map(Scan)
        design = design_of(self.model.encoding, scans, self._outcomes, data.is_costly, are_new=True)
        if mixing is None:
            return design
        return replace(design, parts=design.parts.map(lambda part: _Mixed(part, mixing)))

    @cached_property
    def to_terms(self) -> Matrix:
        """From one class's free weights to its coefficients."""
        estimate = self.model.estimate
        own = to_terms(self.model.encoding, estimate.active, estimate.terms, self._matrices.aliases)
        return own if self._to_slots is None else own @ square(self._to_slots, self.active)

    def for_model(self, covariance: Floats) -> Floats:
        """A covariance of the free weights, as one of the model's own."""
        if self._to_slots is None:
            return covariance
        return each_class(square(self._to_slots, self.active), covariance)

    def check(self, loss: float, gradient: Floats) -> None:
        """Refuse the rows unless these, their sums at the estimate, are what the fit left."""
        model = self.model
        if model.method == "merged":
            # It keeps no exact sums. But its own rows have their maximum close by.
            gap = gradient.take(self.free)
            if not gap @ self.covariance @ gap <= len(gap):
                self._refuse(
                    "Their maximum is over a standard error per coefficient from the merged "
                    "estimate. If they are the same rows, the merge is too rough: `fit` them."
                )
            return
        gap = (gradient - self._gradient).take(self.free)
        slack = model.n_cases * (1e-8 / model.n_rows + 1e-14)
        if not (has_same_loss(model, loss) and gap @ self.covariance @ gap <= slack):
            self._refuse(
                "Their likelihood is not the one that the fit left, so an input, the target, the "
                "weights or the offset differs."
            )

    def _refuse(self, difference: str | None) -> None:
        if difference is not None:
            raise DataError(
                f"{self._purpose} needs the rows that the model was fitted to, and those of "
                f"{self._outcomes.data.head.source} are others. {difference} Pass the training "
                "rows, in any order, or fit a model to these."
            )


@contextmanager
def training_rows(
    model: Model, data: Any, given: Given, purpose: str, keep: Sequence[str] = ()
) -> Iterator[Training]:
    """The caller's first pass must be handed to `Training.check`."""
    refuse(purpose, why_no_errors(model))
    model.whole(purpose)
    with observed_rows(model, data, given, keep) as (rows, outcomes):
        yield Training(model, rows, outcomes, purpose)
