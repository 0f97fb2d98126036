"""Seeded tables to fit, held as a user would: an array, a pandas frame or a sparse matrix."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

ADULT = Path(__file__).resolve().parents[2] / "shared/data/real/adult.parquet"
MIXED_STATES = (2, 3, 5, 8, 12, 20, 38, 50, 100, 150)


@dataclass(frozen=True)
class Workload:
    inputs: np.ndarray | pd.DataFrame | sparse.csr_array
    target: np.ndarray
    #: Oddsmith is given a Polars frame. The peers keep the pandas one, which they take sooner.
    as_polars: bool = False

    def given_to(self, contender: str) -> np.ndarray | pd.DataFrame | pl.DataFrame:
        is_converted = self.as_polars and contender.startswith("oddsmith")
        return pl.from_pandas(self.inputs) if is_converted else self.inputs

    @property
    def size(self) -> int:
        if isinstance(self.inputs, np.ndarray):
            return self.inputs.nbytes + self.target.nbytes
        if sparse.issparse(self.inputs):
            return self.inputs.data.nbytes + self.inputs.indices.nbytes + self.target.nbytes
        return int(self.inputs.memory_usage(deep=True).sum()) + self.target.nbytes


def generate(
    rows: int,
    numbers: int,
    states: tuple[int, ...] = (),
    classes: int = 2,
    intercept: float = -1.0,
    text: bool = False,
) -> Workload:
    """Correlated numbers on unlike scales, and discrete columns with Zipf frequencies."""
    random = np.random.default_rng(rows + numbers)
    values = random.standard_normal((rows, numbers))
    for column in range(1, numbers):
        values[:, column] = 0.7 * values[:, column - 1] + 0.71 * values[:, column]
    logits = intercept + values @ random.normal(0, numbers**-0.5, (numbers, classes - 1))
    scales = 10 ** random.uniform(-2, 4, numbers)
    values += random.uniform(-3, 3, numbers)
    values *= scales

    discrete = {}
    for column, count in enumerate(states):
        shares = 1 / np.arange(1, count + 1)
        codes = random.choice(count, rows, p=shares / shares.sum())
        logits += random.normal(0, 0.4, (count, classes - 1))[codes]
        named = pd.Series(pd.Categorical.from_codes(codes, [f"s{i:03}" for i in range(count)]))
        discrete[f"d{column}"] = named.astype("str") if text else named

    utilities = random.gumbel(size=(rows, classes))
    utilities[:, 1:] += logits
    target = utilities.argmax(axis=1)
    if not states:
        return Workload(values, target)
    return Workload(pd.DataFrame(values).add_prefix("x").assign(**discrete), target)


def in_order(workload: Workload) -> Workload:
    """The same rows, sorted by target and then by the discrete columns."""
    frame = workload.inputs.assign(target=workload.target)
    keys = ["target", *workload.inputs.select_dtypes("category")]
    frame = frame.sort_values(keys, ignore_index=True)
    return Workload(frame.drop(columns="target"), frame["target"].to_numpy())


def in_frame(workload: Workload) -> Workload:
    return Workload(pd.DataFrame(workload.inputs).add_prefix("x"), workload.target)


def in_polars(workload: Workload) -> Workload:
    return replace(workload, as_polars=True)


def converted(workload: Workload, **layout: object) -> Workload:
    return Workload(np.asarray(workload.inputs, **layout), workload.target)


def near_collinear(workload: Workload) -> Workload:
    """Each of five numbers gains a twin that differs by a thousandth of its spread."""
    some = workload.inputs[:, :5]
    twins = some + np.random.default_rng(0).normal(0, some.std(axis=0) / 1000, some.shape)
    return Workload(np.hstack([workload.inputs, twins]), workload.target)


def as_dummies(workload: Workload) -> Workload:
    return Workload(pd.get_dummies(workload.inputs, drop_first=True), workload.target)


def with_nulls(workload: Workload) -> Workload:
    blank = np.random.default_rng(0).random(workload.inputs.shape) < 0.1
    return Workload(workload.inputs.mask(blank), workload.target)


def mostly_zero(rows: int, columns: int, per_row: int) -> Workload:
    """A SciPy sparse matrix whose columns are filled with Zipf frequencies."""
    random, shares = np.random.default_rng(rows), np.arange(10, columns + 10) ** -0.8
    places = random.choice(columns, rows * per_row, p=shares / shares.sum()).astype(np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * per_row
    matrix = sparse.csr_array((random.lognormal(0, 0.5, len(places)), places, starts))
    matrix.sum_duplicates()
    logits = matrix @ random.normal(0, 0.3, columns) - 1
    return Workload(matrix, (random.logistic(size=rows) < logits).astype(int))


def census() -> Workload:
    """Adult census rows, eight times over. Rare states are separated, so Firth runs."""
    frame = pd.concat([pd.read_parquet(ADULT).drop(columns="split")] * 8, ignore_index=True)
    return Workload(frame.drop(columns="income"), (frame["income"] == ">50K").to_numpy(int))


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "dense": lambda: generate(1_000_000, 50),
    "mixed": lambda: generate(2_000_000, 10, MIXED_STATES),
    "multi": lambda: generate(300_000, 15, (3, 5, 8, 12, 20), classes=6),
    "small": lambda: generate(1_000, 10),
    "census": census,
    "small-frame": lambda: in_frame(generate(1_000, 10)),
    "small-mixed": lambda: generate(1_000, 5, (3, 4, 6)),
    "mixed-text": lambda: generate(2_000_000, 10, MIXED_STATES, text=True),
    "mixed-sorted": lambda: in_order(generate(2_000_000, 10, MIXED_STATES)),
    "mixed-nulls": lambda: with_nulls(generate(1_000_000, 20, (4, 9, 30, 60))),
    "dense-narrow": lambda: generate(4_000_000, 12),
    "dense-wide": lambda: generate(300_000, 200),
    "rare-events": lambda: generate(2_000_000, 20, (4, 10, 25), intercept=-7.5),
    "medium": lambda: generate(50_000, 12, (3, 6, 12, 30)),
    "dummies": lambda: as_dummies(generate(300_000, 5, (10, 20, 30, 40))),
    "many-states": lambda: generate(1_000_000, 10, (1000, 10)),
    "many-classes": lambda: generate(200_000, 16, classes=26, intercept=0.0),
    "dense-columns": lambda: converted(generate(1_000_000, 50), order="F"),
    "dense-float32": lambda: converted(generate(1_000_000, 50), dtype=np.float32),
    "dense-frame": lambda: in_frame(generate(1_000_000, 50)),
    "dense-polars": lambda: in_polars(in_frame(generate(1_000_000, 50))),
    "mixed-polars": lambda: in_polars(generate(2_000_000, 10, MIXED_STATES, text=True)),
    "near-collinear": lambda: near_collinear(generate(500_000, 25)),
    "thousand-numbers": lambda: generate(100_000, 1_000),
    "thousands-of-states": lambda: generate(2_000_000, 10, (5_000, 10)),
    "sparse": lambda: mostly_zero(1_000_000, 1_000, 10),
}
