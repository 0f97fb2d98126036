"""What must not change a model."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from support import assert_same_fit, customers, draw_labels
from threadpoolctl import threadpool_info

import oddsmith
from oddsmith import partitions
from oddsmith.solver import blocks


@pytest.fixture(params=["ml", "firth", "penalized"])
def method(request):
    return request.param


@pytest.fixture(params=[(seed, 2 + seed % 2) for seed in range(4)], ids=str)
def frame(request, method):
    """A table on which the default is `method`."""
    seed, classes = request.param
    frame = customers(400, seed, classes, nulls=True)
    if method == "ml":
        return frame
    lot = pl.int_range(pl.len()) % (40 if method == "penalized" else 3)
    return frame.with_columns(lot=lot.cast(pl.String), y=pl.col("y") * (lot != 1))


def test_row_order(frame, method):
    model = oddsmith.fit(frame, "y")
    assert model.method == method
    for reordered in (frame.sample(fraction=1, shuffle=True, seed=0), frame.sort("y", "plan")):
        other = oddsmith.fit(reordered, "y")
        assert (other.terms, other.notes) == (model.terms, model.notes)
        assert_same_fit(other, model, 1e-7)


def test_batch_size(frame, monkeypatch):
    frame = frame.sort("region")
    model = oddsmith.fit(frame, "y")
    monkeypatch.setattr(partitions, "MOST_ROWS", 61)
    monkeypatch.setattr(blocks.Layout, "block_rows", lambda *_: 17)
    assert len(partitions.row_ranges(frame.height, 5)) == 7
    assert_same_fit(oddsmith.fit(frame, "y"), model, 1e-7)


def test_column_order(frame):
    model, other = oddsmith.fit(frame, "y"), oddsmith.fit(frame[:, ::-1], "y")
    order = [other.terms.index(term) for term in model.terms]
    np.testing.assert_allclose(other.coefficients[:, order], model.coefficients, atol=1e-7)
    np.testing.assert_allclose(other.standard_errors[:, order], model.standard_errors, rtol=1e-7)


@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e15, 0), (-3, 1e9)])
def test_units(frame, factor, shift):
    converted = frame.with_columns(pl.col("age", "income") * factor + shift)
    options = {"interactions": [("age", "income")]}
    model, other = oddsmith.fit(frame, "y", **options), oddsmith.fit(converted, "y", **options)
    assert (other.terms, other.method) == (model.terms, model.method)
    np.testing.assert_allclose(
        other.predict_proba(converted), model.predict_proba(frame), atol=1e-7
    )
    product = model.terms.index("age:income")
    np.testing.assert_allclose(
        other.standard_errors[:, product] * factor**2, model.standard_errors[:, product], rtol=1e-6
    )


def test_a_weight_equals_repeated_rows(frame):
    weights = np.random.default_rng(0).integers(0, 4, frame.height)
    weighted = oddsmith.fit(frame, "y", weights=weights)
    repeated = oddsmith.fit(frame[np.repeat(np.arange(frame.height), weights)], "y")
    assert (weighted.terms, weighted.method) == (repeated.terms, repeated.method)
    assert_same_fit(weighted, repeated, 1e-7)
    assert weighted.bic == pytest.approx(repeated.bic)
    assert weighted.null_log_likelihood == pytest.approx(repeated.null_log_likelihood)


def test_a_saved_or_pickled_model_is_the_same_to_the_bit(frame, tmp_path):
    model = oddsmith.fit(frame, "y", interactions=[("age", "plan")])
    model.save(tmp_path / "model.json")
    for copy in (oddsmith.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(frame), model.predict_proba(frame))
        np.testing.assert_array_equal(copy.predict_interval(frame), model.predict_interval(frame))
        np.testing.assert_array_equal(copy.hessian, model.hessian)
        assert copy.table().equals(model.table())
        assert str(copy) == str(model)


@pytest.mark.parametrize("method", ["auto", "firth"])
def test_thread_count_changes_no_bit(method, monkeypatch):
    frame = customers(150_000, 0, 3, nulls=True)
    results = set()
    for threads in (1, 2, 5):
        monkeypatch.setenv("ODDSMITH_THREADS", str(threads))
        model = oddsmith.fit(frame, "y", method=method)
        results.add((pickle.dumps(model), model.predict_proba(frame).tobytes()))
    assert len(results) == 1


def test_fits_from_several_threads_agree_and_leave_blas_as_it_was():
    frame = customers(40_000)
    expected = oddsmith.fit(frame, "y").coefficients
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(lambda _: oddsmith.fit(frame, "y"), range(8)))
    assert all((model.coefficients == expected).all() for model in models)
    assert threadpool_info() == before


@pytest.mark.parametrize("holder", ["row-major", "column-major", "float32", "polars", "pandas"])
def test_a_large_table_is_neither_copied_nor_changed(holder, monkeypatch):
    monkeypatch.setenv("ODDSMITH_THREADS", "2")
    random = np.random.default_rng(0)
    values = random.normal(size=(400_000, 30)).astype("float32" if holder == "float32" else float)
    labels = draw_labels(random, values[:, 0] - values[:, 1])
    data = {
        "column-major": lambda: np.asfortranarray(values),
        "polars": lambda: pl.DataFrame(values),
        "pandas": lambda: pl.DataFrame(values).to_pandas(),
    }.get(holder, values.copy)()
    oddsmith.fit(values[:100], labels[:100])
    tracemalloc.start()
    model = oddsmith.fit(data, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 2
    np.testing.assert_array_equal(np.asarray(data), values)
    design = np.column_stack([np.ones(len(values)), values])
    score = design.T @ (labels - model.predict_proba(data)[:, 1])
    assert np.abs(model.covariance @ score / model.standard_errors).max() < 1e-4
