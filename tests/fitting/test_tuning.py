"""Folds, and the penalty that they choose."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from support import customers, draw_labels, notes_of

import oddsmith
from oddsmith import Counts, DataError, Penalty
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
            peer = LogisticRegression(C=1 / strength / 240, tol=1e-10)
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
