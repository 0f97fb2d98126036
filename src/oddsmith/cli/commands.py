"""The commands. Each imports what it needs, so that help appears at once."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter

import oddsmith

app = App(
    name="oddsmith",
    help="Logistic regression from a raw table.",
    version=oddsmith.__version__,
    default_parameter=Parameter(negative=(), show_default=False),
    help_format="plaintext",
    result_action="return_none",
)

Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]


@app.command(sort_key=1)
def fit(
    *data: Annotated[str, Parameter(required=True)],
    target: Annotated[list[str], Parameter(name=["--target", "-t"])],
    output: Output = None,
    trials: str | None = None,
    inputs: Names = None,
    ignore: Names = None,
    discrete: Names = None,
    continuous: Names = None,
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
    trials
        The column of trials, when the target counts successes.
    inputs
        The columns to use. By default, all the others.
    ignore
        Columns to leave out.
    discrete
        Columns to read as states. COLUMN=N keeps the N commonest.
    continuous
        Columns to read as numbers or dates.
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

    columns: dict[str, Any] = dict.fromkeys(_names(continuous), "continuous")
    for item in _names(discrete):
        name, _, count = item.rpartition("=")
        columns |= (
            {name: oddsmith.Discrete(int(count))}
            if name and count.isdecimal()
            else {item: "discrete"}
        )
    columns |= dict.fromkeys(_names(ignore), "ignore")
    pairs = [_split(item, ":", "--interaction", "A:B") for item in _names(interaction)]
    references = dict(_split(item, "=", "--reference", "COLUMN=STATE") for item in reference or ())
    refuse_overwriting(output, data)
    model = oddsmith.fit(
        data,
        oddsmith.Counts(*target, trials=trials) if trials or len(target) > 1 else target[0],
        inputs=_names(inputs) or None,
        columns=columns,
        interactions=pairs,
        reference=references,
        reference_class=reference_class,
        weights=weights,
        offset=offset,
        intercept=not no_intercept,
        penalty=None if penalty is None else oddsmith.Penalty(penalty),
        method=method,
    )
    if output is not None:
        model.save(output, scoring_only=scoring_only)
    print(model)


@app.command(sort_key=2)
def predict(
    model: Path,
    /,
    *data: Annotated[str, Parameter(required=True)],
    output: Output = None,
    keep: Names = None,
    offset: str | None = None,
) -> None:
    """Write each row's likeliest class and the probability of every class.

    Parameters
    ----------
    model
        A saved model.
    data
        The files to score.
    output
        A .csv, .tsv or .parquet file to write. By default, CSV goes to standard output.
    keep
        Columns to copy into the result, such as an identifier.
    offset
        The column of offsets, if it is not named as in training.
    """
    from oddsmith.cli.output import refuse_overwriting, table_writer

    refuse_overwriting(output, [str(model), *data])
    write = table_writer(output)
    write(oddsmith.score(oddsmith.load(model), data, _names(keep), offset=offset))


@app.command(sort_key=3)
def show(model: Path, /, *, csv: bool = False) -> None:
    """Print a saved model's summary.

    Parameters
    ----------
    model
        A saved model.
    csv
        Print only the coefficient table, as CSV with every digit.
    """
    from oddsmith.cli.output import table_writer

    loaded = oddsmith.load(model)
    if csv:
        table_writer(None)(loaded.table())
    else:
        print(loaded)


def _names(given: list[str] | None) -> list[str]:
    """Names come as separate words or between commas. A comma within one is written \\,"""
    import re

    return [
        name.replace(r"\,", ",") for item in given or () for name in re.split(r"(?<!\\),", item)
    ]


def _split(item: str, separator: str, option: str, form: str) -> tuple[str, str]:
    left, found, right = item.partition(separator)
    if not found:
        print(f"Error: {option} takes {form}, not {item!r}.", file=sys.stderr)
        raise CycloptsError
    return left, right
