"""One table for each kind of model, and the dense expressions that results are held against."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from support import customers, dense_design

import oddsmith
from oddsmith import Counts

INPUTS = ["age", "plan", "income", "region"]
PAIRS = [("age", "plan"), ("age", "income"), ("region", "plan")]
KINDS = {
    "plain": (2, False, {}),
    "classes": (4, False, {"reference_class": 2}),
    "reversed": (2, True, {"reference_class": 1, "reference": {"plan": "pro"}}),
    "weighted": (3, True, {"weights": "w", "offset": "o"}),
    "interactions": (2, True, {"interactions": [*PAIRS, ("plan", "income")], "weights": "w"}),
    "interacting classes": (3, False, {"interactions": PAIRS}),
    "no intercept": (3, True, {"intercept": False, "interactions": PAIRS[1:2]}),
    "aliased": (2, False, {"inputs": [*INPUTS, "months"]}),
    "trials": (2, False, {"target": Counts("a", trials="n"), "offset": "o"}),
    "counts": (3, True, {"target": Counts("a", "b", "c"), "weights": "w", "reference_class": "b"}),
    "firth": (2, False, {"method": "firth"}),
}


@dataclass
class Case:
    """`frame` has rows that the fit leaves out, and `used` lacks them. Classes are in the order of
    the coefficients, with the reference first."""

    model: Any
    frame: pl.DataFrame
    used: pl.DataFrame
    call: dict

    def __post_init__(self):
        model, used = self.model, self.used
        classes = [model.reference_class, *(c for c in model.classes if c != model.reference_class)]
        self.classes, self.design = classes, dense_design(used, model.terms)
        self.repeats = used["w"].to_numpy() if "weights" in self.call else np.ones(len(used))
        self.offset = used["o"].to_numpy() if "offset" in self.call else np.zeros(len(used))
        if model.response_type == "labels":
            self.counts = 1.0 * (used["y"].to_numpy()[:, None] == classes)
        elif model.response_type == "trials":
            self.counts = 1.0 * np.column_stack([used["n"] - used["a"], used["a"]])
        else:
            self.counts = 1.0 * used.select(classes).to_numpy()
        self.trials = self.counts.sum(axis=1)
        self.chances = self.probabilities(self.design, model.coefficients, self.offset)
        self.residuals = self.counts - self.trials[:, None] * self.chances
        self.scores = np.einsum("ik,ij->ikj", self.residuals[:, 1:], self.design).reshape(
            len(used), -1
        )

    @staticmethod
    def probabilities(design, coefficients, offset):
        logits = design @ coefficients.T + offset[:, None]
        return softmax(np.column_stack([np.zeros(len(design)), logits]), axis=1)


@cache
def case_of(kind):
    classes, nulls, options = KINDS[kind]
    random, rows = np.random.default_rng(1), 500
    counts = random.poisson(2, (3, rows))
    frame = customers(rows, 3, classes, nulls).with_columns(
        w=random.choice([0, 1, 2, 3], rows, p=[0.04, 0.36, 0.3, 0.3]),
        o=random.normal(0, 0.3, rows),
        firm=np.char.add("f", random.integers(60, size=rows).astype(str)),
        months=12 * pl.col("age"),
        n=counts[0] + counts[1],
        **dict(zip("abc", counts, strict=True)),
    )
    if nulls:
        frame = frame.with_columns(frame["y"].set(pl.Series(random.random(rows) < 0.03), None))
    call = {"target": "y", "inputs": INPUTS} | options
    size = {"trials": pl.col("n"), "counts": pl.sum_horizontal(*"abc")}.get(kind, pl.col("y") + 1)
    kept = (size * (pl.col("w") if "weights" in call else 1) > 0).fill_null(False)
    frame = frame.with_columns(kept=kept)
    model = oddsmith.fit(frame, **call)
    assert model.method == call.get("method", "ml")
    return Case(model, frame, frame.filter("kept"), call)


@pytest.fixture(params=KINDS)
def case(request):
    return case_of(request.param)


@pytest.fixture
def named():
    return case_of
