"""IMSL's prediction error."""

from typing import Any

import numpy as np

from oddsmith.encoding import text_types
from oddsmith.encoding.response import (
    Response,
    check_numbers,
    fetch,
    is_counts,
    read_counts,
    read_numbers,
)
from oddsmith.encoding.spellings import Matcher, plain
from oddsmith.errors import DataError
from oddsmith.native import Floats
from oddsmith.notes import names, quoted
from oddsmith.tables.table import Table


def squared_error(
    table: Table, response: Response, probabilities: Floats, target: Any, weights: Any
) -> float:
    counts = _observed(table, response, response.as_target() if target is None else target)
    if counts.shape != probabilities.shape:
        raise DataError(
            f"The target needs a count for each of the classes {names(response.classes)}."
        )
    trials = counts.sum(axis=1)
    used = trials > 0
    if weights is None and response.weights is not None:
        weights = table.find(response.weights)
    frequencies = np.ones(table.n_rows)
    if weights is not None:
        name, frequencies = read_numbers(table, weights, "weights")
        check_numbers(frequencies, name, "weights", among=used)
    if not frequencies[used].any():
        raise DataError(f"No row of {table.source} has a target to compare the predictions with.")
    errors = ((probabilities * trials[:, None] - counts) ** 2).mean(axis=1)
    return float(np.average(errors[used], weights=frequencies[used]))


def _observed(table: Table, response: Response, target: Any) -> Floats:
    """(rows, classes) of counts; a row without a target has none."""
    if target is None:
        raise DataError(
            "The model was fitted to an array of labels. Pass `target=` for these rows."
        )
    if is_counts(target):
        return read_counts(table, target)[1]
    classes = response.target
    name, column = fetch(table, target, "target")
    distinct = (column if name is None else text_types.for_scoring(table, name, classes)).distinct()
    codes = np.array(list(map(Matcher(classes).code, distinct.values)), np.intp)
    for position in np.unique(distinct.codes).tolist():
        if codes[position] == classes.fallback and plain(distinct.values[position]) is not None:
            raise DataError(
                f"The target has the class {quoted(distinct.values[position])}, and the model "
                f"knows only {names(response.classes)}. Leave those rows out."
            )
    return 1.0 * (codes.take(distinct.codes)[:, None] == np.arange(classes.fallback))
