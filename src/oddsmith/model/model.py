"""The fitted model."""

import math
import os
from collections.abc import Iterable
from functools import cached_property
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
import polars as pl
from msgspec.structs import astuple
from numpy.typing import NDArray

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import State
from oddsmith.encoding.maps import each_class, to_terms
from oddsmith.encoding.response import Response, ResponseType, check_numbers, read_numbers
from oddsmith.errors import DataError, ModelFileError, warn
from oddsmith.model import storage, summary
from oddsmith.model.accuracy import squared_error
from oddsmith.model.envelope import parsed
from oddsmith.model.estimate import Estimate, LikelihoodRatio, Matrices, Method, Penalty
from oddsmith.model.scoring import Scorer
from oddsmith.native import Floats
from oddsmith.notes import Note, names
from oddsmith.partitions import single_threaded_blas
from oddsmith.solver.algebra import in_each_class, square


class Model:
    """A fitted logistic regression. It is immutable, and holds no training rows.

    Arrays of coefficients have a row for each class but the reference, and a column for each of
    `terms`. `hessian` and `covariance` run class by class.
    """

    encoding: Encoding
    response: Response
    estimate: Estimate
    #: None for a mining model's, and once it has been through a file saved for scoring only.
    matrices: Matrices | None
    #: Every decision that was made for the user.
    notes: tuple[Note, ...]

    def __init__(
        self,
        encoding: Encoding,
        response: Response,
        estimate: Estimate,
        matrices: Matrices | None,
        notes: Iterable[Note],
    ) -> None:
        for part in (estimate, matrices):
            for value in astuple(part) if part is not None else ():
                if isinstance(value, np.ndarray):
                    _read_only(value)
        vars(self).update(
            encoding=encoding,
            response=response,
            estimate=estimate,
            matrices=matrices,
            notes=tuple(notes),
        )

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError("A Model is immutable.")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (bytes(self),)

    def __bytes__(self) -> bytes:
        return storage.encode(self._parts(self.matrices))

    def __repr__(self) -> str:
        return summary.as_text(self._summary())

    def _repr_html_(self) -> str:
        return summary.as_html(self._summary())

    def _summary(self) -> summary.Summary:
        return summary.summarise(
            self._parts(None), self.table(), self.likelihood_ratio, self.aic, self.bic
        )

    @property
    def classes(self) -> tuple[State, ...]:
        return self.response.classes

    @property
    def reference_class(self) -> State:
        return self.classes[self.response.target.reference]

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def response_type(self) -> ResponseType:
        return self.response.type

    @cached_property
    def terms(self) -> tuple[str, ...]:
        return tuple(map(self.encoding.name, self.estimate.terms))

    @property
    def n_coefficients(self) -> int:
        """For each class."""
        return len(self.estimate.terms)

    @property
    def coefficients(self) -> Floats:
        return self.estimate.coefficients

    @property
    def standard_errors(self) -> Floats:
        return self.estimate.standard_errors

    @cached_property
    def covariance(self) -> Floats:
        matrices, estimate = self.whole("The covariance"), self.estimate
        with single_threaded_blas:
            to_raw = to_terms(self.encoding, estimate.active, estimate.terms, matrices.aliases)
            return _read_only(each_class(to_raw, matrices.covariance))

    @cached_property
    def hessian(self) -> Floats:
        """The log-likelihood's own second derivative: negative, and without any penalty."""
        matrices, terms = self.whole("The Hessian"), self.estimate.terms
        free = in_each_class(np.array(terms), self.n_classes - 1, self.encoding.layout.n_slots)
        information = square(matrices.information, free)
        with single_threaded_blas:
            to_raw = to_terms(self.encoding, terms, terms, matrices.aliases)
            return _read_only(
                -each_class(np.linalg.inv(to_raw @ np.eye(len(terms))).T, information)
            )

    @property
    def log_likelihood(self) -> float:
        """Without the combinatorial constant or any penalty. A merged model's is approximate."""
        return self.estimate.log_likelihood

    @property
    def null_log_likelihood(self) -> float:
        """Of the intercept and offset alone; without an intercept, of all-zero coefficients."""
        return self.estimate.null_log_likelihood

    @property
    def likelihood_ratio(self) -> LikelihoodRatio:
        from scipy.special import chdtrc

        statistic = 2 * (self.log_likelihood - self.null_log_likelihood)
        df = (self.n_classes - 1) * (self.n_coefficients - self.encoding.intercept)
        p_value = float(chdtrc(df, max(statistic, 0.0))) if df else 1.0
        return LikelihoodRatio(statistic, df, None if self.estimate.is_shrunk else p_value)

    @property
    def aic(self) -> float:
        return 2 * (self.estimate.n_parameters - self.log_likelihood)

    @property
    def bic(self) -> float:
        return self.estimate.n_parameters * math.log(self.n_cases) - 2 * self.log_likelihood

    @property
    def n_rows(self) -> int:
        """The rows that were used."""
        return self.estimate.n_rows

    @property
    def n_cases(self) -> float:
        """What those rows stand for, once weights and trials are counted."""
        return float(self.estimate.class_totals.sum())

    @property
    def method(self) -> Method:
        return self.estimate.method

    @property
    def penalty(self) -> Penalty | None:
        return self.estimate.penalty

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each class and term, with Wald limits. Under a prior, z and p are null."""
        from scipy.special import ndtr

        estimate, error = self.coefficients.ravel(), self.standard_errors.ravel()
        z, half_width = estimate / error, normal_quantile(level) * error
        lower, upper = estimate - half_width, estimate + half_width
        withheld = pl.Series([None] * len(z), dtype=pl.Float64) if self.estimate.is_shrunk else None
        modelled = [self.classes[k] for k in self.response.solver_order[1:]]
        with np.errstate(over="ignore"):
            ratio, least, most = np.exp([estimate, lower, upper])
        return pl.DataFrame(
            {
                "class": [label for label in modelled for _ in self.terms],
                "term": self.terms * len(modelled),
                "estimate": estimate,
                "standard_error": pl.Series(error, nan_to_null=True),
                "z": z if withheld is None else withheld,
                "p": 2 * ndtr(-np.abs(z)) if withheld is None else withheld,
                "lower": pl.Series(lower, nan_to_null=True),
                "upper": pl.Series(upper, nan_to_null=True),
                "odds_ratio": ratio,
                "odds_ratio_lower": pl.Series(least, nan_to_null=True),
                "odds_ratio_upper": pl.Series(most, nan_to_null=True),
            }
        )

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.encoding, self.response, self.estimate)

    def predict_proba(self, data: Any, *, offset: Any = None) -> Floats:
        """(rows, classes), in the order of `classes`."""
        return self.scorer.probabilities(data, offset)

    def predict(self, data: Any, *, offset: Any = None) -> NDArray[Any]:
        """The likeliest class of each row."""
        return self._labels.take(self.predict_proba(data, offset=offset).argmax(axis=1))

    @cached_property
    def _labels(self) -> NDArray[Any]:
        return np.array(self.classes, dtype=object if isinstance(self.classes[0], str) else None)

    def predict_counts(self, data: Any, trials: Any = None, *, offset: Any = None) -> Floats:
        """Expected counts, (rows, classes). `trials` is a number, an array or a column's name,
        and defaults to the column of trials that the model was fitted with."""
        table = self.scorer.read(data)
        if trials is None and self.response_type == "trials":
            trials = self.response.columns[1]
        if isinstance(trials, int | float | np.number):
            trials = np.full(table.n_rows, trials)
        name, values = read_numbers(table, trials, "trials")
        check_numbers(values, name, "trials")
        return self.predict_proba(table, offset=offset) * values[:, None]

    def predict_interval(
        self,
        data: Any,
        level: float = 0.95,
        *,
        method: Literal["delta", "imsl"] = "delta",
        offset: Any = None,
    ) -> tuple[Floats, Floats]:
        """Lower and upper limits for `predict_proba`.

        "delta" works on each class's log odds against the rest. "imsl" moves all the logits
        together, as IMSL does; with over two classes its limits can come out inverted.
        """
        from oddsmith.model.intervals import Limits

        if method not in ("delta", "imsl"):
            raise DataError(f"`method` is 'delta' or 'imsl', not {method!r}.")
        z, matrices = normal_quantile(level), self.whole("A prediction interval")
        with single_threaded_blas:
            covariance = each_class(self.scorer.to_slots, matrices.covariance)
        limits = Limits(self.encoding.layout, self.scorer.weights, covariance, z, method)
        most_rows = max(1, 2_000_000 // self.n_classes**2)
        lower, upper = self.scorer.run(data, offset, limits, 2, most_rows)
        return lower, upper

    def prediction_error(
        self, data: Any, *, target: Any = None, weights: Any = None, offset: Any = None
    ) -> float:
        """The mean of (expected - observed count) squared, over rows and classes."""
        table = self.scorer.read(data)
        return squared_error(
            table, self.response, self.predict_proba(table, offset=offset), target, weights
        )

    def save(self, path: str | os.PathLike[str], *, scoring_only: bool = False) -> None:
        """Write JSON. `scoring_only` leaves out the matrices, which can reveal rows."""
        matrices = None if scoring_only else self.matrices
        if matrices is not None and matrices.thin_states:
            warn(
                f"Only one or two rows have {names(matrices.thin_states, 20)}, so the matrices in "
                f"{path} reveal those rows. To share the model, save it for scoring only."
            )
        storage.write(path, self._parts(matrices))

    def _parts(self, matrices: Matrices | None) -> storage.Parts:
        return storage.Parts(self.encoding, self.response, self.estimate, matrices, self.notes)

    def whole(self, purpose: str) -> Matrices:
        if self.matrices is None and math.isnan(self.estimate.n_parameters):
            raise DataError(
                f"{purpose} needs a model from `fit` that has a Hessian. None is kept by `mine`, "
                "the lasso, the elastic net, a path, or a fit of over 10,000 coefficients."
            )
        if self.matrices is None:
            raise ModelFileError(
                f"{purpose} needs the matrices, and this model was saved for scoring only. "
                "Use a file that was saved whole."
            )
        return self.matrices


def _from_bytes(content: bytes) -> Model:
    source = "The pickled model"
    return Model(*storage.decode(parsed(content, source), source))


def _read_only(array: Floats) -> Floats:
    array.setflags(write=False)
    return array


def normal_quantile(level: float) -> float:
    if not isinstance(level, int | float | np.floating) or not 0 < level < 1:
        raise DataError(f"`level` lies between 0 and 1, as in 0.95; got {level!r}.")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)
