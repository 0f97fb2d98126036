"""A file as people save or type it gives the clean table's model, or a message with the cause."""

import csv
import datetime as dt
import gzip
import io
import re
import unicodedata

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from support import assert_same_fit, customers, notes_of

import oddsmith
from oddsmith import DataError

ROW = pl.int_range(pl.len())
CLEAN = customers(200).select(
    pl.col("region").replace({"east": "Zürich", "west": "Côte, Sud", "north": "NA"}),
    pl.when(ROW % 9 > 0).then(pl.col("income").round(2)).alias("income"),
    pl.col("age").round().cast(pl.Int64),
    (pl.date(2024, 1, 1) + pl.duration(days=ROW * 7 % 300)).alias("joined"),
    (pl.col("plan") == "pro").alias("member"),
    "y",
)
EXPECTED = oddsmith.fit(CLEAN, "y")


def written(separator=",", quoting=csv.QUOTE_MINIMAL, **spell):
    """The clean table as text, with some columns' cells spelt by a function."""
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerow(CLEAN.columns)
    for row in CLEAN.iter_rows(named=True):
        cells = {name: "" if v is None else spell.get(name, str)(v) for name, v in row.items()}
        writer.writerow(cells.values())
    return out.getvalue()


def dates(pattern):
    return written(joined=lambda day: day.strftime(pattern))


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


TEXT = written()
HEADER, BODY = TEXT.split("\n", 1)
TOTALS = f"Total,{CLEAN['income'].sum():.2f},{CLEAN['age'].sum()},,,{CLEAN['y'].sum()}\n"
SAME = {
    "plain": TEXT,
    "byte order mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "windows-1252": TEXT.encode("cp1252"),
    "separate accents": unicodedata.normalize("NFD", TEXT),
    "gzip": gzip.compress(TEXT.encode()),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no final newline": TEXT.rstrip(),
    "tabs": written("\t"),
    "pipes": written("|"),
    "all quoted": written(";", csv.QUOTE_ALL),
    "space after separator": written("|").replace("Côte, Sud", '"Côte, Sud"').replace("|", ", "),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "trailing separator on rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "title": 'Customers\n"Exported, by hand"\n\n' + TEXT,
    "padded title": "Customers,,,,,\n,,,,,\n" + TEXT,
    "details": "Source,CRM\nTarget,y\n" + TEXT,
    "group names": "Who,Money,Money,When,Plan,Result\n" + TEXT,
    "sep line": "sep=;\n" + written(";"),
    "code fence": f"```csv\n{TEXT}```\n",
    "empty rows": HEADER + "\n\n" + BODY + "\n,,,,,\n  \n\n",
    "row numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(TEXT.splitlines())),
    "spaces in header": HEADER.replace(",", " ,") + " \n" + BODY,
    "decimal comma": written(";", income=lambda v: str(v).replace(".", ",")),
    "thousands points": written(";", income=european),
    "thousands commas": written(income="{:,.2f}".format),
    "thousands spaces": written(
        ";", income=lambda v: european(v).replace(".", "\N{NO-BREAK SPACE}")
    ),
    "currency": written(income="${:,.2f}".format),
    "exponents": written(income="{:.10E}".format),
    "whole numbers with a point": written(age="{}.0".format, y="{}.0".format),
    "padded numbers": written(age=" {} ".format),
    **{
        f"null as {word!r}": TEXT.replace(",,", f",{word},")
        for word in ("NA", "n/a", "NULL", "NaN", "?", " ", ".", r"\N")
    },
    "booleans": written(member=lambda v: str(v).upper()),
    **{
        f"dates as {pattern}": dates(pattern)
        for pattern in (
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%Y/%m/%d",
            "%d %b %Y",
            "%d-%b-%y",
            "%d%b%Y",
            "%B %d, %Y",
            "%m/%d/%y %I:%M %p",
            "%Y-%m-%d 00:00:00",
            "%Y-%m-%dT00:00:00.000Z",
            "%Y-%m-%dT02:00:00+02:00",
        )
    },
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def assert_reads_as_clean(data):
    model = oddsmith.fit(data, "y")
    assert (model.terms, model.classes) == (EXPECTED.terms, EXPECTED.classes)
    assert_same_fit(model, EXPECTED, 1e-9)
    np.testing.assert_allclose(
        EXPECTED.predict_proba(data), EXPECTED.predict_proba(CLEAN), atol=1e-12
    )


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_the_same_table_saved_another_way(content, save):
    assert_reads_as_clean(save(content))


def test_a_row_of_totals_is_left_out_aloud(save):
    with pytest.warns(oddsmith.OddsmithWarning, match="holds totals"):
        assert_reads_as_clean(save(TEXT + TOTALS))
    assert "holds totals" in notes_of(oddsmith.fit(save(TEXT + TOTALS), "y"))


def test_names_match_in_any_case(save):
    path = save(HEADER.upper() + "\n" + BODY)
    assert_same_fit(oddsmith.fit(path, "y"), EXPECTED, 1e-9)
    np.testing.assert_allclose(EXPECTED.predict_proba(path), EXPECTED.predict_proba(CLEAN))


def test_parquet_and_several_files(tmp_path):
    for i, part in enumerate(CLEAN.iter_slices(70)):
        part[:, :: -1 if i else 1].write_parquet(tmp_path / f"part{i}.parquet")
        part.write_csv(tmp_path / f"[{i}].csv")
    assert_reads_as_clean(tmp_path / "*.parquet")
    assert_reads_as_clean(sorted(tmp_path.glob("*.csv")))
    CLEAN.drop("age").write_parquet(tmp_path / "part9.parquet")
    with pytest.raises(DataError, match=r"no column 'age' in .*part9\.parquet"):
        oddsmith.fit(tmp_path / "*.parquet", "y")


def test_a_workbook_with_a_cover_sheet_a_title_and_null_words(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "data.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("About").write_row(0, 0, ["Made by", "the finance team"])
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Customers")
        for i, row in enumerate([CLEAN.columns, *CLEAN.rows()], 2):
            sheet.write_row(i, 1, ["N/A" if cell is None else cell for cell in row])
    assert_reads_as_clean(tmp_path / "data.xlsx")


def with_cell(row, column, text):
    rows = list(csv.reader(io.StringIO(written("\t")), delimiter="\t"))
    rows[row][CLEAN.columns.index(column)] = text
    return "\n".join(map("\t".join, rows))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_cell(170, "income", "about 500"), "'income' has 'about 500' in row 170"),
        (with_cell(3, "age", "#DIV/0!"), "'age' has '#DIV/0!' in row 3"),
        (with_cell(5, "age", "Infinity"), "'age' has inf in row 5"),
        (with_cell(9, "joined", "soon"), "'joined' has 'soon' in row 9"),
        (with_cell(9, "joined", "2024-02-31"), "'joined' has '2024-02-31' in row 9"),
        (with_cell(7, "region", "a\tb"), "Line 8 .* 7 cells, but the header has 6"),
        (with_cell(7, "region", '"open'), "Line 8 .* opens a quote"),
        (written(income="{} kg".format), "'income' has '.* kg' in row 2.*unit"),
        (written(joined=lambda day: f"{day.day % 12 + 1}/{day.month}/2024"), "day or the month"),
        (written(";", income=lambda v: f"{v:,.0f}"), "'income'.* decimals or thousands"),
        (written(";", income=lambda v: f"{v:,.0f}".replace(",", ".")), "decimals or thousands"),
        (written(income=lambda v: "<LOD" if v < 2e4 else str(v)), "'income' has '<LOD'"),
        (written(income=lambda v: "$¥"[v > 3e4] + str(v)), "one currency"),
        (written(joined=lambda day: f"{day.month}/{day.day}/55"), "either century"),
        ('g,x,y\na,1,0\n"b,2,1\nc,3,0\nd",4,1\n', "row 2 opens a quote"),
        (TEXT.replace("age", "income", 1), "More than one column .* 'income'"),
        (HEADER, "no row to use"),
        (BODY, "no column 'y'"),
        ("", "is empty"),
        (gzip.compress(TEXT.encode())[:-40], "Cannot read"),
        (b"PAR1" + bytes(99), "Cannot read"),
        (b"PK\x03\x04" + bytes(99), "not a workbook"),
    ],
    ids=lambda value: value if len(value) < 50 and isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(content, message, save):
    with pytest.raises(DataError, match=message):
        oddsmith.fit(save(content), "y")


def test_inch_marks_are_not_quotes(save):
    text = re.sub("(?m)^NA", '5" pipe', TEXT)
    assert '5" pipe' in oddsmith.fit(save(text), "y").encoding.by_name["region"].states


def test_types_hold_for_the_whole_file(save):
    frame = customers(30_000).with_columns(
        code=(ROW % 5 + 10).cast(pl.String), n=(ROW % 7).cast(pl.String)
    )
    frame[29_999, "code"], frame[29_999, "n"], frame[29_999, "region"] = "007", "2.5", "Zürich"
    inputs = oddsmith.fit(save(frame.write_csv()), "y").encoding.by_name
    assert inputs["code"].states == ("007", "10", "11", "12", "13", "14")
    assert inputs["n"].centre == pytest.approx(frame["n"].cast(pl.Float64).mean())
    assert inputs["region"].states[0] == "Zürich"


def test_scoring_reads_with_the_training_types(save):
    frame = customers().with_columns(code=pl.format("0{}", ROW % 3), size=ROW % 3 + 1)
    frame = frame.with_columns(code=pl.when(ROW % 4 == 0).then(pl.lit("12")).otherwise("code"))
    model = oddsmith.fit(frame, "y", inputs=["code", "size"], columns={"size": "discrete"})
    np.testing.assert_array_equal(
        model.predict_proba(save("size,code\n2.0,12\n")),
        model.predict_proba({"code": "12", "size": 2}),
    )


def test_training_settles_the_order_of_an_ambiguous_date(save):
    model = oddsmith.fit(save(dates("%d/%m/%Y")), "y", inputs=["joined"])
    np.testing.assert_array_equal(
        model.predict_proba(save("joined\n01/02/2024\n")),
        model.predict_proba({"joined": dt.date(2024, 2, 1)}),
    )


def test_a_word_in_a_row_that_is_left_out_does_not_decide_the_type(save):
    model = oddsmith.fit(save(f"{HEADER}\n,EUR,years,,,\n{BODY}"), "y")
    assert_same_fit(model, EXPECTED, 1e-9)


def test_empty_rows_between_others_are_skipped_and_scoring_says_so(save):
    with pytest.warns(oddsmith.OddsmithWarning, match="Skipped 6 empty rows"):
        assert_reads_as_clean(save(HEADER + "\n" + BODY.replace("\n", "\n,,,,,\n  \n", 3)))


@pytest.mark.parametrize("state", ["£10-20k", "Café", "10 µg", "Umeå"])
def test_one_accent_in_a_windows_file(state, save):
    text = customers().with_columns(pl.col("plan").replace({"pro": state})).write_csv()
    assert state in oddsmith.fit(save(text.encode("cp1252")), "y").encoding.by_name["plan"].states


def test_training_settles_the_decimal_mark_of_an_ambiguous_number(save):
    model = oddsmith.fit(save(written(";", income=european)), "y", inputs=["age", "income"])
    np.testing.assert_array_equal(
        model.predict_proba(save("age;income\n40;5.200\n")),
        model.predict_proba({"age": 40, "income": 5200}),
    )
