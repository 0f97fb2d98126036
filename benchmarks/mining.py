"""Time `oddsmith.mine`: python benchmarks/mining.py [JOB ...]

Plain tables are timed beside `fit`. Jobs that need feature selection or a nested table are timed
beside scikit-learn. Each contender runs in a process of its own.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from run import REPEAT_FOR_SECONDS, describe_machine, memory, reset_peak_memory, run_apart
from workloads import MIXED_STATES, generate, in_frame

TESTED, KEPT = 50_000, 255
#: How many cases `mine` scores its features on, and fits, unless SAMPLE_SIZE says otherwise.
SCORED, FITTED = 100_000, 10_000


@dataclass(frozen=True)
class Tables:
    cases: pd.DataFrame
    lines: pd.DataFrame | None = None


#: Trains, and returns a function that gives the probability of each class of `y`.
Contender = Callable[[Tables], Callable[[Tables], np.ndarray]]


def plain(make: Callable[[int], object], rows: int) -> tuple[Tables, Tables]:
    workload = make(rows + TESTED)
    frame = workload.inputs.assign(y=workload.target)
    return Tables(frame[:rows].copy()), Tables(frame[rows:])


def wide(rows: int) -> tuple[Tables, Tables]:
    random = np.random.default_rng(0)
    values = random.standard_normal((rows + 10_000, 2020))
    logits = values[:, ::101] @ random.normal(0, 0.4, 20)
    frame = pd.DataFrame(values).add_prefix("x")
    frame["y"] = (random.logistic(size=len(frame)) < logits).astype(int)
    return Tables(frame[:rows].copy()), Tables(frame[rows:])


def baskets(n_cases: int, text: bool = False, shuffled: bool = False) -> tuple[Tables, Tables]:
    """Ten rows for each case, over 50,000 keys with Zipf frequencies. A hundred keys matter."""
    random, n_keys = np.random.default_rng(0), 50_000
    shares = np.arange(1, n_keys + 1) ** -0.8
    effects = np.zeros(n_keys)
    effects[random.choice(400, 100, replace=False)] = random.normal(0, 1.2, 100)
    ids = random.permutation(n_keys)

    def draw(count: int) -> Tables:
        owners = np.sort(random.integers(count, size=10 * count))
        keys = random.choice(n_keys, len(owners), p=shares / shares.sum())
        logits = np.bincount(owners, effects[keys], count) - 0.5
        order = random.permutation(len(owners)) if shuffled else slice(None)
        orders, products = pd.Series(np.arange(count)), pd.Series(ids)
        if text:
            orders, products = "SO" + orders.astype("str"), "product " + products.astype("str")
        lines = {
            "order": orders.array.take(owners[order]),
            "item": products.array.take(keys[order]),
        }
        y = (random.logistic(size=count) < logits).astype(int)
        return Tables(pd.DataFrame({"order": orders, "y": y}), pd.DataFrame(lines))

    return draw(n_cases), draw(TESTED)


def mine(tables: Tables, **parameters: int):
    import oddsmith

    columns = {}
    if tables.lines is not None:
        columns["items"] = oddsmith.Nested(tables.lines, key="item", on="order")
    mining = oddsmith.mine(tables.cases, "y", columns=columns, parameters=parameters)

    def probabilities(new: Tables) -> np.ndarray:
        nested = {} if new.lines is None else {"items": new.lines}
        return mining["y"].predict_proba(oddsmith.Cases(new.cases, nested))

    return probabilities


def fit(tables: Tables):
    import oddsmith

    model = oddsmith.fit(tables.cases, "y")
    return lambda new: model.predict_proba(new.cases)


def scikit_learn(tables: Tables, solver: str, sampled: bool, kept: int | None = KEPT):
    """Selection, then one ridge fit at the default strength. If `sampled`, each uses only as
    many cases as `mine` does by default."""
    from sklearn.feature_selection import SelectKBest, chi2, f_classif
    from sklearn.linear_model import LogisticRegression

    y, random = tables.cases["y"].to_numpy(), np.random.default_rng(0)
    if tables.lines is None:
        inputs, score, design = _numbers(tables), f_classif, _numbers
    else:
        codes, items = pd.factorize(tables.lines["item"])
        inputs, score = _indicators(tables, codes, len(items)), chi2

        def design(new: Tables):
            return _indicators(new, items.get_indexer(new.lines["item"]), len(items))

    if sampled:
        rows = random.choice(len(y), min(len(y), SCORED), replace=False)
        inputs, y = inputs[rows], y[rows]
    columns = (
        slice(None) if kept is None else SelectKBest(score, k=kept).fit(inputs, y).get_support()
    )
    if sampled:
        inputs, y = inputs[:FITTED], y[:FITTED]
    model = LogisticRegression(solver=solver, max_iter=1000).fit(inputs[:, columns], y)
    return lambda new: model.predict_proba(design(new)[:, columns])


def _numbers(tables: Tables) -> np.ndarray:
    return tables.cases.drop(columns="y").to_numpy()


def _indicators(tables: Tables, codes: np.ndarray, width: int):
    from scipy import sparse

    rows = pd.Index(tables.cases["order"]).get_indexer(tables.lines["order"])
    if (unseen := codes < 0).any():
        rows, codes = rows[~unseen], codes[~unseen]
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, codes)), (len(tables.cases), width))
    matrix.data[:] = 1.0
    matrix.indices, matrix.indptr = matrix.indices.astype("i4"), matrix.indptr.astype("i4")
    return matrix


def beside_scikit_learn(sampled: bool, kept: int | None = KEPT) -> dict[str, Contender]:
    parameters = {"sample_size": FITTED * sampled, "maximum_input_attributes": kept or 0}
    solvers = ("lbfgs", "liblinear", "newton-cg", *(["newton-cholesky"] if kept else []))
    peers = {s: partial(scikit_learn, solver=s, sampled=sampled, kept=kept) for s in solvers}
    return {"mine": partial(mine, **parameters)} | {f"sklearn-{s}": p for s, p in peers.items()}


BESIDE_FIT = {"mine": mine, "fit": fit}
ROWS, CASES = 2_000_000, 1_000_000
JOBS: dict[str, tuple[Callable[[int], tuple[Tables, Tables]], int, dict[str, Contender]]] = {
    "mixed": (partial(plain, lambda n: generate(n, 10, MIXED_STATES)), ROWS, BESIDE_FIT),
    "mixed-text": (
        partial(plain, lambda n: generate(n, 10, MIXED_STATES, text=True)),
        ROWS,
        BESIDE_FIT,
    ),
    "dense": (partial(plain, lambda n: in_frame(generate(n, 50))), ROWS, BESIDE_FIT),
    "dense-narrow": (partial(plain, lambda n: in_frame(generate(n, 12))), ROWS, BESIDE_FIT),
    "multi": (partial(plain, lambda n: generate(n, 15, (3, 5, 8, 12, 20), 6)), ROWS, BESIDE_FIT),
    "nested": (baskets, CASES, beside_scikit_learn(True)),
    "nested-text": (partial(baskets, text=True), CASES, beside_scikit_learn(True)),
    "nested-shuffled": (partial(baskets, shuffled=True), CASES, beside_scikit_learn(True)),
    "nested-all-cases": (baskets, CASES, beside_scikit_learn(False)),
    "nested-all-keys": (baskets, CASES, beside_scikit_learn(False, None)),
    "wide": (wide, 20_000, beside_scikit_learn(True)),
}


def measure(job: str, contender: str) -> tuple[float, float, float, float]:
    """Seconds, the rise in peak memory, the peak, and the log loss on new cases."""
    make, size, contenders = JOBS[job]
    train = contenders[contender]
    train(make(size // 50)[0])  # Only to load code.
    tables, new = make(size)
    before, times = reset_peak_memory(), []
    while sum(times) < REPEAT_FOR_SECONDS or (len(times) < 2 and times[0] < 10):
        start = time.perf_counter()
        probabilities = train(tables)
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            peak = memory("VmHWM")
    observed = probabilities(new)[np.arange(len(new.cases)), new.cases["y"]]
    return min(times), peak - before, peak, float(-np.log(observed).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"default: {', '.join(JOBS)}")
    parser.add_argument("--limit", type=float, default=90, help="seconds for one contender")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    describe_machine(("oddsmith", "scikit-learn", "numpy", "pandas"))
    for job in options.jobs or JOBS:
        print(
            f"\n{job:26}{'seconds':>9}{'ratio':>8}{'extra MB':>10}{'peak MB':>9}{'test loss':>11}"
        )
        ours = None
        for contender in JOBS[job][2]:
            result = run_apart(measure, job, contender, options.limit)
            if isinstance(result, str):
                print(f"  {contender:24}{result}", flush=True)
                continue
            seconds, extra, peak, loss = result
            ours = ours or seconds
            print(
                f"  {contender:24}{seconds:9.3f}{seconds / ours:7.1f}x"
                f"{extra / 1e6:10.0f}{peak / 1e6:9.0f}{loss:11.4f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
