"""Time DMX beside the Python call that it stands for: python benchmarks/dmx.py

Both sides read the same source, and return the key, the prediction and its probability.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl
from run import describe_machine
from workloads import MIXED_STATES, generate

import oddsmith
from oddsmith import dmx

ROWS, SECONDS = 1_000_000, 2.0
ITEMS = "t.id, y, PredictProbability(y)"


def times(*calls: Callable[[], object]) -> list[list[float]]:
    """The calls take turns, so that they meet the same noise."""
    found: list[list[float]] = [[] for _ in calls]
    while len(found[0]) < 4 or sum(map(sum, found)) < SECONDS:
        for own, call in zip(found, calls, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return found


def joins(model: oddsmith.MiningModel, frame: pl.DataFrame, folder: Path) -> None:
    frame.write_parquet(folder / "parquet.parquet")
    frame.write_csv(folder / "csv.csv")
    text = frame.with_columns(pl.col(pl.Categorical).cast(pl.String))
    frames = {"polars": frame, "polars_text": text, "pandas": frame.to_pandas()}
    connection = dmx.connect(folder / "catalog.db", {"frames": frames, "files": folder})
    connection.add_model("m", model)
    jobs = [
        ("@rows", "@rows", frame),
        *(
            (name, f"OPENQUERY(frames, 'SELECT * FROM {name}')", own)
            for name, own in frames.items()
        ),
        *(
            (name, f"OPENQUERY(files, 'SELECT * FROM dbo.[{name}]')", folder / f"{name}.{name}")
            for name in ("parquet", "csv")
        ),
        (
            "parquet, WHERE",
            "OPENQUERY(files, 'SELECT * FROM dbo.parquet WHERE id % 2 = 0')",
            pl.scan_parquet(folder / "parquet.parquet").filter(pl.col("id") % 2 == 0),
        ),
    ]
    print(f"\nA prediction join over {ROWS:,} rows\n  {'':18}{'DMX':>9}{'Python':>9}{'ratio':>8}")
    for name, source, data in jobs:
        query = f"SELECT {ITEMS} FROM m NATURAL PREDICTION JOIN {source} AS t"
        calls = partial(connection.query, query, rows=data), partial(model.predict, data, keep="id")
        assert calls[0]()["y"].equals(calls[1]()["y"])
        ours, plain = map(min, times(*calls))
        print(f"  {name:18}{ours:9.3f}{plain:9.3f}{ours / plain:8.2f}", flush=True)


def singletons(model: oddsmith.MiningModel, frame: pl.DataFrame, folder: Path) -> None:
    rows = frame.head(5000).rows(named=True)

    def query(cells: dict[str, str]) -> str:
        row = ", ".join(f"{cell} AS [{name}]" for name, cell in cells.items())
        return f"SELECT {ITEMS} FROM m NATURAL PREDICTION JOIN (SELECT {row}) AS t"

    texts = [query({name: repr(cell) for name, cell in row.items()}) for row in rows]
    template = query({name: f"@{name}" for name in frame.columns})
    connection, turn = dmx.connect(folder / "catalog.db"), iter(range(10**9))
    jobs = {
        "the same text": lambda: connection.query(texts[0]),
        "new parameters": lambda: connection.query(template, **rows[next(turn) % len(rows)]),
        "new text": lambda: connection.query(texts[next(turn) % len(rows)]),
        "predict(dict)": lambda: model.predict(rows[0]),
    }
    print(f"\nOne case of {frame.width - 1} inputs, from a catalog on disk; the median in ms")
    for name, own in zip(jobs, times(*jobs.values()), strict=True):
        print(f"  {name:18}{1000 * sorted(own)[len(own) // 2]:9.2f}")


def main() -> None:
    describe_machine(("oddsmith", "polars", "duckdb"))
    workload = generate(ROWS, 10, MIXED_STATES)
    frame = pl.from_pandas(workload.inputs).with_row_index("id")
    model = oddsmith.mine(frame.with_columns(y=workload.target), "y", columns={"id": "key"})
    with tempfile.TemporaryDirectory() as folder:
        joins(model, frame, Path(folder))
        singletons(model, frame, Path(folder))


if __name__ == "__main__":
    main()
