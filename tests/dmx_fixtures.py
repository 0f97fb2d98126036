"""The twelve cases that the DMX fixtures run on, and how a fixture file is read.

Blank lines separate the fixtures of a file. Each is a script, followed by what it must give:

    > Name | Other       the columns of its last rowset, unless it is `> ...`
    > 'a', 7/16          a row, as a Python expression
    ! DataError: words   or else an error, with some of its message
    ? words              and each warning
"""

import datetime as dt
import math
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest

from oddsmith import dmx

FOLDER = Path(__file__).parent / "dmx" / "fixtures"
JANUARY, JUNE = dt.datetime(2020, 1, 1), dt.datetime(2020, 6, 15)
NAMES = {**vars(math), "date": dt.datetime, "JANUARY": JANUARY, "JUNE": JUNE, "NULL": None}

PEOPLE = pl.DataFrame(
    [
        (1, "east", "a", 10.0, 26, JANUARY, True),
        (2, "east", "a", 20.0, 30, JANUARY, True),
        (3, "east", "a", 30.0, 35, JANUARY, True),
        (4, "east", "b", 10.0, 40, JANUARY, True),
        (5, "east", "b", 20.0, 45, JUNE, True),
        (6, "east", "c", 30.0, 50, JUNE, False),
        (7, "west", "a", 40.0, 55, JANUARY, True),
        (8, "west", "b", 50.0, 60, JUNE, False),
        (9, "west", "b", 60.0, 65, JUNE, False),
        (10, "west", "c", 40.0, 70, JUNE, False),
        (11, "west", "c", 50.0, None, JUNE, True),
        (12, "west", "c", 60.0, 97, JUNE, False),
    ],
    ["Id", "Region", "Plan", "Spend", "Age", "Joined", "Active"],
    orient="row",
)
LINES = pl.DataFrame(
    [
        (7, "jam", 3),
        (1, "tea", 2),
        (1, "jam", 1),
        (2, "tea", 1),
        (1, "bun", 5),
        (4, "tea", None),
        (7, "tea", 4),
        (8, "bun", 1),
        (9, "tea", 2),
        (10, "jam", 2),
        (11, "tea", 3),
    ],
    ["Person", "Item", "Qty"],
    orient="row",
)
TABLES = {"people": PEOPLE, "lines": LINES, "nobody": PEOPLE.clear(), "no_lines": LINES.clear()}


def connect(catalog=None):
    return dmx.connect(catalog, {"Shop": TABLES})


def shop(catalog=None):
    connection = connect(catalog)
    connection.query((FOLDER / "shop.setup").read_text(), **TABLES)
    return connection


class Fixture(NamedTuple):
    place: str
    script: str
    rowset: list
    error: list
    warnings: list


def fixtures():
    for path in sorted(FOLDER.glob("*.dmx")):
        number = 1
        for block in path.read_text(encoding="utf-8").split("\n\n"):
            lines = block.splitlines()
            script = "\n".join(own for own in lines if own[:2] not in ("> ", "! ", "? "))
            marked = ([own[2:] for own in lines if own[:2] == mark] for mark in ("> ", "! ", "? "))
            yield Fixture(f"{path.name}:{number}", script, *marked)
            number += len(lines) + 1


def plain(value):
    """A nested row as a tuple."""
    if isinstance(value, dict):
        value = tuple(value.values())
    return type(value)(map(plain, value)) if isinstance(value, list | tuple) else value


def expected(value, tolerance):
    if isinstance(value, list | tuple):
        return type(value)(expected(own, tolerance) for own in value)
    return pytest.approx(value, rel=tolerance, abs=1e-12) if isinstance(value, float) else value


def assert_rows(frame, rows, tolerance=1e-9):
    found, wanted = plain(frame.rows()), expected(list(rows), tolerance)
    assert found == wanted, f"{found[:8]} is not {wanted[:8]}"
