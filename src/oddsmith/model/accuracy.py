"""IMSL's prediction error."""

from typing import Any

import numpy as np

from oddsmith.encoding.known import known_outcomes, outcome_columns
from oddsmith.encoding.response import Response, check_alignment
from oddsmith.encoding.usable import Weighting
from oddsmith.errors import DataError
from oddsmith.model.scoring import Scorer
from oddsmith.notes import quoted
from oddsmith.tables.dataset import Dataset


def squared_error(scorer: Scorer, data: Any, target: Any, weights: Any, offset: Any) -> float:
    refuse_existence(scorer.response)
    check_alignment(data, {"target": target, "weights": weights, "offset": offset})
    table, trained = scorer.read(data), scorer.response.weights
    if weights is None:
        weights = (trained and table.find(trained)) or 1
    target, weights, offset = outcome_columns(scorer.response, target, weights, offset)
    rows = Weighting(Dataset.of(table), weights, None, or_one=True)
    known = known_outcomes(Dataset.of(table), rows, scorer.response, target, []).data.head
    used = slice(None) if known.keep is None else known.keep
    given = rows.with_weights(table).weights
    frequencies = (np.ones(table.n_rows) if given is None else given)[used]
    if "counts" in known.attached:  # They come multiplied by the weights.
        counts = known.attached["counts"][used] / frequencies[:, None]
    else:
        counts = np.eye(len(scorer.order))[known.attached["labels"][used]]
    chances = scorer.probabilities(table, offset)[used][:, scorer.order]
    errors = (chances * counts.sum(axis=1, keepdims=True) - counts) ** 2
    return float(np.average(errors.mean(axis=1), weights=frequencies))


def refuse_existence(response: Response) -> None:
    """Rows with a null target are left out, and there they would be all of one class."""
    if response.target.kind == "existence":
        name = quoted(response.target.name)
        raise DataError(
            f"This model tells whether {name} is there at all, which only its mining model can "
            f"read from rows. Use evaluate(mining_model, data, column={name})."
        )
