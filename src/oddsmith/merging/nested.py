"""One nested table, from what each shard made of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from oddsmith.encoding.inputs import (
    Atom,
    Item,
    NestedInput,
    NumberInput,
    Scalar,
    Spread,
    StateInput,
)
from oddsmith.encoding.maps import Combination
from oddsmith.merging.columns import (
    States,
    View,
    agreed,
    check_natures,
    moments,
    refuse,
    united_states,
)
from oddsmith.notes import Note, names, quoted
from oddsmith.tables.table import loose

_TRACE = 1e-300


class _Member(NamedTuple):
    """One shard's item, with the codes that its states have in the united table."""

    shard: int
    item: Item
    states: list[int]


def united_nested(
    name: str, views: Sequence[View], notes: list[Note]
) -> tuple[NestedInput, list[dict[Atom, Combination]]]:
    """The table; and for each shard, the table's atoms in terms of the shard's own."""
    tables = {
        i: view.column for i, view in enumerate(views) if isinstance(view.column, NestedInput)
    }
    _check_alike(name, views, tables)
    lead = next(iter(tables.values()))
    keys = _united_codes(lead.keys.name, views, {i: t.keys for i, t in tables.items()}, notes)
    values: list[Scalar] = []
    members: dict[tuple[int, Any], list[_Member]] = defaultdict(list)
    codes: dict[tuple[int, str], tuple[int, list[int]]] = {}
    for position, value in enumerate(lead.values):
        own = {
            i: next(v for v in table.values if loose(v.name) == loose(value.name))
            for i, table in tables.items()
        }
        check_natures(value.name, [views[i]._replace(column=v) for i, v in own.items()])
        found: list[list[int]] = [[] for _ in own]
        if isinstance(value, StateInput):
            value, found = _united_codes(value.name, views, own, notes)
        values.append(value)
        codes |= {(i, v.name): (position, c) for (i, v), c in zip(own.items(), found, strict=True)}
    for (i, table), key_codes in zip(tables.items(), keys.codes, strict=True):
        if len(set(key_codes)) < len(key_codes):
            difference = f"{views[i].label} keeps apart keys that others spell alike"
            refuse(name, difference, "Spell the keys alike for every fit.")
        for item in table.items:
            column, states = (
                (None, []) if item.value is None else codes[i, table.values[item.value].name]
            )
            members[key_codes[item.key], column].append(
                _Member(i, item, [states[code] for code in item.states])
            )

    total, used = sum(view.cases for view in views), {key for key, _ in members}
    shares = [0.0] * len(keys.column.states)
    for (i, table), key_codes in zip(tables.items(), keys.codes, strict=True):
        for code, share in zip(key_codes, table.keys.shares, strict=True):
            shares[code] += share * views[i].cases / total
        unused = [
            code for code, share in zip(key_codes, table.keys.shares, strict=True) if not share
        ]
        if lost := [keys.column.states[code] for code in unused if code in used]:
            difference = f"{views[i].label} left out the keys {names(lost)}, which others use"
            refuse(name, difference, "Choose keys with a `filter`, in place of `keys`.")
    places = sorted(members)
    items = tuple(_item(*place, members[place], views) for place in places)
    united = replace(
        lead,
        name=name,
        keys=replace(keys.column, shares=tuple(shares)),
        values=tuple(values),
        items=items,
        on=agreed(table.on for table in tables.values()) or lead.on,
    )
    rules: list[dict[Atom, Combination]] = [defaultdict(list) for _ in views]
    for place, item in zip(places, items, strict=True):
        for member in members[place]:
            for atom, combination in _in_own_atoms(united, item, tables[member.shard], member):
                rules[member.shard][atom] += combination
    return united, rules


def _check_alike(name: str, views: Sequence[View], tables: dict[int, NestedInput]) -> None:
    def reading(table: NestedInput) -> dict[str, Any]:
        return {
            "key": loose(table.keys.name),
            "values": ", ".join(sorted(loose(value.name) for value in table.values)) or None,
            "filter": table.filter,
        }

    first = next(iter(tables))
    lead, remedy = reading(tables[first]), "Give every fit the same Nested(...)."
    for i, view in enumerate(views):
        if view.constant is not None:
            refuse(name, f"it is not a nested table in {view.label}", remedy)
        for part, own in reading(tables[i]).items() if i in tables else ():
            if own != lead[part]:
                difference = (
                    f"it has the {part} {quoted(lead[part])} in {views[first].label}, and "
                    f"{quoted(own)} in {view.label}"
                )
                refuse(name, difference, remedy)


def _united_codes(
    name: str, views: Sequence[View], columns: dict[int, Any], notes: list[Note]
) -> States:
    """Keys and values do not always have shares, so a trace of weight stands in."""
    own = []
    for i, column in columns.items():
        shares = [share + _TRACE for share in column.shares or [0.0] * len(column.states)]
        own.append(views[i]._replace(column=replace(column, shares=tuple(shares))))
    return united_states(name, own, notes)


def _item(key: int, value: int | None, members: list[_Member], views: Sequence[View]) -> Item:
    total = sum(view.cases for view in views)
    weights = [views[member.shard].cases * member.item.share for member in members]
    everywhere = len(members) == len(views) and all(member.item.share == 1 for member in members)
    share = 1.0 if everywhere else sum(weights) / total
    if spreads := [member.item.spread for member in members if member.item.spread is not None]:
        parts = zip(weights, members, spreads, strict=True)
        centre, variance = moments([(w, m.item.centre, s.variance) for w, m, s in parts])
        low, high = min(own.low for own in spreads), max(own.high for own in spreads)
        return Item(key, share, value, centre=centre, spread=Spread(1 - share, variance, low, high))
    shares: dict[int, float] = defaultdict(float)
    for member in members:
        for state, own in zip(member.states, member.item.shares, strict=True):
            shares[state] += own * views[member.shard].cases / total
    states = tuple(sorted(shares))
    return Item(key, share, value, states, tuple(shares[state] for state in states))


def _in_own_atoms(
    united: NestedInput, item: Item, table: NestedInput, member: _Member
) -> Iterator[tuple[Atom, Combination]]:
    (present, *others), (own_present, *own) = united.atoms_of(item), table.atoms_of(member.item)
    yield present, [((own_present,), 1.0)]
    if item.value is not None and isinstance(united.values[item.value], NumberInput):
        yield others[0], [((own[0],), 1.0), ((own_present,), member.item.centre - item.centre)]
    for state, atom in zip(member.states, own, strict=False):
        yield others[item.states.index(state)], [((atom,), 1.0)]
