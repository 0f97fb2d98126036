"""The numbers that a fit leaves behind. Classes are in the solver's order, reference first."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal, NamedTuple

from msgspec import Struct

from oddsmith.errors import DataError
from oddsmith.native import Floats
from oddsmith.notes import Note

type Method = Literal["ml", "firth", "penalized", "merged"]


@dataclass(frozen=True)
class Penalty:
    """Added to the mean loss, over the standardised coefficients b:

        strength * (l1_ratio * sum(|b|) + (1 - l1_ratio) * sum(b ** 2) / 2)

    An `l1_ratio` of 0 is ridge and 1 is the lasso. `strength="auto"` cross-validates.
    """

    strength: float | Literal["auto"]
    l1_ratio: float = 0.0

    def __post_init__(self) -> None:
        strength, l1_ratio = self.strength, self.l1_ratio
        if (
            isinstance(strength, Real)
            and not isinstance(strength, bool)
            and 0 <= strength < math.inf
        ):
            object.__setattr__(self, "strength", float(strength))
        elif not (isinstance(strength, str) and strength == "auto"):
            raise DataError(
                f"A penalty's strength is 'auto' or a number from 0 up, not {strength!r}."
            )
        if not isinstance(l1_ratio, Real) or not 0 <= l1_ratio <= 1:
            raise DataError(f"`l1_ratio` lies between 0 (ridge) and 1 (lasso), not {l1_ratio!r}.")
        object.__setattr__(self, "l1_ratio", float(l1_ratio))

    def note(self, consequence: str) -> Note:
        kind = {0.0: "A ridge penalty", 1.0: "A lasso penalty"}.get(
            self.l1_ratio, f"An elastic-net penalty (l1_ratio {self.l1_ratio:g})"
        )
        shrinks = f"of strength {self.strength:g} shrinks the estimates toward zero"
        return Note("penalty", (), f"{kind} {shrinks}, {consequence}.")


def check_penalty(penalty: object) -> None:
    if penalty is not None and not isinstance(penalty, Penalty):
        raise DataError(f"`penalty` takes a Penalty, as in Penalty(0.01), not {penalty!r}.")


def check_ridge(penalty: Penalty | None) -> None:
    """For a fit from models, which keep no rows to hold out and only a smooth summary."""
    check_penalty(penalty)
    if penalty is not None and (
        penalty.strength == "auto" or (penalty.strength and penalty.l1_ratio)
    ):
        raise DataError(
            "A penalty with l1_ratio above 0, or strength='auto', needs all the rows. Use `fit`, "
            "or ridge with a number for its strength."
        )


class LikelihoodRatio(NamedTuple):
    """The test of a model against the one with no inputs."""

    statistic: float
    df: int
    #: None for a penalised model, where the test does not hold.
    p_value: float | None


class Estimate(Struct, frozen=True):
    method: Method
    penalty: Penalty | None
    #: The slots that have weights, and those weights. Scoring uses these.
    active: list[int]
    weights: Floats
    #: The slots that are reported, and their coefficients in raw units.
    terms: list[int]
    coefficients: Floats
    standard_errors: Floats
    log_likelihood: float
    null_log_likelihood: float
    #: Under a prior, the effective number.
    n_parameters: float
    n_rows: int
    class_totals: Floats
    #: A merged estimate that is under a prior. Its method does not say so.
    merged_with_prior: bool = False
    #: Of a merged model, a fingerprint of each fit and each set of new rows that it was made from.
    parts: tuple[str, ...] = ()

    @property
    def is_shrunk(self) -> bool:
        return self.method == "penalized" or self.merged_with_prior


class Anchor(Struct, frozen=True):
    """The log-likelihood at other weights than the estimate's, over all slots."""

    weights: Floats
    log_likelihood: float
    score: Floats
    information: Floats


class Matrices(Struct, frozen=True):
    """What inference and merging need beyond the estimate. These can reveal single rows."""

    covariance: Floats  # of the weights
    information: Floats  # over all slots, without any penalty
    score: Floats  # likewise
    state_counts: Floats  # (classes, states)
    aliases: Floats  # (slots, dropped terms)
    #: The states whose one or two rows the matrices give away.
    thin_states: list[str]
    #: Where the model is to be merged from, if its estimate is too far out for that.
    anchor: Anchor | None = None
