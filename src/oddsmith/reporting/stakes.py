"""The revenue and cost behind the profit chart."""

from typing import NamedTuple

from oddsmith.errors import DataError
from oddsmith.evaluation.classes import ClassEvaluation


class Stakes(NamedTuple):
    revenue: float
    cost: float
    is_example: bool = False


def given_stakes(revenue: float | None, cost: float | None) -> Stakes | None:
    if revenue is None and cost is None:
        return None
    if revenue is None or cost is None:
        raise DataError("Profit needs both `revenue` and `cost`. Give both, or neither.")
    return Stakes(revenue, cost)


def example_stakes(result: ClassEvaluation) -> Stakes:
    """Acting on every case about breaks even, so what is gained is the model's doing."""
    positives = result.class_totals.get(result.positive) or result.n_cases  # type: ignore[arg-type]
    return Stakes(float(f"{result.n_cases / positives:.2g}"), 1.0, is_example=True)
