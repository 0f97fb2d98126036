"""Time files larger than memory, queries and clusters: python benchmarks/scale.py [JOB ...]

The tables are written to a temporary folder, which needs about 6 GB, and as much again for scratch.
"""

import argparse
import math
import os
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl
from run import describe_machine, memory, run_apart
from workloads import MIXED_STATES

import oddsmith

NUMBERS = [f"x{i}" for i in range(10)]
DISCRETE = [f"d{i}" for i in range(len(MIXED_STATES))]
RUN_ROWS, LIMIT_SECONDS = 1_000_000, 900


def mixed_runs(rows: int) -> Iterator[pl.DataFrame]:
    """Like the mixed workload, with plain text, a million rows at a time."""
    truth = np.random.default_rng(0)
    slopes, scales = truth.normal(0, 0.3, len(NUMBERS)), 10 ** truth.uniform(-2, 4, len(NUMBERS))
    effects = [truth.normal(0, 0.4, count) for count in MIXED_STATES]
    for start in range(0, rows, RUN_ROWS):
        random, size = np.random.default_rng([1, start]), min(RUN_ROWS, rows - start)
        values = random.standard_normal((len(NUMBERS), size))
        for column in range(1, len(NUMBERS)):
            values[column] = 0.7 * values[column - 1] + 0.71 * values[column]
        logits = slopes @ values - 1
        columns: dict[str, Any] = dict(zip(NUMBERS, (values + 1) * scales[:, None], strict=True))
        for name, own in zip(DISCRETE, effects, strict=True):
            shares = 1 / np.arange(1, len(own) + 1)
            codes = random.choice(len(own), size, p=shares / shares.sum())
            logits += own[codes]
            columns[name] = pl.Series([f"s{i:03}" for i in range(len(own))]).gather(codes)
        yield pl.DataFrame(columns | {"y": 1 * (random.logistic(size=size) < logits)})


def parquet_of(folder: Path, rows: int) -> str:
    """One file, in Arrow's default layout."""
    from pyarrow.parquet import ParquetWriter

    if not (path := folder / f"{rows}.parquet").exists():
        with ParquetWriter(path, next(mixed_runs(1)).to_arrow().schema) as writer:
            for run in mixed_runs(rows):
                writer.write_table(run.to_arrow())
    return str(path)


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def pandas_and_glum(source: Any) -> None:
    import pandas as pd
    from contenders import glum

    if isinstance(source, oddsmith.Query):
        with closing(sqlite3.connect(source.file)) as connection:
            frame = pd.read_sql(source.sql, connection)
    else:
        frame = (pd.read_csv if source.endswith(".csv") else pd.read_parquet)(source)
    glum(frame.drop(columns="y"), frame["y"].to_numpy())


def predict_command(model: oddsmith.Model, path: str) -> None:
    from oddsmith.cli import main

    model.save(f"{path}.json")
    main(["predict", f"{path}.json", path, "-o", f"{path}.scores.parquet"])
    Path(f"{path}.scores.parquet").unlink()


def measure(path: str, way: str) -> tuple[float, float]:
    """The better of two times, and the whole process's peak memory."""
    model = oddsmith.fit(next(mixed_runs(50_000)), "y")
    source: Any = path
    if path.endswith(".db"):
        source = oddsmith.Query(f"sqlite:///{path}", "SELECT * FROM mixed")
    elif way.startswith("in memory"):
        source = pl.read_parquet(path).rechunk()
        if way.endswith("categoricals"):
            source = source.to_pandas().astype(dict.fromkeys(DISCRETE, "category"))
    work = {
        "LazyFrame": lambda: oddsmith.fit(pl.scan_parquet(path), "y"),
        "mine": lambda: oddsmith.mine(source, "y"),
        "predict": lambda: predict_command(model, path),
        "pandas and glum": lambda: pandas_and_glum(source),
    }.get(way, lambda: oddsmith.fit(source, "y"))
    return timed(work, repeats=2)[0], memory("VmHWM")


def show(path: str, rows: int, way: str) -> float:
    result = run_apart(measure, path, way, LIMIT_SECONDS)
    if isinstance(result, str):
        raise SystemExit(f"{way}: {result}")
    seconds, peak = result
    label = f"{rows:,} rows, {Path(path).suffix[1:]}, {way}"
    print(f"  {label:56}{seconds:7.2f} s{seconds / rows * 1e9:7.0f} ns a row{peak / 1e6:7.0f} MB")
    return seconds


def files(folder: Path) -> None:
    small, large = 5_000_000, 50_000_000
    few, many = parquet_of(folder, small), parquet_of(folder, large)
    text, coded = (show(few, small, f"in memory, {kind}") for kind in ("text", "categoricals"))
    short, long = show(few, small, "fit"), show(many, large, "fit")
    peer = show(few, small, "pandas and glum")
    for way in ("LazyFrame", "mine", "predict"):
        show(many, large, way)
    print(f"  For each row, {long / 10 / text:.1f}x the time in memory with text")
    print(f"  and {long / 10 / coded:.1f}x that with categoricals.")
    print(f"  Ten times the rows take {long / short:.1f}x as long. {peer / short:.1f}x the peer.")


def text(folder: Path) -> None:
    rows, csv, database = 2_000_000, f"{folder}/mixed.csv", f"{folder}/mixed.db"
    frame = pl.concat(mixed_runs(rows))
    frame.write_csv(csv)
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(f"CREATE TABLE mixed ({', '.join(frame.columns)})")
        insert = f"INSERT INTO mixed VALUES ({', '.join('?' * frame.width)})"
        connection.executemany(insert, frame.iter_rows())
    for path in (csv, database):
        ours, peer = show(path, rows, "fit"), show(path, rows, "pandas and glum")
        print(f"  {peer / ours:.1f}x the peer.")


def dask(folder: Path) -> None:
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    path, nowhere = parquet_of(folder, 5_000_000), "127.0.0.1:0"
    addresses = {"dashboard_address": nowhere, "worker_dashboard_address": nowhere}
    with LocalCluster(threads_per_worker=1, host="127.0.0.1", **addresses) as own, Client(own):
        frame = dd.read_parquet(path, split_row_groups=True)
        seconds, model = timed(lambda: oddsmith.fit(frame, "y"), repeats=2)
    print(f"  5,000,000 rows in {seconds:.1f} s, {gap_from_memory(model, path)}")


def gap_from_memory(model: oddsmith.Model, path: str) -> str:
    expected = oddsmith.fit(pl.read_parquet(path), "y")
    gap = np.abs((model.coefficients - expected.coefficients) / expected.standard_errors).max()
    return f"within {gap:.0e} standard errors of the fit in memory"


def mllib(frame: Any) -> Any:
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler

    indexed, vectors = ([f"{name}_{step}" for name in DISCRETE] for step in ("index", "vector"))
    stages = [
        StringIndexer(inputCols=DISCRETE, outputCols=indexed),
        OneHotEncoder(inputCols=indexed, outputCols=vectors),
        VectorAssembler(inputCols=NUMBERS + vectors, outputCol="features"),
        LogisticRegression(labelCol="y"),
    ]
    return Pipeline(stages=stages).fit(frame).stages[-1]


def passes_of(frame: Any) -> None:
    """A further fit, which prints what each pass sends to a task and gets back from one."""
    from pyspark import cloudpickle

    from oddsmith.tables import clusters

    working, total = clusters.working, clusters.total

    def sent(work: Any, combine: Any = None) -> Any:
        name = getattr(work.__closure__[0].cell_contents, "__qualname__", "")
        print(f"    {name.split('.<')[0]:24}", end="")
        print(f"{len(cloudpickle.dumps(working(work, combine))):12,} bytes out", end="")
        return working(work, combine)

    def received(packets: Any, combine: Any) -> Any:
        packets = list(packets)
        print(f"{max(map(len, packets)):12,} back")
        return total(packets, combine)

    clusters.working, clusters.total = sent, received
    oddsmith.fit(frame, "y")
    clusters.working, clusters.total = working, total


def spark(folder: Path) -> None:
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "6g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    session = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    context, path = session.sparkContext, parquet_of(folder, 5_000_000)
    context.setLogLevel("ERROR")
    frame = session.read.parquet(path)
    few = frame.sample(0.02, seed=0)
    oddsmith.fit(few, "y"), mllib(few)  # Only to load code, and let the JVM compile it.

    ours = theirs = math.inf
    for turn in "12":  # Whichever goes first pays for the growth of the JVM's heap.
        context.setJobGroup(turn, "")
        seconds, model = timed(lambda: oddsmith.fit(frame, "y"))
        ours, n_passes = min(ours, seconds), len(context.statusTracker().getJobIdsForGroup(turn))
        others, peer = timed(lambda: mllib(frame))
        theirs = min(theirs, others)
        print(f"  Turn {turn}: Oddsmith {seconds:.1f} s, MLlib {others:.1f} s")
    gap = -peer.summary.objectiveHistory[-1] * model.n_rows - model.log_likelihood
    print(f"  Oddsmith {ours:.1f} s, {n_passes} passes, {gap_from_memory(model, path)}")
    print(f"  MLlib {theirs:.1f} s, {peer.summary.totalIterations} iterations", end="")
    print(f", log-likelihood gap {gap:.3g}\n  {theirs / ours:.1f}x MLlib")
    passes_of(frame)
    session.stop()


JOBS = {job.__name__: job for job in (files, text, dask, spark)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"default: {', '.join(JOBS)}")
    chosen = parser.parse_args().jobs or JOBS
    if unknown := set(chosen) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    describe_machine(("oddsmith", "polars", "pyarrow", "pandas", "glum", "dask", "pyspark"))
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen:
            print(f"\n{name}", flush=True)
            with patch.dict(os.environ):  # Dask leaves settings for malloc there.
                JOBS[name](Path(folder))


if __name__ == "__main__":
    main()
