"""The commands that judge a model."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import oddsmith
from oddsmith.cli.commands import app
from oddsmith.cli.messages import with_options
from oddsmith.cli.options import (
    PLAIN_COLUMNS,
    Columns,
    Names,
    cases_of,
    given,
    names,
    outcome_of,
    source,
    split,
    weights_of,
    wrong_usage,
)
from oddsmith.cli.settings import PLAIN_ALGORITHM, PLAIN_FIT, Algorithm, Fitting

_PROFIT = Parameter(group="Profit")
AsJson = Annotated[bool, Parameter(name="--json")]
TableName = Literal[
    "lift", "calibration", "roc", "precision_recall", "gains", "classification_matrix", "by_class"
]


@app.command(sort_key=7)
def evaluate(
    model: Path,
    /,
    *data: Annotated[str, Parameter(required=True)],
    as_json: AsJson = False,
    table: TableName | None = None,
    chart: list[str] | None = None,
    query: str | None = None,
    column: str | None = None,
    positive: str | None = None,
    threshold: float | None = None,
    level: float = 0.95,
    target: Annotated[list[str] | None, Parameter(name=["--target", "-t"])] = None,
    trials: str | None = None,
    weights: str | None = None,
    unweighted: bool = False,
    offset: str | None = None,
    rename: Names = None,
    nested: list[str] | None = None,
    revenue: Annotated[float | None, _PROFIT] = None,
    cost: Annotated[float | None, _PROFIT] = None,
    fixed_cost: Annotated[float | None, _PROFIT] = None,
    miss_cost: Annotated[float | None, _PROFIT] = None,
    population: Annotated[float | None, _PROFIT] = None,
) -> None:
    """Measure a model's predictions on rows whose outcome is known.

    Parameters
    ----------
    model
        A saved model.
    data
        The files of rows.
    as_json
        Print JSON with every digit. An undefined measure is null.
    table
        Print only this table, as CSV.
    chart
        Save a chart as KIND=FILE, in .png or .svg. The kinds are roc, precision_recall, gains,
        lift, ks, calibration, correct and profit; for a continuous target, scatter and errors.
    query
        A SELECT statement. DATA is then an SQLite file or a database's URL.
    column
        Which target of a mining model, if it has several.
    positive
        The class to set against the rest. Of two, by default the one whose odds are modelled.
    threshold
        The probability above which that class is predicted. By default, the likeliest class is.
    level
        Of the confidence limits. Default: 0.95.
    target
        The column of outcomes, if it is not named as in training. Repeat it for counts.
    trials
        The column of trials that goes with --target.
    weights
        The column of frequency weights, if it is not named as in training.
    unweighted
        Count each row once, though training had weights.
    offset
        The column of offsets, if it is not named as in training.
    rename
        Columns that training knew by another name, each as HERE=TRAINING.
    nested
        The rows of a nested table, as NAME=FILE.
    revenue
        What each positive case that is acted on brings. With --cost, it finds the best threshold.
    cost
        The cost of acting on a case.
    fixed_cost
        The cost that does not depend on the cases.
    miss_cost
        The cost of each positive case that is passed over.
    population
        How many cases the rows stand for. By default, themselves.
    """
    terms = given(fixed_cost=fixed_cost, miss_cost=miss_cost, population=population)
    charts = [split(item, "=", "--chart", "KIND=FILE") for item in chart or ()]
    wants_profit = terms or "profit" in dict(charts) or (revenue, cost) != (None, None)
    if wants_profit and None in (revenue, cost):
        wrong_usage("Profit needs both --revenue and --cost.")
    if as_json and table:
        wrong_usage("Choose one of --json and --table.")
    outcome = outcome_of(target, trials)
    result: Any = oddsmith.evaluate(
        oddsmith.load(model),
        cases_of(source(data, query), nested, rename),
        target=outcome,
        weights=weights_of(weights, unweighted),
        offset=offset,
        column=column,
        positive=positive,
        threshold=threshold,
        level=level,
    )
    for name in filter(None, [table, "profit" if wants_profit else None]):
        if not hasattr(result, name):
            wrong_usage(f"{result.target!r} is continuous, so it has no {name}.")
    profit = result.profit(revenue, cost, **terms) if wants_profit else None
    for kind, path in charts:
        (profit.chart() if profit and kind == "profit" else result.chart(kind)).save(path)
    if table:
        from oddsmith.cli.output import table_writer

        table_writer(None)([getattr(result, table)()])
    elif as_json:
        print_json(result.to_dict() | ({"profit": profit.to_dict()} if profit else {}))
    else:
        print(*filter(None, [result, profit]), sep="\n\n")


@app.command(sort_key=8)
def cross_validate(
    *data: Annotated[str, Parameter(required=True)],
    target: Annotated[list[str], Parameter(name=["--target", "-t"])],
    folds: int = 10,
    groups: str | None = None,
    seed: int = 0,
    as_json: AsJson = False,
    query: str | None = None,
    trials: str | None = None,
    positive: str | None = None,
    threshold: float | None = None,
    level: float = 0.95,
    mine: bool = False,
    columns: Columns = PLAIN_COLUMNS,
    fitting: Fitting = PLAIN_FIT,
    algorithm: Algorithm = PLAIN_ALGORITHM,
) -> None:
    """Measure how a model of a table would do on new rows.

    Parameters
    ----------
    data
        The files, as for fit.
    target
        The column of classes. Repeat it to name a column of counts for each class.
    folds
        How many. Default: 10.
    groups
        A column whose rows of one value, such as a patient's, stay in one fold.
    seed
        The same seed gives the same folds. Default: 0.
    as_json
        Print JSON with every digit, and each fold's measures.
    query
        A SELECT statement. DATA is then an SQLite file or a database's URL.
    trials
        The column of trials, when the target counts successes.
    positive
        The class to set against the rest. Of two, by default the one whose odds are modelled.
    threshold
        The probability above which that class is predicted. By default, the likeliest class is.
    level
        Of the confidence limits. Default: 0.95.
    mine
        Train as mine does, with the Algorithm options in place of the Model ones.
    """
    if fitting != PLAIN_FIT if mine else algorithm != PLAIN_ALGORITHM:
        wrong_usage("The Algorithm options go with --mine, and the Model options without it.")
    options: Any = {"parameters": algorithm.parameters()} if mine else fitting.arguments()
    result = oddsmith.cross_validate(
        source(data, query),
        outcome_of(target, trials),
        folds,
        groups=groups,
        seed=seed,
        positive=positive,
        threshold=threshold,
        level=level,
        inputs=names(columns.inputs) or None,
        columns=columns.specs(),
        **options,
    )
    _show(result, as_json)


@app.command(sort_key=9)
def stability(
    model: Path,
    expected: str,
    actual: str,
    /,
    *,
    as_json: AsJson = False,
    column: str | None = None,
    positive: str | None = None,
    groups: int = 10,
    weights: str | None = None,
    unweighted: bool = False,
    offset: str | None = None,
) -> None:
    """Measure how far the scores and inputs of one table have moved from another's.

    Parameters
    ----------
    model
        A saved model.
    expected
        The file to compare with, such as that of training. Quote a pattern for several.
    actual
        The newer file. Neither needs the target.
    as_json
        Print JSON, with the shares in each bin.
    column
        Which target of a mining model, if it has several.
    positive
        The class whose probability is the score. With many classes, by default each.
    groups
        How many bins a number is cut into. Default: 10.
    weights
        The column of frequency weights, if it is not named as in training.
    unweighted
        Count each row once, though training had weights.
    offset
        The column of offsets, if it is not named as in training.
    """
    result = oddsmith.stability(
        oddsmith.load(model),
        expected,
        actual,
        weights=weights_of(weights, unweighted),
        offset=offset,
        column=column,
        positive=positive,
        groups=groups,
    )
    _show(result, as_json)


def _show(result: Any, as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        print(with_options(result))


def print_json(content: dict[str, Any]) -> None:
    print(json.dumps(content, indent=2, allow_nan=False))
