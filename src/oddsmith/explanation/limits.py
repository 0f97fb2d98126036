"""How far a mining model's continuous targets may lie from their estimates."""

import math

import polars as pl

from oddsmith.encoding.inputs import NumberInput
from oddsmith.mining.network import Network
from oddsmith.model.model import normal_quantile
from oddsmith.tables.columns import MICROSECONDS_PER_DAY


def prediction_limits(network: Network, level: float) -> list[pl.Expr]:
    """`<column>_lower` and `<column>_upper` from a frame of predictions, for normal residuals."""
    z, limits = normal_quantile(level), list[pl.Expr]()
    for name, column in network.predictable.items():
        if isinstance(column, NumberInput):
            reach = z * math.sqrt(network.fit_of(network.target(name))[0].losses[0])
            span = (
                pl.duration(microseconds=round(reach * MICROSECONDS_PER_DAY))
                if column.is_date
                else pl.lit(reach)
            )
            # A name such as '^a$' would be a pattern to `pl.col`.
            estimate = pl.col(f"^{pl.escape_regex(name)}$")
            limits += (
                (estimate - span).alias(f"{name}_lower"),
                (estimate + span).alias(f"{name}_upper"),
            )
    return limits
