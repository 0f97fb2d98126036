"""Which kinds of inference hold for which kinds of model, and the reason where one does not."""

from oddsmith.errors import DataError
from oddsmith.model.model import Model

#: The kind of note that marks a model whose covariance is a sandwich.
ROBUST = "robust"


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise DataError(
            f"Inference takes a Model, not a {type(model).__name__}. Get one from `fit` or "
            "`load`, or from a mining model with mining[column]."
        )


def is_robust(model: Model) -> bool:
    return any(note.kind == ROBUST for note in model.notes)


def why_no_errors(model: Model) -> str | None:
    """Why nothing can be said of the estimates' sampling error."""
    if not model.estimate.is_shrunk:
        return None
    cause, way_out = "a penalty", "without a penalty, on fewer inputs if need be"
    if model.penalty is None:
        cause, way_out = "a prior (see its notes)", "fewer inputs or states"
    return (
        f"{cause} shrinks this model's estimates, so limits and tests around them would be wrong. "
        f"Fit {way_out}, or with method='firth'."
    )


def why_no_likelihood(model: Model) -> str | None:
    """Why the likelihood's fall from the estimate is not chi-squared."""
    if reason := why_no_errors(model):
        return reason
    if model.method == "merged":
        return (
            "a merged model only comes close to the likelihood's maximum. With all the rows at "
            "hand, `fit` them: it is exact, for any number of files."
        )
    if is_robust(model):
        return (
            "this model has robust errors, and the likelihood takes the rows as independent. Use "
            "Wald tests and limits, or pass the model as it was fitted."
        )
    return None


def refuse(purpose: str, reason: str | None) -> None:
    if reason is not None:
        raise DataError(f"{purpose} is withheld: {reason}")


def check_choice(name: str, value: object, *choices: str) -> None:
    if not (isinstance(value, str) and value in choices):
        raise DataError(f"`{name}` is {' or '.join(map(repr, choices))}, not {value!r}.")
