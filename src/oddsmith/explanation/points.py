"""`scorecard` and `prediction_calculator`: two ways to scale a model's weights into points."""

import math
from numbers import Real
from typing import Any

import numpy as np

from oddsmith.encoding.inputs import NumberInput, State
from oddsmith.encoding.spellings import truth
from oddsmith.errors import DataError, warn
from oddsmith.evaluation.subjects import subject_of
from oddsmith.explanation.cards import Scorecard
from oddsmith.explanation.entries import Entry, entries_of
from oddsmith.explanation.subjects import Subject
from oddsmith.mining.model import MiningModel
from oddsmith.model.model import Model
from oddsmith.notes import names, quoted

FULL_SCALE = 1000
#: Far beyond it, whole points would overflow an integer.
_LARGEST_SCALE = 10**9


def scorecard(
    model: Model | MiningModel,
    *,
    good: Any = None,
    bad: Any = None,
    base_score: float = 600,
    base_odds: float = 50,
    pdo: float = 20,
    whole_points: bool = False,
    column: str | None = None,
) -> Scorecard:
    """Points for each state, bucket or unit, which add up to a score. A high score is good:

        score = base_score + pdo * log2(odds of good against bad / base_odds)

    Parameters
    ----------
    good, bad
        Two classes. If there are no more, one is enough. Of 0 and 1, or no and yes, by default
        the one whose odds are modelled is bad, as a default or a churn is. Of two others the rarer
        is assumed to be, with a warning.
    pdo
        The points that double the odds.
    whole_points
        Round the base and each state's points, to be added by hand. Otherwise scores are exact.
    column
        Which target of a mining model, if it has several.
    """
    _check(base_score, "base_score", -math.inf)
    _check(base_odds, "base_odds", 0)
    _check(pdo, "pdo", 0)
    if max(abs(base_score), pdo) > _LARGEST_SCALE:
        raise DataError(f"The size of `base_score` and of `pdo` is at most {_LARGEST_SCALE:,}.")
    single, subject = _single(model, column)
    assumed = good is None and bad is None and _assumed_bad(single, subject)
    favoured, other = _sides(subject, good, assumed[0] if assumed else bad)
    factor = pdo / math.log(2)
    weights = factor * subject.contrasts([favoured], other)[0] @ subject.weights
    base, entries = entries_of(subject.encoding, weights)
    base += base_score - factor * math.log(base_odds)
    good, bad = (quoted(subject.labels[position]) for position in (favoured, other))
    facts = [
        ("High scores", f"favour {good} (good) over {bad} (bad)"),
        ("Scale", f"{base_score:g} is odds of {base_odds:g} to 1, and {pdo:g} points double them"),
    ]
    if assumed:
        message = f"{bad} is taken for bad, {assumed[1]}. To choose, set `bad` or `good`."
        facts.insert(1, ("Assumed", message))
        warn(message)
    if whole_points:
        base, entries, error = _rounded(base, entries)
        facts.append(("Rounding", f"moves a score by at most {error:.1f} points"))
    return Scorecard(single, favoured, base, entries, facts)


def prediction_calculator(
    model: Model | MiningModel, *, positive: Any = None, column: str | None = None
) -> Scorecard:
    """Microsoft's card: whole points, none for each input's weakest state, and about 1,000 for
    all the strongest together. Every input must be discrete or discretized.

    Parameters
    ----------
    positive
        The class that points favour. Of two, by default the one whose odds are modelled.
    column
        Which target of a mining model, if it has several.
    """
    single, subject = _single(model, column)
    favoured = subject.modelled if positive is None else subject.position(positive)
    if favoured is None:
        raise DataError(
            f"{_among(subject)} Name the one that points favour with `positive`, or --good."
        )
    _, entries = entries_of(
        subject.encoding, subject.contrasts([favoured], None)[0] @ subject.weights
    )
    if numbers := [entry.name for entry in entries if isinstance(entry.column, NumberInput)]:
        raise DataError(
            f"A prediction calculator needs buckets, and the model has {names(numbers)} as "
            f"continuous. Train with columns={{{numbers[0]!r}: 'discretized'}} (--discretized), or "
            "use a scorecard, which gives points per unit."
        )
    if not (reach := sum(np.ptp(entry.points) for entry in entries)):
        raise DataError(
            "No input of this model has an effect, so there are no points to share out. Train "
            "with other inputs, or a weaker penalty."
        )
    scaled = [own.having(FULL_SCALE * (own.points - own.points.min()) / reach) for own in entries]
    base, entries, error = _rounded(0.0, scaled)
    facts = [
        ("High scores", f"favour {quoted(subject.labels[favoured])}"),
        ("Scale", f"0 to {sum(entry.points.max() for entry in entries):,.0f}"),
        ("Rounding", f"moves a score by at most {error:.1f} points"),
    ]
    return Scorecard(single, favoured, base, entries, facts)


def _single(model: Model | MiningModel, column: str | None) -> tuple[Model, Subject]:
    source = subject_of(model, column, None)
    if not isinstance(source, Model):
        if source.classes is None:
            raise DataError(
                f"{quoted(source.column.name)} is continuous, so it has no odds to put on a card. "
                "Train with it discretized, or use `explain`."
            )
        assert isinstance(model, MiningModel)
        source = model[source.target.name]
    if source.response.has_offset:
        name = f" {quoted(source.response.offset)}" if source.response.offset else ""
        raise DataError(
            f"A card has no place for the offset{name}. Fit the model without it, or use `explain`."
        )
    return source, Subject(source)


def _assumed_bad(model: Model, subject: Subject) -> tuple[State, str] | None:
    """And why. Only where two classes say whether something happened does their order tell."""
    words = [str(label).lower() for label in subject.labels]
    is_plain = set(map(truth, words)) == {False, True} or set(words) == {"f", "t"}
    if subject.modelled is None or is_plain or model.response.target.kind == "existence":
        return None
    for position, (own, other) in enumerate([words, words[::-1]]):
        if own == "bad" or other == "good":
            return subject.labels[position], "from the names of the classes"
    totals = model.estimate.class_totals[subject.places[:2]]
    if totals[0] == totals[1]:
        return subject.labels[subject.modelled], "since its odds are modelled and neither is rarer"
    return subject.labels[totals.argmin()], "since it is the rarer class"


def _sides(subject: Subject, good: Any, bad: Any) -> tuple[int, int]:
    favoured, other = (None if own is None else subject.position(own) for own in (good, bad))
    if subject.modelled is not None:
        if other is None:
            other = subject.modelled if favoured is None else 1 - favoured
        favoured = 1 - other if favoured is None else favoured
    if favoured is None or other is None:
        raise DataError(f"{_among(subject)} A card weighs two of them: name `good` and `bad`.")
    if favoured == other:
        raise DataError(f"`good` and `bad` are both {quoted(good)}. Name two classes.")
    return favoured, other


def _among(subject: Subject) -> str:
    return f"{quoted(subject.column.name)} has the classes {names(subject.labels)}."


def _rounded(base: float, entries: list[Entry]) -> tuple[float, list[Entry], float]:
    """And the most by which that changes a score."""
    whole = [entry.rounded() for entry in entries]
    gaps = [new.points - old.points for new, old in zip(whole, entries, strict=True)]
    ends = (round(base) - base + sum(map(end, gaps)) for end in (np.min, np.max))
    return float(round(base)), whole, math.ceil(10 * max(map(abs, ends))) / 10


def _check(value: Any, name: str, least: float) -> None:
    if not isinstance(value, Real) or not least < float(value) < math.inf:
        rule = " above 0" if least == 0 else ""
        raise DataError(f"`{name}` is a finite number{rule}; got {value!r}.")
