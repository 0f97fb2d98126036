"""Tables as pandas, Polars and Spark save them in many files."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import assert_same_fit, customers

import oddsmith
from oddsmith import DataError
from oddsmith.tables import sizes

FRAME = customers(2000, nulls=True).select(
    "age", "y", region=pl.col("region").replace("east", "far east/1"), month=pl.int_range(2000) % 3
)


@pytest.mark.parametrize("held", [500, 5_000_000])
@pytest.mark.parametrize("pattern", ["", "*", "**", "*/*/*.parquet"])
def test_the_names_of_folders_are_columns(tmp_path, monkeypatch, pattern, held):
    monkeypatch.setattr(sizes, "HELD_CELLS", held)
    FRAME.to_pandas().to_parquet(tmp_path, partition_cols=["region", "month"])
    (tmp_path / "_SUCCESS").touch()
    model, expected = oddsmith.fit(tmp_path / pattern, "y"), oddsmith.fit(FRAME, "y")
    assert model.terms == expected.terms
    assert_same_fit(model, expected)
    kept = oddsmith.score(model, tmp_path / pattern, FRAME.columns).select(FRAME.columns)
    assert_frame_equal(kept, FRAME, check_row_order=False)


def test_folders_of_text_files(tmp_path):
    for (month,), rows in FRAME.partition_by("month", as_dict=True, include_key=False).items():
        (tmp_path / f"month={month}").mkdir()
        rows.write_csv(tmp_path / f"month={month}" / "part.csv")
    assert_same_fit(oddsmith.fit(tmp_path, "y"), oddsmith.fit(FRAME, "y"))
    (tmp_path / "notes.txt").touch()
    with pytest.raises(DataError, match=r"several kinds of file.*\*\.csv"):
        oddsmith.fit(tmp_path, "y")


def test_an_index_that_pandas_saved_is_no_input(tmp_path):
    rows = FRAME.to_pandas()
    rows[rows.age > 45].to_parquet(tmp_path / "a.parquet")
    rows[rows.age <= 45].reset_index(drop=True).to_parquet(tmp_path / "b.parquet")
    assert_same_fit(oddsmith.fit(tmp_path / "*.parquet", "y"), oddsmith.fit(FRAME, "y"))


@pytest.mark.parametrize("dtype", [pl.String, pl.Date])
def test_numbers_that_one_file_has_as_another_kind_are_refused(tmp_path, dtype):
    FRAME.write_parquet(tmp_path / "a.parquet")
    FRAME.cast({"month": dtype}).write_parquet(tmp_path / "b.parquet")
    with pytest.raises(
        DataError, match=rf"'month' has the type Int64 in \S*a.parquet, and {dtype} in"
    ):
        oddsmith.fit(tmp_path / "*.parquet", "y")


def test_enums_whose_categories_differ(tmp_path):
    frame = FRAME.drop_nulls().sort("region")
    for index, rows in enumerate(frame.iter_slices(900)):
        rows.cast({"region": pl.Enum(rows["region"].unique())}).write_parquet(tmp_path / f"{index}")
    assert_same_fit(oddsmith.fit(tmp_path, "y"), oddsmith.fit(frame, "y"))


def test_a_hole_of_zero_bytes_is_refused(tmp_path):
    content = FRAME.write_csv().encode()
    (tmp_path / "a.csv").write_bytes(content[:8192] + bytes(4096) + content[12_288:])
    with pytest.raises(DataError, match=r"a\.csv has a long run of zero bytes"):
        oddsmith.fit(tmp_path / "a.csv", "y")
