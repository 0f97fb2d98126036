"""A large CSV file's measurements skip being text, and nothing else shows it."""

import numpy as np
import polars as pl
import pytest
from support import assert_same_model

import oddsmith
from oddsmith import DataError, OddsmithWarning
from oddsmith.cli import main
from oddsmith.tables import sizes

ROWS = 9000


@pytest.fixture(autouse=True, params=["held", "stored"])
def in_several_blocks(request, monkeypatch):
    monkeypatch.setattr(sizes, "BLOCK_BYTES", 80_000)
    if request.param == "stored":
        monkeypatch.setattr(sizes, "HELD_CELLS", 1000)


def amounts(changes=()):
    """The numbers, and the lines of a file of them. A change is (row, cell, value)."""
    random = np.random.default_rng(0)
    values = random.uniform(0, 5000, ROWS).round(4)
    y = (random.random(ROWS) < values / 5000).astype(int)
    cells, values = [f"{value:.4f}" for value in values], values.tolist()
    for row, cell, value in changes:
        cells[row], values[row] = cell, value
    frame = pl.DataFrame({"amount": values, "plan": random.choice(["a", "b"], ROWS), "y": y})
    return frame, frame.with_columns(amount=pl.Series(cells)).write_csv().splitlines()


def saved(folder, lines):
    (folder / "in.csv").write_text("\n".join(lines) + "\n")
    return folder / "in.csv"


@pytest.mark.parametrize("word", ["NA", "null", "?"])
def test_they_are_parsed_as_numbers(tmp_path, monkeypatch, word):
    types, read_csv = [], pl.read_csv
    monkeypatch.setattr(
        pl, "read_csv", lambda b, **o: types.append(o["schema"]) or read_csv(b, **o)
    )
    frame, lines = amounts([(row, word, None) for row in range(5, ROWS, 500)])
    assert_same_model(oddsmith.fit(saved(tmp_path, lines), "y"), oddsmith.fit(frame, "y"))
    assert len(types) == 3
    assert [own["0"] for own in types] == [pl.String, pl.Float64, pl.Float64]


@pytest.mark.parametrize("row", [3000, 8000])
@pytest.mark.parametrize(
    ("cell", "value"),
    [("NaN", None), ("#N/A", None), (" ", None), (" 2.5 ", 2.5), ("$1,234.50", 1234.5), ("7", 7.0)],
)
def test_a_later_cell_may_be_spelt_otherwise(tmp_path, row, cell, value):
    frame, lines = amounts([(row, cell, value)])
    assert_same_model(oddsmith.fit(saved(tmp_path, lines), "y"), oddsmith.fit(frame, "y"))


@pytest.mark.parametrize("cell", ["12.5x", "1.2.3", "1,5", "0x10", "inf"])
def test_a_later_slip_is_named(tmp_path, cell):
    _, lines = amounts([(8000, cell, None)])
    with pytest.raises(DataError, match="row 8,001"):
        oddsmith.fit(saved(tmp_path, lines), "y")


def test_empty_rows_and_totals_are_still_left_out(tmp_path):
    frame, lines = amounts()
    lines[7000:7000] = [",,", ""]
    path = saved(tmp_path, [*lines, f"{frame['amount'].sum():.4f},Total,"])
    model = oddsmith.fit(frame, "y")
    with pytest.warns(OddsmithWarning, match="empty rows|totals"):
        assert model.predict_proba(path) == pytest.approx(model.predict_proba(frame), rel=1e-12)


def test_a_kept_column_keeps_its_spelling(tmp_path):
    frame, lines = amounts()
    oddsmith.fit(frame, "y").save(model := tmp_path / "model.json")
    out = tmp_path / "out.csv"
    main(["predict", str(model), str(saved(tmp_path, lines)), "-o", str(out), "--keep", "amount"])
    copied = pl.read_csv(out, infer_schema=False)["amount"].to_list()
    assert copied == [line.split(",")[0] for line in lines[1:]]
    assert any(cell.endswith("0") for cell in copied)


@pytest.mark.filterwarnings("ignore:.*null.*:oddsmith.OddsmithWarning")
@pytest.mark.parametrize("rows", [[0, 1], [5000], [ROWS - 2, ROWS - 1]])
def test_a_row_of_nulls_is_not_an_empty_row(tmp_path, rows):
    frame, lines = amounts([(row, "NA", None) for row in rows])
    model = oddsmith.fit(frame, "y", inputs=["amount"])
    path = saved(
        tmp_path,
        [
            f"{own},{own}2" if own == "amount" else f"{own},{own}"
            for own in (line.split(",")[0] for line in lines)
        ],
    )
    assert model.predict_proba(path) == pytest.approx(model.predict_proba(frame), rel=1e-12)
