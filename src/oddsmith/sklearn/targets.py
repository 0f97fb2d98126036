"""y and the weights, read as scikit-learn reads them: every distinct label is a class."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from oddsmith.encoding.identifiers import is_text_identifier
from oddsmith.encoding.response import check_numbers
from oddsmith.encoding.spellings import plain
from oddsmith.errors import DataError
from oddsmith.native import Floats
from oddsmith.notes import counted, names, quoted
from oddsmith.sklearn.inputs import as_array
from oddsmith.tables.columns import ArrayColumn, Column
from oddsmith.tables.foreign import CodedColumn
from oddsmith.tables.frames import column_of, is_instance

Array = NDArray[Any]


class Target(NamedTuple):
    #: Sorted, in the labels' own type.
    classes: Array
    #: Each row's position among them, or -1 for a null.
    codes: Array
    weights: Floats | None = None

    def column(self) -> Column:
        if self.classes.dtype.kind in "biuf" and self.codes.min(initial=0) >= 0:
            return ArrayColumn(self.classes.take(self.codes))
        return CodedColumn(self.codes, _states(self.classes))

    def class_totals(self) -> Floats:
        if self.weights is not None:
            check_numbers(self.weights, None, "sample_weight", among=self.codes >= 0)
        return np.bincount(self.codes + 1, self.weights, len(self.classes) + 1)[1:].astype(float)

    def among(self, classes: Array) -> Target:
        """The same rows, coded by a list of classes that was settled before."""
        found = positions(self.classes, classes)
        if unknown := [label for label, at in zip(self.classes, found, strict=True) if at < 0]:
            raise DataError(
                f"y has the class {names(unknown)}, which is not among {names(classes)}. List "
                "every class in `classes=` on the first call of `partial_fit`."
            )
        return Target(classes, np.array([*found, -1]).take(self.codes), self.weights)

    def weighted(self, class_weight: Any) -> Target:
        if class_weight is None:
            return self
        factors = np.append(self._factors(class_weight), 0.0).take(self.codes)
        return self._replace(weights=factors if self.weights is None else factors * self.weights)

    def _factors(self, class_weight: Any) -> Floats:
        if isinstance(class_weight, str) and class_weight == "balanced":
            totals = self.class_totals()
            mean = totals.sum() / (np.count_nonzero(totals) or 1)
            return np.divide(mean, totals, out=np.zeros(len(totals)), where=totals > 0)
        if not isinstance(class_weight, Mapping):
            raise DataError(
                f"`class_weight` is 'balanced' or a dict from class to weight, as in "
                f"{{'yes': 5}}, not {class_weight!r}."
            )
        found = dict(zip(class_weight, positions(class_weight, self.classes), strict=True))
        unknown = [label for label, at in found.items() if at < 0]
        # A fold may lack a class, so a spare key is a slip only if some class goes without.
        if unknown and len(found) - len(unknown) < len(self.classes):
            raise DataError(
                f"`class_weight` names {names(unknown)}, and the classes are "
                f"{names(self.classes)}. Give its keys the labels' own spelling and type."
            )
        factors = np.ones(len(self.classes))
        for label, factor in class_weight.items():
            if not (isinstance(factor, int | float | np.number) and 0 <= factor < np.inf):
                raise DataError(
                    f"In `class_weight`, {quoted(label)} has {factor!r}. Give a number from 0 up."
                )
            if found[label] >= 0:
                factors[found[label]] = factor
        return factors


def read_target(y: Any, sample_weight: Any, n_rows: int) -> Target:
    target = read_labels(y, "y")
    if len(target.codes) != n_rows:
        raise DataError(
            f"X has {counted(n_rows, 'row')} and y has {len(target.codes):,}. Label each row."
        )
    if sample_weight is None:
        return target
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise DataError(
            f"`sample_weight` has the shape {weights.shape}. Give one number for each of the "
            f"{counted(n_rows, 'row')}."
        )
    return target._replace(weights=np.broadcast_to(weights, n_rows))


def read_labels(given: Any, role: str) -> Target:
    is_pandas = is_instance(given, "pandas", "Series")
    if given is None:
        raise DataError("A classifier requires y to be passed, but the target y is None.")
    if not (is_pandas or isinstance(given, pl.Series)):
        given = as_array(given)
        if given.ndim != 1:
            given = column_or_1d(given, warn=True)
        if given.dtype.kind == "c":
            raise DataError(f"Complex data not supported in {role}. Pass class labels.")
    distinct = column_of(given).distinct()
    # One row of each value gives the labels in their own type, without sorting all the rows.
    rows = np.full(len(distinct.values), -1)
    rows[distinct.codes] = np.arange(len(distinct.codes))
    rows[[code for code, value in enumerate(distinct.values) if value is None]] = -1
    present = np.flatnonzero(rows >= 0)
    labels = np.asarray((given.array if is_pandas else given)[rows[present]])
    if labels.dtype == object and all(isinstance(v, int | float | np.number) for v in labels):
        labels = np.array(labels.tolist())
    _refuse_fractions(labels, role)
    try:
        order = labels.argsort()
    except TypeError as error:
        raise DataError(
            f"Unknown label type: {role} mixes types, in {names(labels)}. Convert them to one."
        ) from error
    ranks = np.full(len(rows), -1)
    ranks[present[order]] = np.arange(len(order))
    return Target(labels[order], ranks.take(distinct.codes))


def _refuse_fractions(labels: Array, role: str) -> None:
    if labels.dtype.kind == "f" and len(
        odd := labels[np.isinf(labels) | (labels != labels.round())]
    ):
        raise DataError(
            f"Unknown label type: {role} is continuous, with values such as {odd[0]:g}. Cut it "
            "into classes, or, if these are classes, convert them to text."
        )


def refuse_identifiers(target: Target) -> None:
    n_classes, n_rows = len(target.classes), len(target.codes)
    if is_text_identifier(n_classes, n_rows, n_rows):
        raise DataError(
            f"y has {n_classes:,} different values in {n_rows:,} rows, so it looks like a "
            "continuous target or an identifier, not classes. Group its values first."
        )


def concatenated(targets: list[Target]) -> Target:
    """They have the same classes."""
    codes = np.concatenate([own.codes for own in targets])
    if all(own.weights is None for own in targets):
        return Target(targets[0].classes, codes)
    weights = [np.ones(len(own.codes)) if own.weights is None else own.weights for own in targets]
    return Target(targets[0].classes, codes, np.concatenate(weights))


def positions(labels: Iterable[Any], classes: Array) -> list[int]:
    """Where each label, or each of a model's states, stands among the classes; -1 if nowhere."""
    known = {state: position for position, state in enumerate(_states(classes))}
    return [known.get(state, -1) for state in _states(labels)]


def _states(labels: Iterable[Any]) -> list[Any]:
    return [plain(own.item() if isinstance(own, np.str_) else own, exact=True) for own in labels]
