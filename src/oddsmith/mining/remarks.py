"""The notes on sampling, feature selection and training."""

from collections.abc import Mapping, Sequence

from oddsmith.encoding.classes import TINY_CLASS
from oddsmith.encoding.inputs import Input, NestedInput, NumberInput, StateInput, label
from oddsmith.mining.attributes import Attribute, predicts_null
from oddsmith.mining.fits import Usage
from oddsmith.mining.sampling import Draw
from oddsmith.mining.training import Trained
from oddsmith.notes import Note, counted, listing, names, quoted

SMALL_HOLDOUT = 50
_NEXT_TO_NOTHING = 0.002


def on_sampling(draw: Draw) -> list[Note]:
    if not (unused := draw.n_cases - draw.n_fitted - draw.n_held_out):
        return []
    message = (
        f"SAMPLE_SIZE leaves {counted(unused, 'case')} out of the fit, though they count in the "
        "statistics. Set it to 0 to fit them too."
    )
    return [Note("sample", (), message)]


def on_usage(inputs: Sequence[Input], usages: Mapping[str, Usage]) -> list[Note]:
    both = [
        c.name for c in inputs if usages[c.name] == "predict" and not isinstance(c, NestedInput)
    ]
    message = (
        f"The other targets take {names(both)} as input, and their losses count on that. If it "
        "will not be known at the time of a prediction, name it in `predict_only`."
    )
    return [Note("usage", tuple(both), message)] if both else []


def on_common_keys(kept: Sequence[Attribute], dropped: Sequence[Attribute]) -> list[Note]:
    """Microsoft's measure prefers typical targets, and in a long tail the typical key is rare."""
    commonest = max((target.item.share for target in kept if target.item), default=0.0)
    lost = {t.item.share: t for t in dropped if t.item and t.item.share > commonest}
    if not lost:
        return []
    worst = [lost[share] for share in sorted(lost, reverse=True)[:3]]
    message = (
        f"The commonest keys, such as {names(target.name for target in worst)}, are among the "
        "dropped targets, so they are recommended whatever a case holds. To model them, raise "
        "MAXIMUM_OUTPUT_ATTRIBUTES, or keep only the commonest with Nested(keys=...)."
    )
    return [Note("selection", (worst[0].column.name,), message)]


def on_training(targets: Sequence[Attribute], results: Sequence[Trained], draw: Draw) -> list[Note]:
    found: dict[str, list[tuple[Attribute, str]]] = {kind: [] for kind in _TEMPLATES}
    for target, (fit, _, held_out, stalled) in zip(targets, results, strict=True):
        column, name = target.scalar, quoted(target.name)
        if isinstance(column, StateInput):
            classes = [f"{name} = {quoted(label(state))}" for state in column.states]
            for text, share, fitted in zip(classes, column.shares, fit.class_totals, strict=True):
                if share * draw.n_cases < TINY_CLASS - 0.5:
                    found["class"].append((target, text))
                if not fitted and fit.strength is not None:
                    found["unfitted"].append((target, text))
            if predicts_null(column):
                found["target"].append((target, name))
        elif isinstance(column, NumberInput) and column.has_missing:
            found["rows"].append((target, name))
        held, baseline = fit.holdout_losses or (1.0, 0.0)
        if target.item is None and held < _NEXT_TO_NOTHING * baseline:
            found["leak"].append((target, name))
        if stalled:
            found["stalled"].append((target, name))
        elif fit.strength is None:
            found["marginal"].append((target, name))
        elif draw.wants_holdout and (
            sum(held_out) < SMALL_HOLDOUT or sorted(held_out)[-2:][0] < TINY_CLASS
        ):
            found["holdout"].append((target, name))
    return [
        Note(
            kind,
            tuple(dict.fromkeys(target.column.name for target, _ in own)),
            _TEMPLATES[kind].format(listing(text for _, text in own)),
        )
        for kind, own in found.items()
        if own
    ]


_TEMPLATES = {
    "target": "Nulls and surplus states form a Missing class in {}, which `predict` never names.",
    "rows": "Cases with no value are left out of the fit of {}.",
    "class": f"Under {TINY_CLASS} cases have {{}}. Check for a slip, since so few give unreliable "
    "estimates.",
    "unfitted": "No fitted case has {}. Such a class is predicted from its share of all the cases, "
    "and its cases are left out of the holdout loss.",
    "marginal": "The fitted cases do not vary in {}, so no input is used there, and the holdout "
    "is left out.",
    "holdout": f"The holdout is too small to judge {{}} by: it has under {SMALL_HOLDOUT} cases, or "
    f"under {TINY_CLASS} of all classes but one. Another seed may give quite another model.",
    "leak": "The inputs all but decide {}, which is a likely leak. Leave out any that would not "
    "be known at the time of a prediction.",
    "stalled": "Training of {} ended before the holdout rule said so, at a fit that did not "
    "converge. The fit before it is kept.",
}


def on_selection(kind: str, kept: int, dropped: Sequence[Attribute], n_dropped: int) -> Note:
    """`dropped` need only be the first few."""
    limit, fate = {
        "inputs": ("MAXIMUM_INPUT_ATTRIBUTES", ""),
        "targets": ("MAXIMUM_OUTPUT_ATTRIBUTES", ", which are predicted from their own statistics"),
    }[kind]
    some = [quoted(attribute.name) for attribute in dropped[:10]]
    some += [f"{n_dropped - len(some):,} more"] * (n_dropped > len(some))
    message = (
        f"Under {limit}, feature selection kept {kept:,} of {kept + n_dropped:,} {kind}. "
        f"It dropped {listing(some, 11)}{fate}."
    )
    return Note("selection", tuple(dict.fromkeys(a.column.name for a in dropped[:10])), message)
