"""How long scoring and measuring take, beside scikit-learn: python benchmarks/evaluation.py

Both sides have the same coefficients and give the same measures, which is checked.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import oddsmith

#: Rows, classes, and whether the rows have weights.
JOBS = [
    (1000, 2, False),
    (200_000, 2, False),
    (2_000_000, 2, False),
    (2_000_000, 2, True),
    (500_000, 5, False),
]
NUMBERS, SECONDS = 10, 1.0


def ours(model: oddsmith.Model, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> list:
    result = oddsmith.evaluate(model, x, target=y, weights=weights)
    return [result.auc, result.average_precision, result.log_loss, result.brier, result.accuracy]


def everything(model: oddsmith.Model, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None):
    return oddsmith.evaluate(model, x, target=y, weights=weights).measures()


def theirs(
    model: LogisticRegression, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None
) -> list:
    every = model.predict_proba(x)
    p = every[:, 1] if every.shape[1] == 2 else every
    return [
        metrics.roc_auc_score(y, p, sample_weight=weights, multi_class="ovr"),
        metrics.average_precision_score(y, p, sample_weight=weights),
        metrics.log_loss(y, p, sample_weight=weights),
        metrics.brier_score_loss(y, p, sample_weight=weights),
        metrics.accuracy_score(y, every.argmax(axis=1), sample_weight=weights),
    ]


def twin_of(model: oddsmith.Model) -> LogisticRegression:
    rows = model.coefficients
    if model.n_classes > 2:
        rows = np.vstack([np.zeros(rows.shape[1]), rows])
    twin = LogisticRegression()
    twin.classes_, twin.intercept_, twin.coef_ = np.array(model.classes), rows[:, 0], rows[:, 1:]
    return twin


def least_time(call: Callable[[], object]) -> float:
    """Of at least two runs."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def main(most_rows: float) -> None:
    print("| Data | scikit-learn | Oddsmith | Ratio | Oddsmith, every measure |")
    print("|---|--:|--:|--:|--:|")
    for n_rows, n_classes, is_weighted in (job for job in JOBS if job[0] <= most_rows):
        random = np.random.default_rng(0)
        x = random.normal(size=(n_rows, NUMBERS))
        logits = x @ random.normal(0, 0.3, (NUMBERS, n_classes))
        y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
        rows = x, y, random.integers(1, 5, n_rows) * 1.0 if is_weighted else None
        model = oddsmith.fit(x[:20_000], y[:20_000])
        calls = [partial(theirs, twin_of(model), *rows), partial(ours, model, *rows)]
        np.testing.assert_allclose(calls[1](), calls[0](), rtol=1e-9)
        peer, own, full = map(least_time, [*calls, partial(everything, model, *rows)])
        name = f"{n_rows:,} rows, {n_classes} classes" + ", weighted" * is_weighted
        cells = [f"{1000 * seconds:,.1f} ms" for seconds in (peer, own, full)]
        print(f"| {name} | {cells[0]} | {cells[1]} | {peer / own:.1f} | {cells[2]} |", flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else np.inf)
