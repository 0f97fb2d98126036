"""How far `merge` and `update` come from one fit of all the rows: python benchmarks/merging.py

Distances are in that fit's standard errors. Adult is read from ../shared/data, if it is there.
"""

import time
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl

import oddsmith

ADULT = Path(__file__).resolve().parents[2] / "shared" / "data" / "real" / "adult.parquet"
SPLITS, RARE_RUNS, RARE_EFFECT = 5, 400, -0.8


def with_labels(
    random: np.random.Generator, frame: pl.DataFrame, logits: np.ndarray
) -> pl.DataFrame:
    logits = np.column_stack([np.zeros(len(logits)), logits])
    return frame.with_columns(y=(logits + random.gumbel(size=logits.shape)).argmax(axis=1))


def rare_state(seed: int) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    x, rare = random.normal(size=4800), random.random(4800) < 0.03
    frame = pl.DataFrame({"x": x, "g": np.where(rare, "rare", "common")})
    return with_labels(random, frame, -2.2 + 0.7 * x + RARE_EFFECT * rare)


def four_classes(seed: int) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    x, g = random.normal(size=(6000, 2)), random.choice(5, 6000, p=[0.4, 0.3, 0.2, 0.07, 0.03])
    frame = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "g": np.array(list("pqrst"))[g]})
    logits = x @ random.normal(0, 0.6, (2, 3)) + random.normal(-0.5, 0.5, (5, 3))[g]
    return with_labels(random, frame, logits)


def five_numbers(seed: int) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    x = random.normal(size=(20_000, 5))
    return with_labels(random, pl.DataFrame(x), x @ [1, -1, 0.5, -0.5, 0.25] - 1)


def jobs() -> Iterator[tuple[str, list[pl.DataFrame], int]]:
    yield "4 classes, 6,000 rows, 12 shards", list(map(four_classes, range(SPLITS))), 12
    yield "5 numbers, 20,000 rows, 100 shards", list(map(five_numbers, range(SPLITS))), 100
    if ADULT.exists():
        adult = pl.read_parquet(ADULT).drop("split").rename({"income": "y"})
        shuffled = [adult.sample(fraction=1, shuffle=True, seed=seed) for seed in range(SPLITS)]
        yield "Adult, 12 shards", shuffled, 12
        yield "Adult, 40 shards", shuffled, 40
        for column in ("occupation", "age"):
            ordered = [frame.sort(column, maintain_order=True) for frame in shuffled]
            yield f"Adult sorted by {column}, 12 shards", ordered, 12
        yield "Adult, 2 shards", shuffled, 2
        bank = pl.read_parquet(ADULT.with_name("bank_marketing.parquet"))
        yield "Bank marketing in order of time, 12 shards", [bank], 12


def estimates(frame: pl.DataFrame, n_shards: int) -> tuple[list[oddsmith.Model], float]:
    """The pooled fit, IMSL's merge, the default and the updates; and the default's seconds."""
    shards = list(frame.iter_slices(-(-frame.height // n_shards)))
    models = [oddsmith.fit(shard, "y") for shard in shards]
    start = time.perf_counter()
    merged = oddsmith.merge(models)
    seconds = time.perf_counter() - start
    updated = reduce(oddsmith.update, shards[1:], models[0])
    return [oddsmith.fit(frame, "y"), oddsmith.merge(models, "hessian"), merged, updated], seconds


def distances(pooled: oddsmith.Model, *others: oddsmith.Model) -> np.ndarray:
    gaps = [(own.coefficients - pooled.coefficients) / pooled.standard_errors for own in others]
    return np.abs(gaps).reshape(len(others), -1)


def main() -> None:
    print(
        '| Data | `"hessian"` | Default | `update` | Time of the default |\n|---|---|---|---|---|'
    )
    runs = [estimates(rare_state(seed), 12) for seed in range(RARE_RUNS)]
    gaps = np.median([distances(*models)[:, -1] for models, _ in runs], axis=0)
    limits = np.array([[m.table()[-1, ["lower", "upper"]].row(0) for m in run] for run, _ in runs])
    covered = ((limits[..., 0] < RARE_EFFECT) & (limits[..., 1] > RARE_EFFECT)).mean(axis=0)
    cells = [f"{gap:.2f} ({share:.0%})" for gap, share in zip(gaps, covered[1:], strict=True)]
    seconds = np.median([seconds for _, seconds in runs])
    print(f"| A rare state, 12 shards of 400 rows | {' | '.join(cells)} | {seconds:.2f} s |")
    for name, frames, n_shards in jobs():
        runs = [estimates(frame, n_shards) for frame in frames]
        gaps = np.array([distances(*models) for models, _ in runs])
        typical, worst = np.median(gaps, axis=2).max(axis=0), gaps.max(axis=(0, 2))
        cells = [f"{a:.2f}, {b:.2f}" for a, b in zip(typical, worst, strict=True)]
        seconds = np.median([seconds for _, seconds in runs])
        print(f"| {name} | {' | '.join(cells)} | {seconds:.2f} s |", flush=True)
    print(f"\nThe pooled fit's own intervals cover the rare state's effect in {covered[0]:.0%}.")


if __name__ == "__main__":
    main()
