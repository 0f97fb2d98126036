"""The app, and the commands that train and show a model.

Each command imports what it needs, so that help appears at once.
"""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import oddsmith
from oddsmith.cli.messages import usage_panel, with_options
from oddsmith.cli.options import (
    FOR_MINING,
    PLAIN_COLUMNS,
    Columns,
    Names,
    Output,
    names,
    outcome_of,
    source,
    split,
    wrong_usage,
)
from oddsmith.cli.settings import PLAIN_ALGORITHM, PLAIN_FIT, Algorithm, Fitting

app = App(
    name="oddsmith",
    help="Logistic regression from a raw table.",
    version=oddsmith.__version__,
    default_parameter=Parameter(negative=(), show_default=False),
    error_formatter=usage_panel,
    help_format="plaintext",
    result_action="return_none",
)


def save_and_print(
    model: oddsmith.Model | oddsmith.MiningModel, output: Path | None, **options: bool
) -> None:
    if output is not None:
        model.save(output, **options)
    print(with_options(model), flush=True)
    if output is None:
        print("The model was not saved. To keep it, add -o MODEL.json.", file=sys.stderr)


@app.command(sort_key=1)
def fit(
    *data: Annotated[str, Parameter(required=True)],
    target: Annotated[list[str], Parameter(name=["--target", "-t"])],
    output: Output = None,
    query: str | None = None,
    trials: str | None = None,
    columns: Columns = PLAIN_COLUMNS,
    fitting: Fitting = PLAIN_FIT,
    scoring_only: bool = False,
) -> None:
    """Fit a model and print its summary.

    Parameters
    ----------
    data
        CSV, TSV, Parquet or Excel files with the same columns.
    target
        The column of classes. Repeat it to name a column of counts for each class.
    output
        Where to save the model, as JSON.
    query
        A SELECT statement. DATA is then an SQLite file or a database's URL.
    trials
        The column of trials, when the target counts successes.
    scoring_only
        Save the model without its matrices, which can reveal rows.
    """
    from oddsmith.cli.output import check_model_output

    arguments = fitting.arguments()
    rows = source(data, query)
    check_model_output(output, [rows, *columns.files()])
    model = oddsmith.fit(
        rows,
        outcome_of(target, trials),
        inputs=names(columns.inputs) or None,
        columns=columns.specs(),
        **arguments,
    )
    save_and_print(model, output, scoring_only=scoring_only)


@app.command(sort_key=2)
def mine(
    *data: Annotated[str, Parameter(required=True)],
    predict: Annotated[Names, Parameter(name=["--predict", "-p"])] = None,
    predict_only: Names = None,
    output: Output = None,
    query: str | None = None,
    name: str | None = None,
    filter: str | None = None,
    columns: Columns = PLAIN_COLUMNS,
    algorithm: Algorithm = PLAIN_ALGORITHM,
) -> None:
    """Train Microsoft's logistic regression algorithm and print the model's summary.

    Parameters
    ----------
    data
        CSV, TSV, Parquet or Excel files with the same columns, and a row for each case.
    predict
        Columns or nested tables to predict, which are also inputs to the other targets.
    predict_only
        Those to predict that are no input.
    output
        Where to save the model, as JSON.
    query
        A SELECT statement. DATA is then an SQLite file or a database's URL.
    name
        The model's name, which seeds the holdout. By default, the first predictable column's.
    filter
        A condition that the cases must meet, such as "Age > 30 AND Region = 'Pacific'".
    """
    from oddsmith.cli.output import check_model_output

    rows = source(data, query)
    check_model_output(output, [rows, *columns.files()])
    model = oddsmith.mine(
        rows,
        names(predict),
        names(predict_only),
        inputs=names(columns.inputs) or None,
        columns=columns.specs(),
        parameters=algorithm.parameters(),
        name=name,
        filter=filter,
    )
    save_and_print(model, output)


@app.command(sort_key=4)
def show(
    model: Path,
    /,
    *,
    csv: bool = False,
    content: Annotated[bool, FOR_MINING] = False,
    discrimination: Annotated[str | None, FOR_MINING] = None,
    against: Annotated[str | None, FOR_MINING] = None,
) -> None:
    """Print a saved model's summary.

    Parameters
    ----------
    model
        A saved model.
    csv
        Print only the coefficient table, or a mining model's content, as CSV with every digit.
    content
        Print the content graph as CSV, with a line for each row of NODE_DISTRIBUTION.
    discrimination
        Print as CSV which inputs favour a target's value, given as TARGET=VALUE.
    against
        The value to compare that with. By default, all the others.
    """
    from oddsmith.cli.output import flattened, table_writer

    if against is not None and discrimination is None:
        wrong_usage("--against needs --discrimination.")
    write, loaded = table_writer(None), oddsmith.load(model)
    if not (csv or content or discrimination):
        print(with_options(loaded))
    elif isinstance(loaded, oddsmith.Model):
        if content or discrimination:
            wrong_usage("--content and --discrimination need a model from `oddsmith mine`.")
        write([loaded.table()])
    elif discrimination:
        target, value = split(discrimination, "=", "--discrimination", "TARGET=VALUE")
        write([loaded.discrimination(target, value, ... if against is None else against)])
    else:
        write([flattened(loaded.content())])
