"""Which rows and models each function takes, and that the source of the rows changes nothing."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import awkward_parts, customers

import oddsmith
from oddsmith import Counts, DataError, ModelFileError, OddsmithWarning, Penalty, inference
from oddsmith.tables import sizes

NEED_TRAINING_ROWS = {
    "robust": inference.robust_covariance,
    "clustered": lambda model, data: inference.robust_covariance(model, data, "plan"),
    "profile": inference.profile_intervals,
    "tests": inference.column_tests,
    "influence": inference.influence,
}
EDITS = {
    "fewer rows": lambda frame: frame[1:],
    "another target": lambda frame: frame.with_columns(y=1 - pl.col("y")),
    "a shuffled target": lambda frame: frame.with_columns(pl.col("y").reverse()),
    "other units": lambda frame: frame.with_columns(pl.col("income") / 1000),
    "one cell": lambda frame: frame.with_columns(frame["age"].clone().scatter(7, 30.0)),
    "a null": lambda frame: frame.with_columns(frame["age"].clone().scatter(7, None)),
    "a new state": lambda frame: frame.with_columns(pl.col("region").replace("west", "moon")),
}


@pytest.mark.parametrize("function", NEED_TRAINING_ROWS)
@pytest.mark.parametrize("edit", EDITS)
def test_other_rows_are_noticed(named, function, edit):
    case = named("plain")
    with pytest.raises(DataError, match="needs the rows that the model was fitted to"):
        NEED_TRAINING_ROWS[function](case.model, EDITS[edit](case.frame))


@pytest.mark.parametrize("cell", [np.nan, np.inf])
def test_a_matrix_that_is_read_in_place_is_checked_too(cell):
    frame = customers()
    inputs, y = frame.select("age", "income").to_numpy(order="c", writable=True), frame["y"]
    model = oddsmith.fit(inputs, y)
    inputs[5, 1] = cell
    with pytest.raises(DataError, match="needs the rows that the model was fitted to"):
        inference.robust_covariance(model, inputs, frame["region"], target=y)


def test_rounding_does_not_make_other_rows(named):
    case = named("plain")
    single = case.frame.with_columns(pl.col(pl.Float64).cast(pl.Float32))
    found, expected = (inference.influence(case.model, own) for own in (single, case.frame))
    assert_frame_equal(found, expected)


@pytest.mark.parametrize("function", NEED_TRAINING_ROWS.values(), ids=NEED_TRAINING_ROWS)
def test_models_that_have_no_inference(function, tmp_path):
    frame = customers()
    parts = [oddsmith.fit(part, "y") for part in frame.iter_slices(300)]
    mining = oddsmith.mine(frame, predict="y", columns={"y": "discrete"})
    for model in (
        oddsmith.fit(frame, "y", penalty=Penalty(0.1)),
        oddsmith.merge(parts, penalty=Penalty(0.1)),
        mining["y"],
    ):
        with pytest.raises(DataError, match=r"is withheld: a (penalty|prior).* shrinks"):
            function(model, frame)
    with pytest.raises(DataError, match=r"not a MiningModel.*mining\[column\]"):
        function(mining, frame)
    parts[0].save(tmp_path / "model.json", scoring_only=True)
    with pytest.raises(ModelFileError, match="saved for scoring only"):
        function(oddsmith.load(tmp_path / "model.json"), frame[:300])


def test_a_merged_model_has_what_does_not_need_the_exact_maximum():
    frame = customers(3000, classes=3)
    merged = oddsmith.merge(oddsmith.fit(part, "y") for part in frame.iter_slices(1000))
    pooled = oddsmith.fit(frame, "y")
    errors = [inference.with_robust_errors(own, frame).standard_errors for own in (merged, pooled)]
    np.testing.assert_allclose(*errors, rtol=0.02)
    assert inference.influence(merged, frame)["leverage"].sum() == pytest.approx(16)
    with pytest.warns(OddsmithWarning, match="a merged model only comes close"):
        tests = inference.column_tests(merged, frame)
    np.testing.assert_allclose(tests["wald"], inference.column_tests(pooled)["wald"], rtol=0.1)
    assert tests["likelihood_ratio_p"].is_null().all()
    with pytest.raises(DataError, match="a merged model only comes close"):
        inference.profile_intervals(merged, frame)
    with pytest.raises(DataError, match="a merged model only comes close"):
        inference.compare(merged, pooled)
    for rows in (frame[:1000], EDITS["a shuffled target"](frame), EDITS["other units"](frame)):
        with pytest.raises(DataError, match="needs the rows that the model was fitted to"):
            inference.robust_covariance(merged, rows)


def test_arguments_that_cannot_be_used(named):
    model, frame = named("plain").model, named("plain").frame
    for call, message in (
        (lambda: inference.marginal_effects(model, frame, at="median"), "'rows' or 'means'"),
        (lambda: inference.marginal_effects(model, frame, level=95), "between 0 and 1"),
        (lambda: inference.profile_intervals(model, frame, terms=["plan"]), "no term 'plan'"),
        (lambda: inference.goodness_of_fit(model, frame, "decile"), "'row' or 'pattern'"),
        (lambda: inference.variance_inflation(model, frame.drop("age")), "no column 'age'"),
        (lambda: inference.residuals(model, frame.drop("y")), "no column 'y'"),
    ):
        with pytest.raises(DataError, match=message):
            call()


def everything(model, data):
    return [
        pl.DataFrame(inference.robust_covariance(model, data)),
        pl.DataFrame(inference.robust_covariance(model, data, "firm")),
        inference.marginal_effects(model, data),
        inference.marginal_effects(model, data, at="means"),
        inference.profile_intervals(model, data, terms="age"),
        inference.column_tests(model, data),
        inference.variance_inflation(model, data),
        inference.influence(model, data),
        inference.goodness_of_fit(model, data, "pattern"),
    ]


@pytest.mark.parametrize(("suffix", "target"), [("csv", "y"), ("parquet", Counts("y", "w"))])
def test_files_larger_than_memory(tmp_path, monkeypatch, suffix, target):
    firm, w = (pl.col("age") * 1000).cast(pl.Int64) % 90, (pl.col("age") > 30).cast(pl.Int64)
    parts = [part.with_columns(firm=firm, w=w) for part in awkward_parts("plain", 1500)]
    for index, part in enumerate(parts):
        getattr(part, f"write_{suffix}")(tmp_path / f"part-{index}.{suffix}")
    whole, weights = pl.concat(parts), "w" if target == "y" else None
    model = oddsmith.fit(whole, target, inputs=["age", "plan", "income"], weights=weights)
    expected = everything(model, whole)
    monkeypatch.setattr(sizes, "HELD_CELLS", 500)
    monkeypatch.setattr(sizes, "BLOCK_BYTES", 16_000)
    monkeypatch.setattr(sizes, "CHUNK_ROWS", 400)
    for found, own in zip(everything(model, tmp_path / f"part-*.{suffix}"), expected, strict=True):
        assert_frame_equal(found, own, rel_tol=1e-6, abs_tol=1e-13)


def test_every_pass_can_be_sent_to_another_process():
    import dask.dataframe as dd
    from distributed import Client

    frame = customers(nulls=True).with_columns(firm=pl.int_range(600) % 90, w=pl.int_range(600) % 3)
    inputs, pairs = ["age", "plan", "region"], [("age", "plan")]
    model = oddsmith.fit(frame, Counts("y", "w"), inputs=inputs, interactions=pairs)
    loopback = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", **loopback):
        found = everything(model, dd.from_pandas(frame.to_pandas(), npartitions=2))
    for own, expected in zip(found, everything(model, frame), strict=True):
        assert_frame_equal(own, expected, rel_tol=1e-6)


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    frame = customers(20_000).with_columns(firm=pl.int_range(pl.len()) % 500)
    model, found = oddsmith.fit(frame, "y", columns={"firm": "ignore"}), []
    for threads in ("1", "3"):
        monkeypatch.setenv("ODDSMITH_THREADS", threads)
        found.append(everything(model, frame))
    assert all(one.equals(other) for one, other in zip(*found, strict=True))
