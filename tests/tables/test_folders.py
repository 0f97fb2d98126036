"""Tables as pandas, Polars and Spark save them in many files."""

import datetime as dt

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal
from support import assert_same_fit, customers

import oddsmith
from oddsmith import DataError
from oddsmith.tables import sizes
from oddsmith.tables.nesting import joined
from oddsmith.tables.sources import read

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


@pytest.mark.parametrize("pattern", ["", "*", "**/*.parquet"])
def test_what_an_unfinished_task_left_is_passed_over(tmp_path, pattern):
    (attempt := tmp_path / "_temporary" / "0").mkdir(parents=True)
    FRAME.write_parquet(tmp_path / "part-0.parquet")
    FRAME[:300].write_parquet(attempt / "part-0.parquet")
    assert read(tmp_path / pattern).n_rows == 2000
    assert read(attempt).n_rows == 300


@pytest.mark.parametrize("link", ["latest", "newest"])
@pytest.mark.parametrize("pattern", ["", "*/*.parquet"])
def test_a_link_to_a_folder_does_not_repeat_its_rows(tmp_path, pattern, link):
    FRAME.to_pandas().to_parquet(tmp_path, partition_cols=["month"])
    (tmp_path / link).symlink_to("month=2")
    table = read(tmp_path / pattern)
    assert table.columns["month"].series().to_list() == sorted(FRAME["month"])
    assert read(tmp_path / link).n_rows == 666


def test_a_delta_table_is_refused(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / "0.json").touch()
    FRAME.write_parquet(tmp_path / "part-0.parquet")
    with pytest.raises(DataError, match="is a Delta table"):
        oddsmith.fit(tmp_path, "y")


@pytest.mark.parametrize("pattern", ["", "*.xlsx"])
def test_the_lock_of_an_open_workbook_is_passed_over(tmp_path, pattern):
    FRAME.write_excel(tmp_path / "a.xlsx")
    (tmp_path / "~$a.xlsx").write_bytes(b"\x03Ann".ljust(165))
    assert read(tmp_path / pattern).n_rows == 2000


@pytest.mark.parametrize("wanted", [(), ("a",)])
def test_a_hidden_sheet_comes_after_the_others(tmp_path, wanted):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        old, new = book.add_worksheet("Old"), book.add_worksheet("New")
        old.write_column(0, 0, ["a", "stale"])
        new.write_column(0, 0, ["a", "fresh"])
        new.activate()
        old.hide()
    assert read(tmp_path / "a.xlsx", wanted).columns["a"].series().to_list() == ["fresh"]


def test_a_name_with_a_tilde_and_an_empty_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.write_csv(tmp_path / "~copy.csv")
    assert read("~copy.csv").n_rows == 2000
    with pytest.raises(DataError, match="The path is empty"):
        oddsmith.fit("", "y")


def test_far_timestamps_in_a_large_file_from_spark(tmp_path, monkeypatch):
    monkeypatch.setattr(sizes, "HELD_CELLS", 500)
    days = [dt.datetime(9999, 12, 31), dt.datetime(2020, 1, 1, 12)] * 1000
    rows = FRAME.with_columns(until=pl.Series(days)).to_arrow()
    pq.write_table(
        rows, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    model = oddsmith.fit(FRAME, "y")
    assert oddsmith.score(model, tmp_path / "a.parquet", "until")["until"].to_list() == days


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


def test_the_first_and_last_of_sparks_timestamps_in_a_small_file(tmp_path):
    ends = [dt.datetime(9999, 12, 31), dt.datetime(1, 1, 1)]
    table = pa.table({"at": ends, "visits": [[{"at": own, "shop": "a"}] for own in ends]})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(table, tmp_path / "a.parquet", **options)
    found = read(tmp_path / "a.parquet").columns
    assert {name: own.series().to_list() for name, own in found.items()} == table.to_pydict()
    fine = pl.Series("at", [1001]).cast(pl.Datetime("ns", "Asia/Kolkata"))
    fine.to_frame().write_parquet(tmp_path / "b.parquet")
    assert read(tmp_path / "b.parquet").columns["at"].series().equals(fine)
    pq.write_table(fine.to_frame().to_arrow(), tmp_path / "c.parquet", flavor="spark")
    assert read(tmp_path / "c.parquet").columns["at"].series().equals(fine)


def test_a_path_that_looks_like_a_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file:").mkdir()
    FRAME.write_parquet(tmp_path / "file:" / "a.parquet")
    assert read("file:/a.parquet").n_rows == FRAME.height


@pytest.mark.parametrize("held", [500, 5_000_000])
def test_a_time_zone_that_is_not_whole_hours(tmp_path, monkeypatch, capfd, held):
    monkeypatch.setattr(sizes, "HELD_CELLS", held)

    def table(zone):
        stamps = pa.array(range(0, 2000 * 10**7, 10**7), pa.timestamp("ms", zone))
        return FRAME.to_arrow().append_column("at", stamps)

    pq.write_table(table("+05:30"), path := tmp_path / "a.parquet")
    for source in (table("+05:30"), path):
        assert_same_fit(oddsmith.fit(source, "y"), oddsmith.fit(table("UTC"), "y"))
    visits = pa.array([[{"at": 0}]], pa.list_(pa.struct({"at": pa.timestamp("ms", "-03:30")})))
    pq.write_table(pa.table({"visits": visits}), path)
    start = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
    assert read(path).columns["visits"].series().to_list() == [[{"at": start}]]
    pq.write_table(table("+05:30")[:0], path)
    assert read(path).n_rows == 0
    assert "panic" not in capfd.readouterr().err


def test_keys_that_are_durations_in_different_units():
    keys = pl.DataFrame({"k": [dt.timedelta(1), dt.timedelta(2)]})
    cases, child = read(keys.cast(pl.Duration("ms"))), read(keys.reverse().cast(pl.Duration("ns")))
    assert joined("t", cases, child, ("k", "k")).owners.tolist() == [1, 0]
    with pytest.raises(DataError, match="cannot be joined"):
        joined("t", cases, read({"k": [1, 2]}), ("k", "k"))


@pytest.mark.parametrize("days", [1e15, -1e15])
def test_a_duration_that_is_too_long_for_a_sheet(tmp_path, days):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        style = workbook.add_format({"num_format": "[h]:mm:ss"})
        workbook.add_worksheet("Waits").write_column(0, 0, ["wait", days], style)
    with pytest.raises(DataError, match=r"'Waits'.*too large"):
        read(tmp_path / "a.xlsx")
