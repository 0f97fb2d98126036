"""The options of `fit` and of `mine`, which `cross-validate` takes too."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from cyclopts import Parameter

import oddsmith
from oddsmith.cli.options import Names, given, names, pairs, split, wrong_usage


@Parameter(name="*", group="Model")
@dataclass(frozen=True)
class Fitting:
    """What is fitted.

    Parameters
    ----------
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
        The strength of a penalty, or auto to cross-validate it.
    l1_ratio
        How much of the penalty is the lasso, from 0 to 1. Default: 0, which is ridge.
    method
        With auto, Firth's estimate or a weak prior is used where no maximum exists.
    """

    interaction: Names = None
    reference: Names = None
    reference_class: str | None = None
    weights: str | None = None
    offset: str | None = None
    no_intercept: bool = False
    penalty: str | None = None
    l1_ratio: float | None = None
    method: Literal["auto", "ml", "firth"] = "auto"

    def arguments(self) -> dict[str, Any]:
        return {
            "interactions": [
                split(own, ":", "--interaction", "A:B") for own in names(self.interaction)
            ],
            "reference": pairs(self.reference, "--reference", "COLUMN=STATE"),
            "reference_class": self.reference_class,
            "weights": self.weights,
            "offset": self.offset,
            "intercept": not self.no_intercept,
            "penalty": self._penalty(),
            "method": self.method,
        }

    def _penalty(self) -> Any:
        if self.penalty is None:
            return None if self.l1_ratio is None else wrong_usage("--l1-ratio needs --penalty.")
        try:
            strength: Any = self.penalty if self.penalty == "auto" else float(self.penalty)
        except ValueError:
            wrong_usage(f"--penalty takes a number or auto, not {self.penalty!r}.")
        return oddsmith.Penalty(strength, self.l1_ratio or 0)


@Parameter(name="*", group="Algorithm")
@dataclass(frozen=True)
class Algorithm:
    """Microsoft's parameters.

    Parameters
    ----------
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

    holdout_percentage: float | None = None
    holdout_seed: int | None = None
    maximum_input_attributes: int | None = None
    maximum_output_attributes: int | None = None
    maximum_states: int | None = None
    sample_size: int | None = None

    def parameters(self) -> dict[str, Any]:
        return given(**asdict(self))


PLAIN_FIT, PLAIN_ALGORITHM = Fitting(), Algorithm()
