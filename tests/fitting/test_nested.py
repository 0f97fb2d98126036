"""Nested tables and sparse matrices give the fit of the wide table that they stand for."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from support import PlainFit, assert_same_fit, draw_labels, notes_of, one_hot, orders, with_lists

import oddsmith
from oddsmith import Cases, DataError, LimitError, Nested, OddsmithWarning, Penalty

ROW = pl.int_range(pl.len())
CASES, LINES = orders(900, keys=5)
LISTS = with_lists(CASES, LINES).drop("order")


def fit(cases=CASES, lines=LINES, options=None, **nested):
    columns = {"items": Nested(lines, **{"key": "item", "on": "order"} | nested)}
    return oddsmith.fit(cases, "y", columns=columns, **options or {})


def wide(column, lines=LINES):
    table = lines.with_columns(one=1.0).pivot(
        "item", index="order", values=column, sort_columns=True
    )
    return CASES.join(table, on="order", how="left", maintain_order="left").drop("order")


def design_of(model):
    def term(name):
        if not name.startswith("items"):
            return np.ones(900) if name == "(Intercept)" else CASES["region"] == "west"
        key, (column, _, state) = name[6:8], name[10:].partition("=")
        cells = wide(column or "one")[key]
        if state:
            return cells.is_not_null() if state == "existing" else cells.eq_missing(state)
        return cells.fill_null(0)

    return np.column_stack([term(name) for name in model.terms]).astype(float)


@pytest.mark.parametrize("method", ["ml", "firth"])
@pytest.mark.parametrize(("values", "n_terms"), [((), 7), ("qty", 12), ("size", 17)])
def test_against_the_plain_solver(values, n_terms, method):
    model = fit(values=values, options={"method": method})
    expected = PlainFit(design_of(model), one_hot(CASES["y"]), firth=method == "firth")
    assert model.n_coefficients == n_terms
    assert_same_fit(model, expected, 1e-5)
    np.testing.assert_allclose(model.hessian, expected.hessian, rtol=1e-4, atol=1e-6)
    cases = Cases(CASES, {"items": LINES})
    np.testing.assert_allclose(model.predict_proba(cases), expected.probabilities, atol=1e-6)
    design = design_of(model)
    errors = np.sqrt(((design @ expected.covariance) * design).sum(axis=1))
    upper = 1 / (1 + np.exp(-design @ expected.coefficients[0] - 1.959964 * errors))
    np.testing.assert_allclose(model.predict_interval(cases)[1][:, 1], upper, atol=1e-5)


@pytest.mark.parametrize("values", [(), "qty", "size"])
def test_ridge_treats_an_item_as_it_would_a_column(values):
    model = fit(values=values, options={"penalty": Penalty(0.05)})
    frame = wide(values or "one")
    columns = {} if values else dict.fromkeys(frame.columns[2:], "existence_only")
    expected = oddsmith.fit(frame, "y", columns=columns, penalty=Penalty(0.05)).predict_proba(frame)
    np.testing.assert_allclose(
        model.predict_proba(Cases(CASES, {"items": LINES})), expected, atol=1e-8
    )


def as_csv(frame, path, **options):
    frame.write_csv(path, **options)
    return path


def with_text_keys(frame, prefix="SO"):
    return frame.with_columns(order=pl.format(prefix + "{}", "order"))


FORMS = {
    "shuffled": lambda _: fit(lines=LINES.sample(fraction=1, shuffle=True, seed=0)),
    "pandas": lambda _: fit(CASES.to_pandas(), LINES.to_pandas().astype({"item": "category"})),
    "arrow": lambda _: fit(CASES.to_arrow(), LINES.to_arrow()),
    "text keys": lambda _: fit(with_text_keys(CASES), with_text_keys(LINES, " SO")),
    "far keys": lambda _: fit(*(f.with_columns(pl.col("order") * 10**9) for f in (CASES, LINES))),
    "float references": lambda _: fit(lines=LINES.cast({"order": pl.Float64})),
    "text references": lambda _: fit(lines=LINES.cast({"order": pl.String})),
    "narrow references": lambda _: fit(lines=LINES.cast({"order": pl.UInt16})),
    "one file": lambda folder: fit(lines=as_csv(LINES, folder / "lines.csv", separator=";")),
    "two files": lambda folder: fit(
        as_csv(CASES, folder / "cases.csv"),
        as_csv(LINES.cast({"order": pl.Float64}), folder / "lines.csv"),
    ),
    "pair": lambda _: fit(lines=LINES.rename({"order": "parent"}), on=("order", "parent")),
    "only column": lambda _: fit(lines=LINES.select("order", "item"), key=None),
    "declared key": lambda _: oddsmith.fit(
        CASES,
        "y",
        columns={"order": "key", "items": Nested(LINES.rename({"order": "of"}), "item", "of")},
    ),
    "spellings": lambda _: fit(
        lines=LINES.with_columns(
            item=pl.when(ROW % 9 == 0).then(pl.col("item") + " ").otherwise("item")
        )
    ),
    "existence only": lambda _: fit(values="qty", existence_only=True),
    "lists": lambda _: oddsmith.fit(LISTS, "y"),
    "pandas lists": lambda _: oddsmith.fit(LISTS.to_pandas(), "y"),
    "python lists": lambda _: oddsmith.fit(LISTS.to_dicts(), "y"),
    "python sets": lambda _: oddsmith.fit(
        pd.DataFrame(LISTS.to_dicts()).assign(items=lambda f: [set(c or ()) for c in f["items"]]),
        "y",
    ),
    "records": lambda _: oddsmith.fit(
        with_lists(CASES, LINES, "qty").drop("order").to_dicts(),
        "y",
        columns={"items": Nested(key="item")},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_fit(form, tmp_path):
    model, expected = FORMS[form](tmp_path), fit()
    assert model.terms == expected.terms
    assert_same_fit(model, expected, 1e-9)


@pytest.mark.parametrize("kind", ["text", "integer", "far", "spellings"])
def test_a_long_table_of_many_keys(kind):
    random = np.random.default_rng(0)
    keys = random.integers(300, size=(70_000, 3)) * 3 + np.arange(3)
    keys[:, 0] %= 15
    cases = pl.DataFrame({"order": range(70_000), "y": draw_labels(random, keys[:, 0] / 12 - 0.5)})
    item = pl.Series(keys.ravel() * (10**10 if kind == "far" else 1))
    if kind in ("text", "spellings"):
        item = "item " + item.cast(str).str.zfill(3)
    if kind == "spellings":
        item = item.zip_with(pl.Series(random.random(len(item)) < 0.9), item.str.to_uppercase())
    lines = pl.DataFrame({"order": np.arange(70_000).repeat(3), "item": item}).reverse()
    model = fit(with_text_keys(cases), with_text_keys(lines), keys=4)
    held = np.argsort(-np.bincount(keys.ravel()), kind="stable")[:4]
    design = np.column_stack([np.ones(70_000), keys[:, :1] == np.sort(held)])
    assert_same_fit(model, PlainFit(design, one_hot(cases["y"])), 1e-4)


def test_weights_and_null_targets():
    cases = CASES.with_columns(w=ROW % 3, y=pl.when(ROW % 10 > 0).then("y"))
    frame = with_lists(cases, LINES, "qty").drop("order")
    options = {"columns": {"items": Nested(key="item", values="qty")}, "penalty": Penalty(0.01)}
    repeated = frame[np.repeat(np.arange(900), frame["w"])].drop("w").drop_nulls("y")
    assert_same_fit(
        oddsmith.fit(frame, "y", weights="w", **options), oddsmith.fit(repeated, "y", **options)
    )


def test_counts_and_interactions_beside_a_nested_table():
    frame = with_lists(CASES, LINES).with_columns(
        x=np.cos(np.arange(900)), n=2, k=pl.col("y") + ROW % 2
    )
    options = {"interactions": [("x", "region")], "inputs": ["items", "x", "region"]}
    model = oddsmith.fit(frame, oddsmith.Counts("k", trials="n"), **options)
    west = (frame["region"] == "west").to_numpy()
    design = np.column_stack(
        [np.ones(900), wide("one")[:, 2:].fill_null(0), frame["x"], west, frame["x"] * west]
    )
    assert_same_fit(model, PlainFit(design, np.column_stack([2 - frame["k"], frame["k"]])))


def test_the_first_of_repeated_keys_is_used():
    lines = pl.concat([LINES, LINES[:7].with_columns(pl.col("qty") + 50)])
    with pytest.warns(OddsmithWarning, match=r"twice within a case \(7 rows\)"):
        model = fit(lines=lines, values="qty")
    assert_same_fit(model, fit(values="qty"), 1e-9)
    with pytest.warns(OddsmithWarning, match="twice"):
        found = model.predict_proba(Cases(CASES, {"items": lines}))
    np.testing.assert_array_equal(found, model.predict_proba(Cases(CASES, {"items": LINES})))


def test_rows_without_a_case_or_a_key_are_left_out_with_a_note():
    strays = [LINES[:2].with_columns(pl.col("order") * -1), LINES[:3].with_columns(item=None)]
    model = fit(lines=pl.concat([LINES, *strays], how="vertical_relaxed"))
    assert_same_fit(model, fit(), 1e-9)
    assert "2 rows of 'items' that no case has the key of, such as '-1000'" in notes_of(model)
    assert "3 rows of 'items' with no 'item'" in notes_of(model)


def test_unseen_keys_are_ignored_with_a_warning():
    model = fit()
    with pytest.warns(OddsmithWarning, match=r"ignored, in 1 row: 'new'"):
        found = model.predict_proba({"region": "east", "items": ["p1", "new"]})
    np.testing.assert_array_equal(found, model.predict_proba({"region": "east", "items": [" P1"]}))
    with pytest.warns(OddsmithWarning, match=r"Values of 'size' in 'items'.*1 row: 'XL'"):
        fit(values="size").predict_proba(
            {"region": "east", "items": [{"item": "p1", "size": "XL"}]}
        )
    mistyped = CASES.with_columns(pl.col("order").replace(LINES["order"][0], 7))
    with pytest.warns(OddsmithWarning, match="Check that the keys are written alike"):
        model.predict_proba(Cases(mistyped, {"items": LINES}))
    with pytest.raises(DataError, match="needs the nested table 'items'"):
        model.predict_proba(CASES)


def test_a_key_that_one_class_lacks_is_named_and_so_is_one_that_few_rows_have(tmp_path):
    rare = CASES.filter(y=1)[:2].select("order", item=pl.lit("rare"))
    model = fit(lines=pl.concat([LINES.select("order", "item"), rare]))
    assert model.method == "firth"
    assert "'items(rare)' never has '0'" in notes_of(model, "separation")
    with pytest.warns(OddsmithWarning, match=r"Only one or two rows have 'items\(rare\)'"):
        model.save(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": None}, "needs a key.*'item', 'qty' and 'size'"),
        ({"key": "name"}, "no column 'name', the nested key,"),
        ({"on": None}, "needs one case key"),
        ({"on": "id"}, "no column 'id', the case key,"),
        ({"values": "item"}, "both a nested table's key and its value"),
        ({"values": {"qty": Nested()}}, "cannot hold another"),
        ({"filter": pl.col("qty") > 1}, "nested filter is text"),
        (
            {"lines": LINES.with_columns(pl.col("order") + 5000)},
            "No row of the nested table 'items'",
        ),
        ({"lines": LINES.with_columns(qty=np.inf), "values": "qty"}, "'qty' has inf in row 1"),
        (
            {"lines": LINES.with_columns(pl.col("item").shift()), "not_null": True},
            "'item' is declared",
        ),
        (
            {"lines": LINES.with_columns(pl.col("qty").shift()), "values": {"qty": "not_null"}},
            "'qty' is declared",
        ),
        ({"cases": CASES.with_columns(items=1)}, "has the name of a column"),
        ({"options": {"interactions": [("items", "region")]}}, "cannot be part of an interaction"),
        ({"options": {"weights": "items"}}, "'items' is a nested table"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(DataError, match=message):
        fit(**options)


def test_too_many_keys_are_refused():
    lines = pl.select(item=pl.int_range(10_500)).with_columns(order=1000 + ROW % 900)
    with pytest.raises(LimitError, match=r"'items' \(10,500\).*keys=1000"):
        fit(lines=lines)


def test_too_wide_a_matrix_is_refused():
    with pytest.raises(LimitError, match=r"10,002 coefficients.*Use fewer columns"):
        oddsmith.fit(sparse.eye_array(10_001), np.arange(10_001) % 2)


def test_a_stored_file_of_version_2_opens_whole():
    """The file was written from this same call."""
    stored = oddsmith.load(Path(__file__).parents[1] / "model" / "stored" / "version-2.json")
    fresh = fit(values={"qty": oddsmith.Discretized("equal_areas", 2)}, filter="size <> 'S'")
    cases = Cases(CASES, {"items": LINES})
    assert stored.terms == fresh.terms
    np.testing.assert_allclose(stored.covariance, fresh.covariance, rtol=1e-6)
    np.testing.assert_allclose(stored.predict_proba(cases), fresh.predict_proba(cases), rtol=1e-6)


def matrix_of(rows, classes=2):
    random = np.random.default_rng(rows)
    dense = random.normal(2, 1, (rows, 12)) * (random.random((rows, 12)) < 0.1)
    dense[:, 3], dense[:, 5] = random.normal(2020, 1, rows), 0
    logits = np.delete(dense, 3, axis=1) @ random.normal(0, 0.3, (11, classes - 1))
    dense[::7, 8] = np.nan
    return dense, draw_labels(random, logits)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize(
    ("rows", "classes", "options"),
    [
        (900, 2, {}),
        (150_000, 3, {}),
        (900, 3, {"penalty": Penalty(0.1), "weights": np.arange(900) % 3}),
        (900, 2, {"intercept": False, "interactions": [("x0", "x3")], "method": "firth"}),
    ],
)
def test_a_sparse_matrix_fits_and_scores_as_the_dense_one(kind, rows, classes, options):
    dense, y = matrix_of(rows, classes)
    model, expected = oddsmith.fit(kind(dense), y, **options), oddsmith.fit(dense, y, **options)
    assert len(model.encoding.sparse_numbers) >= 8
    assert (model.terms, notes_of(model)) == (expected.terms, notes_of(expected))
    assert_same_fit(model, expected, 2e-4)
    for scorer, data in ((model, kind(dense)), (model, dense), (expected, kind(dense))):
        np.testing.assert_allclose(
            scorer.predict_proba(data), expected.predict_proba(dense), atol=1e-5
        )


def test_odd_cells_of_a_sparse_matrix():
    dense, y = matrix_of(900)
    model, expected, rows = (
        oddsmith.fit(sparse.csr_array(dense), y),
        oddsmith.fit(dense, y),
        dense[:4].copy(),
    )
    rows[2, 0] = np.nan
    with pytest.warns(OddsmithWarning, match=r"'x0' in 1 row \(null\)"):
        found, wanted = model.predict_proba(sparse.csr_array(rows)), expected.predict_proba(rows)
    np.testing.assert_allclose(found, wanted)
    dense[2, 0] = np.inf
    for call in (model.predict_proba, lambda matrix: oddsmith.fit(matrix, y)):
        with pytest.raises(DataError, match="'x0' has inf in row 3"):
            call(sparse.csr_array(dense))


def test_repeated_entries_are_added_without_changing_the_users_matrix():
    dense, y = matrix_of(900)
    whole = sparse.csr_array(dense)
    halves = sparse.csr_array(
        (whole.data.repeat(2) / 2, whole.indices.repeat(2), 2 * whole.indptr), dense.shape
    )
    assert_same_fit(oddsmith.fit(halves, y), oddsmith.fit(dense, y))
    assert halves.nnz == 2 * whole.nnz
