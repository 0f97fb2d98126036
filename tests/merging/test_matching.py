"""Shards that differ in form, against the plain solver or one fit of all their rows."""

import datetime as dt
from functools import reduce
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from support import customers, draw_labels, notes_of, orders, plain_fit_of

import oddsmith
from oddsmith import Cases, Counts, Discrete, Discretized, Nested, Penalty

FRAME = customers(4500, 3, 3)
A, B, C = FRAME.iter_slices(1500)
AGE, PLAN, Y = pl.col("age"), pl.col("plan"), pl.col("y")


def assert_close(model, pooled, within=0.25):
    gaps = (model.coefficients - pooled.coefficients) / pooled.standard_errors
    assert np.abs(gaps).max() < within
    np.testing.assert_allclose(model.standard_errors, pooled.standard_errors, rtol=within / 2)
    assert model.log_likelihood == pytest.approx(pooled.log_likelihood, abs=10 * within)


def both_ways(shards, target="y", **options):
    models = [oddsmith.fit(shard, target, **options) for shard in shards]
    return oddsmith.merge(models), reduce(oddsmith.update, shards[1:], models[0])


def nulled(frame, name):
    return frame.with_columns(pl.when(pl.int_range(pl.len()) % 6 > 0).then(name))


SHARDS = {
    "alike": [A, B, C],
    "other states": [A.filter(PLAN != "basic"), B.filter(PLAN != "pro"), C],
    "other scales": list(FRAME.sort("income").iter_slices(1500)),
    "nulls in some": [A, nulled(B, "age"), nulled(C, "plan")],
    "a constant state": [A.filter(PLAN == "pro"), B, C],
    "a constant number": [A.with_columns(age=45.0), B, C],
    "an empty column": [A.with_columns(age=pl.lit(None, pl.Float64)), B, C],
    "constant in each": [s.with_columns(site=pl.lit(n)) for s, n in ((A, "a"), (B, "b"), (C, "c"))],
    "aliased in each": [s.with_columns(twice=2 * AGE + 1) for s in (A, B, C)],
    "aliased in one": [A.with_columns(income=AGE * 500), B, C],
}
OPTIONS = {
    "plain": {},
    "interactions": {"interactions": [("age", "plan"), ("plan", "region"), ("income", "age")]},
    "no intercept": {"intercept": False},
}


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("shards", SHARDS)
def test_shards_are_matched_by_name(shards, options):
    frame = pl.concat(SHARDS[shards])
    pooled = oddsmith.fit(frame, "y", **OPTIONS[options])
    merged, updated = both_ways(SHARDS[shards], **OPTIONS[options])
    # An interaction that the first model lost comes back after the others.
    assert (merged.terms, sorted(updated.terms)) == (pooled.terms, sorted(pooled.terms))
    for model in (merged, updated):
        expected = plain_fit_of(model, frame)
        assert (model.method, model.n_rows) == ("merged", frame.height)
        assert_close(model, expected, within=0.4)
        assert model.null_log_likelihood == pytest.approx(pooled.null_log_likelihood, rel=1e-12)
        assert np.abs(model.predict_proba(frame) - expected.probabilities).mean() < 0.003
        assert notes_of(model, "aliased") == notes_of(pooled, "aliased")


def test_the_order_of_the_models_changes_nothing():
    models = [
        oddsmith.fit(A.filter(PLAN != "basic"), "y", reference_class=2),
        oddsmith.fit(B.select(reversed(B.columns)), "y", reference={"region": "west"}),
        oddsmith.fit(C, "y", reference={"region": "north"}, reference_class=1),
    ]
    first, *others = (oddsmith.merge(order) for order in permutations(models))
    for other in others:
        assert str(other) == str(first)
        np.testing.assert_array_equal(other.covariance, first.covariance)


def test_named_references_are_kept_and_others_are_translated():
    named = {"reference": {"plan": "pro"}, "reference_class": 2}
    merged = oddsmith.merge([oddsmith.fit(A, "y", **named), oddsmith.fit(pl.concat([B, C]), "y")])
    pooled = oddsmith.fit(FRAME, "y", **named)
    assert (merged.terms, merged.reference_class) == (pooled.terms, 2)
    assert_close(merged, pooled)


@pytest.mark.parametrize(
    "respelt",
    [
        lambda frame: frame.rename(str.upper).select("Y", "REGION", "AGE", "PLAN", "INCOME"),
        lambda frame: frame.with_columns(pl.col("region").str.to_uppercase()),
        lambda frame: frame.with_columns(Y.cast(pl.String)),
        lambda frame: frame.with_columns(Y.cast(pl.Float64)),
    ],
)
def test_spellings_are_matched(respelt):
    large, small = oddsmith.fit(pl.concat([A, B]), "y"), respelt(C)
    for model in (oddsmith.merge([oddsmith.fit(small, "y"), large]), oddsmith.update(large, small)):
        assert (model.terms, model.classes) == (large.terms, (0, 1, 2))
        assert_close(model, plain_fit_of(large, FRAME))


@pytest.mark.parametrize("kinds", list(permutations([pl.Boolean, pl.Int64, pl.String], 2)))
def test_states_of_other_types_are_matched(kinds):
    flagged = [frame.with_columns(plan=PLAN == "pro") for frame in (pl.concat([A, B]), C)]
    shards = [s.with_columns(PLAN.cast(kind)) for s, kind in zip(flagged, kinds, strict=True)]
    for model in both_ways(shards, columns={"plan": "discrete"}):
        assert_close(model, oddsmith.fit(pl.concat(flagged), "y"))


@pytest.mark.parametrize(
    ("extra", "target", "options"),
    [
        ({"w": pl.int_range(pl.len()) % 3}, "y", {"weights": "w"}),
        ({"base": (AGE % 1) - 0.5}, "y", {"offset": "base"}),
        ({"n": 3}, Counts("y", trials="n"), {}),
        ({"rest": 2 - Y}, Counts("y", "rest"), {}),
        ({"age": (AGE * 365).cast(pl.Int32).cast(pl.Date)}, "y", {}),
        ({}, "y", {"columns": {"age": Discretized(cuts=[25, 45, 60])}}),
        ({}, "y", {"columns": {"region": Discrete(["east", "west"])}}),
        ({"age": pl.when(AGE > 40).then(AGE)}, "y", {"columns": {"age": "existence_only"}}),
    ],
)
def test_other_targets_and_kinds_of_column(extra, target, options):
    shards = [s.with_columns(**extra) for s in (A.filter(AGE > 41), B, C)]
    frame = pl.concat(shards)
    pooled = oddsmith.fit(frame, target, **options)
    for model in both_ways(shards, target, **options):
        assert (model.terms, model.classes) == (pooled.terms, pooled.classes)
        assert (model.n_rows, model.n_cases) == (pooled.n_rows, pooled.n_cases)
        assert_close(model, pooled)
        assert np.abs(model.predict_proba(frame) - pooled.predict_proba(frame)).max() < 0.03


def test_an_interaction_that_every_shard_lost_comes_back():
    shards = FRAME.partition_by("plan")
    pooled = oddsmith.fit(FRAME, "y", interactions=[("age", "plan")])
    merged = both_ways(shards, interactions=[("age", "plan")])[0]
    assert merged.terms == pooled.terms
    assert_close(merged, pooled)
    assert "an input now, since it differs between them: 'plan'" in notes_of(merged)


@pytest.mark.parametrize(
    ("values", "spec"),
    [
        ([dt.date(2026, month, 1) for month in (1, 2, 4)], None),
        ([5000.0, 10_000.0, 12_000.0], None),
        ([-2.0, 0.5, 3.0], Discretized(cuts=[0, 1])),
        ([1, 2, 3], "discrete"),
        ([None, 2, 3], "discrete"),
        ([None, 2, 3], "existence_only"),
    ],
)
def test_a_column_that_is_constant_in_each_shard_keeps_its_type_and_place(tmp_path, values, spec):
    cells = pl.Series(values)
    shards = [s.select(cells[[i] * len(s)].alias("c"), pl.all()) for i, s in enumerate((A, B, C))]
    options = {"columns": {"c": spec}} if spec else {}
    pooled = oddsmith.fit(pl.concat(shards), "y", **options)
    oddsmith.merge([oddsmith.fit(s, "y", **options) for s in shards[0].iter_slices(750)]).save(
        tmp_path / "first.json"
    )
    later = oddsmith.update(tmp_path / "first.json", pl.concat(shards[1:]))
    for model in (*both_ways(shards, **options), later):
        assert model.terms == pooled.terms
        assert_close(model, pooled)
        np.testing.assert_allclose(
            model.predict_proba(shards[2]), pooled.predict_proba(shards[2]), atol=0.01
        )


def test_a_number_that_one_file_has_only_as_na(tmp_path):
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    A.with_columns(age=None).write_csv(files[0], null_value="NA")
    B.write_csv(files[1])
    pooled = oddsmith.fit(files, "y")
    for model in (*both_ways(files), both_ways(files[::-1])[1]):
        assert model.terms == pooled.terms
        assert_close(model, pooled)


def test_rows_are_not_counted_twice_in_silence(tmp_path):
    a, b, c = (oddsmith.fit(shard, "y") for shard in (A, B, C))
    oddsmith.merge([a, b]).save(tmp_path / "all.json")
    for models in ([tmp_path / "all.json", a], [oddsmith.update(a, C), oddsmith.merge([a, b])]):
        with pytest.raises(oddsmith.DataError, match="would count twice"):
            oddsmith.merge(models)
    assert oddsmith.merge([tmp_path / "all.json", c]).n_rows == FRAME.height


@pytest.mark.parametrize(
    "spec", [{}, {"values": ["qty", "size"]}, {"keys": 3}, {"filter": "size <> 'S'"}]
)
def test_nested_tables(spec):
    cases, lines = orders(4000)
    lines = lines.filter((pl.col("item") != "p7") | (pl.col("order") >= 3000))

    def fit(rows):
        own = lines.join(rows, on="order", how="semi")
        return oddsmith.fit(rows, "y", columns={"items": Nested(own, "item", "order", **spec)})

    pooled, first = fit(cases), fit(cases[:2000])
    updated = oddsmith.update(first, Cases(cases[2000:], {"items": lines}))
    for model in (oddsmith.merge([first, fit(cases[2000:])]), updated):
        assert model.terms == pooled.terms
        assert_close(model, pooled)


def test_sparse_matrices_and_arrays():
    random = np.random.default_rng(0)
    x = 1.0 * (random.random((6000, 30)) < 0.05)
    x[:3000, 4], x[3000:, 7] = 0, random.normal(size=3000)
    y = draw_labels(random, x @ random.normal(0, 0.7, 30) - 1)
    matrix, pooled = sparse.csr_array(x), oddsmith.fit(x, y)
    first = oddsmith.fit(matrix[:3000], y[:3000])
    assert_close(oddsmith.merge([first, oddsmith.fit(x[3000:], y[3000:])]), pooled)
    assert_close(oddsmith.update(first, matrix[3000:], target=y[3000:]), pooled)


def test_penalties_are_undone_unless_one_is_asked_for():
    penalty = Penalty(0.005)
    models = [oddsmith.fit(shard, "y", penalty=penalty) for shard in (A, B, C)]
    undone, again = oddsmith.merge(models), oddsmith.merge(models, penalty=penalty)
    assert_close(undone, plain_fit_of(undone, FRAME))
    assert "not carried over" in notes_of(undone, "penalty")
    assert_close(again, oddsmith.fit(FRAME, "y", penalty=penalty))
    assert (again.penalty, again.table()["p"].count()) == (penalty, 0)


def test_a_state_without_a_class_in_any_shard_takes_firths_estimate():
    rare = pl.when((Y == 0) & (AGE > 68)).then(pl.lit("trial")).otherwise("plan")
    shards = [shard.with_columns(plan=rare) for shard in (A, B, C)]
    for model in both_ways(shards):
        assert "'plan=trial' never has '1' and '2'" in notes_of(model, "separation")
        assert_close(model, oddsmith.fit(pl.concat(shards), "y", method="firth"), within=0.4)


@pytest.mark.parametrize(
    ("change", "kind"),
    [({"y": AGE > 45}, "leak"), ({"age": pl.when((Y > 0) | (AGE < 65)).then(AGE)}, "separation")],
)
def test_separation_by_a_number_or_its_nulls_is_named(change, kind):
    for model in both_ways([shard.with_columns(**change) for shard in (A, B, C)]):
        assert "'age'" in notes_of(model, kind)
        assert np.isfinite(model.standard_errors).all()


def test_more_terms_than_rows_takes_the_weak_prior():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(60, 100)), random.integers(2, size=60)
    models = [oddsmith.fit(x[i::2], y[i::2]) for i in range(2)]
    merged = oddsmith.merge(models)
    assert_close(merged, oddsmith.fit(x, y), within=0.4)
    assert merged.likelihood_ratio.p_value is None
    with pytest.raises(oddsmith.SingularMatrixError, match="more terms than the rows"):
        oddsmith.merge(models, "hessian")
