"""Checking `fit`'s arguments against the table, and spelling names as the table does."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from oddsmith.encoding.encoding import Description
from oddsmith.encoding.inputs import Input, NestedInput, StateInput
from oddsmith.encoding.learn import Request
from oddsmith.encoding.response import Response, column_names
from oddsmith.encoding.specs import Continuous, Nested, Spec, is_word
from oddsmith.encoding.states import with_default_reference, with_reference
from oddsmith.errors import DataError
from oddsmith.notes import Note, names, quoted
from oddsmith.tables.matrices import SparseColumn
from oddsmith.tables.needs import Needs
from oddsmith.tables.table import Table, loose

Pairs = list[tuple[str, str]]


def needs_of(roles: list[Any], inputs: Any, columns: Any, keys: Sequence[str] = ()) -> Needs:
    """`roles` are the target and the like, and `keys` name groups of rows. Arguments that are amiss
    are refused later."""
    wanted, listed = column_names(*roles, *keys), [inputs] if isinstance(inputs, str) else inputs
    specs = {str(n): own for n, own in columns.items()} if isinstance(columns, Mapping) else {}
    if any(isinstance(own, Nested) for own in specs.values()):
        return Needs(wanted, whole=True)
    ignored = [
        name
        for name, own in specs.items()
        if is_word(own, "ignore") and loose(name) not in map(loose, wanted)
    ]
    required = [*wanted, *map(str, listed or ()), *specs]
    return Needs(
        wanted, required, None if listed is None else required, ignored, verbatim=[*specs, *keys]
    )


def by_column(table: Table, given: Any, argument: str) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise DataError(f"`{argument}` maps column names to values, as in {{'plan': ...}}.")
    return {table.require([key], f", named in `{argument}`,")[0]: v for key, v in given.items()}


def pairs_of(table: Table, interactions: Any) -> Pairs:
    pairs: Pairs = []
    for pair in interactions or ():
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise DataError(
                f"An interaction is a pair of names, as in [('age', 'plan')], not {pair!r}."
            )
        a, b = (table.require([name], ", named in `interactions`,")[0] for name in pair)
        if a == b:
            raise DataError(f"{quoted(a)} cannot interact with itself. Add its square as a column.")
        if (a, b) not in pairs and (b, a) not in pairs:
            pairs.append((a, b))
    return pairs


def request_for(
    table: Table,
    response: Response,
    target: Any,
    inputs: Any,
    specs: Mapping[str, Spec | None],
    not_null: frozenset[str],
    pairs: Pairs,
    intercept: bool,
    notes: list[Note],
) -> Request:
    interacting = [name for pair in pairs for name in pair]
    if inputs is None:
        taken = {*response.columns, response.weights, response.offset}
        # fit(frame, frame["y"]) must not use the target as an input.
        own_name = getattr(target, "name", None)
        own = [own_name] if isinstance(own_name, str) else getattr(target, "columns", [])
        if twins := [str(n) for n in own if str(n) in table.columns and n not in taken]:
            message = f"Left out as an input, since the target has the same name: {names(twins)}."
            notes.append(Note("target", tuple(twins), message))
        chosen = [name for name in table.columns if name not in taken and name not in twins]
        named = [*specs, *interacting]
    else:
        listed = [inputs] if isinstance(inputs, str) else list(inputs)
        chosen = named = [table.require([name], ", named in `inputs`,")[0] for name in listed]
        if repeated := [name for name, count in Counter(chosen).items() if count > 1]:
            raise DataError(f"`inputs` names {names(repeated)} more than once. List each once.")
        if targets := [
            name
            for name in chosen
            if name in response.columns[: 1 if response.type == "trials" else None]
        ]:
            raise DataError(
                f"{names(targets)} cannot be both the target and an input. Drop it from `inputs`."
            )
    wanted = {name: specs.get(name) for name in chosen if specs.get(name, True) is not None}
    if outside := [name for name in interacting if name not in wanted]:
        raise DataError(
            f"An interaction names {names(outside)}, which must then be among the inputs."
        )
    for name in interacting:  # A product needs every row's value, so these are not kept sparse.
        if isinstance(table.columns[name], SparseColumn):
            wanted[name] = wanted[name] or Continuous()
    return Request(wanted, frozenset(named), keeps_constants=not intercept, not_null=not_null)


def description_for(
    inputs: list[Input],
    references: Mapping[str, Any],
    request: Request,
    pairs: Pairs,
    intercept: bool,
    notes: list[Note],
) -> Description:
    by_name = {column.name: column for column in inputs}
    for name in references:
        if name not in request.specs or not isinstance(by_name.get(name, _ANY_STATES), StateInput):
            raise DataError(
                f"`reference` names {quoted(name)}, which is not a discrete input. For a column "
                f"of codes pass columns={{{name!r}: 'discrete'}}; for the target use "
                "`reference_class`."
            )
    if lost := [pair for pair in pairs if not by_name.keys() >= set(pair)]:
        message = f"Left out with its column: the interaction {names(map(':'.join, lost))}."
        notes.append(Note("interaction", tuple({n: 0 for pair in lost for n in pair}), message))
        pairs = [pair for pair in pairs if pair not in lost]
    if nested := [n for pair in pairs for n in pair if isinstance(by_name[n], NestedInput)]:
        raise DataError(f"The nested table {quoted(nested[0])} cannot be part of an interaction.")

    full_factor = None
    for name, column in by_name.items():
        if not isinstance(column, StateInput):
            continue
        if name in references:
            by_name[name] = with_reference(column, references[name])
        elif intercept or full_factor is not None:
            by_name[name] = with_default_reference(column, notes)
        else:
            full_factor = name
            message = f"Without an intercept, every state of {quoted(name)} has a term."
            notes.append(Note("reference", (name,), message))
    return Description(tuple(by_name.values()), tuple(pairs), intercept, full_factor)


_ANY_STATES = StateInput("", "text", (), (), 0)
