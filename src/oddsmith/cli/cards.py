"""The command that makes a scorecard, and scores rows with it."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import oddsmith
from oddsmith.cli.commands import app
from oddsmith.cli.messages import with_options
from oddsmith.cli.options import (
    FOR_MINING,
    Names,
    Output,
    cases_of,
    given,
    names,
    outcome_of,
    source,
    weights_of,
    wrong_usage,
)

_SCALE, _THRESHOLD = Parameter(group="Scale"), Parameter(group="Threshold")
Payoff = Annotated[float | None, _THRESHOLD]


@app.command(sort_key=4.5)
def scorecard(
    model: Path,
    /,
    *data: str,
    output: Output = None,
    csv: bool = False,
    query: str | None = None,
    keep: Names = None,
    rename: Names = None,
    nested: list[str] | None = None,
    column: Annotated[str | None, FOR_MINING] = None,
    good: Annotated[str | None, _SCALE] = None,
    bad: Annotated[str | None, _SCALE] = None,
    base_score: Annotated[float | None, _SCALE] = None,
    base_odds: Annotated[float | None, _SCALE] = None,
    pdo: Annotated[float | None, _SCALE] = None,
    whole_points: Annotated[bool, _SCALE] = False,
    calculator: Annotated[bool, _SCALE] = False,
    true_positive_profit: Payoff = None,
    true_negative_profit: Payoff = None,
    false_positive_cost: Payoff = None,
    false_negative_cost: Payoff = None,
    target: Annotated[list[str] | None, Parameter(name=["--target", "-t"]), _THRESHOLD] = None,
    trials: Annotated[str | None, _THRESHOLD] = None,
    weights: Annotated[str | None, _THRESHOLD] = None,
    unweighted: Annotated[bool, _THRESHOLD] = False,
) -> None:
    """Print a model as points for each state, or score rows with those points.

    Parameters
    ----------
    model
        A saved model.
    data
        Files to score. With a profit or a cost, rows on which to find the best threshold.
    output
        A .csv, .tsv or .parquet file for the points, the scores, or every threshold's profit.
    csv
        Print that table as CSV. Scores always are.
    query
        A SELECT statement. DATA is then an SQLite file or a database's URL.
    keep
        Columns to copy beside the scores, such as an identifier.
    rename
        Columns that training knew by another name, each as HERE=TRAINING.
    nested
        The rows of a nested table, as NAME=FILE.
    column
        Which target, if there are several.
    good
        The class that high scores favour. It is the positive one.
    bad
        The class that low scores favour. By default the modelled one of 0 and 1, or of no and
        yes; of two others, the rarer.
    base_score
        The score at the base odds. Default: 600.
    base_odds
        Of good against bad. Default: 50.
    pdo
        The points that double the odds. Default: 20.
    whole_points
        Round the base and each state's points.
    calculator
        Scale from 0 to 1,000, as Microsoft's Prediction Calculator does. By default its high
        scores favour the class whose odds are modelled.
    true_positive_profit
        For each good case that reaches the threshold.
    true_negative_profit
        For each other case that does not.
    false_positive_cost
        For each other case that reaches it.
    false_negative_cost
        For each good case that does not.
    target
        The column of outcomes, if it is not named as in training. Repeat it for counts.
    trials
        The column of trials that goes with --target.
    weights
        The column of frequency weights, if it is not named as in training.
    unweighted
        Count each row once, though training had weights.
    """
    from oddsmith.cli.output import refuse_overwriting, table_writer
    from oddsmith.explanation import points

    scale = given(bad=bad, base_score=base_score, base_odds=base_odds, pdo=pdo)
    payoffs = given(
        true_positive_profit=true_positive_profit,
        true_negative_profit=true_negative_profit,
        false_positive_cost=false_positive_cost,
        false_negative_cost=false_negative_cost,
    )
    known = given(target=outcome_of(target, trials), weights=weights_of(weights, unweighted))
    if known and not payoffs:
        wrong_usage("--target, --weights and --unweighted need a profit or a cost.")
    if calculator and scale:
        wrong_usage(
            "--calculator has its own scale. Of the options for that, it takes only --good."
        )
    if not data and (payoffs or keep or rename or nested or query):
        wrong_usage("These options need rows. Name their files after the model.")
    if payoffs and keep:
        wrong_usage("--keep goes with scores, and a profit or a cost asks for a threshold instead.")
    cases = cases_of(source(data, query), nested, rename)
    refuse_overwriting(output, [model, *filter(None, [cases.data]), *cases.nested.values()])
    write, loaded = table_writer(output), oddsmith.load(model)
    if calculator:
        card = points.prediction_calculator(loaded, positive=good, column=column)
    else:
        card = points.scorecard(
            loaded, good=good, whole_points=whole_points, column=column, **scale
        )
    if data and not payoffs:
        write(card.scored_frames(cases, names(keep)))
        return
    result = card.cutoff(cases, **payoffs, **known) if payoffs else card
    if csv or output is not None:
        write([result.table()])
    else:
        print(with_options(result))
