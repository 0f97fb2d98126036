"""Cross-validation, against fits that are made fold by fold."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict, cross_val_score
from support import customers, draw_labels, notes_of

import oddsmith
from oddsmith import (
    Counts,
    DataError,
    Discrete,
    Discretized,
    Nested,
    Parameters,
    Penalty,
    cross_validate,
)
from oddsmith.cli import main
from oddsmith.fitting import refits


def probabilities(held_out):
    return held_out.select("^p_.*$").to_numpy()


@pytest.mark.parametrize("classes", [2, 3])
def test_it_agrees_with_scikit_learn_on_the_same_folds(classes):
    frame = customers(classes=classes)
    result = cross_validate(frame, "y", 5)
    held = result.held_out()
    matrix = frame.drop("y").to_dummies(["plan", "region"], drop_first=True).to_numpy()
    peer = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12)
    call = peer, matrix / matrix.std(axis=0), frame["y"].to_numpy()
    folds = PredefinedSplit(held["fold"])
    expected = cross_val_predict(*call, cv=folds, method="predict_proba")
    assert held["row"].to_list() == list(range(600))
    assert (held["actual"] == frame["y"]).all()
    np.testing.assert_allclose(probabilities(held), expected, atol=1e-6)
    assert result.log_loss == pytest.approx(log_loss(frame["y"], expected), abs=1e-7)
    aucs = cross_val_score(*call, cv=folds, scoring="roc_auc_ovr")
    np.testing.assert_allclose(result.table()["auc"], aucs)
    spread = result.spread().filter(measure="auc")
    assert spread.row(0)[1:] == pytest.approx((result.auc, aucs.mean(), aucs.std(ddof=1)))


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"columns": {"age": Discretized("equal_areas", 4), "region": Discrete(2)}},
        {"penalty": Penalty(0.05), "interactions": [("age", "plan")]},
        {"penalty": Penalty(0.02, 1), "reference_class": 1},
        {"method": "firth", "offset": "shift", "weights": "w"},
        {},
    ],
)
def test_each_fold_learns_from_the_others_alone(options):
    row = pl.int_range(300)
    frame = customers(300, nulls=True).with_columns(
        plan=pl.when(row == 5).then(pl.lit("rare")).otherwise("plan"),
        age=pl.when(row != 9).then("age"),
        y=pl.when(row != 20).then("y"),
        shift=row / 300,
        w=row % 4 / 2,
    )
    held = cross_validate(frame, "y", 4, **options).held_out()
    assert held.height == (225 if "weights" in options else 299)
    for _, own in held.group_by("fold"):
        model = oddsmith.fit(frame.filter(~row.is_in(own["row"].implode())), "y", **options)
        expected = model.predict_proba(frame[own["row"]])
        np.testing.assert_allclose(probabilities(own), expected, atol=1e-6)


def test_folds_are_stratified_and_seeded():
    frame = customers(classes=3)
    held = cross_validate(frame, "y", 7).held_out()
    counts = held.pivot("fold", index="actual", values="row", aggregate_function="len")
    assert np.ptp(counts.drop("actual").to_numpy(), axis=1).max() <= 1
    assert cross_validate(frame, "y", 7).held_out().equals(held)
    assert not cross_validate(frame, "y", 7, seed=1).held_out()["fold"].equals(held["fold"])


@pytest.mark.parametrize("n_groups", [40, 2500])
def test_groups_stay_together_and_hide_what_they_share(n_groups):
    random = np.random.default_rng(0)
    patients = random.integers(n_groups, size=5000)
    outcome = (random.random(n_groups) < 0.3)[patients]
    spelt = [f"P{own}" if i % 2 else f"p{own} " for i, own in enumerate(patients)]
    frame = pl.DataFrame({"patient": spelt, "x": random.normal(size=5000), "y": outcome})
    result = cross_validate(frame, "y", 5, groups="patient")
    held = result.held_out().with_columns(patient=patients)
    assert held.group_by("patient").agg(pl.col("fold").n_unique())["fold"].max() == 1
    rates = held.group_by("fold").agg(pl.col("actual").mean())["actual"]
    assert rates.max() - rates.min() < 0.12
    assert result.auc < 0.55
    again = cross_validate(frame.drop("patient"), "y", 5, groups=np.array(spelt))
    assert again.log_loss == result.log_loss
    other = cross_validate(frame, "y", 5, groups="patient", seed=1)
    assert not other.held_out()["fold"].equals(held["fold"])


def test_weights_count_in_the_measures_and_rows_stay_whole():
    frame = customers().with_columns(w=1 + pl.int_range(600) % 5 * 100)
    result = cross_validate(frame, "y", weights="w")
    held = result.held_out()
    assert held["cases"].to_list() == frame["w"].to_list()
    assert result.auc == pytest.approx(
        roc_auc_score(frame["y"], held["p_1"], sample_weight=frame["w"])
    )
    assert "whatever its weight" in notes_of(result, "folds")


def test_counts_are_dealt_case_by_case():
    frame = pl.DataFrame({"site": list("abcd"), "died": [100, 300, 600, 900], "n": [1000] * 4})
    result = cross_validate(frame, Counts("died", trials="n"))
    fitted = oddsmith.fit(frame, Counts("died", trials="n"))
    assert result.class_totals == {0: 2100, 1: 1900}
    assert 0 < result.log_loss + fitted.log_likelihood / 4000 < 0.003


def test_fractional_counts_keep_their_rows_whole():
    frame = customers(100).with_columns(pl.col("y") * 0.6 + 0.2, n=1)
    held = cross_validate(frame, Counts("y", trials="n"), 5).held_out()
    assert held.height == 200
    assert held.group_by("row").agg(pl.col("fold").n_unique())["fold"].max() == 1


def test_folds_whose_held_out_rows_lack_a_class():
    frame = customers(100).with_columns(y=pl.int_range(100) % 25 == 0).select("age", "y")
    result = cross_validate(frame, "y")
    assert result.table()["auc"].null_count() == 6
    assert result.auc == pytest.approx(roc_auc_score(frame["y"], result.held_out()["p_True"]))
    assert "lack a class in 6 folds" in notes_of(result, "undefined")
    assert "Mean of folds" in repr(result)
    json.dumps(result.to_dict(), allow_nan=False)


def test_leaving_one_out():
    frame = customers(40).select("age", "y")
    held = cross_validate(frame, "y", 40).held_out()
    model = oddsmith.fit(frame[1:], "y")
    np.testing.assert_allclose(probabilities(held)[:1], model.predict_proba(frame[:1]), atol=1e-7)


def test_unseen_states_and_other_estimates_are_noted_once():
    frame = customers(200).with_columns(
        plan=pl.when(pl.int_range(200) == 5).then(pl.lit("rare")).otherwise("plan")
    )
    result = cross_validate(frame, "y")
    assert "'plan' in 1 row ('rare')" in notes_of(result, "unseen")
    assert "and likewise in 8 more" in notes_of(result, "separation")
    assert pickle.loads(pickle.dumps(result)).auc == result.auc


ROW = pl.int_range(100)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"y": pl.when(ROW == 3).then(2).otherwise("y")}, {}, "class '2' are in one fold"),
        ({"g": pl.when(y=1).then(-1).otherwise(ROW)}, {"groups": "g"}, "too few groups have it"),
        ({"g": ROW % 4}, {"groups": "g"}, "groups fill only 4 folds of 10"),
        ({"g": pl.when(ROW != 6).then(ROW)}, {"groups": "g"}, "null in row 7"),
        ({}, {"groups": "nothing"}, "no column 'nothing'"),
        ({}, {"groups": [1, 2]}, "each of the 100 rows"),
        ({}, {"folds": 101}, "rows fill only 100 folds"),
        ({}, {"folds": 1}, "from 2 up"),
        ({}, {"folds": 10**6}, "at most 10,000"),
        ({}, {"seed": -1}, "from 0 up"),
        ({}, {"positive": 7}, "not a class"),
        ({"age": pl.when(ROW == 2).then(np.inf).otherwise("age")}, {}, "In fold 1 of 10.*row 3"),
        ({}, {"parameters": Parameters(), "weights": "age"}, "takes no 'weights'"),
    ],
)
def test_what_cannot_be_done_is_said(changes, options, message):
    with pytest.raises(DataError, match=message):
        cross_validate(customers(100).with_columns(**changes), "y", **options)


def test_sparse_matrices_and_nested_tables():
    random = np.random.default_rng(0)
    flags = 1.0 * (random.random((400, 12)) < 0.15)
    labels = draw_labels(random, flags @ random.normal(size=12))
    lists = pl.DataFrame({"items": [np.flatnonzero(row).tolist() for row in flags]})
    expected = cross_validate(flags, labels, 3).log_loss
    assert cross_validate(sparse.csr_array(flags), labels, 3).log_loss == pytest.approx(expected)
    nested = cross_validate(lists, labels, 3, columns={"items": Nested()})
    assert nested.log_loss == pytest.approx(expected)


@pytest.mark.parametrize("target", ["y", "age"])
def test_mining_models(target):
    frame = customers(400).with_columns(pl.when(pl.int_range(400) != 4).then(target).alias(target))
    settings = Parameters(holdout_percentage=0)
    result = cross_validate(frame, target, 3, parameters=settings)
    own = result.held_out().filter(fold=2)
    others = frame.filter(~pl.int_range(400).is_in(own["row"].implode()))
    expected = oddsmith.evaluate(
        oddsmith.mine(others, target, parameters=settings), frame[own["row"]]
    )
    assert result.n_rows == 399
    assert result.folds[1].measures() == pytest.approx(expected.measures(), rel=1e-5, nan_ok=True)
    assert "Mean of folds" in repr(result)


def test_a_discretized_target_has_the_same_classes_in_every_fold():
    columns = {"age": Discretized("equal_areas", 3)}
    for parameters in (None, Parameters()):
        result = cross_validate(customers(300), "age", 3, columns=columns, parameters=parameters)
        assert list(result.class_totals.values()) == [100, 100, 100]


def test_the_command(tmp_path, capsys):
    frame = customers(300, nulls=True).with_columns(ward=pl.int_range(300) % 30)
    frame.write_csv(path := tmp_path / "rows.csv", separator=";", decimal_comma=True)
    call = ["cross-validate", str(path), "-t", "y", "--folds", "4", "--groups", "ward"]
    main([*call, "--json", "--penalty", "0.01", "--l1-ratio", "1"])
    found = json.loads(capsys.readouterr().out)
    expected = cross_validate(frame, "y", 4, groups="ward", penalty=Penalty(0.01, 1))
    assert found["log_loss"] == pytest.approx(expected.log_loss)
    assert [fold["auc"] for fold in found["folds"]] == pytest.approx(
        expected.table()["auc"].to_list()
    )
    main([*call, "--mine", "--holdout-percentage", "10"])
    assert "keeping each 'ward' together" in capsys.readouterr().out
    for wrong in (["--sample-size", "5"], ["--l1-ratio", "1"], ["--penalty", "some"]):
        with pytest.raises(SystemExit, match="2"):
            main([*call, *wrong])


@pytest.mark.parametrize("trap", ["none", "aliased", "separated"])
def test_large_folds_reach_their_own_optimum_from_the_fold_before(trap, monkeypatch):
    """Without one site, `twin` repeats `age`, or with it separates some rows."""
    frame = customers(80_000).with_columns(site=pl.int_range(80_000) % 4)
    shift = pl.Series(np.random.default_rng(0).normal(size=80_000))
    if trap == "separated":
        few = (pl.int_range(80_000) < 40) * (pl.col("y") * 2 - 1) * shift.abs()
        shift = pl.when(site=1).then(shift).otherwise(few)
    elif trap == "aliased":
        shift = (pl.col("site") == 1) * (shift + pl.col("y"))
    frame = frame.with_columns(twin=pl.col("age") + shift)
    whole_fits, estimate = [], refits.estimate
    monkeypatch.setattr(refits, "estimate", lambda *a: whole_fits.append(1) or estimate(*a))
    for seed in (0, 1):
        held = cross_validate(frame, "y", 4, groups="site", seed=seed).held_out()
        for _, own in held.group_by("fold"):
            others = frame.filter(pl.col("site") != own["row"][0] % 4).drop("site")
            expected = oddsmith.fit(others, "y").predict_proba(frame[own["row"]])
            np.testing.assert_allclose(probabilities(own), expected, atol=1e-4)
    assert (len(whole_fits) == 2) == (trap == "none")


def test_groups_stay_together_while_a_penalty_is_chosen():
    """Each row comes five times, so folds that part them would reward learning the noise."""
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(120), 5)
    matrix, labels = random.normal(size=(120, 60))[groups], random.integers(2, size=120)[groups]
    result = cross_validate(matrix, labels, 4, groups=groups, penalty=Penalty("auto"))
    assert result.log_loss < np.log(2) + 0.05


def test_another_threshold_or_class_keeps_the_folds():
    result = cross_validate(customers(classes=3), "y", 3).for_class(2).at(0.2)
    expected = cross_validate(customers(classes=3), "y", 3, positive=2, threshold=0.2)
    assert result.table().equals(expected.table())
