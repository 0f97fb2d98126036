"""Errors give the place, what was expected, the nearest name, or the name of what is refused."""

import re

import pytest
from dmx_fixtures import TABLES, shop

from oddsmith import dmx

USING = "USING Microsoft_Logistic_Regression"
CREATE = "CREATE MINING MODEL N (k LONG KEY, y TEXT DISCRETE PREDICT, {}) " + USING
ADD = "ALTER MINING STRUCTURE People ADD MINING MODEL N (Id, Region, Plan PREDICT) "
SHAPED = "SELECT Plan FROM M NATURAL PREDICTION JOIN SHAPE {{@people}} APPEND ({{@lines}} {}) AS x"

# In each statement, ^ marks the place of the error.
SYNTAX = {
    "^SELEC 1": "Expected ALTER, CALL, CREATE, DELETE, DROP, EXPORT, IMPORT, INSERT, RENAME or",
    "SELECT 1;\nDROP MINING\n  ^MODL M": "Expected MODEL or STRUCTURE, but found 'MODL'",
    "DROP MINING MODEL^": "Expected a name, but the statement ends",
    "SELECT (1 + 2^;": "')'",
    "SELECT 1 + ^* 2": "a number",
    "SELECT ^'open": "no closing quote",
    "SELECT ^[open": "no closing bracket",
    "SELECT 1 ^/* open": "comment has no end",
    'SELECT ^"a"': "Put text in '...'",
    "SELECT ^[ ]": "from 1 to 100 characters",
    f"SELECT ^{'n' * 101}": "from 1 to 100 characters",
    "SELECT ^1e999": "too large",
    "SELECT 1 < 2 ^< 3": "but found '<'",
    "SELECT 1\n^SELECT 2": "Between statements",
    "SELECT ^FROM M": "a name, a number or text in single quotes, but found 'FROM'. If that is a",
    "SELECT Plan, ^from M": "but found 'from'",
    "SELECT Plan AS ^FROM M": "Expected a name",
    "SELECT Plan FROM ^WHERE 1": "but found 'WHERE'",
    "SELECT Plan FROM M WHERE 1 AND ^ORDER BY Plan": "but found 'ORDER'",
    "SELECT 1 ^x": "Expected an operator, ',', AS, FROM, ORDER, WHERE or the end of the statement",
    "SELECT Plan ^[a b] FROM M": "An alias needs AS",
    "SELECT 1 ^NOT IN (1, 2)": "DMX has no IN",
    "SELECT 'a' ^& 'b'": "use +",
    "SELECT TOP 5 PERCENT ^Id FROM People.CASES": "no PERCENT",
    "SELECT TOP 5 PERCENT * ^FROM People.CASES": "no PERCENT",
    "SELECT Count(^*) FROM People.CASES": "no aggregates",
    "SELECT Id FROM People.CASES ^GROUP BY Id": "no GROUP BY",
    "SELECT Id FROM People.CASES ^JOIN M": "only join in DMX is PREDICTION JOIN",
    "SELECT Id FROM People.CASES ORDER BY Id^, Age": "ORDER BY takes one expression",
    "SELECT Id FROM M PREDICTION JOIN @people AS t ON M.Id = t.Id ^OR 1": "AND",
    "CREATE MINING STRUCTURE S (k ^INT KEY)": "Expected BOOLEAN, DATE, DOUBLE, LONG, TABLE or TEXT",
    "CREATE MINING STRUCTURE S (k LONG KEY) WITH HOLDOUT (1 CASES OR ^2 CASES)": "one limit",
    "CREATE MINING STRUCTURE S (k LONG KEY) WITH HOLDOUT (^2.5 PERCENT)": "whole number",
}
NAMES = {
    "SELECT * FROM ^Baskit": "Basket",
    "SELECT * FROM ^Peple.CASES": "People",
    "SELECT * FROM ^M.CONTENTS": "CONTENT",
    "SELECT * FROM ^$system.DMSCHEMA_MINING_MODEL": "DMSCHEMA_MINING_MODELS",
    "SELECT * FROM ^$sytem.DMSCHEMA_MINING_MODELS": "$system",
    "SELECT Id,\n ^Regoin FROM People.CASES": "Region",
    "SELECT ^Peple.Id FROM People.CASES": "People",
    "SELECT (SELECT ^Iten FROM Items) FROM People.CASES": "Item",
    "SELECT Predict(^Plam) FROM M": "Plan",
    "SELECT DISTINCT ^Plam FROM M": "Plan",
    "SELECT DISTINCT ^Itms.Item FROM Basket": "Items",
    "SELECT ^PredictProbabilty(Plan) FROM M": "PredictProbability",
    "SELECT PredictProbability(Plan, ^INCLUDE_NUL) FROM M": "INCLUDE_NULL",
    "SELECT (SELECT ^$PROBABILTY FROM Items) FROM Basket": "$PROBABILITY",
    "SELECT ^VBA!Lcas('a')": "VBA!LCase",
    "SELECT ^@peple": "people",
    "SELECT Plan FROM M PREDICTION JOIN @people AS t ON ^M.Regoin = t.Region": "Region",
    "SELECT Plan FROM M PREDICTION JOIN @people AS t ON M.Region = ^t.Regoin": "Region",
    "SELECT Plan FROM M PREDICTION JOIN @people AS src ON M.Region = ^scr.Region": "src",
    "SELECT Plan FROM M NATURAL PREDICTION JOIN OPENQUERY(^Shap, '')": "Shop",
    SHAPED.format("RELATE Id TO ^Persn"): "Person",
    "CALL ^SystemGetAccuracy(People)": "SystemGetAccuracyResults",
    "DROP MINING STRUCTURE ^Peple": "People",
    f"ALTER MINING STRUCTURE People ADD MINING MODEL N (Id, ^Plam PREDICT) {USING}": "Plan",
    f"{ADD}{USING} (^SAMPLE_SISE = 1)": "SAMPLE_SIZE",
    f"{ADD}{USING} WITH FILTER (Age > 1 AND ^Spent > 1)": "Spend",
    f"{ADD}{USING} WITH FILTER (EXISTS (SELECT * FROM Items WHERE ^Qtty > 1))": "Qty",
}
REFUSED = {
    f"{ADD}USING ^Microsoft_Logistic_Regresion": "Use Microsoft_Logistic_Regression",
    f"{ADD}USING ^Microsoft_Decision_Trees": "Microsoft_Decision_Trees",
    f"{ADD}USING ^Microsoft_Linear_Regression": "Microsoft_Linear_Regression",
    f"{ADD}USING ^Microsoft_Neural_Network": "HIDDEN_NODE_RATIO = 0",
    f"{ADD}USING ^Microsoft_Neural_Network (HIDDEN_NODE_RATIO = 4)": "hidden layer",
    CREATE.format("t DATE ^KEY TIME"): "KEY TIME",
    CREATE.format("t TABLE (s LONG ^KEY SEQUENCE)"): "KEY SEQUENCE",
    CREATE.format("x TEXT DISCRETE ^RELATED TO y"): "RELATED TO",
    CREATE.format("x DOUBLE ^PROBABILITY OF y"): "PROBABILITY OF",
    CREATE.format("^t TABLE (i TEXT KEY, q LONG CONTINUOUS PREDICT)"): "nested value column",
    "^CREATE MINING MODEL N FROM PMML '<PMML/>'": "FROM PMML",
    "SELECT * FROM ^M.PMML": ".PMML",
    "SELECT * FROM ^M.DIMENSION_CONTENT": ".DIMENSION_CONTENT",
    "SELECT * FROM ^M.SAMPLE_CASES": ".SAMPLE_CASES",
    "^UPDATE M.CONTENT SET NODE_CAPTION = 'a' WHERE NODE_UNIQUE_NAME = '1'": "UPDATE",
    "SELECT (SELECT TOP 1 ^Item FROM Items) FROM People.CASES": "TOP",
    "SELECT ^Max(Id) FROM People.CASES": "aggregate",
    "SELECT ^$Cluster FROM M": "$Cluster",
    "SELECT * FROM Basket.CASES WHERE ^IsInNode('1')": "IsInNode",
    "CALL ^SystemGetClusterAccuracyResults(People, 1)": "SystemGetClusterAccuracyResults",
    "^EXPORT MINING MODEL M TO 'm.abf' WITH PASSWORD = 'x'": "PASSWORD",
    "^IMPORT FROM 'm.abf' WITH PASSWORD = 'x'": "PASSWORD",
} | {
    f"SELECT ^{name}(Plan) FROM M": name
    for name in (
        *("Cluster", "ClusterDistance", "ClusterProbability", "Lag", "PredictSequence"),
        *("PredictTimeSeries", "PredictCaseLikelihood", "PredictNodeId"),
    )
}


@pytest.fixture(scope="module")
def connection():
    with shop() as own:
        yield own


def assert_fails(connection, marked, kind, words):
    before, _, after = marked.partition("^")
    with pytest.raises(kind, match=f"^.*{re.escape(words)}") as caught:
        connection.query(before + after, **TABLES)
    lines = before.split("\n")
    assert (caught.value.line, caught.value.column) == (len(lines), len(lines[-1]) + 1)
    assert str(caught.value).startswith(f"Line {len(lines)}, column {len(lines[-1]) + 1}: ")


@pytest.mark.parametrize(("marked", "words"), SYNTAX.items())
def test_syntax_errors(connection, marked, words):
    assert_fails(connection, marked, dmx.ParseError, words)


@pytest.mark.parametrize(("marked", "nearest"), NAMES.items())
def test_unknown_names_suggest_the_nearest(connection, marked, nearest):
    assert_fails(connection, marked, dmx.ProgrammingError, f"Did you mean '{nearest}'?")


@pytest.mark.parametrize(("marked", "name"), REFUSED.items())
def test_refusals(connection, marked, name):
    assert_fails(connection, marked, dmx.NotSupportedError, name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "SELECT M AS Sex",
            "There is no column 'M'. Only a value can stand here. Text goes in '...'.",
        ),
        ("SELECT @a", "There is no parameter 'a'."),
        (
            "DROP MINING MODEL M",
            "There is no mining model 'M'. Create it first, or open the catalog that has it.",
        ),
    ],
)
def test_a_name_where_none_is_known(text, message):
    with pytest.raises(dmx.ProgrammingError) as caught:
        dmx.connect().query(text)
    assert str(caught.value).splitlines()[0].partition(": ")[2] == message


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_counted_however_they_end(end):
    with pytest.raises(dmx.ParseError) as caught:
        dmx.parse(end.join(["SELECT 1", "GO", "DROP IT", "GO"]))
    assert (caught.value.line, caught.value.column) == (3, 6)
    assert str(caught.value).splitlines()[1:] == ["  DROP IT", "       ^"]


def test_an_error_shows_its_line_and_lists_what_was_expected():
    with pytest.raises(dmx.ParseError) as caught:
        dmx.parse("DROP MINING MODEL M;\nRENAME MINING TABLE")
    assert caught.value.expected == ("MODEL", "STRUCTURE")
    assert str(caught.value).splitlines()[1:] == ["  RENAME MINING TABLE", "                ^"]


def coefficients(name, separator):
    """The query of Microsoft's technical reference, which has a misprint in each place."""
    return f"""SELECT FLATTENED {name},
        (SELECT {separator} ATTRIBUTE_VALUE FROM NODE_DISTRIBUTION) AS t
        FROM M.CONTENT WHERE NODE_TYPE = 23"""


def test_the_coefficient_query_as_printed(connection):
    printed = coefficients("^[NODE_UNIQUE NAME]", "ATTRIBUTE_NAME<")
    assert_fails(connection, printed, dmx.ProgrammingError, "Did you mean 'NODE_UNIQUE_NAME'?")
    with_placeholder = printed.replace("^", "").replace("M.CONTENT", "^<model name>.CONTENT")
    assert_fails(connection, with_placeholder, dmx.ParseError, "a name, but found '<'")


def test_the_coefficient_query_mended(connection):
    found = connection.query(coefficients("[NODE_UNIQUE_NAME]", "ATTRIBUTE_NAME,"))
    assert found.columns == ["NODE_UNIQUE_NAME", "t.ATTRIBUTE_NAME", "t.ATTRIBUTE_VALUE"]
    nodes = [own.rows() for own in found.partition_by("NODE_UNIQUE_NAME", include_key=False)]
    # Spend is 20 or 50 by region, about a mean of 35, and the regions' z-scores are 1 and -1.
    *weights, target = next(own for own in nodes if own[-1][0] == "Spend")
    assert [name for name, _ in weights] == ["60000000000000000", "60000000000000001", ""]
    half = 15 / (875 / 3) ** 0.5 / 2
    assert [float(own) for _, own in weights] == pytest.approx([-half, half, 0], abs=1e-4)
    assert float(target[1]) == 35
