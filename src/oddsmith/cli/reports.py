"""The command that writes a report."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import oddsmith
from oddsmith.cli.commands import app
from oddsmith.cli.options import Names, cases_of, outcome_of, source, weights_of, wrong_usage

_PROFIT = Parameter(group="Profit")


@app.command(sort_key=9)
def report(
    model: Path,
    /,
    *data: str,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    rows: Literal["training", "new"] | None = None,
    title: str | None = None,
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
) -> None:
    """Describe a model in one HTML file that works offline.

    Parameters
    ----------
    model
        A saved model.
    data
        Files of rows whose outcome is known. Without them the report has no measures.
    output
        The file to write, ending in .html.
    rows
        Whether the model saw any of these rows. The whole training table is recognised.
    title
        The heading of the page.
    query
        A SELECT statement. DATA is then an SQLite file or a database's URL.
    column
        Which target of a mining model. By default, its first three.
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
        What each positive case that is acted on brings. By default, profit is only an example.
    cost
        The cost of acting on a case.
    """
    from oddsmith.cli.output import refuse_overwriting

    if (revenue is None) != (cost is None):
        wrong_usage("Profit needs both --revenue and --cost.")
    if not data and (query or rename or nested):
        wrong_usage("--query, --rename and --nested need DATA.")
    refuse_overwriting(output, [model])
    oddsmith.report(
        oddsmith.load(model),
        cases_of(source(data, query), nested, rename) if data else None,
        output,
        rows=rows,
        title=title,
        revenue=revenue,
        cost=cost,
        target=outcome_of(target, trials),
        weights=weights_of(weights, unweighted),
        offset=offset,
        column=column,
        positive=positive,
        threshold=threshold,
        level=level,
    )
