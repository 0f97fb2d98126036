"""Each library's way from a user's table to a fitted model.

A contender fits, and returns a function that gives the class probabilities of a table.
The peers run unpenalised, at their default tolerances. Of them, only statsmodels computes
standard errors.
"""

import os
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

Inputs = np.ndarray | pd.DataFrame | sparse.csr_array
Scorer = Callable[[Inputs], np.ndarray]


class UnsupportedError(Exception):
    """The library cannot fit this workload."""


def oddsmith(inputs: Inputs, target: np.ndarray) -> Scorer:
    import oddsmith

    model = oddsmith.fit(inputs, target)
    assert np.isfinite(model.standard_errors).all()
    return model.predict_proba


def classifier(inputs: Inputs, target: np.ndarray) -> Scorer:
    from oddsmith.sklearn import LogisticRegression

    return LogisticRegression().fit(inputs, target).predict_proba


def _discrete(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes(exclude="number"))


def _is_numeric(inputs: Inputs) -> bool:
    return isinstance(inputs, np.ndarray) or all(dtype.kind in "fb" for dtype in inputs.dtypes)


def _preparation(inputs: Inputs):
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    if sparse.issparse(inputs):
        return StandardScaler(with_mean=False)
    if _is_numeric(inputs):
        return StandardScaler()
    numbers = inputs.select_dtypes("number")
    scale = StandardScaler()
    if numbers.head(1000).isna().any(axis=None):
        scale = make_pipeline(SimpleImputer(add_indicator=True), scale)
    one_hot = OneHotEncoder(drop="first")
    return ColumnTransformer(
        [("numbers", scale, list(numbers)), ("states", one_hot, _discrete(inputs))]
    )


def _pipeline(model: object, inputs: Inputs, target: np.ndarray) -> Scorer:
    from sklearn.pipeline import make_pipeline

    return make_pipeline(_preparation(inputs), model).fit(inputs, target).predict_proba


def scikit_learn(solver: str, inputs: Inputs, target: np.ndarray) -> Scorer:
    from sklearn.linear_model import LogisticRegression

    return _pipeline(LogisticRegression(alpha=0, solver=solver, max_iter=1000), inputs, target)


def intelex(solver: str, inputs: Inputs, target: np.ndarray) -> Scorer:
    """With no penalty, or with Newton-CG outside its preview, it falls back to scikit-learn."""
    if solver == "newton-cg":
        os.environ["SKLEARNEX_PREVIEW"] = "1"
    from sklearnex.linear_model import LogisticRegression

    return _pipeline(LogisticRegression(C=1e12, solver=solver, max_iter=1000), inputs, target)


def _both_classes(probability: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - probability, probability])


def _filled(frame: pd.DataFrame) -> pd.DataFrame:
    """Categorical columns, and a missing indicator for each number that has nulls."""
    frame = frame.astype(dict.fromkeys(_discrete(frame), "category"))
    gaps = [name for name in frame.select_dtypes("float") if frame[name].head(1000).hasnans]
    flags = {f"{name}_missing": frame[name].isna().astype(float) for name in gaps}
    return frame.assign(**flags).fillna(dict.fromkeys(gaps, 0.0)) if gaps else frame


def glum(inputs: Inputs, target: np.ndarray) -> Scorer:
    from glum import GeneralizedLinearRegressor

    if target.max() > 1:
        raise UnsupportedError("no multinomial model")
    if sparse.issparse(inputs):
        prepare = sparse.csc_matrix
    else:
        prepare = partial(np.asarray, dtype=float) if _is_numeric(inputs) else _filled
    # Aliased terms stop glum's plain fit, so on the census it gets a trace of ridge.
    alpha = 1e-8 if "education_num" in getattr(inputs, "columns", ()) else 0.0
    model = GeneralizedLinearRegressor(
        family="binomial", alpha=alpha, drop_first=True, cat_missing_method="convert"
    ).fit(prepare(inputs), target)
    return lambda table: _both_classes(model.predict(prepare(table)))


def statsmodels(lean: bool, inputs: Inputs, target: np.ndarray) -> Scorer:
    """`lean` skips its checks for a constant column and for aliased terms."""
    from statsmodels.api import Logit, MNLogit, add_constant

    if sparse.issparse(inputs):
        raise UnsupportedError("it takes no sparse matrix")
    numeric = _is_numeric(inputs)
    if not numeric and len(inputs) > 500_000:
        raise UnsupportedError("its dense one-hot design would take gigabytes")

    def design(table: Inputs) -> Inputs:
        if not numeric:
            table = pd.get_dummies(_filled(table), drop_first=True, dtype=float)
        elif table.shape[1] > 50:  # It cannot take booleans, which only wide workloads have.
            table = np.asarray(table, dtype=float)
        return np.column_stack([np.ones(len(table)), table]) if lean else add_constant(table)

    family = Logit if target.max() == 1 else MNLogit
    result = family(target, design(inputs), check_rank=not lean).fit(disp=False)
    assert result.bse is not None
    if family is MNLogit:
        return lambda table: np.asarray(result.predict(design(table)))
    return lambda table: _both_classes(result.predict(design(table)))


CONTENDERS: dict[str, Callable[[Inputs, np.ndarray], Scorer]] = {
    "oddsmith": oddsmith,
    "oddsmith-sklearn": classifier,
    "sklearn-lbfgs": partial(scikit_learn, "lbfgs"),
    "sklearn-newton": partial(scikit_learn, "newton-cholesky"),
    "sklearn-cg": partial(scikit_learn, "newton-cg"),
    "intelex-lbfgs": partial(intelex, "lbfgs"),
    "intelex-newton": partial(intelex, "newton-cg"),
    "glum": glum,
    "statsmodels": partial(statsmodels, False),
    "statsmodels-lean": partial(statsmodels, True),
}


def one_fold(peer, inputs, target, held):
    """Here, since a worker process cannot import it from the script that is running."""
    from sklearn.metrics import log_loss, roc_auc_score

    predicted = CONTENDERS[peer](inputs[~held], target[~held])(inputs[held])
    scores = predicted[:, 1] if predicted.shape[1] == 2 else predicted
    return log_loss(target[held], predicted), roc_auc_score(target[held], scores, multi_class="ovr")
