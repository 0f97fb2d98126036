"""One target, from that of each shard."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from oddsmith.encoding.response import Response
from oddsmith.errors import DataError
from oddsmith.merging.columns import View, check_natures, united_states
from oddsmith.merging.shards import Fitted
from oddsmith.notes import names, quoted
from oddsmith.tables.table import loose

_TYPES = {"labels": "labels", "counts": "a count for each class", "trials": "successes in trials"}


def united_response(parts: Sequence[Fitted]) -> tuple[Response, list[list[int]]]:
    """The response; and for each model, the place that each class has among its own, both being
    in the solver's order."""
    lead = next((part for part in parts if part.model.response.columns), parts[0])
    for part in parts:
        _check_alike(lead, part)
    responses, name = [part.model.response for part in parts], lead.model.response.target.name
    views = [View(part.shard.label, part.shard.cases, part.model.response.target) for part in parts]
    check_natures(name, views)
    classes, codes = united_states(name, views, [])
    chosen: Counter[int] = Counter()
    for part, own in zip(parts, codes, strict=True):
        if lacking := [state for code, state in enumerate(classes.states) if code not in own]:
            raise DataError(
                f"Cannot combine the models: {part.shard.label} lacks the class {names(lacking)} "
                f"of {quoted(name)}, having only {names(part.model.classes)}. Spell the classes "
                "alike; or merge the models that have every class, and add that one's rows with "
                "`update`."
            )
        if len(own) > len(classes.states):
            raise DataError(
                f"Cannot combine the models: {part.shard.label} keeps apart classes of "
                f"{quoted(name)} that others spell alike. Spell the classes alike for every fit."
            )
        if part.model.response.target.reference:  # The first class is the default, not a choice.
            chosen[own[part.model.response.target.reference]] += 1
    response = replace(
        lead.model.response,
        target=replace(classes, reference=chosen.most_common(1)[0][0] if chosen else 0),
        weights=next((own.weights for own in responses if own.weights), None),
        offset=next((own.offset for own in responses if own.offset), None),
        has_weights=any(own.has_weights for own in responses),
        float_labels=classes.kind == "number" and any(own.float_labels for own in responses),
    )
    orders = []
    for part, own in zip(parts, codes, strict=True):
        theirs = [own[k] for k in part.model.response.solver_order]
        orders.append([theirs.index(k) for k in response.solver_order])
    return response, orders


def _check_alike(lead: Fitted, part: Fitted) -> None:
    def refuse(what: str, first: str, second: str) -> None:
        raise DataError(
            f"Cannot combine the models: the {what} is {first} in {lead.shard.label}, and "
            f"{second} in {part.shard.label}. Fit them all with the same {what}."
        )

    def offset(response: Response) -> str:
        named = quoted(response.offset) if response.offset else "an array"
        return named if response.has_offset else "absent"

    a, b = lead.model.response, part.model.response
    if a.type != b.type:
        refuse("target", _TYPES[a.type], _TYPES[b.type])
    # Columns of counts are classes, and are compared as such.
    if a.type != "counts" and b.columns and loose(a.target.name) != loose(b.target.name):
        refuse("target", quoted(a.target.name), quoted(b.target.name))
    renamed = a.offset and b.offset and loose(a.offset) != loose(b.offset)
    if a.has_offset != b.has_offset or renamed:
        refuse("offset", offset(a), offset(b))
    if lead.model.encoding.intercept != part.model.encoding.intercept:
        first, second = ("there" if s.model.encoding.intercept else "absent" for s in (lead, part))
        refuse("intercept", first, second)
