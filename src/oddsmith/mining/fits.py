"""What training leaves behind: the weights of each target, and all that was learned on the way."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from oddsmith.encoding.encoding import Description, Encoding
from oddsmith.encoding.inputs import Input, NumberInput, Scalar
from oddsmith.mining.parameters import Parameters
from oddsmith.native import Floats
from oddsmith.notes import Note

type Usage = Literal["input", "predict", "predict_only"]


class Fit(Struct, frozen=True):
    """The model of one target. Its weights give the log odds of each state against the first, or
    the z-score of a continuous target."""

    subject: tuple[str, int]
    #: The ridge at which the walk stopped. None if only the target's own statistics are used.
    strength: float | None
    #: Among the fitted cases. A continuous target has those with a value, and those without.
    class_totals: list[float]
    #: On the fitted cases and on the holdout: the mean log loss, or mean squared error. Each is
    #: followed by what it would be with no inputs.
    losses: tuple[float, float]
    holdout_losses: tuple[float, float] | None = None


class Mined(Struct, frozen=True):
    name: str
    parameters: Parameters
    key: str | None
    filter: str | None
    notes: tuple[Note, ...]
    n_cases: int
    n_fitted: int
    n_held_out: int
    #: All that was learned, whether or not feature selection kept it.
    columns: tuple[Input, ...]
    usages: dict[str, Usage]
    #: The columns that are declared not_null, and the targets whose states were floats.
    not_null: tuple[str, ...]
    float_labels: tuple[str, ...]
    #: The inputs that could serve, and the encoding of those that do.
    offered: tuple[str, ...]
    description: Description
    fits: tuple[Fit, ...]


def n_outputs(target: Scalar) -> int:
    return 1 if isinstance(target, NumberInput) else len(target.states) - 1


def marginal(
    target: Scalar, subject: tuple[str, int], n_fitted: int, n_slots: int
) -> tuple[Fit, Floats]:
    """The fit and the weights of a target that is predicted from its own statistics."""
    weights = np.zeros((n_outputs(target), n_slots))
    if isinstance(target, NumberInput):
        assert target.spread is not None
        shares, loss = (
            [1 - target.spread.null_share, target.spread.null_share],
            target.spread.variance,
        )
    else:
        shares = list(target.shares)
        weights[:, 0] = np.log(shares[1:]) - math.log(shares[0])
        loss = -sum(share * math.log(share) for share in shares)
    return Fit(subject, None, [share * n_fitted for share in shares], (loss, loss)), weights


class Ownership:
    """Which slots tell of a subject."""

    def __init__(self, encoding: Encoding) -> None:
        self.size = encoding.layout.n_slots
        self._slots: dict[tuple[str, int], list[int]] = {}
        for position, slot in enumerate(encoding.slots):
            for atom in slot:
                self._slots.setdefault((atom.column, atom.key), []).append(position)

    def others(self, subject: tuple[str, int]) -> np.ndarray:
        mask = np.ones(self.size, bool)
        mask[self._slots.get(subject, [])] = False
        return mask
