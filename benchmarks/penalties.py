"""Time penalised fits beside the peers: python benchmarks/penalties.py [JOB ...]

Every contender starts from the user's table, standardises it, and minimises the same objective.
A peer runs at each of several tolerances, and is timed at the loosest that gives the same answer:
an objective no more than `SAME` above ours, at every strength.
"""

import argparse
import time
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from contenders import UnsupportedError
from run import describe_machine, run_apart
from scipy import sparse
from workloads import MIXED_STATES, Workload, generate, mostly_zero

#: In units of the log-likelihood: what coefficients 0.14 standard errors off in all would lose.
SAME = 0.01
TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
RIDGE = 0.1


class Job(NamedTuple):
    workload: Callable[[], Workload]
    #: Where a lasso path ends, as a share of its first strength. None for one ridge fit.
    depth: float | None


def few_effects(rows: int, columns: int, effects: int) -> Workload:
    """Correlated numbers, of which only a few matter."""
    inputs, random = generate(rows, columns).inputs, np.random.default_rng(rows)
    chosen = inputs[:, random.choice(columns, effects, replace=False)]
    scores = (chosen - chosen.mean(axis=0)) / chosen.std(axis=0)
    logits = scores @ random.normal(0, 2 * effects**-0.5, effects)
    return Workload(inputs, (random.logistic(size=rows) < logits).astype(int))


JOBS = {
    "path-small": Job(lambda: generate(1_000, 10), 1e-3),
    "path-dense": Job(lambda: generate(200_000, 50), 1e-3),
    "path-mixed": Job(lambda: generate(200_000, 10, MIXED_STATES), 1e-3),
    "path-selection": Job(lambda: few_effects(20_000, 1_000, 30), 1e-2),
    "path-wide": Job(lambda: few_effects(1_000, 10_000, 30), 2e-2),
    "path-sparse": Job(lambda: mostly_zero(100_000, 20_000, 20), 5e-2),
    "ridge-sparse": Job(lambda: mostly_zero(500_000, 100_000, 20), None),
}


def standardised(inputs):
    """With a column for every state. Only a dense result is centred."""
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    if isinstance(inputs, np.ndarray):
        return StandardScaler(copy=False).fit_transform(np.array(inputs, order="F"))
    if isinstance(inputs, pd.DataFrame):
        numbers = inputs.select_dtypes("number")
        states = OneHotEncoder().fit_transform(inputs.drop(columns=numbers.columns))
        inputs = sparse.hstack([sparse.csr_array(numbers - numbers.mean()), states], "csc")
    return StandardScaler(with_mean=False).fit_transform(inputs)


# A contender fits, and returns a function that gives (logits, standardised effects) by strength.


def oddsmith(inputs, target, strengths, l1_ratio, _tolerance):
    import oddsmith

    if l1_ratio:
        path = oddsmith.penalty_path(inputs, target, strengths=strengths)
        assert len(path.coefficients) == len(strengths)
    else:
        path = [oddsmith.fit(inputs, target, penalty=oddsmith.Penalty(strengths[0]))]

    def results(model):
        """The solver's weights are used, since coefficients hide the reference states' own."""
        scales = np.sqrt(model.encoding.variances({}))
        scales[0] = 0.0
        probabilities = model.predict_proba(inputs)
        logits = np.log(probabilities[:, 1] / probabilities[:, 0])
        return logits, model.estimate.weights[0] * scales[model.estimate.active]

    return lambda: map(results, path)


def _linear(matrix, intercepts, slopes):
    return lambda: ((matrix @ b + a, b) for a, b in zip(intercepts, slopes, strict=True))


def glum(inputs, target, strengths, l1_ratio, tolerance):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial",
        alpha=list(strengths),
        alpha_search=True,
        l1_ratio=l1_ratio,
        gradient_tol=tolerance,
        max_iter=1000,
    )
    if not isinstance(inputs, pd.DataFrame):
        matrix = standardised(inputs)
        matrix = sparse.csc_matrix(matrix) if sparse.issparse(matrix) else matrix
        return _linear(matrix, model.fit(matrix, target).intercept_path_, model.coef_path_)
    # Its own categorical columns are faster than a sparse matrix, so the penalty is scaled instead.
    numbers = inputs.select_dtypes("number")
    frame = inputs.assign(**(numbers - numbers.mean()) / numbers.std(ddof=0))
    states = inputs.select_dtypes("category")
    shares = np.concatenate([states[c].value_counts(normalize=True, sort=False) for c in states])
    scales = np.append(np.ones(numbers.shape[1]), np.sqrt(shares * (1 - shares)))
    model.set_params(P1=scales).fit(frame, target)
    return lambda: _linear(standardised(inputs), model.intercept_path_, model.coef_path_ * scales)()


def skglm(solver, inputs, target, strengths, _l1_ratio, tolerance):
    from skglm.datafits import Logistic
    from skglm.penalties import L1
    from skglm.solvers import AndersonCD, ProxNewton

    matrix, signs = standardised(inputs), 2.0 * target - 1
    matrix = sparse.csc_matrix(matrix) if sparse.issparse(matrix) else matrix
    solve = {"newton": ProxNewton, "cd": AndersonCD}[solver](tol=tolerance, fit_intercept=True)
    weights, path = np.zeros(matrix.shape[1] + 1), []
    for strength in strengths:
        logits = matrix @ weights[:-1] + weights[-1]
        weights = solve.solve(matrix, signs, Logistic(), L1(strength), weights.copy(), logits)[0]
        path.append(weights)
    return _linear(matrix, [own[-1] for own in path], [own[:-1] for own in path])


def scikit_learn(solver, inputs, target, strengths, _l1_ratio, tolerance):
    from sklearn.linear_model import LogisticRegression

    matrix, alpha = standardised(inputs), strengths[0] * len(target)
    # liblinear penalises the intercept, unless its column is made large.
    model = LogisticRegression(
        alpha=alpha, solver=solver, tol=tolerance, max_iter=1000, intercept_scaling=100
    ).fit(matrix, target)
    return _linear(matrix, model.intercept_, model.coef_)


PATHS = {"glum": glum, **{f"skglm-{s}": partial(skglm, s) for s in ("newton", "cd")}}
RIDGES = {
    f"sklearn-{s}": partial(scikit_learn, s) for s in ("lbfgs", "newton-cg", "liblinear", "sag")
}


@cache
def prepared(name: str) -> tuple[Workload, np.ndarray]:
    job = JOBS[name]
    workload = job.workload()
    if job.depth is None:
        return workload, np.array([RIDGE])
    residuals = workload.target - workload.target.mean()
    first = np.abs(residuals @ standardised(workload.inputs)).max() / len(residuals)
    return workload, np.geomspace(first, first * job.depth, 50)


def measure(tolerance: float, name: str, contender: str) -> tuple[float, np.ndarray]:
    """The seconds taken, and the objective at each strength, summed over the rows."""
    (workload, strengths), l1_ratio = prepared(name), int(JOBS[name].depth is not None)
    fit, target = ({"oddsmith": oddsmith} | PATHS | RIDGES)[contender], workload.target
    if contender == "glum" and workload.inputs.shape[1] > 15_000:
        raise UnsupportedError("its Hessian would take gigabytes")
    times: list[float] = []
    fit(workload.inputs, target, strengths[:3], l1_ratio, 1e-2)  # only to load and compile code
    while sum(times) < 3:
        start = time.perf_counter()
        results = fit(workload.inputs, target, strengths, l1_ratio, tolerance)
        times.append(time.perf_counter() - start)
    objectives = [
        (np.logaddexp(0, logits) - target * logits).sum()
        + len(target) * strength * (np.abs(effects).sum() if l1_ratio else effects @ effects / 2)
        for strength, (logits, effects) in zip(strengths, results(), strict=True)
    ]
    return min(times), np.array(objectives)


def compare(name: str, peers: list[str] | None, limit: float) -> None:
    result = run_apart(partial(measure, 0.0), name, "oddsmith", limit)
    if isinstance(result, str):
        raise SystemExit(f"oddsmith on {name}: {result}")
    seconds, ours = result
    print(f"\n{name}\n  {'oddsmith':20}{seconds:9.3f} s", flush=True)
    for peer in RIDGES if JOBS[name].depth is None else PATHS:
        for tolerance in TOLERANCES if peers is None or peer in peers else ():
            result = run_apart(partial(measure, tolerance), name, peer, limit)
            if isinstance(result, str):
                print(f"  {peer:20}{result}, at tolerance {tolerance:g}", flush=True)
                break
            gaps = result[1] - ours
            verdict = "the same answer" if gaps.max() <= SAME else "not yet the same answer"
            print(
                f"  {peer:20}{result[0]:9.3f} s{result[0] / seconds:8.1f}x  at tolerance "
                f"{tolerance:g}, objective {gaps.min():+.2g} to {gaps.max():+.2g}: {verdict}",
                flush=True,
            )
            # A tighter tolerance would only be slower still.
            if gaps.max() <= SAME or result[0] > 10 * seconds:
                break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"default: {', '.join(JOBS)}")
    parser.add_argument("--peers", nargs="*", choices=[*PATHS, *RIDGES])
    parser.add_argument("--limit", type=float, default=90, help="seconds for one contender")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    describe_machine(("oddsmith", "scikit-learn", "glum", "skglm", "numpy"))
    for name in options.jobs or JOBS:
        compare(name, options.peers, options.limit)


if __name__ == "__main__":
    main()
