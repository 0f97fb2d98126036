"""The lasso and the elastic net, against scikit-learn and against their optimality conditions."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from support import customers, draw_labels, notes_of, one_hot

import oddsmith
from oddsmith import Counts, DataError, Nested, Penalty
from oddsmith.solver import lasso, screening


@pytest.fixture(params=["with a Hessian", "without one"])
def either_way(request, monkeypatch):
    if request.param == "without one":
        monkeypatch.setattr(lasso, "LARGEST_HESSIAN", 0)


def z_scores(frame):
    columns = [
        one_hot(own) if own.dtype == pl.String else own.to_numpy()[:, None]
        for own in frame.drop("y")
    ]
    matrix = np.hstack(columns)
    return (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)


def peer(matrix, labels, penalty, intercept=True):
    absolute = penalty.strength * penalty.l1_ratio
    # Our squares are on the differences between classes, which for over two is twice theirs.
    square = (penalty.strength - absolute) * (1 + (labels.max() > 1))
    return LogisticRegression(
        alpha=len(labels) * (absolute + square),
        l1_ratio=absolute / (absolute + square),
        solver="saga",
        fit_intercept=intercept,
        tol=1e-10,
        max_iter=100_000,
        random_state=0,
    ).fit(matrix, labels)


def numbers(rows, columns, classes=2, seed=0, used=5):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(rows, columns))
    matrix[:, 1:] += 0.6 * matrix[:, :-1]
    labels = draw_labels(random, matrix[:, :used] @ random.normal(size=(used, classes - 1)))
    return matrix * 10 ** random.uniform(-2, 3, columns) + 3, labels


def assert_optimal(model, matrix, labels, offset=None):
    """Each standardised slope is on the penalty's edge, or within it at a zero."""
    penalty = model.penalty
    residuals = labels - model.predict_proba(matrix, offset=offset)[:, 1]
    matrix = matrix[:, [int(term[1:]) for term in model.terms[1:]]]
    squares = matrix.power(2) if sparse.issparse(matrix) else matrix**2
    scales = np.sqrt(squares.mean(axis=0) - matrix.mean(axis=0) ** 2)
    effects = model.coefficients[0, 1:] * scales
    slopes = (residuals - residuals.mean()) @ matrix / scales / len(labels) / penalty.strength
    slopes -= (1 - penalty.l1_ratio) * effects
    used = effects != 0
    assert abs(residuals.mean()) < 1e-5
    np.testing.assert_allclose(slopes[used], penalty.l1_ratio * np.sign(effects[used]), atol=2e-3)
    assert np.abs(slopes[~used]).max(initial=0) <= penalty.l1_ratio + 2e-3


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("penalty", [Penalty(0.02, 1), Penalty(0.003, 1), Penalty(0.03, 0.4)])
def test_a_table_gives_the_fit_of_its_z_scores(classes, penalty):
    frame = customers(classes=classes)
    model, matrix, labels = oddsmith.fit(frame, "y", penalty=penalty), z_scores(frame), frame["y"]
    expected = peer(matrix, labels.to_numpy(), penalty).predict_proba(matrix)
    np.testing.assert_allclose(model.predict_proba(frame), expected, atol=2e-5)
    observed = np.log(expected[np.arange(len(labels)), labels]).sum()
    assert model.log_likelihood == pytest.approx(observed, abs=2e-3)
    assert (model.method, model.penalty) == ("penalized", penalty)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("intercept", [True, False])
def test_coefficients_are_in_raw_units_and_zeros_are_exact(intercept):
    matrix, labels = numbers(400, 12)
    matrix -= matrix.mean(axis=0)
    scales, penalty = matrix.std(axis=0), Penalty(0.03, 1)
    model = oddsmith.fit(matrix, labels, penalty=penalty, intercept=intercept)
    expected = peer(matrix / scales, labels, penalty, intercept).coef_[0]
    found = model.coefficients[0, intercept:] * scales
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert 0 < (found == 0).sum() < 12
    assert ((found == 0) == (expected == 0)).all()


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("order", ["C", "F"])
def test_more_columns_than_rows(order):
    matrix, labels = numbers(150, 900, used=12)
    matrix = np.asarray(matrix, order=order)
    for penalty in (Penalty(0.05, 1), Penalty(0.004, 1), Penalty(0.05, 0.5)):
        assert_optimal(oddsmith.fit(matrix, labels, penalty=penalty), matrix, labels)


@pytest.mark.parametrize("classes", [2, 3])
def test_screening_changes_nothing(classes, monkeypatch):
    matrix, labels = numbers(300, 400, classes, used=40)
    frame = pl.DataFrame(matrix).with_columns(plan=customers(300)["plan"])
    screened = oddsmith.fit(frame, labels, penalty=Penalty(0.02, 1))
    monkeypatch.setattr(screening, "_FEWEST", 10_000)
    whole = oddsmith.fit(frame, labels, penalty=Penalty(0.02, 1))
    np.testing.assert_allclose(screened.predict_proba(frame), whole.predict_proba(frame), atol=1e-4)


def mostly_zero(rows, columns, per_row, seed=0):
    random = np.random.default_rng(seed)
    shares = 1 / np.arange(1, columns + 1) ** 0.8
    places = random.choice(columns, rows * per_row, p=shares / shares.sum())
    values = random.lognormal(0, 0.5, len(places))
    matrix = sparse.csr_array((values, places, np.arange(rows + 1) * per_row), (rows, columns))
    matrix.sum_duplicates()
    return matrix, draw_labels(random, matrix @ random.normal(0, 0.5, columns))


@pytest.mark.parametrize("penalty", [Penalty(0.1), Penalty(0.008, 1), Penalty(0.01, 0.3)])
def test_past_the_limit_of_a_hessian(penalty, tmp_path):
    matrix, labels = mostly_zero(5000, 30_000, 15)
    model = oddsmith.fit(matrix, labels, penalty=penalty)
    assert model.n_coefficients > 10_000
    assert_optimal(model, matrix, labels)
    assert len(repr(model).splitlines()) < 100
    model.save(tmp_path / "model.json")
    again = oddsmith.load(tmp_path / "model.json")
    assert (again.predict_proba(matrix) == model.predict_proba(matrix)).all()
    assert again.penalty == penalty
    with pytest.raises(DataError, match="None is kept by"):
        model.covariance  # noqa: B018
    with pytest.raises(oddsmith.LimitError, match=r"limit is 10,000.*With a penalty"):
        oddsmith.fit(matrix, labels)


def test_many_states_past_the_limit_of_a_hessian():
    random = np.random.default_rng(0)
    codes = random.integers(6000, size=(30_000, 2))
    labels = draw_labels(random, random.normal(size=6000)[codes].sum(axis=1))
    frame = pl.DataFrame(codes, ["a", "b"])
    model = oddsmith.fit(
        frame, labels, columns=dict.fromkeys("ab", "discrete"), penalty=Penalty(0.2)
    )
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    matrix = StandardScaler(with_mean=False).fit_transform(OneHotEncoder().fit_transform(codes))
    expected = LogisticRegression(alpha=0.2 * 30_000, tol=1e-10).fit(matrix, labels)
    assert model.n_coefficients > 10_000
    np.testing.assert_allclose(
        model.predict_proba(frame), expected.predict_proba(matrix), atol=1e-4
    )


def test_limits_under_a_penalty():
    with pytest.raises(oddsmith.LimitError, match="2,097,152"):
        oddsmith.fit(sparse.csr_array((4, 3_000_000)), [0, 1, 0, 1], penalty=Penalty(1))
    codes = np.random.default_rng(0).integers(300, size=(5000, 2))
    with pytest.raises(oddsmith.LimitError, match=r"states, and the limit is 65,535.*'x0:x1'"):
        oddsmith.fit(
            codes,
            np.arange(5000) % 2,
            columns=dict.fromkeys(["x0", "x1"], "discrete"),
            interactions=[("x0", "x1")],
            penalty=Penalty(1),
        )


@pytest.mark.usefixtures("either_way")
def test_references_change_no_prediction():
    frame, penalty = customers(classes=3, nulls=True), Penalty(0.01, 0.8)
    call = {"penalty": penalty, "interactions": [("age", "plan")]}
    usual = oddsmith.fit(frame, "y", **call)
    other = oddsmith.fit(frame, "y", reference_class=2, reference={"plan": "pro"}, **call)
    np.testing.assert_allclose(other.predict_proba(frame), usual.predict_proba(frame), atol=2e-5)


def test_weights_counts_and_repeated_rows_agree():
    frame, penalty = customers(200).with_columns(w=1 + pl.int_range(200) % 3), Penalty(0.02, 1)
    repeated = frame.select(pl.exclude("w").repeat_by("w").explode())
    expected = oddsmith.fit(repeated, "y", penalty=penalty).coefficients
    weighted = oddsmith.fit(frame, "y", weights="w", penalty=penalty)
    counts = frame.with_columns(pl.col("y") * pl.col("w"))
    counted = oddsmith.fit(counts, Counts("y", trials="w"), penalty=penalty)
    tiny = oddsmith.fit(frame.with_columns(pl.col("w") / 1e9), "y", weights="w", penalty=penalty)
    for model in (weighted, counted, tiny):
        np.testing.assert_allclose(model.coefficients, expected, rtol=1e-4)


@pytest.mark.usefixtures("either_way")
def test_an_offset_and_separation():
    matrix, _ = numbers(200, 6)
    labels, offset = 1 * (matrix[:, 0] > 3), np.linspace(-3, 5, 200)
    model = oddsmith.fit(matrix, labels, offset=offset, penalty=Penalty(0.001, 1))
    assert_optimal(model, matrix, labels, offset)


def test_a_nested_key_is_penalised_like_a_column_of_flags():
    random = np.random.default_rng(0)
    flags = random.random((500, 8)) < 0.2
    labels = draw_labels(random, flags @ random.normal(size=8))
    lists = pl.DataFrame({"items": [np.flatnonzero(row).tolist() for row in flags]})
    nested = oddsmith.fit(lists, labels, columns={"items": Nested()}, penalty=Penalty(0.02, 1))
    plain = oddsmith.fit(1.0 * flags, labels, penalty=Penalty(0.02, 1))
    np.testing.assert_allclose(nested.coefficients, plain.coefficients, atol=1e-5)


def test_what_the_lasso_drops_is_not_needed_and_not_listed():
    frame = customers().with_columns(noise=np.random.default_rng(1).normal(size=600))
    model = oddsmith.fit(frame, "y", penalty=Penalty(0.05, 1))
    assert model.coefficients[0, model.terms.index("noise")] == 0
    assert (model.predict_proba(frame.drop("noise")) == model.predict_proba(frame)).all()
    assert "noise " not in repr(model)
    assert "A lasso penalty of strength 0.05" in notes_of(model, "penalty")
    assert model.table().select("standard_error", "p").null_count().row(0) == (9, 9)
    assert pickle.loads(pickle.dumps(model)).penalty == Penalty(0.05, 1)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_penalty_that_leaves_nothing(intercept):
    matrix, labels = numbers(100, 5)
    model = oddsmith.fit(matrix, labels, penalty=Penalty(1e6, 1), intercept=intercept)
    assert not model.coefficients[0, intercept:].any()
    np.testing.assert_allclose(
        model.predict_proba(matrix)[:, 1], labels.mean() if intercept else 0.5
    )


@pytest.mark.parametrize("arguments", [("Auto",), (-1,), (np.nan,), (1, 1.5), (1, "1"), (None,)])
def test_a_wrong_penalty_is_refused(arguments):
    with pytest.raises(DataError, match=r"strength|l1_ratio"):
        Penalty(*arguments)


@pytest.mark.parametrize("penalty", [Penalty("auto"), Penalty(0.1, 0.5)])
def test_merging_takes_ridge_alone(penalty):
    frame = customers()
    model = oddsmith.fit(frame, "y")
    with pytest.raises(DataError, match="needs all the rows"):
        oddsmith.update(model, frame, penalty=penalty)
    with pytest.raises(DataError, match="needs all the rows"):
        oddsmith.merge([model, model], penalty=penalty)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_each_step_of_a_path_is_its_own_fit(l1_ratio):
    frame = customers(classes=3)
    path = oddsmith.penalty_path(frame, "y", l1_ratio=l1_ratio, strengths=12, reference_class=1)
    assert path.coefficients.shape == (12, 2, len(path.terms))
    for model in path[::3]:
        alone = oddsmith.fit(frame, "y", penalty=model.penalty, reference_class=1)
        np.testing.assert_allclose(
            model.predict_proba(frame), alone.predict_proba(frame), atol=2e-5
        )
    table = path.table()
    assert table["log_loss"].is_sorted(descending=True)
    assert table["n_terms"][0] == (0 if l1_ratio else 7)


def test_a_lasso_path_begins_where_the_first_term_enters():
    matrix, labels = numbers(300, 8)
    first = oddsmith.penalty_path(matrix, labels, strengths=1).strengths[0]
    scores = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    assert first == pytest.approx(np.abs(labels @ scores).max() / 300)
    path = oddsmith.penalty_path(matrix, labels, strengths=[0.99 * first, first])
    assert path.table()["n_terms"].to_list() == [0, 1]
    with pytest.raises(DataError, match="cross_validate=True"):
        path.best  # noqa: B018


@pytest.mark.parametrize("strengths", [0, [], [0.1, 0], "auto", 0.1, [0.1, "auto"], 10**9])
def test_wrong_strengths_are_refused(strengths):
    with pytest.raises(DataError, match=r"strength|at most"):
        oddsmith.penalty_path(customers(), "y", strengths=strengths)


def harsh_table(seed):
    """Near repeats, long tails, nulls, extreme scales and weights, and often separation."""
    random = np.random.default_rng(seed)
    rows, width = random.choice([8, 30, 200]), random.choice([1, 3, 20, 150])
    classes, matrix = random.choice([2, 3, 6]), random.normal(size=(rows, width))
    if seed % 3 == 1:
        matrix = 0.02 * matrix + random.normal(size=(rows, 1))
    elif seed % 3 == 2:
        matrix = random.standard_cauchy((rows, width))
    slopes = random.normal(size=(min(width, 3), classes - 1)) * random.choice([0, 1, 20])
    labels = draw_labels(random, matrix[:, :3] @ slopes)
    labels[:2] = 0, 1
    matrix *= 10 ** random.uniform(-6, 6, width)
    matrix[random.random(matrix.shape) < random.choice([0, 0.2])] = np.nan
    weights = random.lognormal(0, random.choice([0, 2]), rows) * 10.0 ** random.integers(-4, 5)
    return matrix, labels, weights, Penalty(10 ** random.uniform(-5, -2), random.choice([1, 0.5]))


@pytest.mark.parametrize("seed", range(30))
def test_both_kinds_of_step_reach_one_minimum_under_a_faint_penalty(seed, monkeypatch):
    matrix, labels, weights, penalty = harsh_table(seed)
    expected = oddsmith.fit(matrix, labels, weights=weights, penalty=penalty)
    monkeypatch.setattr(lasso, "LARGEST_HESSIAN", 0)
    model = oddsmith.fit(matrix, labels, weights=weights, penalty=penalty)
    np.testing.assert_allclose(
        model.predict_proba(matrix), expected.predict_proba(matrix), atol=2e-3
    )
