"""The commands. Each imports what it needs, so that help appears at once."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

import oddsmith
from oddsmith.cli.options import (
    Columns,
    Names,
    Output,
    cases_of,
    names,
    penalty_of,
    source,
    split,
    wrong_usage,
)

app = App(
    name="oddsmith",
    help="Logistic regression from a raw table.",
    version=oddsmith.__version__,
    default_parameter=Parameter(negative=(), show_default=False),
    help_format="plaintext",
    result_action="return_none",
)

_PLAIN = Columns()
_ALGORITHM, _MINING = Parameter(group="Algorithm"), Parameter(group="For a mining model")


def save_and_print(model: "oddsmith.Model", output: Path | None, scoring_only: bool) -> None:
    if output is not None:
        model.save(output, scoring_only=scoring_only)
    print(model)


@app.command(sort_key=1)
def fit(
    *data: Annotated[str, Parameter(required=True)],
    target: Annotated[list[str], Parameter(name=["--target", "-t"])],
    output: Output = None,
    query: str | None = None,
    trials: str | None = None,
    columns: Columns = _PLAIN,
    interaction: Names = None,
    reference: Names = None,
    reference_class: str | None = None,
    weights: str | None = None,
    offset: str | None = None,
    no_intercept: bool = False,
    penalty: float | None = None,
    method: Literal["auto", "ml", "firth"] = "auto",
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
    interaction
        Pairs of inputs, each as A:B.
    reference
        Reference states, each as COLUMN=STATE.
    reference_class
        The class that the others are compared with. By default, the first.
    weights
        The column of frequency weights.
    offset
        A column to add to the log odds.
    no_intercept
        Fit without a constant term.
    penalty
        The strength of a ridge penalty.
    method
        With auto, Firth's estimate or a weak prior is used where no maximum exists.
    scoring_only
        Save the model without its matrices, which can reveal rows.
    """
    from oddsmith.cli.output import refuse_overwriting

    pairs = [split(item, ":", "--interaction", "A:B") for item in names(interaction)]
    references = dict(split(item, "=", "--reference", "COLUMN=STATE") for item in reference or ())
    rows = source(data, query)
    refuse_overwriting(output, [rows, *columns.files()])
    model = oddsmith.fit(
        rows,
        oddsmith.Counts(*target, trials=trials) if trials or len(target) > 1 else target[0],
        inputs=names(columns.inputs) or None,
        columns=columns.specs(),
        interactions=pairs,
        reference=references,
        reference_class=reference_class,
        weights=weights,
        offset=offset,
        intercept=not no_intercept,
        penalty=penalty_of(penalty),
        method=method,
    )
    save_and_print(model, output, scoring_only)


@app.command(sort_key=2)
def mine(
    *data: Annotated[str, Parameter(required=True)],
    predict: Annotated[Names, Parameter(name=["--predict", "-p"])] = None,
    predict_only: Names = None,
    output: Output = None,
    query: str | None = None,
    name: str | None = None,
    filter: str | None = None,
    columns: Columns = _PLAIN,
    holdout_percentage: Annotated[float | None, _ALGORITHM] = None,
    holdout_seed: Annotated[int | None, _ALGORITHM] = None,
    maximum_input_attributes: Annotated[int | None, _ALGORITHM] = None,
    maximum_output_attributes: Annotated[int | None, _ALGORITHM] = None,
    maximum_states: Annotated[int | None, _ALGORITHM] = None,
    sample_size: Annotated[int | None, _ALGORITHM] = None,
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
    holdout_percentage
        The share of the cases that decides when training stops. Default: 30.
    holdout_seed
        Default: 0, which takes it from the model's name.
    maximum_input_attributes
        With more, feature selection keeps the best. Default: 255; 0 for no limit.
    maximum_output_attributes
        The same for the targets. Default: 255.
    maximum_states
        How many of an attribute's commonest states to keep. Default: 100; 0 for no limit.
    sample_size
        The most cases to fit. Default: 10,000; 0 for no limit.
    """
    from oddsmith.cli.output import refuse_overwriting

    parameters = {
        "holdout_percentage": holdout_percentage,
        "holdout_seed": holdout_seed,
        "maximum_input_attributes": maximum_input_attributes,
        "maximum_output_attributes": maximum_output_attributes,
        "maximum_states": maximum_states,
        "sample_size": sample_size,
    }
    rows = source(data, query)
    refuse_overwriting(output, [rows, *columns.files()])
    model = oddsmith.mine(
        rows,
        names(predict),
        names(predict_only),
        inputs=names(columns.inputs) or None,
        columns=columns.specs(),
        parameters={key: value for key, value in parameters.items() if value is not None},
        name=name,
        filter=filter,
    )
    if output is not None:
        model.save(output)
    print(model)


@app.command(sort_key=3)
def predict(
    model: Path,
    /,
    *data: Annotated[str, Parameter(required=True)],
    output: Output = None,
    query: str | None = None,
    keep: Names = None,
    offset: str | None = None,
    rename: Names = None,
    nested: list[str] | None = None,
    histogram: Annotated[str | None, _MINING] = None,
    recommend: Annotated[str | None, _MINING] = None,
    top: Annotated[int | None, _MINING] = None,
) -> None:
    """Write each row's predictions and their probabilities.

    Parameters
    ----------
    model
        A saved model.
    data
        The files to score.
    output
        A .csv, .tsv or .parquet file to write. By default, CSV goes to standard output.
    query
        A SELECT statement. DATA is then an SQLite file or a database's URL.
    keep
        Columns to copy into the result, such as an identifier.
    offset
        The column of offsets, if it is not named as in training.
    rename
        Columns that training knew by another name, each as HERE=TRAINING.
    nested
        The rows of a nested table, as NAME=FILE.
    histogram
        Write this target's histogram for each row.
    recommend
        Write the likeliest keys of this nested table that each row lacks.
    top
        How many values to write for each row. Default: 5 to recommend, and a whole histogram.
    """
    from oddsmith.cli.output import refuse_overwriting, table_writer

    if histogram and recommend:
        wrong_usage("Choose one of --histogram and --recommend.")
    if top is not None and not (histogram or recommend):
        wrong_usage("--top needs --histogram or --recommend.")
    cases = cases_of(source(data, query), nested, rename)
    refuse_overwriting(output, [model, cases.data, *cases.nested.values()])
    write, loaded, kept = table_writer(output), oddsmith.load(model), names(keep)
    if isinstance(loaded, oddsmith.Model):
        from oddsmith.model.frames import scored_frames

        if histogram or recommend:
            wrong_usage("--histogram and --recommend need a model from `oddsmith mine`.")
        write(scored_frames(loaded.scorer, cases, kept, offset))
        return
    from oddsmith.mining import results

    if offset is not None:
        wrong_usage("A mining model has no --offset.")
    result = partial(results.predictions)
    if histogram:
        result = partial(results.histogram, name=histogram, top=top)
    elif recommend:
        top = 5 if top is None else top
        result = partial(results.recommendations, name=recommend, top=top, exclusive=True)
    write(results.in_frames(loaded.network, cases, kept, result))


@app.command(sort_key=4)
def show(
    model: Path,
    /,
    *,
    csv: bool = False,
    content: Annotated[bool, _MINING] = False,
    discrimination: Annotated[str | None, _MINING] = None,
    against: Annotated[str | None, _MINING] = None,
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
        print(loaded)
    elif isinstance(loaded, oddsmith.Model):
        if content or discrimination:
            wrong_usage("--content and --discrimination need a model from `oddsmith mine`.")
        write([loaded.table()])
    elif discrimination:
        target, value = split(discrimination, "=", "--discrimination", "TARGET=VALUE")
        write([loaded.discrimination(target, value, ... if against is None else against)])
    else:
        write([flattened(loaded.content(), "NODE_DISTRIBUTION")])
