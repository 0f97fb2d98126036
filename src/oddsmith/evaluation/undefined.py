"""Why a measure of classes has no value."""

import math
from collections.abc import Iterator

from oddsmith.evaluation.class_measures import ClassMeasures
from oddsmith.notes import Note, counted, names, quoted


def class_notes(result: ClassMeasures, predicted_totals: list[float]) -> Iterator[Note]:
    for message in _reasons(result, dict(zip(result.classes, predicted_totals, strict=True))):
        yield Note("undefined", (result.target,), message)


def _reasons(result: ClassMeasures, predicted: dict[object, float]) -> Iterator[str]:
    totals, positive = result.class_totals, result.positive
    present = [label for label, cases in totals.items() if cases]
    absent = [label for label, cases in totals.items() if not cases]
    if len(present) == 1 or positive in absent:
        cause = f"Every case has the class {quoted(present[0])}"
        if len(present) > 1:
            cause = f"No case has the class {quoted(positive)}"
        lost = ", lift and recall" if positive in absent else " and specificity"
        yield (
            f"{cause}. AUC, Gini, KS, average precision{lost} need cases both of a class "
            "and outside it, so they are undefined."
        )
    elif positive is None:
        if absent:
            yield f"No case has the class {names(absent)}, so the means over classes leave it out."
        yield (
            "AUC's limits, the KS threshold and the Hosmer-Lemeshow test are of one class against "
            "the rest. Name it with `positive=`, or --positive."
        )
    elif math.isnan(result.auc_standard_error):
        yield "AUC's limits need over one case on either side, where weights count as cases."
    if positive is None and (unnamed := [label for label in present if not predicted[label]]):
        yield f"No case is predicted as {names(unnamed)}, so the mean counts its precision as 0."
    if positive is not None and not predicted[positive]:
        also = " So is F1." if positive in absent else ""
        yield f"No case is predicted as {quoted(positive)}, so precision is undefined.{also}"
    if positive is not None and not result.hosmer_lemeshow().df:
        groups = counted(result.hosmer_lemeshow(fitted=False).df, "group")
        yield f"The scores fall into {groups}, too few for a Hosmer-Lemeshow p-value."
    if math.isinf(result.log_loss):
        yield "A case has a class that was given a probability of 0, so the log loss is infinite."
