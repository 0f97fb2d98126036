"""Each library's way from a user's table to a fitted model.

A contender fits, and returns a function that gives the class probabilities of a table.
Only the fit is timed. The peers run unpenalised, at their default tolerances. Of them,
only statsmodels computes standard errors.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

Inputs = np.ndarray | pd.DataFrame
Scorer = Callable[[Inputs], np.ndarray]


class UnsupportedError(Exception):
    """The library has no model for this workload."""


def oddsmith(inputs: Inputs, target: np.ndarray) -> Scorer:
    import oddsmith

    model = oddsmith.fit(inputs, target)
    assert np.isfinite(model.standard_errors).all()
    return model.predict_proba


def _discrete(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes(exclude="number"))


def _preparation(inputs: Inputs, dense: bool):
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    if isinstance(inputs, np.ndarray):
        return StandardScaler()
    numbers = inputs.select_dtypes("number")
    scale = StandardScaler()
    if numbers.head(1000).isna().any(axis=None):
        scale = make_pipeline(SimpleImputer(add_indicator=True), scale)
    one_hot = OneHotEncoder(drop="first", sparse_output=not dense)
    return ColumnTransformer(
        [("numbers", scale, list(numbers)), ("states", one_hot, _discrete(inputs))]
    )


def _pipeline(estimator: type, solver: str, inputs: Inputs, target: np.ndarray) -> Scorer:
    from sklearn.pipeline import make_pipeline

    model = estimator(C=np.inf, solver=solver, max_iter=1000)
    return make_pipeline(_preparation(inputs, dense=False), model).fit(inputs, target).predict_proba


def scikit_learn(solver: str, inputs: Inputs, target: np.ndarray) -> Scorer:
    from sklearn.linear_model import LogisticRegression

    return _pipeline(LogisticRegression, solver, inputs, target)


def intelex(solver: str, inputs: Inputs, target: np.ndarray) -> Scorer:
    from sklearnex.linear_model import LogisticRegression

    return _pipeline(LogisticRegression, solver, inputs, target)


def _both_classes(probability: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - probability, probability])


def glum(inputs: Inputs, target: np.ndarray) -> Scorer:
    from glum import GeneralizedLinearRegressor

    if target.max() > 1:
        raise UnsupportedError

    def prepare(table: Inputs) -> Inputs:
        if isinstance(table, np.ndarray):
            return table
        table = table.astype(dict.fromkeys(_discrete(table), "category"))
        gaps = [name for name in table.select_dtypes("float") if table[name].head(1000).hasnans]
        flags = {f"{name}_missing": table[name].isna().astype(float) for name in gaps}
        return table.assign(**flags).fillna(dict.fromkeys(gaps, 0.0)) if gaps else table

    def fit(alpha: float) -> GeneralizedLinearRegressor:
        return GeneralizedLinearRegressor(
            family="binomial", alpha=alpha, drop_first=True, cat_missing_method="convert"
        ).fit(prepare(inputs), target)

    # Aliased terms stop glum's plain fit, so there it gets a trace of ridge.
    model = fit(1e-8 if "education_num" in getattr(inputs, "columns", ()) else 0.0)
    return lambda table: _both_classes(model.predict(prepare(table)))


def statsmodels(inputs: Inputs, target: np.ndarray) -> Scorer:
    from statsmodels.discrete.discrete_model import Logit, MNLogit

    if isinstance(inputs, np.ndarray):
        encode = np.asarray  # Newton's method needs no scaling.
    else:
        if (
            len(inputs) * sum(inputs[name].head(20_000).nunique() for name in _discrete(inputs))
            > 2e8
        ):
            raise UnsupportedError  # Its dense one-hot design would take gigabytes.
        encode = _preparation(inputs.head(1000), dense=True).fit(inputs).transform

    def design(table: Inputs) -> np.ndarray:
        return np.column_stack([np.ones(len(table)), encode(table)])

    family = Logit if target.max() == 1 else MNLogit
    result = family(target, design(inputs), check_rank=False).fit(disp=False)
    assert result.bse is not None
    if family is MNLogit:
        return lambda table: result.predict(design(table))
    return lambda table: _both_classes(result.predict(design(table)))


CONTENDERS: dict[str, Callable[[Inputs, np.ndarray], Scorer]] = {
    "oddsmith": oddsmith,
    "sklearn-lbfgs": partial(scikit_learn, "lbfgs"),
    "sklearn-newton": partial(scikit_learn, "newton-cholesky"),
    "intelex-lbfgs": partial(intelex, "lbfgs"),
    "intelex-newton": partial(intelex, "newton-cg"),
    "glum": glum,
    "statsmodels": statsmodels,
}
