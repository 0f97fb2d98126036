"""Whatever is sent, the answer is a rowset or a `dmx.Error`, and it comes soon.

For a longer search, set ODDSMITH_FUZZ_ROUNDS and ODDSMITH_FUZZ_SEED.
"""

import os
import random
import re

import pytest
from dmx_fixtures import TABLES, fixtures, shop

from oddsmith import dmx
from oddsmith.dmx import functions, parsing, scalar_functions

ROUNDS = int(os.environ.get("ODDSMITH_FUZZ_ROUNDS", 400))
SEED = int(os.environ.get("ODDSMITH_FUZZ_SEED", 1))
TOKEN = re.compile(r"--.*|'(?:[^']|'')*'|\[(?:[^\]]|\]\])*\]|[$@]?\w+(?:\.\d+)?|<>|[<>!]=|\S")
FUNCTIONS = [*functions.MINING_FUNCTIONS * 3, *scalar_functions.FUNCTIONS]
COLUMNS = ["Id", "Region", "Plan", "Spend", "Band", "Age", "Joined", "Active", "Items"]
OTHERS = [
    *("M", "Basket", "Older", "People", "CASES", "CONTENT", "Shop", "t", "Item", "Qty", "Goods"),
    *("$PROBABILITY", "INCLUDE_NULL", "INPUT_ONLY", "INCLUDE_STATISTICS", "[*]", "[^a$]"),
]
VALUES = [
    *("0", "1", "2", "-1", ".5", "1e308", "1e-320", "9223372036854775807", "NULL", "TRUE", "''"),
    *("'a'", "'1'", "'é😀'", "'inf'", "'1/2/2020'", "'9999-12-31'", "'0.0%'", "'d'", "'Age'"),
]
SIGNS = ["+", "-", "*", "/", "=", "<>", "<", ">=", "AND", "OR"]
SHAPED = "SHAPE {{ @{} }} APPEND ({{ @{} }} RELATE Id TO Person) AS Items"
SOURCES = [
    *(SHAPED.format(a, b) for a in ("people", "nobody") for b in ("lines", "no_lines")),
    "(SELECT 'east' AS Region, (SELECT 'tea' AS Item, 1 AS Qty) AS Items)",
    "(SELECT NULL AS Region, NULL AS Items, NULL AS Plan, NULL AS Age, NULL AS Joined)",
]

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")


def from_the_grammar(draw):
    """Any statement that the parser's own rules allow."""
    grammar, terminals = parsing._grammar()
    words = {name: [own] for own, name in terminals.items()} | {
        "WORD": COLUMNS + OTHERS,
        "BRACKETED": ["[M]", "[People]", "[Microsoft_Logistic_Regression]"],
        "NUMBER": ["0", "1", "30", ".5"],
        "STRING": [own for own in VALUES if "'" in own],
        "PARAMETER": ["@people", "@nobody"],
    }
    rules = {}
    for rule in grammar.rules:
        rules.setdefault(rule.origin.name, []).append([own.name for own in rule.expansion])
    sizes = dict.fromkeys(words, 1)

    def size(parts):
        return sum(sizes.get(own, 1000) for own in parts)

    for _ in range(20):
        sizes |= {name: min(map(size, options)) for name, options in rules.items()}

    def expand(name, depth):
        if name in words:
            return draw.choice(words[name])
        weights = [(1 + size(own) - sizes[name]) ** (-depth / 2) for own in rules[name]]
        return " ".join(expand(own, depth + 1) for own in draw.choices(rules[name], weights)[0])

    while True:
        yield expand("statement", 0)


def with_known_names(draw):
    """Queries that get past the names, and so reach the operators and functions."""

    def value(names, depth):
        kind = draw.random() if depth else 0
        if kind < 0.3:
            return draw.choice(names if draw.random() < 0.6 else VALUES)
        if kind < 0.45:
            return f"({value(names, depth - 1)} {draw.choice(SIGNS)} {value(names, depth - 1)})"
        if kind < 0.5:
            return draw.choice(["(NOT {})", "(- {})", "({} IS NULL)"]).format(value(names, 0))
        if kind < 0.62:
            return draw.choice(["{}", "{}", "EXISTS {}"]).format(table(names, depth - 1))
        function = draw.choice(FUNCTIONS)
        count = function.signature.count(",") + bool(function.signature)
        count -= "[" in function.signature and draw.random() < 0.5
        return f"{function.name}({', '.join(value(names, depth - 1) for _ in range(count))})"

    def table(names, depth):
        options = "INCLUDE_STATISTICS", "INPUT_ONLY", "INCLUDE_NODE_ID", "$ADJUSTEDPROBABILITY", "0"
        choices = [("Items", ["Item"])]
        if "t.Items" in names:
            choices += [
                ("t.Items", ["Item", "Qty"]),
                (f"PredictHistogram({draw.choice(COLUMNS[2:8])})", ["$PROBABILITY", "$STDEV"]),
                (f"Predict(Items, {', '.join(draw.sample(options, 2))})", ["Item", "$SUPPORT"]),
            ]
        origin, own = draw.choice(choices)
        if draw.random() < 0.3:
            ranked = draw.choice(["Top", "Bottom"]) + draw.choice(["Count", "Sum", "Percent"])
            origin = f"{ranked}({origin}, {value(own, depth)}, {value(names, 0)})"
        return f"({select('', own * 4 + names, origin, depth)})"

    def select(modifier, names, origin, depth):
        items = ", ".join(value(names, depth) for _ in range(draw.choice([1, 1, 2])))
        clauses = (f" {own} {value(names, depth)}" for own in ("WHERE", "ORDER BY"))
        rest = "".join(own for own in clauses if draw.random() < 0.25)
        return f"SELECT {modifier} {'*' if draw.random() < 0.1 else items} FROM {origin}{rest}"

    while True:
        modifier = draw.choice(["", "", "FLATTENED", "DISTINCT", "TOP 0", "FLATTENED TOP 1"])
        origin, names = draw.choice(["People.CASES", "M"]), COLUMNS
        if draw.random() < 0.7:
            model = draw.choice(["M", "Basket"])
            origin = f"{model} NATURAL PREDICTION JOIN {draw.choice(SOURCES)} AS t"
            names = [*COLUMNS, "t.Items", "t.Region"]
        yield select(modifier, names, origin, draw.choice([1, 1, 2, 3]))


def mutated(draw):
    """The fixtures, with a token dropped, added, or replaced by any other or by a like one."""
    scripts = [
        [own for own in TOKEN.findall(fixture.script) if own[:2] != "--"]
        for fixture in fixtures()
        if not re.search("EXPORT|IMPORT|OPENROWSET", fixture.script)
    ]
    known = sorted({own for script in scripts for own in script})
    kinds = [VALUES, COLUMNS, OTHERS, SIGNS, [f"@{own}" for own in TABLES]]
    kinds += [["LONG", "DOUBLE", "TEXT", "DATE", "BOOLEAN"], ["PREDICT", "PREDICT_ONLY", ""]]
    kinds += [["DISCRETE", "CONTINUOUS", "DISCRETIZED", "KEY", "DISCRETE MODEL_EXISTENCE_ONLY"]]
    while True:
        tokens = list(draw.choice(scripts))
        for _ in range(draw.choice([1, 1, 2])):
            places = draw.sample(range(len(tokens)), len(tokens))
            alike = (
                (at, kind)
                for at in places
                for kind in kinds
                if tokens[at] in kind or (kind is VALUES and tokens[at][:1] in "'0123456789")
            )
            at, kind = next(alike, (places[0], known))
            if draw.random() < 0.3:
                at, kind = places[0], ["", draw.choice(known), f"{draw.choice(known)} {tokens[at]}"]
            tokens[at] = draw.choice(kind)
        yield " ".join(tokens)


@pytest.mark.parametrize("generate", [from_the_grammar, with_known_names, mutated])
def test_only_dmx_errors_are_raised(generate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with shop() as connection:
        connection.query("EXPORT MINING STRUCTURE People TO 'shop.abf'")
    statements, faults, connection = generate(random.Random(SEED)), {}, None
    for _, text in zip(range(ROUNDS), statements, strict=False):
        if connection is None:
            connection = dmx.connect()
            connection.query("IMPORT FROM 'shop.abf'")
        try:
            connection.query(text, **TABLES)
        except dmx.Error as error:
            # The executor's last resort would hide a fault of ours behind Polars' words.
            if error.line is None or "The values do not suit" in str(error):
                faults[str(error).partition(": ")[2][:60]] = text
        except KeyboardInterrupt, pytest.fail.Exception:
            raise
        except BaseException as error:  # A Polars panic is no Exception.
            faults[repr(error)[:60]] = text
        if re.search("CREATE|ALTER|INTO|DELETE|DROP|RENAME", text):
            connection = None
    assert not faults, "\n".join(f"{fault}\n    {text}" for fault, text in faults.items())


@pytest.fixture(scope="module")
def connection():
    with shop() as own:
        yield own


NESTINGS = {
    "brackets": lambda n: f"SELECT {'(' * n}1{')' * n}",
    "calls": lambda n: f"SELECT {'Abs(' * n}1{')' * n}",
    "operators": lambda n: f"SELECT {'0 + 1 * (' * n}1{')' * n}",
    "queries": lambda n: f"{'SELECT * FROM (' * n}SELECT 1{')' * n}",
    "sources": lambda n: (
        f"{'SELECT TOP 1 1 AS Region FROM M NATURAL PREDICTION JOIN (' * n}SELECT 1 AS Id{')' * n}"
    ),
    "tables": lambda n: f"SELECT FLATTENED {'(SELECT ' * n}1{') AS a' * n}",
}


@pytest.mark.parametrize("nested", NESTINGS.values(), ids=NESTINGS)
def test_nesting_is_limited_to_64_levels(connection, nested):
    assert connection.query(nested(64)).rows() == [(1,)]
    for depth in (65, 100_000):
        with pytest.raises(dmx.ParseError, match="limited to 64 levels") as caught:
            connection.query(nested(depth))
        assert caught.value.column < len(nested(65))  # It has not read the rest.


def test_a_failure_deep_within_conditions_is_not_tried_again_and_again(connection):
    conditions = "".join(f"Id <> {n % 12} AND (" for n in range(60))  # Twice each is 2**60 tries.
    with pytest.raises(dmx.DataError, match="not a number"):
        connection.query(f"SELECT {conditions} Abs(Plan) {')' * 60} FROM People.CASES")


LONG = {
    "OR": lambda n: "SELECT Id FROM People.CASES WHERE " + " OR ".join(["Id = 1"] * n),
    "sum": lambda n: "SELECT 1" + " + 0" * n,
    "NOT": lambda n: f"SELECT {'NOT NOT ' * n} {'- - ' * n} 1",
    "UNION": lambda n: f"SELECT TOP 1 * FROM ({' UNION '.join(['SELECT 1 AS a'] * n)})",
    "items": lambda n: f"SELECT a FROM (SELECT {'2, ' * n} 1 AS a)",
    "filter": lambda n: (
        "SELECT INTO N USING Microsoft_Logistic_Regression "
        f"FILTER ({' OR '.join(['Age > 1'] * n)}) FROM Older; DROP MINING MODEL N; SELECT 1"
    ),
    "statements": lambda n: "SELECT 1;" * n,
    "comments": lambda n: "/* */ -- \n" * n + "SELECT 1",
}


@pytest.mark.parametrize("long", LONG.values(), ids=LONG)
def test_long_statements_need_no_deep_recursion(connection, long):
    assert connection.query(long(4000)).rows() == [(1,)]
