"""Files and lazy frames that go through scratch files give what the table in memory gives."""

import datetime as dt
import gzip
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import assert_same_fit, assert_same_model, awkward_parts, customers, plain_fit_of

import oddsmith
from oddsmith import Counts, DataError, Discrete, Discretized, OddsmithError, OddsmithWarning
from oddsmith.cli import main
from oddsmith.encoding import quantiles
from oddsmith.fitting import pipeline
from oddsmith.tables import keys, scratch, sizes

pytestmark = pytest.mark.usefixtures("small_chunks")


def saved(folder, parts, kind="parquet"):
    for index, part in enumerate(parts):
        getattr(part, f"write_{kind}")(folder / f"part-{index}.{kind}")
    return str(folder / f"part-*.{kind}")


def open_files_in(folder):
    links = []
    for descriptor in os.listdir("/proc/self/fd"):  # noqa: PTH208
        path = Path("/proc/self/fd", descriptor)
        links += [str(path.readlink())] if path.is_symlink() else []
    return [link for link in links if link.startswith(str(folder))]


@pytest.mark.parametrize("kind", ["plain", "classes", "firth"])
@pytest.mark.parametrize("source", ["parquet", "csv", "lazy"])
def test_awkward_partitions(tmp_path, kind, source):
    parts = awkward_parts(kind)
    whole, files = pl.concat(parts), saved(tmp_path, parts, source.replace("lazy", "parquet"))
    model = oddsmith.fit(pl.scan_parquet(files) if source == "lazy" else files, "y")
    assert model.method == ("firth" if kind == "firth" else "ml")
    assert_same_model(model, oddsmith.fit(whole, "y"))
    assert_same_fit(model, plain_fit_of(model, whole, firth=kind == "firth"), 1e-4)


@pytest.mark.parametrize("kind", ["plain", "firth"])
def test_enough_rows_for_a_subsample(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(sizes, "CHUNK_ROWS", 9000)
    parts = awkward_parts(kind, 60_000)
    model = oddsmith.fit(saved(tmp_path, parts), "y")
    assert_same_model(model, oddsmith.fit(pl.concat(parts), "y"), 1e-3)


def extended(rows=3000):
    random, frame = np.random.default_rng(1), customers(rows, nulls=True)
    return frame.with_columns(
        customer_id=pl.int_range(rows).shuffle(1),
        joined=dt.date(2020, 1, 1) + pl.duration(days=pl.Series(random.integers(900, size=rows))),
        visits=pl.Series(random.poisson(3, rows)).set(pl.Series(random.random(rows) < 0.1), None),
        member=pl.Series(random.random(rows) < 0.4),
        w=pl.Series(random.integers(4, size=rows)),
        n=pl.col("y") + pl.Series(random.integers(3, size=rows)),
        shift=pl.Series(random.normal(0, 0.3, rows)),
    )


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w", "offset": "shift", "columns": {"n": "ignore"}},
        {"target": Counts("y", trials="n"), "weights": "w", "inputs": ["Age", "plan"]},
        {
            "inputs": ["age", "plan", "region"],
            "interactions": [("age", "plan"), ("plan", "region")],
        },
        {"columns": {"age": Discretized("equal_areas"), "income": "discretized"}, "weights": "w"},
        {"columns": {"joined": "discretized", "region": Discretized(buckets=2)}},
        {"columns": {"visits": Discrete(4), "income": "existence_only"}, "intercept": False},
        {"target": "age", "columns": {"age": Discretized("equal_areas", 3)}},
        {"target": "region", "penalty": oddsmith.Penalty(0.01)},
    ],
)
def test_every_option(tmp_path, monkeypatch, kind, options):
    monkeypatch.setattr(quantiles, "_MOST_MARKS", 300)
    frame, options = extended(), {"target": "y", **options}
    model = oddsmith.fit(saved(tmp_path, [frame], kind), **options)
    assert_same_model(model, oddsmith.fit(frame, **options))


def test_arrays_beside_a_file(tmp_path):
    frame = extended()
    files, inputs = saved(tmp_path, [frame]), ["age", "plan"]
    arrays = {"weights": frame["w"].to_numpy(), "offset": frame["shift"], "inputs": inputs}
    model = oddsmith.fit(files, frame["y"], **arrays)
    assert_same_model(model, oddsmith.fit(frame, frame["y"], **arrays))
    np.testing.assert_array_equal(
        model.predict_proba(files, offset=frame["shift"]),
        model.predict_proba(frame, offset=frame["shift"]),
    )
    with pytest.raises(DataError, match="each of the 3,000 rows; got 2,999"):
        oddsmith.fit(files, frame["y"][1:])


def test_files_whose_types_differ(tmp_path):
    frame = extended().select("age", "plan", "visits", "y")
    parts = [
        frame[:900].with_columns(plan=None),
        frame[900:2000].cast({"visits": pl.Float64, "plan": pl.Categorical}),
        frame[2000:].select("y", "visits", "age", PLAN="plan"),
    ]
    whole = pl.concat([parts[0].cast({"plan": pl.String}), frame[900:]])
    assert_same_model(oddsmith.fit(saved(tmp_path, parts), "y"), oddsmith.fit(whole, "y"))


def lines_of(frame, **options):
    return frame.write_csv(**options).splitlines()


LAYOUTS = {
    "titles and totals": lambda f: "\n".join(
        ["Report,,,,", "", *lines_of(f), f",Total,{f['income'].sum()},,", ""]
    ).encode(),
    "decimal commas": lambda f: f.write_csv(separator=";", decimal_comma=True).encode(),
    "utf-16": lambda f: "\r\n".join(lines_of(f, separator="\t")).encode("utf-16"),
    "old line ends": lambda f: "\r".join(lines_of(f)).encode(),
    "a late accent in 1252": lambda f: f.write_csv().encode("cp1252"),
    "gzip": lambda f: gzip.compress(f.write_csv().encode()),
    "empty rows and columns": lambda f: ",\n,,,,,\n".join(lines_of(f)).encode(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    late = pl.when(pl.int_range(pl.len()) > 2900).then(pl.lit("Zürich")).otherwise("region")
    frame = customers(3000).with_columns(region=late)
    (tmp_path / "data").write_bytes(LAYOUTS[layout](frame))
    model, expected = oddsmith.fit(tmp_path / "data", "y"), oddsmith.fit(frame, "y")
    assert (model.terms, model.n_rows) == (expected.terms, 3000)
    assert_same_fit(model, expected)


@pytest.mark.parametrize("state", ['two\n"quoted"\nlines', "one,\ntwo,", ",\nb", '12" pipe'])
def test_quotes_at_the_end_of_a_block(tmp_path, monkeypatch, state):
    monkeypatch.setattr("oddsmith.tables.lines._LONGEST_CELL", 200)
    frame = customers(3000).with_columns(pl.col("plan").replace("pro", state))
    style = "necessary" if "\n" in state else "never"
    frame.write_csv(tmp_path / "data.csv", quote_style=style)
    assert_same_model(oddsmith.fit(tmp_path / "data.csv", "y"), oddsmith.fit(frame, "y"))


def test_a_stray_quote_among_cells_of_several_lines(tmp_path):
    frame = customers(3000).with_columns(pl.col("plan").replace("pro", "a\nb\nc"))
    frame[3, "region"] = '5" pipe'
    (tmp_path / "data.csv").write_text(frame.write_csv().replace('"5"" pipe"', '5" pipe'))
    assert_same_model(oddsmith.fit(tmp_path / "data.csv", "y"), oddsmith.fit(frame, "y"))


@pytest.fixture
def longer_chunks(monkeypatch):
    """Long enough for a column's text to be given up for its numbers."""
    monkeypatch.setattr(sizes, "BLOCK_BYTES", 60_000)
    monkeypatch.setattr(sizes, "CHUNK_ROWS", 10_000)


def test_only_the_last_rows_show_that_points_mark_thousands(tmp_path, longer_chunks):
    random = np.random.default_rng(0)
    x, y = random.integers(1000, 999_999, 20_000) * 1.0, random.integers(2, size=20_000)
    x[-5:] += 0.5
    cells = [f"{v:,.1f}".removesuffix(".0").translate({44: ".", 46: ","}) for v in x]
    pl.DataFrame({"x": cells, "y": y}).write_csv(tmp_path / "data.csv", separator="\t")
    model = oddsmith.fit(tmp_path / "data.csv", "y")
    assert_same_fit(model, oddsmith.fit({"x": x}, y))
    np.testing.assert_allclose(
        model.predict_proba(tmp_path / "data.csv"), model.predict_proba({"x": x})
    )


def test_declared_columns_keep_their_spelling(tmp_path, longer_chunks):
    rows = pl.int_range(12_000)
    frame = customers(12_000).select(
        "y",
        key=pl.format("93000000000000{}", rows + 10_000),
        dose=pl.when(rows % 3 == 0).then(pl.lit("1.10")).otherwise(pl.format("{}.70", rows)),
        seen=pl.when(rows % 5 > 1).then(rows.cast(str)).when(rows % 5 > 0).then(pl.lit("NA")),
    )
    columns = {"key": "key", "dose": Discrete(1, exact=True), "seen": "existence_only"}
    files = saved(tmp_path, [frame], "csv")
    model = oddsmith.fit(files, "y", columns=columns)
    assert_same_model(model, oddsmith.fit(frame, "y", columns=columns))
    np.testing.assert_allclose(model.predict_proba(files), model.predict_proba(frame))
    assert oddsmith.mine(files, "y", columns=columns).n_cases == 12_000


@pytest.mark.parametrize(
    "condition",
    [
        pl.col("f") > 2,
        pl.col("g").is_nan(),
        pl.col("e") >= "m",
        pl.col("age") < pl.col("age").get(3),
    ],
)
def test_nan_and_enums_stay_as_they_are(tmp_path, condition):
    rows = pl.int_range(3000)
    frame = customers(3000).with_columns(
        f=pl.when(rows % 3 > 0).then(rows % 5 * 1.0).otherwise(np.nan),
        g=pl.when(rows % 3 > 1).then(rows * 1.0).when(rows % 3 > 0).then(np.nan),
        e=pl.col("plan").replace_strict(
            {"basic": "z", "plus": "m", "pro": "a"}, return_dtype=pl.Enum(["z", "m", "a"])
        ),
    )
    files, options = saved(tmp_path, [frame]), {"inputs": ["age"], "filter": condition}
    model = oddsmith.mine(files, "y", **options)
    assert model.n_cases == frame.filter(condition).height
    assert_frame_equal(model.predict(files, ["f", "g", "e"])[:, :3], frame.select("f", "g", "e"))


def test_lists_that_come_late_are_refused(tmp_path):
    parts = [customers().with_columns(tags=own) for own in (None, None, pl.lit(["a"]))]
    with pytest.raises(DataError, match="'tags' holds lists"):
        oddsmith.fit(saved(tmp_path, parts), "y")


@pytest.mark.skipif(sys.platform != "linux", reason="it looks in /proc")
def test_results_do_not_hold_scratch_files(tmp_path, small_chunks):
    frame, files = extended(), saved(tmp_path, [extended()])
    scores = oddsmith.score(oddsmith.fit(customers(nulls=True), "y"), files, frame.columns)
    assert not open_files_in(small_chunks)
    assert_frame_equal(scores[:, : frame.width], frame)


def test_a_type_rests_on_the_last_rows_too(tmp_path):
    """Each of these would be read otherwise without the rows at the end."""
    rows, late = pl.int_range(3000), pl.int_range(3000) >= 2700
    frame = customers(3000).with_columns(
        branch=pl.when(late).then(pl.lit("007")).otherwise((rows % 3).cast(pl.String)),
        dose=pl.when(late).then(pl.lit("none")).otherwise(pl.format("{}.50", rows % 2)),
        day=pl.date(2024, 1 + rows % 11, pl.when(late).then(25).otherwise(1 + rows % 7)),
    )
    frame.write_csv(tmp_path / "data.csv", date_format="%d/%m/%Y")
    model = oddsmith.fit(tmp_path / "data.csv", "y")
    assert {"branch=007", "dose=1.50", "day"} <= set(model.terms)
    assert_same_fit(model, oddsmith.fit(frame, "y"))
    frame.write_csv(tmp_path / "new.csv", date_format="%m/%d/%Y")
    np.testing.assert_allclose(
        model.predict_proba(tmp_path / "new.csv"), model.predict_proba(frame)
    )


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("age", "forty", r"'forty' in row 801 of \S*part-1.csv"),
        ("age", "inf", r"inf in row 801 of \S*part-1.csv"),
        ("w", "-1", r"-1 in row 801 of \S*part-1.csv"),
        ("plan", "a,b", r"Line 802 of \S*part-1.csv has 13 cells"),
    ],
)
def test_a_bad_cell_is_placed_in_its_file(tmp_path, column, cell, message):
    frame = extended().cast(pl.String)
    frame[1800, column] = cell
    for index, part in enumerate(frame.iter_slices(1000)):
        part.write_csv(tmp_path / f"part-{index}.csv", quote_style="never")
    with pytest.raises(DataError, match=message):
        oddsmith.fit(tmp_path / "part-*.csv", "y", weights="w")


DAMAGE = {
    "cut short": lambda content: content[: len(content) // 2],
    "overwritten": lambda content: content[:4] + b"\xff" * 300 + content[304:],
    "emptied": lambda content: b"",
    "replaced": lambda content: np.random.default_rng(0).bytes(3000),
}


@pytest.mark.parametrize("held", [500, 5_000_000])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corrupt_file_is_named_and_no_model_is_written(tmp_path, monkeypatch, damage, held):
    monkeypatch.setattr(sizes, "HELD_CELLS", held)
    files, bad = saved(tmp_path, customers(3000).iter_slices(500)), tmp_path / "part-4.parquet"
    bad.write_bytes(DAMAGE[damage](bad.read_bytes()))
    with pytest.raises(SystemExit, match=r"part-4\.parquet"):
        main(["fit", files, "--target", "y", "-o", str(tmp_path / "model.json")])
    assert not (tmp_path / "model.json").exists()


def test_text_is_parsed_once(tmp_path, monkeypatch):
    parsed, read_csv = [], pl.read_csv
    monkeypatch.setattr(pl, "read_csv", lambda b, **o: parsed.append(len(b)) or read_csv(b, **o))
    oddsmith.fit(saved(tmp_path, [customers(3000)], "csv"), "y")
    assert len(parsed) > 5
    assert sum(parsed) == (tmp_path / "part-0.csv").stat().st_size


@pytest.mark.skipif(sys.platform != "linux", reason="it looks in /proc")
@pytest.mark.parametrize("ending", [None, KeyboardInterrupt])
def test_scratch_files_are_gone_afterwards(tmp_path, monkeypatch, small_chunks, ending):
    during, estimate = [], pipeline.estimate

    def watched(*arguments):
        during.extend(open_files_in(small_chunks))
        assert not list(small_chunks.iterdir())  # Having no names, they cannot be left behind.
        if ending:
            raise ending
        return estimate(*arguments)

    monkeypatch.setattr(pipeline, "estimate", watched)
    try:
        oddsmith.fit(saved(tmp_path, [customers(3000)]), "y")
    except KeyboardInterrupt:
        assert not open_files_in(small_chunks)  # even while the traceback is held
    assert during
    assert not open_files_in(small_chunks)


@pytest.mark.skipif(sys.platform != "linux", reason="it writes to /dev/full")
def test_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch.tempfile, "TemporaryFile", lambda **_: Path("/dev/full").open("wb"))  # noqa: SIM115
    with pytest.raises(OddsmithError, match=r"No space left.*TMPDIR"):
        oddsmith.fit(saved(tmp_path, [customers(3000)]), "y")


@pytest.mark.parametrize("job", ["fit", "mine", "predict"])
def test_arrays_in_memory_do_not_grow_with_the_rows(tmp_path, monkeypatch, job):
    monkeypatch.setattr(sizes, "CHUNK_ROWS", 10_000)
    monkeypatch.setenv("ODDSMITH_THREADS", "1")
    model, peaks = str(tmp_path / "model.json"), []
    commands = {
        "fit": ["fit", "--target", "y"],
        "mine": ["mine", "--predict", "y"],
        "predict": ["predict", model, "-o", str(tmp_path / "scores.parquet")],
    }
    oddsmith.fit(customers(), "y").save(model)
    for rows in (50_000, 50_000, 500_000):
        files = saved(tmp_path, [customers(rows)])
        tracemalloc.start()
        name, *options = commands[job]
        main([name, *options[: job == "predict"], files, *options[job == "predict" :]])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 2 * 450_000  # under two bytes for each further row


def test_the_thread_count_changes_no_bit(tmp_path, monkeypatch):
    files, found = saved(tmp_path, awkward_parts("firth")), []
    for threads in "13":
        monkeypatch.setenv("ODDSMITH_THREADS", threads)
        found.append(oddsmith.fit(files, "y").coefficients)
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(
    "options",
    [
        {"predict": "y", "columns": {"customer_id": "key"}},
        {"predict_only": ["plan", "age", "visits"], "parameters": {"sample_size": 0}},
        {"predict": "y", "parameters": {"maximum_input_attributes": 3, "sample_size": 500}},
        {"predict": "y", "filter": "age > 40 AND plan <> 'pro'", "inputs": ["income", "region"]},
        {"predict": "y", "filter": pl.col("age") > pl.col("age").mean()},
        {"predict": "income", "columns": {"income": "discretized"}, "filter": pl.col("member")},
    ],
)
@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_mine_draws_the_same_cases(tmp_path, kind, options):
    frame = extended().drop("n")
    files = saved(tmp_path, frame.iter_slices(1111), kind)
    model, expected = oddsmith.mine(files, **options), oddsmith.mine(frame, **options)
    assert (model.notes, model.inputs) == (expected.notes, expected.inputs)
    assert model.holdout_loss == pytest.approx(expected.holdout_loss, rel=1e-6)
    assert_frame_equal(model.predict(files), expected.predict(frame), rel_tol=1e-4)
    column = model.targets[0]
    assert_frame_equal(model.histogram(files, column), model.histogram(frame, column))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_key_that_repeats_in_another_file(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(keys, "_HASHES_AT_ONCE", 1000)
    frame = extended()
    frame[2500, "customer_id"] = frame[7, "customer_id"]
    with pytest.raises(DataError, match=rf"rows 8 of \S*-0.{kind} and 501 of \S*-2.{kind}"):
        oddsmith.mine(
            saved(tmp_path, frame.iter_slices(1000), kind), "y", columns={"customer_id": "key"}
        )


@pytest.mark.parametrize("output", ["scores.csv", "scores.parquet"])
def test_predict_keeps_the_order_the_spelling_and_one_warning(
    tmp_path, monkeypatch, capsys, output
):
    monkeypatch.setattr(sizes, "BLOCK_BYTES", 250_000)
    monkeypatch.setattr(sizes, "CHUNK_ROWS", 5000)
    model = oddsmith.fit(customers(), "y")
    model.save(tmp_path / "model.json")
    frame = customers(12_000).with_columns(
        pl.col("plan").replace("pro", "gold"), ticket=pl.format("{}.10", pl.int_range(12_000))
    )
    files, path = saved(tmp_path, [frame], "csv"), tmp_path / output
    main(["predict", str(tmp_path / "model.json"), files, "--keep", "ticket", "-o", str(path)])
    with pytest.warns(OddsmithWarning) as caught:
        expected = oddsmith.score(model, frame, "ticket")
    assert capsys.readouterr().err == f"Warning: {caught[0].message}\n"
    if output.endswith("csv"):
        assert_frame_equal(pl.read_csv(path, schema=expected.schema), expected)
    else:
        assert_frame_equal(pl.read_parquet(path), expected)


def test_an_error_late_in_scoring_leaves_the_old_output(tmp_path):
    oddsmith.fit(customers(), "y").save(tmp_path / "model.json")
    frame, path = customers(3000), tmp_path / "scores.parquet"
    frame[2990, "age"] = np.inf
    path.write_text("old")
    with pytest.raises(SystemExit, match="row 2,991"):
        main(["predict", str(tmp_path / "model.json"), saved(tmp_path, [frame]), "-o", str(path)])
    assert path.read_text() == "old"


def test_a_small_file_loads_no_optional_library(tmp_path):
    customers().write_parquet(tmp_path / "data.parquet")
    code = "import oddsmith, sys; oddsmith.fit(sys.argv[1], 'y'); print(*sys.modules)"
    command = [sys.executable, "-c", code, tmp_path / "data.parquet"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"pyarrow", "pandas", "dask", "pyspark"} & set(loaded)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_update(tmp_path, kind):
    frame = extended().with_columns(site=pl.int_range(3000) // 1000)
    model = oddsmith.fit(
        frame[:1000], "y", weights="w", columns={"age": "discretized", "n": "ignore"}
    )
    updated = oddsmith.update(model, saved(tmp_path, frame[1000:].iter_slices(800), kind))
    assert "site" in updated.terms
    assert_same_model(updated, oddsmith.update(model, frame[1000:]))
