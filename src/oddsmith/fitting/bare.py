"""Models from weights alone, without what a Hessian gives."""

import math
from collections.abc import Iterable

import numpy as np

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.maps import to_terms
from oddsmith.encoding.response import Response
from oddsmith.model.estimate import Estimate, Penalty
from oddsmith.model.model import Model
from oddsmith.native import Floats
from oddsmith.notes import Note


class BareModels:
    """Of the same rows, whose weights are on the slots `active`."""

    def __init__(
        self,
        encoding: Encoding,
        response: Response,
        active: list[int],
        n_rows: int,
        class_totals: Floats,
        null_log_likelihood: float,
        dropped: Iterable[int] = (),
    ) -> None:
        self._encoding, self._response, self._active = encoding, response, active
        self._n_rows, self._totals, self._null = n_rows, class_totals, null_log_likelihood
        terms = encoding.term_slots()
        if gone := set(dropped):
            terms = [slot for slot in terms if slot not in gone]
        self._terms = encoding.in_reading_order(terms)
        self._to_raw = to_terms(encoding, active, self._terms, np.zeros((0, 0)))
        self._errors = np.broadcast_to(math.nan, (len(class_totals) - 1, len(terms)))

    def of(
        self, weights: Floats, log_likelihood: float, penalty: Penalty | None, notes: Iterable[Note]
    ) -> Model:
        coefficients, active = (self._to_raw @ weights.T).T + 0.0, self._active
        if penalty is not None and penalty.l1_ratio:
            # A column whose weights are all zero is then not needed for scoring.
            is_used = np.abs(weights).max(axis=0) > 0
            is_used[0] |= self._encoding.intercept or not is_used.any()
            weights = weights[:, is_used]
            active = [active[position] for position in np.flatnonzero(is_used).tolist()]
        estimate = Estimate(
            method="penalized",
            penalty=penalty,
            active=active,
            weights=np.ascontiguousarray(weights),
            terms=self._terms,
            coefficients=coefficients,
            standard_errors=self._errors,
            log_likelihood=float(log_likelihood),
            null_log_likelihood=self._null,
            n_parameters=math.nan,
            n_rows=self._n_rows,
            class_totals=self._totals,
        )
        return Model(self._encoding, self._response, estimate, None, notes)
