"""The lexical rules, the operators, and the functions of VBA and Excel."""

import datetime as dt
import math
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from oddsmith import dmx

query, date = dmx.connect().query, dt.datetime

LEXICAL = {
    "'it''s'": "it's",
    r"'a\' + '\n'": r"a\\n",
    "'-- /* ; [' // the rest": "-- /* ; [",
    "1 /* a\n; b */ + -- c\n 2": 3,
    "'a\nGO\nb'": "a\nGO\nb",
    "N'é'": "é",
    ".5": 0.5,
    "1.": 1.0,
    "25e-1": 2.5,
    "tRuE": True,
    "FALSE": False,
    "null": None,
    "_é1 FROM (SELECT 1 AS _É1)": 1,
    "t . [ a b ]FROM(SELECT 1 AS[A B])AS t": 1,
    f"{'n' * 100} FROM (SELECT 1 AS [{'n' * 100}])": 1,
    "Filter + Support + Key + Date + Model + Cases + Order FROM (SELECT 1 AS Filter, "
    "1 AS Support, 1 AS Key, 1 AS Date, 1 AS Model, 1 AS Cases, 1 AS Order)": 7,
    "1;; SELECT 2\n go \nSELECT 3;": 3,
    "1\rGO\rSELECT 2 -- c\r+ 1\r": 3,
    "1\nGO;\nSELECT 2\nGO // c\nSELECT 3\nGO -- c\n\x1a": 3,
    "\nGood + t.From FROM (SELECT 1 AS Good, 2 AS [From]) AS t": 3,
    "1\r\nGO\r\nSELECT 2\r\n": 2,
}
OPERATORS = {
    "1 + 2 * 3 - 4": 3,
    "(1 + 2) * -3": -9,
    "8 / 4 / 2": 1.0,
    "7 / 2": 3.5,
    "1 - - + 2": 3,
    "1 / 0": None,
    "1e308 * 10": None,
    "'a' + 'b'": "ab",
    "'2' + 3": 5,
    "'a' + NULL": None,
    "1 + NULL": None,
    "'Ab' = 'aB'": True,
    "'a' < 'B'": True,
    "'10' < '9'": True,
    "'10' < 9": False,
    "'1.0' = 1": True,
    "x = 1 OR x = TRUE OR x = Now() FROM (SELECT 'word' AS x)": False,
    "x < 1 FROM (SELECT 'word' AS x)": None,
    ".1 > '.05'": True,
    "1 <> 2 AND 1 != 2 AND 1 <= 1 AND 1 >= 1": True,
    "TRUE = 1": True,
    "TRUE = 'true'": True,
    "1 < NULL": None,
    "1 = 1 + NULL": None,
    "NULL = NULL": True,
    "1 <> NULL": True,
    "NULL IS NOT NULL": False,
    "1 + NULL IS NULL": True,
    "1 OR 0 AND 0": True,
    "NOT 1 = 2": True,
    "!0 AND NOT NOT -2.5": True,
    "NULL OR 1": True,
    "NULL AND 1": None,
    "NULL AND 0": False,
    "NOT NULL": None,
    "CDate('2/3/2020') = '2020-02-03'": True,
    "CDate('2/28/2020') + 1.5": date(2020, 2, 29, 12),
    "CDate('3/1/2020') - '2/1/2020'": 29.0,
}
#: By the definitions of VBA and Excel.
FUNCTIONS = [
    ("LCase", ("ÀB",), "àb"),
    ("UCase", ("àb",), "ÀB"),
    ("Len", ("é😀 ",), 3),
    ("Len", (12.5,), 4),
    ("Left", ("abc", 2), "ab"),
    ("Left", ("abc", 9), "abc"),
    ("Right", ("abc", 2), "bc"),
    ("Right", ("abc", 0), ""),
    ("Mid", ("abcd", 2, 2), "bc"),
    ("Mid", ("abcd", 3), "cd"),
    ("Mid", ("abcd", 9), ""),
    ("Trim", (" a b ",), "a b"),
    ("LTrim", (" a ",), "a "),
    ("RTrim", (" a ",), " a"),
    ("InStr", ("éa.b.", "."), 3),
    ("InStr", ("abc", "B"), 0),
    ("InStr", ("abc", ""), 1),
    ("InStr", ("", ""), 0),
    ("InStr", (3, "abab", "a"), 3),
    ("InStr", (1, "abc", "B", 1), 2),
    ("Replace", ("a.b.", ".", "$0"), "a$0b$0"),
    ("Replace", ("ab", "", "x"), "ab"),
    ("Abs", (-2,), 2),
    ("Abs", ("-2.5",), 2.5),
    ("Exp", (1,), math.e),
    ("Exp", (1000,), None),
    ("Log", (100,), math.log(100)),
    ("Log", (0,), None),
    ("vba!log", (100,), math.log(100)),
    ("Excel!Log", (100,), 2.0),
    ("[Excel!Log]", (8, 2), 3.0),
    ("Ln", (math.e,), 1.0),
    ("Sqr", (9,), 3.0),
    ("Sqr", (-1,), None),
    ("Sqrt", (9,), 3.0),
    ("Power", (2, -1), 0.5),
    ("Int", (-2.5,), -3.0),
    ("Fix", (-2.5,), -2.0),
    ("Fix", (2,), 2),
    ("Round", (2.5,), 2.0),
    ("Round", (3.5,), 4.0),
    ("Round", (0.125, 2), 0.12),
    ("Excel!Round", (0.125, 2), 0.13),
    ("Excel!Round", (-1250, -2), -1300.0),
    ("CInt", (2.5,), 2),
    ("CLng", ("3.5",), 4),
    ("CDbl", ("2",), 2.0),
    ("CStr", (2.0,), "2"),
    ("CStr", (True,), "True"),
    ("CStr", (date(2020, 1, 2),), "2020-01-02"),
    ("CBool", (2,), True),
    ("CBool", ("False",), False),
    ("CDate", ("1/2/2020",), date(2020, 1, 2)),
    ("CDate", ("1/2/2020 3:04:05 PM",), date(2020, 1, 2, 15, 4, 5)),
    ("IIf", (2, "a", "b"), "a"),
    ("IIf", (None, 1, 2.5), 2.5),
    ("IIf", (0, 1, None), None),
    ("IsNull", (None,), True),
    ("IsNull", ("",), False),
    ("Year", ("2/3/2020",), 2020),
    ("Month", ("2/3/2020",), 2),
    ("Day", (dt.date(2020, 2, 3),), 3),
    ("Hour", (date(2020, 2, 3, 4, 5, 6),), 4),
    ("Minute", (date(2020, 2, 3, 4, 5, 6),), 5),
    ("Second", (date(2020, 2, 3, 4, 5, 6),), 6),
    ("Weekday", ("1/5/2020",), 1),
]
#: From Saturday 31 December 2022 at 23:59:59, to two days and a second later.
INTERVALS = {"yyyy": 1, "q": 1, "m": 1, "y": 3, "d": 3, "w": 0, "WW": 1, "h": 49, "n": 2881}
MOMENT = date(2020, 2, 3, 16, 5, 6)
FORMATS = [
    (1234.5, "", "1234.5"),
    (1234.5, "General Number", "1234.5"),
    (1234.5, "Currency", "$1,234.50"),
    (1234.5, "Fixed", "1234.50"),
    (-1234567.891, "Standard", "-1,234,567.89"),
    (0.12345, "Percent", "12.35%"),
    (1234.5, "Scientific", "1.23E+03"),
    (0.00099999, "0.0e-0", "1.0e-3"),
    (0, "0.00E+00", "0.00E+00"),
    (2, "Yes/No", "Yes"),
    (False, "True/False", "False"),
    (0, "On/Off", "Off"),
    (2.5, "0", "3"),
    (1.005, "0.00", "1.01"),
    (-0.001, "0.00", "0.00"),
    (0.5, "#.##", ".5"),
    (7, "000", "007"),
    (123456, "#,##0", "123,456"),
    (0.256, "0.#%", "25.6%"),
    (5, '0 "in 100%"', "5 in 100%"),
    (5, r"\#0", "#5"),
    (-5, "$#,##0;($#,##0)", "($5)"),
    (5, "$#,##0;($#,##0)", "$5"),
    (0, '0.0;-0.0;"none"', "none"),
    (0, "0.0;(0.0)", "0.0"),
    ("aB", ">", "AB"),
    ("aB", "<", "ab"),
    (MOMENT, "General Date", "2020-02-03 16:05:06"),
    (MOMENT, "Short Date", "2/3/2020"),
    (MOMENT, "Medium Date", "03-Feb-20"),
    (MOMENT, "Long Date", "Monday, February 3, 2020"),
    (MOMENT, "Short Time", "16:05"),
    (MOMENT, "Medium Time", "04:05 PM"),
    (MOMENT, "Long Time", "4:05:06 PM"),
    (MOMENT, "yyyy-MM-dd HH:mm:ss", "2020-02-03 16:05:06"),
    (MOMENT, "mm:ss", "05:06"),
    (MOMENT, 'ddd "day" d%', "Mon day 3%"),
    (MOMENT, r"yyyy \Qq", "2020 Q1"),
    ("2/3/2020", "mmm yy", "Feb 20"),
]


def assert_value(found, expected):
    assert type(found) is type(expected)
    assert found == (pytest.approx(expected) if isinstance(expected, float) else expected)


@pytest.mark.parametrize(("text", "expected"), [*LEXICAL.items(), *OPERATORS.items()])
def test_expressions(text, expected):
    assert_value(query(f"SELECT {text}").item(), expected)


@pytest.mark.parametrize(("name", "arguments", "expected"), FUNCTIONS)
def test_functions_on_values_and_on_columns(name, arguments, expected):
    given = dict(zip("abcd", arguments, strict=False))
    call = f"{name}({', '.join(f'@{own}' for own in given)})"
    assert_value(query(f"SELECT {call}", **given).item(), expected)

    rows = pl.DataFrame([given, dict.fromkeys(given)])
    call = call.replace("@", "").replace(", d)", ", 1)")
    found, of_nulls = query(f"SELECT {call} FROM @rows", rows=rows).to_series()
    assert_value(found, expected)
    assert of_nulls is (True if name == "IsNull" else None)
    assert query(f"SELECT {call} FROM @rows", rows=rows.clear()).is_empty()


@pytest.mark.parametrize(("interval", "expected"), [*INTERVALS.items(), ("s", 172_801)])
def test_date_diff_counts_borders(interval, expected):
    found = query(
        "SELECT DateDiff(@i, @a, @b), DateDiff(@i, @b, @a), DateDiff(@i, @a, NULL)",
        i=interval,
        a=date(2022, 12, 31, 23, 59, 59),
        b="1/3/2023",
    )
    assert found.row(0) == (expected, -expected, None)


@pytest.mark.parametrize(("value", "pattern", "expected"), FORMATS)
def test_format(value, pattern, expected):
    text = "SELECT [VBA!Format](x, @pattern) FROM @rows"
    rows = pl.DataFrame({"x": [value, None]})
    assert query(text, rows=rows, pattern=pattern).to_series().to_list() == [expected, None]
    assert query(text, rows=rows.clear(), pattern=pattern).is_empty()


def test_now():
    assert abs(query("SELECT Now()").item() - date.now()) < dt.timedelta(minutes=1)


@pytest.mark.parametrize(
    ("given", "expected"),
    [(np.int8(100), 200), (np.float32(0.1), 0.2), (Decimal("1.5"), 3.0), (math.nan, None)],
)
def test_parameters_of_other_types(given, expected):
    assert_value(query("SELECT @VALUE * 2", value=given).item(), expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("'a' * 2", "'a' is not a number"),
        ("9223372036854775807 + 1", "overflows"),
        ("1 < 'word'", "'word' is not a number"),
        ("Now() > '2020-13-45'", "is not a date"),
        ("CInt(1e30)", "too large"),
        ("Year('soon')", "'soon' is not a date"),
        ("Year(1)", "'1' is not a date"),
        ("NOT 'perhaps'", "not true or false"),
        ("Left('a', -1)", "cannot be negative"),
        ("Mid('a', 0)", "count from 1"),
        ("Left('a')", r"Write VBA!Left\(text, length\)"),
        ("InStr(1, 'a', 'a', 1, 1)", "Write VBA!InStr"),
        ("DateDiff('week', Now(), Now())", "The intervals are"),
        ("Format(1, '0 0')", "Format does not take"),
    ],
)
def test_errors(text, words):
    with pytest.raises(dmx.Error, match=words):
        query(f"SELECT {text}")
