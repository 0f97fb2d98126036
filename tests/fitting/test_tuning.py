"""Folds, and the penalty that they choose."""

from itertools import islice

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from support import customers, draw_labels, notes_of

import oddsmith
from oddsmith import Counts, DataError, Penalty
from oddsmith.fitting import tuning
from oddsmith.fitting.folds import dealt


def noisy(rows, columns=60):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(rows, columns))
    return matrix, draw_labels(random, matrix[:, :4] @ [1, -1, 0.7, 0.5])


def test_folds_are_even_in_size_and_in_each_class():
    labels = np.random.default_rng(0).choice(4, 1003, p=[0.9, 0.07, 0.02, 0.01]).astype(np.uint16)
    folds = dealt(labels, 7, (0, 0)).folds
    counts = np.array([np.bincount(labels[folds == fold], minlength=4) for fold in range(7)])
    assert np.ptp(counts, axis=0).max() == np.ptp(counts.sum(axis=1)) == 1
    assert (dealt(labels, 7, (0, 0)).folds == folds).all()
    assert (dealt(labels, 7, (1, 0)).folds != folds).mean() > 0.7


def test_every_case_is_held_out_once():
    cases = np.array([1.0, 500.0, 2.0, 1.0, 40.0])
    deal = dealt(np.array([0, 0, 1, 1, 1], np.uint16), 5, (0, 0), cases)
    held = np.array([deal.held_out(fold, cases) for fold in range(5)])
    assert (held.sum(axis=0) == cases).all()
    assert 60 < held[:, 1].min() < held[:, 1].max() < 140


def test_held_out_losses_are_those_of_fits_to_the_other_folds():
    matrix, labels = noisy(300, 10)
    path = oddsmith.penalty_path(
        matrix, labels, strengths=[0.1, 0.01], l1_ratio=0, cross_validate=True
    )
    scores = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    folds = dealt(labels.astype(np.uint16), 5, (0, 0)).folds
    for strength, found in path.table().select("strength", "held_out_log_loss").iter_rows():
        predicted = np.empty((300, 2))
        for held in (folds == fold for fold in range(5)):
            peer = LogisticRegression(alpha=strength * 240, tol=1e-10)
            predicted[held] = peer.fit(scores[~held], labels[~held]).predict_proba(scores[held])
        assert found == pytest.approx(log_loss(labels, predicted), abs=1e-4)
    assert path.best is path[path.table()["held_out_log_loss"].arg_min()]


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_chosen_strength_is_nearly_the_best_for_new_rows(l1_ratio):
    matrix, labels = noisy(20_300)
    old, new = slice(300), slice(300, None)

    def on_new_rows(model):
        return log_loss(labels[new], model.predict_proba(matrix[new]))

    model = oddsmith.fit(matrix[old], labels[old], penalty=Penalty("auto", l1_ratio))
    path = oddsmith.penalty_path(matrix[old], labels[old], l1_ratio=l1_ratio, strengths=25)
    assert on_new_rows(model) < min(map(on_new_rows, path)) + 0.02 < on_new_rows(path[-1]) - 0.05
    assert "5-fold cross-validation" in notes_of(model, "tuning")
    again = oddsmith.fit(matrix[old], labels[old], penalty=model.penalty)
    assert (again.coefficients == model.coefficients).all()


def test_noise_gets_next_to_nothing():
    matrix, _ = noisy(400)
    model = oddsmith.fit(matrix, np.arange(400) % 2, penalty=Penalty("auto", 1))
    assert np.abs(model.predict_proba(matrix) - 0.5).max() < 0.1


def test_counts_are_dealt_as_cases():
    """Were whole cells held out, each fold would see only the opposite outcome of its rows."""
    frame = pl.DataFrame({"site": list("abcd"), "died": [100, 300, 600, 900], "n": [1000] * 4})
    model = oddsmith.fit(frame, Counts("died", trials="n"), penalty=Penalty("auto"))
    np.testing.assert_allclose(model.predict_proba(frame)[:, 1], [0.1, 0.3, 0.6, 0.9], atol=0.02)


def test_a_class_with_one_row_stays_in_every_fit():
    frame = customers(200).with_columns(y=pl.when(pl.int_range(200) == 7).then(2).otherwise("y"))
    model = oddsmith.fit(frame, "y", penalty=Penalty("auto", 1))
    assert model.predict_proba(frame)[:, 2].mean() == pytest.approx(1 / 200, rel=1e-3)
    with pytest.raises(DataError, match="two rows or more"):
        oddsmith.fit(frame.filter(pl.col("y") > 0), "y", penalty=Penalty("auto"))


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_frequency_table_is_tuned_like_its_cases(l1_ratio):
    cases = customers(3000).select("plan", "region", "y")
    cells = cases.group_by(pl.all(), maintain_order=True).len("n")
    penalty = Penalty("auto", l1_ratio)
    model = oddsmith.fit(cells, "y", weights="n", penalty=penalty)
    expected = oddsmith.fit(cases, "y", penalty=penalty).predict_proba(cells)
    assert "frequency table" in notes_of(model, "folds")
    np.testing.assert_allclose(model.predict_proba(cells), expected, atol=0.02)
    folds = oddsmith.cross_validate(cells, "y", 5, weights="n")
    assert folds.auc == pytest.approx(oddsmith.cross_validate(cases, "y", 5).auc, abs=0.01)


def test_a_level_stretch_does_not_end_the_search():
    """Without an intercept, far-off columns first stand in for one, and only later for slopes."""
    matrix, labels = noisy(1000, 6)
    matrix += 1000
    model = oddsmith.fit(matrix, labels, intercept=False, penalty=Penalty("auto", 1))
    best = oddsmith.fit(matrix, labels, intercept=False)
    assert model.log_likelihood > best.log_likelihood - 5


def test_a_search_that_is_cut_short_is_an_error(monkeypatch):
    whole = tuning.held_out_losses
    monkeypatch.setattr(tuning, "held_out_losses", lambda *given: islice(whole(*given), 4))
    with pytest.raises(oddsmith.ConvergenceError, match="still gaining"):
        oddsmith.fit(*noisy(500), penalty=Penalty("auto", 1))


def test_many_correlated_columns_come_to_an_end():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(20_000, 400)) + random.normal(size=(20_000, 1))
    labels = draw_labels(random, matrix[:, :3].sum(axis=1))
    model = oddsmith.fit(matrix, labels, penalty=Penalty("auto", 1))
    np.testing.assert_allclose(model.coefficients[0, 1:4], 1, atol=0.15)
    assert np.count_nonzero(model.coefficients) < 100


@pytest.mark.parametrize("call", [oddsmith.penalty_path, oddsmith.cross_validate])
def test_an_unknown_argument_is_named(call):
    with pytest.raises(DataError, match="no argument 'weight'"):
        call(customers(), "y", weight="age")


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_an_enormous_strength_leaves_the_intercept(l1_ratio):
    matrix, labels = noisy(200, 5)
    model = oddsmith.fit(matrix, labels, penalty=Penalty(1e300, l1_ratio))
    np.testing.assert_allclose(model.predict_proba(matrix)[:, 1], labels.mean())
