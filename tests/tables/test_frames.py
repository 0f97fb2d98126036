"""The same rows give the same model, whichever library holds them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import assert_same_fit, customers

import oddsmith

ROW = pl.int_range(pl.len())
TEXT = ["plan", "region"]


def table(rows):
    return customers(rows, nulls=True).with_columns(
        visits=pl.when(ROW % 11 > 0).then(ROW % 6),
        member=pl.when(ROW % 13 > 0).then(ROW % 5 < 2),
        joined=pl.when(ROW % 17 > 0).then(pl.datetime(2024, 1, 1) + pl.duration(hours=ROW % 999)),
    )


def pandas(frame):
    return frame.to_pandas().set_axis(np.arange(frame.height)[::-1] * 2)


HOLDERS = {
    "lazy": lambda f: f.lazy(),
    "chunked": lambda f: pl.concat(f.iter_slices(f.height // 7), rechunk=False),
    "categorical": lambda f: f.cast(dict.fromkeys(TEXT, pl.Categorical)),
    "enum": lambda f: f.cast({"plan": pl.Enum(["pro", "unused", "plus", "basic"])}),
    "narrow types": lambda f: f.cast({"visits": pl.UInt8, "y": pl.Int16}),
    "decimal": lambda f: f.cast({"visits": pl.Decimal(5, 2)}),
    "pandas": pandas,
    "pandas objects": lambda f: pandas(f).astype(object),
    "pandas categories": lambda f: pandas(f).astype(
        dict.fromkeys([*TEXT, "member", "y"], "category")
    ),
    "pandas nullable": lambda f: pandas(f).convert_dtypes(),
    "pandas python strings": lambda f: pandas(f).astype(dict.fromkeys(TEXT, "string[python]")),
    "pandas on arrow": lambda f: f.to_pandas(use_pyarrow_extension_array=True),
    "pandas time zone": lambda f: pandas(f).assign(
        joined=lambda d: d["joined"].dt.tz_localize("UTC").dt.tz_convert("America/Lima")
    ),
    "arrow": lambda f: f.to_arrow(),
    "arrow dictionary": lambda f: f.cast({"plan": pl.Categorical}).to_arrow(),
    "record batch": lambda f: f.rechunk().to_arrow().to_batches()[0],
    "dict": lambda f: f.to_dict(as_series=False),
    "records": lambda f: f.to_dicts(),
}


@pytest.mark.parametrize("rows", [500, 20_000])
@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_every_holder(holder, rows):
    frame = table(rows)
    expected, data = oddsmith.fit(frame, "y"), holder(frame)
    model = oddsmith.fit(data, "y")
    assert (model.terms, model.classes) == (expected.terms, expected.classes)
    assert_same_fit(model, expected, 1e-9)
    np.testing.assert_allclose(
        expected.predict_proba(data), expected.predict_proba(frame), atol=1e-13
    )


@pytest.mark.parametrize(
    "holder",
    [
        np.asfortranarray,
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.int16),
        lambda x: x.astype(">f8"),
        lambda x: x.astype(object),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.ma.masked_array(x),
        lambda x: x.tolist(),
    ],
)
def test_every_array(holder):
    frame = customers()
    x, y = (
        frame.select(pl.col("age").round(), pl.col("income") // 100).to_numpy(order="c"),
        frame["y"],
    )
    model = oddsmith.fit(holder(x), y.to_list())
    assert model.terms == ("(Intercept)", "x0", "x1")
    assert_same_fit(model, oddsmith.fit(x, y.to_numpy()[:, None]), 1e-9)
    with pytest.raises(oddsmith.DataError, match="array of 2 columns, and this one has 3"):
        model.predict_proba(np.ones((4, 3)))


def test_text_in_a_frame_stays_text_unless_a_reader_failed():
    frame = customers(900).with_columns(
        grade=(ROW % 4).cast(pl.String),
        branch=(ROW % 30 + 100).cast(pl.String),
        hours=pl.when(ROW % 10 > 0).then((ROW % 41).cast(pl.String)).otherwise(pl.lit("?")),
        day=(pl.date(2024, 1, 1) + pl.duration(days=ROW % 53)).cast(pl.String),
    )
    encoding = oddsmith.fit(frame, "y").encoding
    assert [column.name for column in encoding.discrete] == [*TEXT, "grade", "branch"]
    assert [column.name for column in encoding.numbers] == ["age", "income", "hours", "day"]


def test_a_target_with_another_index_is_refused():
    frame = pandas(customers())
    inputs, target = frame.drop(columns="y"), frame["y"]
    for pair in ((inputs, target.sort_index()), (inputs.iloc[1:], target.iloc[:-1])):
        with pytest.raises(oddsmith.DataError, match="differ in their index"):
            oddsmith.fit(*pair)
    assert_same_fit(oddsmith.fit(inputs.reset_index(drop=True), target), oddsmith.fit(frame, "y"))


@pytest.mark.parametrize(
    ("holder", "kind"),
    [
        (lambda f: f, pl.DataFrame),
        (pl.DataFrame.lazy, pl.LazyFrame),
        (pandas, pd.DataFrame),
        (pl.DataFrame.to_arrow, pa.Table),
    ],
)
def test_score_returns_the_kind_of_frame_that_it_was_given(holder, kind):
    frame = customers().with_columns(pl.col("y").replace_strict({0: "no", 1: "yes"}))
    model, data = oddsmith.fit(frame, "y"), holder(frame)
    scored = oddsmith.score(model, data, keep=["plan"])
    assert isinstance(scored, kind)
    if kind is pd.DataFrame:
        assert scored.index.equals(data.index)
    scored = scored.collect() if kind is pl.LazyFrame else pl.DataFrame(scored)
    assert scored.columns == ["plan", "prediction", "p_no", "p_yes"]
    assert scored["prediction"].to_list() == model.predict(frame).tolist()
    np.testing.assert_array_equal(scored[:, 2:], model.predict_proba(frame))


def test_pandas_works_without_arrow(tmp_path):
    frame = table(500).drop("joined")
    frame.write_csv(tmp_path / "data.csv")
    script = (
        "import sys; sys.modules['pyarrow'] = None; import pandas, oddsmith; "
        "frame = pandas.read_csv('data.csv').convert_dtypes(); model = oddsmith.fit(frame, 'y'); "
        "oddsmith.score(model, frame, keep=['plan']); model.save('model.json')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_same_fit(oddsmith.load(tmp_path / "model.json"), oddsmith.fit(frame, "y"))
