"""The command that scores rows."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import oddsmith
from oddsmith.cli.commands import app
from oddsmith.cli.options import FOR_MINING, Names, Output, cases_of, names, source, wrong_usage


@app.command(sort_key=3)
def predict(
    model: Path,
    /,
    *data: Annotated[str, Parameter(required=True)],
    output: Output = None,
    query: str | None = None,
    keep: Names = None,
    reasons: int | None = None,
    toward: str | None = None,
    interval: bool = False,
    level: float | None = None,
    offset: str | None = None,
    rename: Names = None,
    nested: list[str] | None = None,
    column: Annotated[str | None, FOR_MINING] = None,
    histogram: Annotated[str | None, FOR_MINING] = None,
    recommend: Annotated[str | None, FOR_MINING] = None,
    top: Annotated[int | None, FOR_MINING] = None,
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
    reasons
        Add so many of the inputs that most raise the odds of each row's predicted class.
    toward
        Give the reasons for this class instead, whichever is predicted.
    interval
        Add confidence limits for each probability; or for a mining model, prediction limits for
        each continuous target.
    level
        Of those limits. Default: 0.95.
    offset
        The column of offsets, if it is not named as in training.
    rename
        Columns that training knew by another name, each as HERE=TRAINING.
    nested
        The rows of a nested table, as NAME=FILE.
    column
        The target to give reasons for, if there are several.
    histogram
        Write this target's histogram for each row.
    recommend
        Write the likeliest keys of this nested table that each row lacks.
    top
        How many values to write for each row. Default: 5 to recommend, and a whole histogram.
    """
    from oddsmith.cli.output import refuse_overwriting, table_writer
    from oddsmith.model.frames import Extra, limit_columns, scored_frames, with_extras

    if histogram and recommend:
        wrong_usage("Choose one of --histogram and --recommend.")
    if top is not None and not (histogram or recommend):
        wrong_usage("--top needs --histogram or --recommend.")
    if (histogram or recommend) and (reasons is not None or interval):
        wrong_usage("--reasons and --interval do not go with --histogram or --recommend.")
    if reasons is None and (toward, column) != (None, None):
        wrong_usage("--toward and --column need --reasons.")
    if level is not None and not interval:
        wrong_usage("--level needs --interval.")
    level = 0.95 if level is None else level
    cases = cases_of(source(data, query), nested, rename)
    refuse_overwriting(output, [model, cases.data, *cases.nested.values()])
    write, loaded, kept = table_writer(output), oddsmith.load(model), names(keep)
    extras: list[Extra] = []
    if reasons is not None:
        from oddsmith.explanation.contributions import reasons_of

        extras.append(reasons_of(loaded, reasons, toward, column=column).reason_columns)
    if isinstance(loaded, oddsmith.Model):
        if histogram or recommend:
            wrong_usage("--histogram and --recommend need a model from `oddsmith mine`.")
        if interval:
            extras.insert(0, partial(limit_columns, loaded, level))
        write(scored_frames(loaded.scorer, cases, kept, offset, extras))
        return
    from oddsmith.mining import results

    if offset is not None:
        wrong_usage("A mining model has no --offset.")
    limits = _limits(loaded, level) if interval else []

    def predictions(network: Any, table: Any, keep: list[str]) -> Any:
        scores = results.predictions(network, table, keep)
        return with_extras(scores, [lambda *_: list(scores.select(limits)), *extras], table, None)

    result = partial(predictions)
    if histogram:
        result = partial(results.histogram, name=histogram, top=top)
    elif recommend:
        top = 5 if top is None else top
        result = partial(results.recommendations, name=recommend, top=top, exclusive=True)
    write(results.in_frames(loaded.network, cases, kept, result))


def _limits(model: oddsmith.MiningModel, level: float) -> list[Any]:
    from oddsmith.explanation.limits import prediction_limits

    return prediction_limits(model.network, level) or wrong_usage(
        "A mining model has no standard errors, so --interval serves only continuous targets, and "
        "this one has none. For limits on probabilities, use a model from `oddsmith fit`."
    )
