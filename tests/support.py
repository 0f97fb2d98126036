"""Generated tables, and a plain dense solver that shares no code with the package."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.optimize import linprog, minimize
from scipy.special import log_softmax, softmax

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=f"the data folder {SHARED} is absent")


def shared_case(group, name):
    folder = SHARED / group / name
    return folder, json.loads((folder / "expected.json").read_text())


def draw_labels(random, logits):
    """Classes 0, 1, ... from (rows, classes - 1) or (rows,) logits against class 0."""
    logits = np.column_stack([np.zeros(len(logits)), logits])
    return (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def customers(rows=600, seed=0, classes=2, nulls=False):
    """Two numbers on unlike scales, two discrete columns, and the target `y`."""
    random = np.random.default_rng(seed)
    age, income = random.normal(45, 12, rows), random.lognormal(10, 0.5, rows)
    plan, region = random.integers(3, size=rows), random.integers(4, size=rows)
    logits = (
        np.outer((age - 45) / 12, random.normal(0, 0.7, classes - 1))
        + np.outer(income / 2e4 - 1, random.normal(0, 0.5, classes - 1))
        + random.normal(0, 0.5, (3, classes - 1))[plan]
    )
    frame = pl.DataFrame(
        {
            "age": age,
            "plan": np.array(["basic", "plus", "pro"])[plan],
            "income": income,
            "region": np.array(["east", "north", "south", "west"])[region],
            "y": draw_labels(random, logits),
        }
    )
    if nulls:
        frame = frame.with_columns(
            frame[name].set(pl.Series(random.random(rows) < 0.15), None)
            for name in ("income", "region")
        )
    return frame


def dense_design(frame, terms):
    """The design matrix that the names of the terms describe, with null read as 0."""

    def factor(text):
        name, _, state = text.partition("=")
        if state == "(missing)":
            return frame[name].is_null().to_numpy()
        if state:
            return (frame[name].cast(pl.String) == state).fill_null(False).to_numpy()
        return frame[name].fill_null(0).to_numpy()

    ones = np.ones(frame.height)
    columns = [
        ones if term == "(Intercept)" else np.prod([ones, *map(factor, term.split(":"))], axis=0)
        for term in terms
    ]
    return np.column_stack(columns)


def one_hot(labels):
    return 1.0 * (np.asarray(labels)[:, None] == np.unique(labels))


class PlainFit:
    """Textbook Newton-Raphson on a dense design and (rows, classes) counts; class 0 is the
    reference. `precision` is a normal prior's, over the coefficients class by class."""

    def __init__(self, design, counts, offset=0.0, precision=None, firth=False):
        self.scales = np.abs(design).max(axis=0) if precision is None else np.ones(design.shape[1])
        self.design, self.counts = design / self.scales, counts
        self.offset = np.reshape(offset, (-1, 1))
        size = (counts.shape[1] - 1) * design.shape[1]
        self.precision = np.zeros((size, size)) if precision is None else precision
        beta = self._firth(size) if firth else self._newton(size)
        scales = np.tile(self.scales, counts.shape[1] - 1)
        information = self._information(beta)
        self.coefficients = (beta / scales).reshape(-1, design.shape[1])
        self.hessian = -information * np.outer(scales, scales)
        self.covariance = np.linalg.inv(information + self.precision) / np.outer(scales, scales)
        self.standard_errors = np.sqrt(np.diag(self.covariance)).reshape(self.coefficients.shape)
        self.log_likelihood = self._log_likelihood(beta)
        self.probabilities = softmax(self._logits(beta), axis=1)

    def _logits(self, beta):
        modelled = self.design @ beta.reshape(-1, self.design.shape[1]).T + self.offset
        return np.column_stack([np.zeros(len(modelled)), modelled])

    def _log_likelihood(self, beta):
        return (self.counts * log_softmax(self._logits(beta), axis=1)).sum()

    def _score(self, beta):
        expected = softmax(self._logits(beta), axis=1) * self.counts.sum(axis=1, keepdims=True)
        return ((self.counts - expected)[:, 1:].T @ self.design).ravel()

    def _information(self, beta):
        p, trials = softmax(self._logits(beta), axis=1)[:, 1:], self.counts.sum(axis=1)
        classes = range(p.shape[1])
        weights = [[trials * p[:, k] * ((k == m) - p[:, m]) for m in classes] for k in classes]
        return np.block([[self.design.T * w @ self.design for w in row] for row in weights])

    def _newton(self, size):
        def value(beta):
            return self._log_likelihood(beta) - beta @ self.precision @ beta / 2

        beta = np.zeros(size)
        for _ in range(200):
            gradient = self._score(beta) - self.precision @ beta
            step = np.linalg.solve(self._information(beta) + self.precision, gradient)
            if step @ gradient < 1e-14:
                return beta + step
            while value(beta + step) < value(beta) - 1e-12 * abs(value(beta)):
                step /= 2
            beta = beta + step
        raise AssertionError("the plain solver did not converge")

    def _firth(self, size):
        """Maximises the penalised likelihood as it is defined, with numerical derivatives."""

        def loss(beta):
            return -self._log_likelihood(beta) - np.linalg.slogdet(self._information(beta))[1] / 2

        beta = np.zeros(size)
        for _ in range(3):
            axes = np.linalg.inv(np.linalg.cholesky(self._information(beta))).T
            found = minimize(
                lambda move, start=beta, axes=axes: loss(start + axes @ move),
                np.zeros(size),
                jac="3-point",
                options={"gtol": 1e-7},
            )
            beta = beta + axes @ found.x
        return beta


def is_separated(design, labels):
    """Konis's linear program: can some margins be raised while none is lowered?"""
    classes = np.unique(labels)
    contrasts = np.eye(len(classes))[:, 1:]
    own = np.searchsorted(classes, labels)
    scaled = design / np.abs(design).max(axis=0)
    margins = np.array(
        [
            np.kron(contrasts[k] - contrasts[other], row)
            for row, k in zip(scaled, own, strict=True)
            for other in range(len(classes))
            if other != k
        ]
    )
    found = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    return -found.fun > 1e-6


def assert_same_fit(model, expected, tolerance=1e-6):
    """Coefficients in standard errors, and standard errors and log-likelihood relatively."""
    gaps = (model.coefficients - expected.coefficients) / expected.standard_errors
    assert np.abs(gaps).max() < tolerance
    np.testing.assert_allclose(model.standard_errors, expected.standard_errors, rtol=tolerance)
    assert model.log_likelihood == pytest.approx(expected.log_likelihood, rel=tolerance)


def plain_fit_of(model, frame, **options):
    return PlainFit(dense_design(frame, model.terms), one_hot(frame["y"]), **options)


def notes_of(model, kind=None):
    return " ".join(str(note) for note in model.notes if kind in (None, note.kind))


def orders(rows=500, seed=0, keys=8):
    """Cases with `order`, `region` and `y`; and their lines, with `item`, `qty` and `size`."""
    random = np.random.default_rng(seed)
    held = random.random((rows, keys)) < np.linspace(0.5, 0.2, keys)
    held[:, 1] = random.random(rows) < np.where(held[:, 0], 0.8, 0.1)
    qty, size = random.integers(1, 9, held.shape), random.choice(list("SML"), held.shape)
    logits = (held * (1 + qty / 8 + (size == "L") / 2)) @ random.normal(0, 0.5, keys)
    cases = pl.DataFrame(
        {
            "order": 1000 + np.arange(rows),
            "region": random.choice(["east", "west"], rows),
            "y": draw_labels(random, logits - logits.mean()),
        }
    )
    case, key = np.nonzero(held)
    lines = {
        "order": 1000 + case,
        "item": [f"p{k}" for k in key],
        "qty": qty[held],
        "size": size[held],
    }
    return cases, pl.DataFrame(lines)


def with_lists(cases, lines, *fields):
    """The lines as a column `items`: lists of keys, or of records if `fields` are given."""
    cell = pl.struct("item", *fields) if fields else pl.col("item")
    lists = lines.group_by("order").agg(items=cell)
    return cases.join(lists, on="order", how="left", maintain_order="left")


def awkward_parts(kind, rows=3000):
    """A table, as partitions that are sorted, or empty, or lack a state, a class or any value of
    a column. With "firth", one state has one class only."""
    frame = customers(rows, seed=5, classes=3 if kind == "classes" else 2, nulls=True)
    if kind == "firth":
        rare = (pl.col("y") == 0) & (pl.int_range(pl.len()) % 100 == 0)
        frame = frame.with_columns(plan=pl.when(rare).then(pl.lit("trial")).otherwise("plan"))
    frame = frame.sort("region", "y", "plan", "age", nulls_last=False)
    cuts = [0, 0, rows // 30, rows // 3, rows // 3, rows // 3 + 1, rows * 4 // 5, rows, rows]
    return [frame[start:stop] for start, stop in pairwise(cuts)]


def assert_same_model(model, expected, tolerance=1e-6):
    assert (model.method, model.terms) == (expected.method, expected.terms)
    assert (model.classes, model.n_rows) == (expected.classes, expected.n_rows)
    assert model.notes == expected.notes
    assert_same_fit(model, expected, tolerance)
