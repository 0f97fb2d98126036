"""The scikit-learn classifier, with scikit-learn's own checks and estimator as oracles."""

import datetime as dt
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from support import customers, draw_labels, notes_of

import oddsmith
from oddsmith import DataError, Penalty
from oddsmith.sklearn import LogisticRegression


def numbers(classes=2, rows=400, seed=0):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(rows, 4))
    labels = draw_labels(random, inputs @ random.normal(0, 0.7, (4, classes - 1)))
    return inputs * [1, 10, 0.1, 3] + [0, 50, 1, -2], labels


def raw(**options):
    frame = customers(nulls=True, **options)
    return frame.drop("y"), frame["y"]


def oracle(**options):
    return linear_model.LogisticRegression(
        **{"alpha": 0, "solver": "newton-cholesky", "tol": 1e-12, **options}
    )


def in_batches(classifier, inputs, labels, size, **options):
    for start in range(0, len(labels), size):
        classifier.partial_fit(
            inputs[start : start + size], labels[start : start + size], **options
        )
    return classifier


class OnUnroundedData(LogisticRegression):
    """The checks round their numbers for a classifier that takes categories."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = False
        return tags


@pytest.mark.parametrize(
    "classifier",
    [LogisticRegression(), LogisticRegression(penalty=0.01), OnUnroundedData()],
    ids=str,
)
def test_every_estimator_check_runs_and_passes(classifier, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, one check skips itself.
    results = estimator_checks.check_estimator(classifier)
    assert {result["status"] for result in results} == {"passed"}


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_class_weight_balanced_linear_classifier,
    ],
)
def test_checks_that_scikit_learn_keeps_for_its_own_estimators(check):
    check("LogisticRegression", LogisticRegression())


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"reference_class": 1}, {}),
        ({"intercept": False}, {"fit_intercept": False}),
        ({"class_weight": "balanced"}, {"class_weight": "balanced"}),
        ({"class_weight": {1: 3.5}}, {"class_weight": {1: 3.5}}),
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_agrees_with_scikit_learn(classes, ours, theirs, weighted):
    inputs, labels = numbers(classes)
    weights = np.random.default_rng(1).integers(4, size=len(labels)) if weighted else None
    found = LogisticRegression(**ours).fit(inputs, labels, weights)
    expected = oracle(**theirs).fit(inputs, labels, weights)
    for name in ("coef_", "intercept_"):
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-6, strict=True)
    for name in ("decision_function", "predict_proba", "predict_log_proba", "predict"):
        own = getattr(found, name)(inputs)
        assert_allclose(own, getattr(expected, name)(inputs), atol=1e-6, strict=True)


@pytest.mark.parametrize("penalty", [0.05, Penalty(0.05)])
def test_ridge_agrees_with_scikit_learn(penalty):
    inputs, labels = numbers()
    found = LogisticRegression(penalty=penalty).fit(inputs, labels)
    expected = make_pipeline(StandardScaler(), oracle(alpha=0.05 * 400)).fit(inputs, labels)
    assert_allclose(found.predict_proba(inputs), expected.predict_proba(inputs), atol=1e-7)


def test_the_lasso_agrees_with_scikit_learn():
    inputs, labels = numbers()
    inputs = StandardScaler().fit_transform(inputs)
    found = LogisticRegression(penalty=0.05, l1_ratio=1).fit(inputs, labels)
    expected = oracle(alpha=0.05 * 400, l1_ratio=1, solver="saga", max_iter=9999, random_state=0)
    expected.fit(inputs, labels)
    assert 0 < np.count_nonzero(expected.coef_) < 4
    assert_allclose(found.coef_, expected.coef_, atol=1e-4)
    assert_array_equal(found.coef_ == 0, expected.coef_ == 0)


def test_a_cross_validated_strength_is_that_of_fit():
    inputs, labels = numbers()
    found = LogisticRegression(penalty="auto", l1_ratio=0.5).fit(inputs, labels)
    expected = oddsmith.fit(inputs, labels, penalty=Penalty("auto", 0.5))
    assert_array_equal(found.predict_proba(inputs), expected.predict_proba(inputs))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    "options",
    [{}, {"intercept": False}, {"penalty": 0.1}, {"inputs": [3, 2, 0]}, {"offset": 3}],
    ids=str,
)
def test_coefficients_line_up_with_the_columns(classes, container, options):
    inputs, labels = numbers(classes)
    inputs = np.column_stack(
        [np.full(400, 7.0), inputs[:, ::2], inputs[:, 3] / 9, inputs[:, 0] * 2]
    )
    prefix = "" if container is pd.DataFrame else "x"
    names = np.array([f"{prefix}{column}" for column in range(5)])
    options = {k: names[v].tolist() if k in ("inputs", "offset") else v for k, v in options.items()}
    found = LogisticRegression(**options).fit(container(inputs), labels)
    assert_array_equal(found.terms_, names)
    new = np.random.default_rng(2).normal(size=(9, 5))
    scores = (new @ found.coef_.T + found.intercept_).squeeze()
    assert_allclose(found.decision_function(container(new)), scores, atol=1e-9)


def test_extreme_scores_keep_their_digits():
    inputs, labels = numbers()
    found = LogisticRegression().fit(inputs, labels)
    far = inputs[:1] + np.outer([50, -50, 1e6, -1e6], [1 / found.coef_[0, 0], 0, 0, 0])
    scores = far @ found.coef_[0] + found.intercept_
    assert_allclose(found.decision_function(far), scores, rtol=1e-12)
    expected = -np.logaddexp(0, np.column_stack([scores, -scores]))
    assert_allclose(found.predict_log_proba(far), expected, rtol=1e-10)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.to_arrow(),
        lambda frame: frame.to_pandas().set_axis(np.arange(600)[::-1]),
        lambda frame: frame.to_pandas().convert_dtypes().set_axis([7, 5, 3, 1], axis=1),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.rows(),
    ],
    ids=["polars", "arrow", "pandas", "numbered", "objects", "list"],
)
def test_raw_tables_give_the_model_of_fit(convert):
    inputs, labels = raw(classes=3)
    found = LogisticRegression().fit(convert(inputs), labels.to_pandas())
    expected = oddsmith.fit(inputs, labels)
    assert_allclose(found.model_.standard_errors, expected.standard_errors)
    again = pickle.loads(pickle.dumps(found))
    assert_allclose(again.predict_proba(convert(inputs)), expected.predict_proba(inputs))
    assert_allclose(found.model_.predict_proba(convert(inputs)), expected.predict_proba(inputs))


def test_the_arguments_of_fit_and_the_names_of_terms():
    inputs, labels = raw()
    options = {
        "columns": {"region": "ignore"},
        "interactions": [("age", "plan")],
        "reference": {"plan": "pro"},
        "method": "firth",
    }
    found = LogisticRegression(**options).fit(inputs, labels)
    model = oddsmith.fit(inputs, labels, **options)
    expected = dict(zip(model.terms, model.coefficients[0], strict=True)) | {"region": 0}
    assert found.terms_.tolist() == [
        *("age", "plan=basic", "plan=plus", "income", "income=(missing)", "region"),
        *("age:plan=basic", "age:plan=plus"),
    ]
    assert_allclose(found.coef_[0], [expected[term] for term in found.terms_])
    assert found.feature_names_in_.tolist() == inputs.columns


def test_a_column_named_like_the_target_is_an_input():
    inputs, labels = numbers()
    frame = pd.DataFrame(inputs, columns=["x", "y", "Y_", "z"])
    found = LogisticRegression().fit(frame, pd.Series(labels, name="y"))
    assert_allclose(found.coef_, oracle().fit(inputs, labels).coef_, atol=1e-6)


def test_frames_and_arrays_stand_in_for_each_other():
    inputs, labels = numbers()
    frame = pd.DataFrame(inputs, columns=["x3", "x2", "a", "b"])
    expected = oracle().fit(inputs, labels).predict_proba(inputs)
    for trained, scored in (frame, inputs), (inputs, frame):
        found = LogisticRegression().fit(trained, labels)
        with pytest.warns(UserWarning, match="feature names"):
            assert_allclose(found.predict_proba(scored), expected, atol=1e-7)
    with pytest.raises(DataError, match="array of 4 columns"):
        found.model_.predict(np.hstack([inputs, inputs]))


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["Churn", "churn", "churn "]),
        np.array(["", " ", "NA"], dtype=object),
        np.array(["Yes", "no"]),
        np.array(["01", "1", "1.0"]),
        np.array([b"a", b"b"]),
        np.array([False, True]),
        np.array([-1, 2**60, 2**60 + 1]),
        np.array([3, 200], np.uint8),
        np.array([1, 2, 5], np.float32),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
        np.array([dt.date(2020, 1, 1), dt.date(2021, 1, 1)]),
    ],
    ids=str,
)
def test_labels_keep_their_type_and_spelling(classes):
    inputs, codes = numbers(len(classes))
    weights = {classes[0]: 2.0}
    expected = oracle(class_weight={0: 2.0}).fit(inputs, codes)
    found = LogisticRegression(class_weight=weights).fit(inputs, classes[codes])
    assert_array_equal(found.classes_, classes, strict=True)
    assert_array_equal(found.predict(inputs), classes[expected.predict(inputs)], strict=True)
    assert_allclose(found.coef_, expected.coef_, atol=1e-6)
    found = pickle.loads(pickle.dumps(found)).partial_fit(
        inputs[::-1][1:], classes[codes][::-1][1:]
    )
    assert_allclose(found.predict_proba(inputs), expected.predict_proba(inputs), atol=0.02)


@pytest.mark.parametrize(
    ("wrap", "classes"),
    [
        (list, ["a", "b"]),
        (pl.Series, ["a", "b"]),
        (lambda y: pl.Series(y, dtype=pl.Enum(["c", "b", "a"])), ["a", "b"]),
        (lambda y: pd.Series(pd.Categorical(y, ["c", "b", "a"])), ["a", "b"]),
        (lambda y: pd.Series(y, dtype="category"), [3, 10]),
        (pd.Categorical, ["a", "b"]),
        (lambda y: pd.Series(y, dtype="Int64"), [3, 10]),
        (lambda y: pd.Series(y, dtype="boolean"), [False, True]),
        (lambda y: np.array(y, dtype=object), [3, 10]),
        (lambda y: np.array(y, dtype=float), [0, 1]),
    ],
)
def test_labels_in_any_container_and_with_nulls(wrap, classes):
    inputs, codes = numbers()
    labels = wrap([None, *(classes[code] for code in codes[1:])])
    found = LogisticRegression(class_weight="balanced").fit(inputs, labels)
    expected = oracle(class_weight="balanced").fit(inputs[1:], codes[1:])
    assert found.classes_.tolist() == classes
    assert_allclose(found.coef_, expected.coef_, atol=1e-6)
    assert "Left out 1 row" in notes_of(found.model_)
    found.set_params(class_weight=None).partial_fit(inputs, labels)
    assert found.model_.n_rows == 2 * 399


def test_a_column_vector_of_labels():
    inputs, labels = numbers()
    with pytest.warns(DataConversionWarning):
        found = LogisticRegression().fit(inputs, pd.DataFrame({"y": labels}))
    assert_allclose(found.coef_, oracle().fit(inputs, labels).coef_, atol=1e-6)


def test_a_class_without_weight_is_never_predicted():
    inputs, labels = numbers(3)
    found = LogisticRegression(class_weight={0: 0}).fit(inputs, labels)
    expected = oracle().fit(inputs[labels > 0], labels[labels > 0]).predict_proba(inputs)
    assert_allclose(found.predict_proba(inputs), np.pad(expected, [(0, 0), (1, 0)]), atol=1e-7)
    assert_allclose(found.decision_function(inputs), inputs @ found.coef_.T + found.intercept_)


def test_in_a_pipeline_and_a_grid_search():
    inputs, labels = raw()
    scale = make_column_transformer((StandardScaler(), ["age"]), remainder="passthrough")
    pipeline = make_pipeline(scale.set_output(transform="pandas"), LogisticRegression())
    grid = {"logisticregression__penalty": [1e3, 0.01]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3, error_score="raise")
    search.fit(inputs.to_pandas(), labels.to_numpy())
    expected = oddsmith.fit(inputs, labels, penalty=Penalty(0.01)).predict_proba(inputs)
    assert_allclose(search.predict_proba(inputs.to_pandas()), expected, atol=1e-7)


def test_in_other_processes():
    inputs, labels = numbers()
    found = cross_val_score(LogisticRegression(), inputs, labels, scoring="roc_auc", n_jobs=2)
    assert_allclose(found, cross_val_score(oracle(), inputs, labels, scoring="roc_auc"))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "wrap", [CalibratedClassifierCV, lambda own: RFE(own, n_features_to_select=2)]
)
def test_inside_other_estimators(classes, wrap):
    inputs, labels = numbers(classes)
    found, expected = (wrap(own).fit(inputs, labels) for own in (LogisticRegression(), oracle()))
    assert_allclose(found.predict_proba(inputs), expected.predict_proba(inputs), atol=1e-5)


def test_metadata_routing():
    inputs, labels = numbers()
    weights = {"often": np.random.default_rng(1).integers(1, 9, size=400)}

    def fitted(classifier):
        classifier.set_fit_request(sample_weight="often").set_score_request(sample_weight=False)
        found = cross_validate(classifier, inputs, labels, params=weights, return_estimator=True)
        return [own.coef_ for own in found["estimator"]]

    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(fitted(LogisticRegression()), fitted(oracle()), atol=1e-6)


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("penalty", [None, Penalty(0.05)])
def test_partial_fit_is_update(first, penalty):
    inputs, labels = raw(classes=3)
    found = LogisticRegression(penalty=penalty)
    getattr(found, first)(inputs[:300], labels[:300], sample_weight=np.full(300, 2))
    found.partial_fit(inputs[300:], labels[300:])
    model = oddsmith.fit(inputs[:300], labels[:300], weights=np.full(300, 2), penalty=penalty)
    model = oddsmith.update(model, inputs[300:], target=labels[300:], weights=1, penalty=penalty)
    assert_allclose(found.predict_proba(inputs), model.predict_proba(inputs))
    assert found.model_.penalty == penalty


@pytest.mark.parametrize("size", [1, 100])
def test_batches_come_close_to_one_fit(size):
    inputs, labels = numbers(rows=300)
    found = in_batches(LogisticRegression(penalty=0.02), inputs, labels, size, classes=[0, 1])
    expected = make_pipeline(StandardScaler(), oracle(alpha=0.02 * 300)).fit(inputs, labels)
    assert_allclose(found.predict_proba(inputs), expected.predict_proba(inputs), atol=0.02)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
def test_classes_that_come_late(container):
    inputs, labels = numbers(3)
    inputs[np.random.default_rng(1).random(inputs.shape) < 0.8] = 0
    ones, twos, zeros = (np.flatnonzero(labels == label) for label in (1, 2, 0))
    found, buffer = LogisticRegression(reference_class=0), np.empty_like(inputs)

    def add(rows):
        buffer[: len(rows)] = inputs[rows]
        batch = buffer[: len(rows)] if container is np.array else container(buffer[: len(rows)])
        found.partial_fit(batch, labels[rows], classes=[2, 1, 0])
        return pickle.loads(pickle.dumps(found)).predict_proba(container(inputs))

    assert (add(ones) == [0, 1, 0]).all()
    assert (found.predict(container(inputs)) == 1).all()
    assert found.coef_.shape == (3, 4)
    add(twos[:-5])
    pair = oracle().fit(inputs[labels > 0], labels[labels > 0]).predict_proba(inputs)
    assert_allclose(add(twos[-5:]), np.pad(pair, [(0, 0), (1, 0)]), atol=0.01)
    assert_allclose(add(zeros), oracle().fit(inputs, labels).predict_proba(inputs), atol=1e-6)
    assert len(pickle.dumps(found)) < inputs.nbytes / 2  # The rows have been let go.


def test_held_batches_keep_their_types_and_weights():
    inputs, labels = raw()
    frame = inputs.to_pandas().assign(zone=pd.Categorical(np.arange(600) % 3))
    labels, found = labels.to_numpy(), LogisticRegression()
    found.partial_fit(frame[labels == 0], labels[labels == 0], classes=[0, 1], sample_weight=2)
    found.partial_fit(frame[labels == 1], labels[labels == 1])
    expected = oddsmith.fit(frame, labels, weights=2 - labels)
    assert found.model_.terms == expected.terms
    assert_allclose(found.model_.coefficients, expected.coefficients)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "auto"}, "only ridge"),
        ({"penalty": 0.1, "l1_ratio": 0.5}, "only ridge"),
        ({"method": "firth"}, "method='firth'"),
        ({"class_weight": "balanced"}, "compute_class_weight"),
    ],
)
def test_partial_fit_refuses_what_update_cannot_do(options, message):
    with pytest.raises(DataError, match=message):
        LogisticRegression(**options).partial_fit(*numbers())


def test_a_refused_batch_changes_nothing():
    inputs, labels = numbers()
    found = LogisticRegression().partial_fit(inputs, labels)
    model = found.model_
    with pytest.raises(DataError, match=r"class '2'.*`classes=`"):
        found.partial_fit(inputs, labels + 1)
    with pytest.raises(DataError, match="the same classes"):
        found.partial_fit(inputs, labels, classes=[0, 1, 2])
    assert found.model_ is model


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({"penalty": "l2"}, {}, "penalty=0.01"),
        ({"penalty": Penalty(0.1), "l1_ratio": 1}, {}, "conflicts"),
        ({"class_weight": "even"}, {}, "'balanced' or a dict"),
        ({"class_weight": {"1": 2}}, {}, "own spelling and type"),
        ({"class_weight": {1: -2}}, {}, "from 0 up"),
        ({"offset": np.zeros(400)}, {}, "name of a column"),
        ({}, {"X": "churn.csv"}, "oddsmith.fit"),
        ({}, {"X": pl.LazyFrame({"a": [1]})}, "oddsmith.fit"),
        ({}, {"y": np.arange(400)}, "identifier"),
        ({}, {"y": [1, "a"] * 200}, "mixes types"),
        ({}, {"y": [0, 1]}, "400 rows and y has 2"),
        ({}, {"sample_weight": np.linspace(1, -1, 400)}, "row 201"),
    ],
)
def test_a_refused_fit_says_why_and_leaves_no_model(options, given, message):
    inputs, labels = numbers()
    found = LogisticRegression().fit(inputs, labels).set_params(**options)
    with pytest.raises(DataError, match=message):
        found.fit(**{"X": inputs, "y": labels, **given})
    with pytest.raises(NotFittedError):
        found.predict(inputs)


@pytest.mark.parametrize("container", [np.asarray, lambda own: pd.DataFrame(own, copy=False)])
def test_numbers_are_not_copied(container):
    random = np.random.default_rng(0)
    inputs, labels = random.random((200_000, 50), np.float32), random.integers(2, size=200_000)
    LogisticRegression().fit(inputs[:999], labels[:999])

    def peak(fit):
        tracemalloc.start()
        try:
            fit(container(inputs), labels).predict_proba(container(inputs))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(LogisticRegression().fit) < peak(oddsmith.fit) + inputs.nbytes / 4


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_nothing_else_imports_scikit_learn():
    result = run(
        "import sys, oddsmith, oddsmith.cli\n"
        "[getattr(oddsmith, name) for name in oddsmith.__all__]\n"
        "oddsmith.fit({'a': [1, 2, 3, 4]}, [0, 1, 0, 1]).predict({'a': [1]})\n"
        "print('sklearn' in sys.modules)"
    )
    assert result.stdout == "False\n", result.stderr


def test_without_scikit_learn_the_extra_is_named():
    result = run("import sys; sys.modules['sklearn'] = None; import oddsmith.sklearn")
    assert "pip install 'oddsmith[sklearn]'" in result.stderr.splitlines()[-1]


def test_a_ratio_without_a_penalty_is_refused():
    with pytest.raises(DataError, match="needs a `penalty`"):
        LogisticRegression(l1_ratio=1).fit(*numbers())


def test_hashed_batches_stay_sparse():
    random = np.random.default_rng(0)
    used, estimator = random.choice(2**14, 30, replace=False), LogisticRegression(penalty=0.1)
    tracemalloc.start()
    for _ in range(2):
        cells = np.ones(9000), (np.arange(9000) // 3, random.choice(used, 9000))
        batch = sparse.csr_array(cells, (3000, 2**14))
        estimator.partial_fit(batch, random.integers(2, size=3000), classes=[0, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert estimator.model_.n_coefficients == 31
    assert peak < 3000 * 2**14 * 8 / 4
