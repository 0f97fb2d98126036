"""`LogisticRegression`: `fit` and `update` behind scikit-learn's interface."""

# ruff: noqa: N803  (scikit-learn routes every argument that is not named X or y as metadata)

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, Literal, Self

import numpy as np
from msgspec.structs import replace
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.specs import ColumnSpec, Discrete
from oddsmith.errors import DataError
from oddsmith.fitting.pipeline import fit
from oddsmith.merging.updating import update
from oddsmith.model.estimate import Penalty
from oddsmith.model.model import Model
from oddsmith.native import Floats
from oddsmith.notes import names
from oddsmith.sklearn import targets
from oddsmith.sklearn.inputs import joined, named, two_dimensional
from oddsmith.sklearn.layout import Coefficients, as_decisions, coefficients_of, spread
from oddsmith.sklearn.targets import Array, Target
from oddsmith.tables.frames import from_memory
from oddsmith.tables.table import Table, loose

_EXACT_LABELS = Discrete(exact=True)


class LogisticRegression(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Logistic regression on a raw table, with the defaults of `oddsmith.fit`.

    X may hold text, dates and nulls, and needs no scaling. There is no penalty unless you ask
    for one or no maximum exists; `model_.notes` has every decision that was made for you.

    Parameters
    ----------
    penalty
        None, a strength, "auto" to cross-validate the strength, or a `Penalty`.
    l1_ratio
        Goes with a strength: 0 is ridge and 1 is the lasso.
    class_weight
        A dict from class to weight, or "balanced". It multiplies `sample_weight`.
    inputs, columns, interactions, reference, reference_class, intercept, method
        As in `oddsmith.fit`. An array's columns are named x0, x1, ...
    offset
        The name of a column of X.

    Attributes
    ----------
    model_
        The fitted `Model`. None while `partial_fit` has seen only one class.
    classes_, n_features_in_, feature_names_in_
        As everywhere in scikit-learn.
    coef_, intercept_, terms_
        In raw units, with one row for two classes. `terms_` names the columns of `coef_`.
    """

    model_: Model | None
    classes_: Array
    #: Where the model's classes stand in `classes_`.
    _known: list[int]
    #: The batches so far, while `partial_fit` waits for a class.
    _held: list[tuple[Table, Target]]

    def __init__(
        self,
        *,
        penalty: float | Literal["auto"] | Penalty | None = None,
        l1_ratio: float = 0.0,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        inputs: Sequence[str] | None = None,
        columns: Mapping[str, ColumnSpec] | None = None,
        interactions: Sequence[tuple[str, str]] = (),
        reference: Mapping[str, Any] | None = None,
        reference_class: Any = None,
        offset: str | None = None,
        intercept: bool = True,
        method: Literal["auto", "ml", "firth"] = "auto",
    ) -> None:
        self.penalty = penalty
        self.l1_ratio = l1_ratio
        self.class_weight = class_weight
        self.inputs = inputs
        self.columns = columns
        self.interactions = interactions
        self.reference = reference
        self.reference_class = reference_class
        self.offset = offset
        self.intercept = intercept
        self.method = method

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepted = tags.input_tags
        accepted.allow_nan = accepted.sparse = accepted.string = accepted.categorical = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Rows are matched by position. Weights are frequencies."""
        if self.__sklearn_is_fitted__():
            del self.model_  # A failure must not leave it beside the new columns.
        table = self._start(X, y)
        target = targets.read_target(y, sample_weight, table.n_rows)
        targets.refuse_identifiers(target)
        model = self._fitted(table, target.weighted(self.class_weight), self.reference_class)
        return self._keep(model, target.classes)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows through `oddsmith.update`. Pass each row once: a second time, it counts twice.

        `classes` lists them all, and is needed on the first call if its rows lack some. Rows are
        kept until every class has come, because a model cannot be updated with a new one.
        """
        self._refuse_what_cannot_be_updated()
        is_first = not self.__sklearn_is_fitted__()
        table = self._start(X, y) if is_first else self._read(X)
        target = targets.read_target(y, sample_weight, table.n_rows)
        target = target.among(self._all_classes(classes, target)).weighted(self.class_weight)
        if not (is_first or self._held):
            return self._keep(self._updated(table, target), target.classes)

        known, held = ([], []) if is_first else (self._known, self._held)
        seen = sorted({*known, *np.flatnonzero(target.class_totals()).tolist()})
        if len(seen) == 1 < len(target.classes):
            model = None
        elif is_first or len(seen) > len(known):
            model = self._refitted([*held, (table, target)], seen)
        else:
            model = self._updated(table, target)
        self._keep(model, target.classes, seen)
        if len(seen) < len(target.classes):  # The caller may fill the same arrays again.
            self._held = [*held, deepcopy((table, target))]
        return self

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        likeliest = self._logits(X).argmax(axis=1)
        return self.classes_[self._known].take(likeliest)

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes), in the order of `classes_`."""
        table, model = self._read(X), self.model_
        found = np.ones((table.n_rows, 1)) if model is None else model.predict_proba(table)
        return spread(found, self._known, len(self.classes_), 0.0)

    def predict_log_proba(self, X: Any) -> Floats:
        """Exact also where a probability rounds to 0 or 1."""
        logits = self._logits(X)
        logits -= logsumexp(logits, axis=1, keepdims=True)
        return spread(logits, self._known, len(self.classes_), -np.inf)

    def decision_function(self, X: Any) -> Floats:
        """The log odds of `classes_[1]`; or, with more classes, logits that sum to zero."""
        scores = self._as_decisions(self._logits(X), -np.inf)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    @property
    def coef_(self) -> Floats:
        return self._as_decisions(self._coefficients().slopes.T, 0.0).T

    @property
    def intercept_(self) -> Floats:
        return self._as_decisions(self._coefficients().intercepts[None], -np.inf)[0]

    @property
    def terms_(self) -> Array:
        return np.array(self._coefficients().terms, dtype=object)

    def _start(self, X: Any, y: Any) -> Table:
        """Read the first rows, whose columns all later ones must match."""
        inputs = two_dimensional(X)
        validate_data(self, inputs, y, skip_check_array=True)
        table = from_memory(inputs)
        self._columns = list(table.columns)
        name, taken = getattr(y, "name", None), set(map(loose, self._columns))
        self._target_name = str(name) if isinstance(name, str) and name else "y"
        while loose(self._target_name) in taken:
            self._target_name += "_"
        return table

    def _read(self, X: Any) -> Table:
        check_is_fitted(self)
        inputs = two_dimensional(X)
        validate_data(self, inputs, reset=False, skip_check_array=True)
        return named(from_memory(inputs), self._columns)

    def _keep(self, model: Model | None, classes: Array, seen: Sequence[int] = ()) -> Self:
        self.model_, self.classes_ = model, classes
        self._known = list(seen) if model is None else targets.positions(model.classes, classes)
        self._held = []
        return self

    def _fitted(self, table: Table, target: Target, reference_class: Any) -> Model:
        if not (self.offset is None or isinstance(self.offset, str)):
            raise DataError("`offset` is the name of a column of X, so that it follows its rows.")
        # Only a target that is a column can be told to keep its labels' spellings apart.
        name, columns = self._target_name, {} if self.columns is None else self.columns
        model = fit(
            table.replacing({name: target.column()}),
            name,
            inputs=self.inputs,
            columns={**columns, name: _EXACT_LABELS} if isinstance(columns, Mapping) else columns,
            interactions=self.interactions,
            reference=self.reference,
            reference_class=reference_class,
            weights=target.weights,
            offset=self.offset,
            intercept=self.intercept,
            penalty=self._penalty(),
            method=self.method,
        )
        if not table.positional:
            return model
        # That column is no part of the arrays that the model will score.
        encoding = Encoding(replace(model.encoding.description, array_width=len(table.columns)))
        return Model(encoding, model.response, model.estimate, model.matrices, model.notes)

    def _refitted(self, batches: list[tuple[Table, Target]], seen: list[int]) -> Model:
        target = targets.concatenated([own for _, own in batches])
        (position,) = targets.positions([self.reference_class], target.classes)
        is_yet_to_come = position >= 0 and position not in seen
        table = joined([own for own, _ in batches])
        return self._fitted(table, target, None if is_yet_to_come else self.reference_class)

    def _updated(self, table: Table, target: Target) -> Model:
        assert self.model_ is not None
        counts_once = target.weights is None and self.model_.response.has_weights
        weights = 1 if counts_once else target.weights
        labels, penalty = target.column(), self._penalty()
        # Those who use `partial_fit` may mean to repeat a batch.
        return update(
            self.model_, table, target=labels, weights=weights, penalty=penalty, again=True
        )

    def _penalty(self) -> Penalty | None:
        if self.penalty is None and self.l1_ratio != 0:
            raise DataError(
                f"l1_ratio={self.l1_ratio!r} needs a `penalty`, since by default there is none. "
                "Pass a strength, or penalty='auto'."
            )
        if self.penalty is None:
            return None
        if isinstance(self.penalty, str) and self.penalty != "auto":
            raise DataError(
                f"`penalty` is a strength, 'auto' or a Penalty, not {self.penalty!r}. For ridge "
                "pass, say, penalty=0.01, and for the lasso add l1_ratio=1."
            )
        if not isinstance(self.penalty, Penalty):
            return Penalty(self.penalty, self.l1_ratio)
        if self.l1_ratio not in (0, self.penalty.l1_ratio):
            raise DataError(
                f"l1_ratio={self.l1_ratio!r} conflicts with {self.penalty!r}. Pass a plain "
                "strength as `penalty`, or leave `l1_ratio` out."
            )
        return self.penalty

    def _refuse_what_cannot_be_updated(self) -> None:
        penalty = self._penalty() or Penalty(0)
        if penalty.strength == "auto" or (penalty.strength and penalty.l1_ratio):
            raise DataError(
                f"`partial_fit` takes only ridge of a given strength, not {penalty!r}. Give "
                "`penalty` a number, with l1_ratio=0, or use `fit`."
            )
        if self.method != "auto":
            raise DataError(
                f"`partial_fit` cannot keep to method={self.method!r}. Use 'auto', or `fit`."
            )
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            raise DataError(
                "`partial_fit` cannot use class_weight='balanced', which needs all the labels. "
                "Pass a dict, as from sklearn.utils.compute_class_weight on a large sample."
            )

    def _all_classes(self, given: Any, target: Target) -> Array:
        listed = None if given is None else targets.read_labels(given, "`classes`").classes
        if not self.__sklearn_is_fitted__():
            if listed is not None:
                return listed
            targets.refuse_identifiers(target)
            return target.classes
        if listed is not None and not np.array_equal(listed, self.classes_):
            raise DataError(
                f"`classes` lists {names(listed)}, and earlier rows had {names(self.classes_)}. "
                "Pass the same classes, or start again with a new classifier."
            )
        return self.classes_

    def _logits(self, X: Any) -> Floats:
        """(rows, the model's classes), with each row's largest at zero."""
        table = self._read(X)
        if self.model_ is None:
            return np.zeros((table.n_rows, 1))
        scorer = self.model_.scorer
        return scorer.run(table, None, lambda block: [block.logits(scorer.weights)], 1)[0]

    def _coefficients(self) -> Coefficients:
        check_is_fitted(self)
        if self.model_ is None:
            return Coefficients(self._columns, np.zeros((1, len(self._columns))), np.zeros(1))
        return coefficients_of(self.model_, self._columns)

    def _as_decisions(self, logits: Floats, absent: float) -> Floats:
        return as_decisions(logits, self._known, len(self.classes_), absent)
