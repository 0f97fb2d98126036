"""Models with every kind of input, and rows that try each rule of their encoding."""

import datetime as dt
import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from support import SHARED, customers, draw_labels, needs_shared

import oddsmith
from oddsmith import Discrete, Discretized, Penalty

HOSTILE = [
    "it's",
    'say "hi"',
    "[a]]b",
    "x'; DROP TABLE t; --",
    "</script><!--",
    "back\\slash\\",
    "\\'",
    "`tick`",
    "/* é */ É",
    "日本語 🙂",
    "a&amp;b ]]>",
    "%_.*(?",
]
#: No database takes all of these in a name.
HOSTILE_STATES = [*HOSTILE, "two\nlines", "cr\r\nlf", "a\tb", "${x} $(y)", "\\\nz", "__proto__"]
REAL = {
    "telco_churn.csv": "Churn",
    "titanic.csv": "Survived",
    "bank_marketing_sample.csv": "y",
    "adult.parquet": "income",
    "bank_marketing.parquet": "y",
    "credit_default.parquet": "default_payment_next_month",
}


class Case(NamedTuple):
    model: object
    rows: pl.DataFrame
    column: str | None = None

    def _quietly(self, function):
        with warnings.catch_warnings(action="ignore", category=oddsmith.OddsmithWarning):
            return function(self.rows)

    @property
    def is_continuous(self):
        return self.column in ("income", "joined")

    def predictions(self):
        if self.column is None:
            return self._quietly(self.model.predict).tolist()
        found = self._quietly(self.model.predict)[self.column]
        return (found.dt.epoch("us") / 86_400e6 if self.column == "joined" else found).to_list()

    def expected(self):
        """The probabilities, or one column of estimates."""
        if self.is_continuous:
            return np.array(self.predictions())[:, None]
        model = self.model if self.column is None else self.model[self.column]
        return self._quietly(model.predict_proba)

    def check(self, found):
        tolerance = {"rtol": 1e-12 if self.is_continuous else 0, "atol": 1e-9}
        np.testing.assert_allclose(np.array(found, float), self.expected(), **tolerance)


def drawn(random, options, rows, dtype=None):
    return pl.Series([options[i] for i in random.integers(len(options), size=rows)], dtype=dtype)


def labelled(random, frame, classes):
    return frame.with_columns(y=draw_labels(random, np.zeros((frame.height, classes - 1))))


def mixed(random, rows, new=False):
    """With `new`, there are states, spellings and nulls that training lacks."""
    start = dt.datetime(2024, 3, 9)

    def column(usual, strange, dtype=None):
        return drawn(random, [*usual, *(strange if new else [])], rows, dtype)

    def numbers(mean, spread, count=40):
        return random.normal(mean, spread, count).tolist()

    moments = [start + dt.timedelta(hours=hours) for hours in numbers(0, 30)]
    days = [dt.date(1965 + 20 * i, 1 + i, 28) for i in range(5)]
    return pl.DataFrame(
        {
            "age": column(numbers(45, 12), [None, np.nan, 0.0] * 3),
            "income": column([*numbers(5e4, 1e4, 12), None], [np.nan]),
            "far": column(numbers(1e12, 1), [None]).clip(1e12 - 9, 1e12 + 9),
            "plan": column(
                ["Basic", "plus", "Pro", "Été"],
                [" basic\t", "PLUS\xa0", "\u3000pro\n", "ÉTÉ", "ÉTé", "été", "new", "", " ", None],
            ),
            "grade": column(
                ["AA", "Aa", "B", "k", None], ["aa", "aA", "b", " Aa ", "\u212a", "NA"]
            ),
            "code": column(["007", "7", "70", "x"], ["7.0", "70.00", "7.", "07", "007.0", "7.01"]),
            "answer": column(["Yes", "No"], ["y", "TRUE", "0", "1.0", "1.00", "maybe", None]),
            "flag": column([True, False], [None]),
            "known": column([True, False, None], []),
            "exact": column(["a", "A", " a", "b ", None], ["b", "B ", "a "]),
            "pooled": column(["AA", "AA", "AA", "top", "top", "top", "Aa", "c"], ["aa", "z", None]),
            "level": column([1.0, 2.0, 0.1, -3.5, 0.0], [7.0, None, np.nan, -0.0]),
            "size": column([1.5, 2.25, 0.07, 9.0, 30.0], [0.069, 5.0, 7.0, -1e9, None, np.nan]),
            "joined": column([*moments, None], []),
            "born": column(days, [None, dt.date(2000, 2, 29)]),
            "wave": column(days[:3], [None, days[4]]),
            "seen": column(moments, [None, start]),
            "note": column(["x", "NaN", None], ["", " \t", "other"]),
        }
    )


SPECS = {
    "code": "discrete",
    "exact": Discrete(exact=True),
    "pooled": Discrete(states=2),
    "level": "discrete",
    "size": Discretized(cuts=[0.07, 1.5, 4, 6, 9]),
    "wave": "discrete",
    "seen": Discretized("equal_areas", 4),
    "note": "existence_only",
}
PAIRS = [
    ("age", "plan"),
    ("grade", "income"),
    ("income", "joined"),
    ("flag", "size"),
    ("note", "level"),
]


def everything(seed):
    random = np.random.default_rng(seed)
    classes = [2, 3, 5][seed % 3]
    frame = labelled(random, mixed(random, 1500), classes)
    new = mixed(np.random.default_rng(seed), 1500).sample(40, seed=seed)
    new = pl.concat([new, mixed(np.random.default_rng(seed), 260, new=True)])
    options = [
        {"offset": "exposure"},
        {"reference_class": 1, "penalty": Penalty(0.001)},
        {"offset": "exposure", "reference_class": 4},
    ][seed % 3]
    if "offset" in options:
        frame = frame.with_columns(exposure=random.normal(size=frame.height))
        new = new.with_columns(exposure=random.normal(size=new.height))
    return Case(oddsmith.fit(frame, "y", columns=SPECS, interactions=PAIRS, **options), new)


def without_intercept():
    frame = customers(nulls=True)
    return Case(oddsmith.fit(frame, "y", intercept=False), frame.head(100))


def lasso():
    """It drops `region`."""
    frame = customers(2000)
    model = oddsmith.fit(frame, "y", penalty=Penalty(0.03, l1_ratio=1))
    return Case(model, frame.head(100).drop("region"))


def extreme(classes):
    frame = customers(classes=classes)
    ages = [sign * 10.0**power for power in (2, 3, 4, 4.2, 4.5, 5, 9, 69) for sign in (1, -1)]
    return Case(oddsmith.fit(frame, "y"), frame.head(len(ages)).with_columns(age=pl.Series(ages)))


def hostile():
    random = np.random.default_rng(0)
    columns = {name: random.normal(size=900) for name in HOSTILE[::2]}
    columns |= {name: drawn(random, HOSTILE_STATES, 900) for name in HOSTILE[1::2]}
    frame = pl.DataFrame(columns).with_columns(y=drawn(random, HOSTILE[:10], 900))
    specs = {HOSTILE[1]: Discrete(exact=True)}
    return Case(oddsmith.fit(frame, "y", columns=specs, penalty=Penalty(0.01)), frame.head(80))


def wide():
    """2,000 terms: 400 numbers, a column of 1,201 states and 20 of 21."""
    random = np.random.default_rng(0)
    columns = {f"x{i}": random.normal(size=4804) for i in range(400)}
    columns |= {f"s{i}": drawn(random, list("abcdefghijklmnopqrstu"), 4804) for i in range(20)}
    columns["town"] = [f"Town {i % 1201}" for i in range(4804)]
    frame = labelled(random, pl.DataFrame(columns), 2)
    model = oddsmith.fit(frame, "y", penalty=Penalty(0.01))
    assert len(model.terms) > 2000
    return Case(model, frame.sample(30, seed=0))


@cache
def mining_model():
    random = np.random.default_rng(0)
    frame = mixed(random, 2000)
    plan, age = pl.col("plan") == "Pro", pl.col("age")
    frame = frame.with_columns(
        income=pl.col("income") + 900 * age,
        joined=pl.col("joined") + pl.duration(days=plan * 9),
        size=pl.col("size") + 5 * plan,
        grade=pl.when(age < 55).then("grade"),
    )
    return oddsmith.mine(frame, ["grade", "income", "size", "joined"], columns=SPECS)


def mined(column):
    return Case(mining_model(), mixed(np.random.default_rng(0), 150, new=True), column)


def real(name):
    path = SHARED / "real" / name
    if name.endswith(".parquet"):
        frame = pl.read_parquet(path)
    else:
        separator = ";" if name.startswith("bank") else ","
        frame = pl.read_csv(path, separator=separator, null_values=" ", infer_schema_length=None)
    frame = frame.cast({pl.Categorical: pl.String})
    return Case(oddsmith.fit(path, REAL[name]), frame.sample(300, seed=0))


CASES = {
    **{f"everything {seed}": (everything, seed) for seed in range(3)},
    **{f"extreme {classes}": (extreme, classes) for classes in (2, 4)},
    **{f"mined {column}": (mined, column) for column in ("grade", "income", "size", "joined")},
    **{build.__name__: (build,) for build in (without_intercept, lasso, hostile, wide)},
    **{name: (real, name) for name in REAL},
}


@cache
def case_called(name):
    build, *arguments = CASES[name]
    return build(*arguments)


@pytest.fixture(params=[pytest.param(n, marks=[needs_shared] * (n in REAL)) for n in CASES])
def case(request):
    return case_called(request.param)


@pytest.fixture
def cases():
    """Gives a case by its name."""
    return case_called
