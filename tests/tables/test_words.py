"""The kernel that numbers text, against Python's own dict."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from oddsmith.tables.frames import column_of
from oddsmith.tables.words import MOST_VALUES, numbered

# Every length around a word's and a view's, and values that differ in any one byte.
WORDS = [None, "", "\0", "a\0", "é", "日本語のテキスト"] + [
    "x" * at + "y" + "x" * (size - at - 1) for size in range(1, 42) for at in range(size)
]
CELLS = [WORDS[i] for i in np.random.default_rng(0).integers(len(WORDS), size=30_000)]


@pytest.mark.parametrize("layout", ["large_string", "string_view"])
@pytest.mark.parametrize(("start", "last"), [(0, ["y", "xy", ""]), (13, [None])])
def test_codes_are_in_order_of_first_appearance(layout, start, last):
    cells = (CELLS + last)[start:]
    codes, firsts = numbered(pa.array(CELLS + last, layout)[start:])
    places = {value: code for code, value in enumerate(dict.fromkeys(cells))}
    assert [cells[row] for row in firsts] == list(places)
    assert codes.tolist() == [places[cell] for cell in cells]


FORMS = {
    "arrow": lambda cells: pa.array(cells, pa.string()),
    "chunks": lambda cells: pa.chunked_array([cells[:99], cells[99:]], pa.large_string()),
    "polars": lambda cells: pl.concat(pl.Series(c, dtype=str) for c in (cells[:99], cells[99:])),
}
COLUMNS = {
    "words": CELLS,
    "too many": [f"v{i % (MOST_VALUES + 1)}" for i in range(30_000)],
    "empty": [""] * 30_000,
    "null": [None] * 30_000,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("cells", COLUMNS.values(), ids=COLUMNS)
def test_any_long_column_comes_back(form, cells):
    distinct = column_of(form(cells)).rows(slice(5, len(cells))).distinct()
    assert [distinct.values[code] for code in distinct.codes] == cells[5:]
