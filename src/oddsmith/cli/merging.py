"""The commands that combine models."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import oddsmith
from oddsmith.cli.commands import app, save_and_print
from oddsmith.cli.options import Names, Output, cases_of, penalty_of, source, wrong_usage


@app.command(sort_key=5)
def merge(
    *models: Annotated[str, Parameter(required=True)],
    output: Output = None,
    method: Literal["corrected", "hessian"] = "corrected",
    penalty: float | None = None,
    scoring_only: bool = False,
) -> None:
    """Combine models that were fitted to different rows, and print the summary.

    Parameters
    ----------
    models
        Saved models with the same target and columns.
    output
        Where to save the merged model, as JSON. It may be one of the models.
    method
        With hessian, IMSL's formula is used, which is biased toward zero.
    penalty
        The strength of a ridge penalty. The models' own are not carried over.
    scoring_only
        Save the model without its matrices. It cannot then be merged or updated.
    """
    from oddsmith.cli.output import check_model_output
    from oddsmith.tables.folders import paths_of

    paths = paths_of(models)
    check_model_output(output, [])
    _refuse_losing_matrices(output, paths, scoring_only)
    merged = oddsmith.merge(paths, method, penalty=penalty_of(penalty))
    save_and_print(merged, output, scoring_only=scoring_only)


@app.command(sort_key=6)
def update(
    model: Path,
    /,
    *data: Annotated[str, Parameter(required=True)],
    output: Output = None,
    query: str | None = None,
    target: Annotated[str | None, Parameter(name=["--target", "-t"])] = None,
    weights: str | None = None,
    offset: str | None = None,
    rename: Names = None,
    nested: list[str] | None = None,
    again: bool = False,
    penalty: float | None = None,
    scoring_only: bool = False,
) -> None:
    """Add rows to a model without reading its old ones, and print the summary.

    Parameters
    ----------
    model
        A saved model.
    data
        The files of new rows.
    output
        Where to save the updated model, as JSON. It may be the model itself.
    query
        A SELECT statement. DATA is then an SQLite file or a database's URL.
    target
        The column of classes, if it is not named as in training.
    weights
        The column of frequency weights, likewise.
    offset
        The column of offsets, likewise.
    rename
        Columns that training knew by another name, each as HERE=TRAINING.
    nested
        The rows of a nested table, as NAME=FILE.
    again
        Add the rows even if the model has them already, so that they count twice.
    penalty
        The strength of a ridge penalty. The model's own is not carried over.
    scoring_only
        Save the model without its matrices. It cannot then be merged or updated.
    """
    from oddsmith.cli.output import check_model_output

    if query is None and any(name.lower().endswith(".json") for name in data):
        wrong_usage("`update` adds rows to a model. To combine models, use `oddsmith merge`.")
    cases = cases_of(source(data, query), nested, rename)
    check_model_output(output, [cases.data, *cases.nested.values()])
    _refuse_losing_matrices(output, [model], scoring_only)
    updated = oddsmith.update(
        model,
        cases,
        target=target,
        weights=weights,
        offset=offset,
        again=again,
        penalty=penalty_of(penalty),
    )
    save_and_print(updated, output, scoring_only=scoring_only)


def _refuse_losing_matrices(output: Path | None, models: list[Path], scoring_only: bool) -> None:
    """A model may take the place of one that it was made from, unless it keeps less."""
    from oddsmith.cli.output import refuse_overwriting

    if scoring_only:
        refuse_overwriting(output, list(map(str, models)))
