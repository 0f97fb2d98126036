"""The encoding that one fit of all the shards' rows would have, and its maps to theirs."""

from collections import Counter
from collections.abc import Sequence
from itertools import permutations

from msgspec.structs import replace

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import (
    Atom,
    Input,
    NestedInput,
    NumberInput,
    Scalar,
    State,
    StateInput,
)
from oddsmith.encoding.learn import Request
from oddsmith.encoding.maps import Combination, Matrix, between
from oddsmith.fitting.arguments import Pairs, description_for
from oddsmith.fitting.limits import excess_of, refuse_excess
from oddsmith.merging.columns import (
    View,
    agreed,
    check_natures,
    refuse,
    united_number,
    united_states,
)
from oddsmith.merging.nested import united_nested
from oddsmith.merging.shards import Shard
from oddsmith.notes import Note, names, quoted
from oddsmith.tables.numerals import is_null_word
from oddsmith.tables.table import loose

_CARRIED = "identifier", "weights", "date", "code"


class Union:
    """Where shards disagree on a spelling or an order, the earlier has its way."""

    def __init__(self, shards: Sequence[Shard], n_classes: int, notes: list[Note]) -> None:
        self.shards, self.notes = shards, notes
        self._names = _common_names(shards)
        self._views: dict[str, list[View]] = {}
        self._codes: dict[str, list[list[int]]] = {}
        self._nested_rules: dict[str, list[dict[Atom, Combination]]] = {}
        self._references: dict[str, State | None] = {}
        self._constants: dict[str, State | None] = {}
        self._find_views()
        inputs = [column for name in self._views if (column := self._input(name)) is not None]
        pairs = self._pairs()
        paired = {name for pair in pairs for name in pair}
        inputs = [
            replace(c, is_sparse=False) if isinstance(c, NumberInput) and c.name in paired else c
            for c in inputs
        ]
        self._write_notes(inputs)
        request = Request(dict.fromkeys(self._views), frozenset(), False, frozenset())
        descriptions = [shard.description for shard in shards]
        description = description_for(
            inputs, self._references, request, pairs, descriptions[0].intercept, notes
        )
        if (excess := excess_of(description, n_classes)) is not None:
            refuse_excess(excess, is_penalised=None)
        self.encoding = Encoding(
            replace(
                description,
                array_width=agreed(own.array_width for own in descriptions),
                decimal_mark=agreed(own.decimal_mark for own in descriptions),
                constants=self._constants,
                constant_types=self._constant_types(),
                column_order=tuple(self._views) if self._constants else (),
            )
        )

    def _constant_types(self) -> dict[str, Scalar]:
        found = {name: self._views[name][0].type for name in self._constants}
        return {name: replace(own, name=name) for name, own in found.items() if own is not None}

    def null_shares(self) -> dict[str, float]:
        total = sum(shard.cases for shard in self.shards)
        return {
            column.name: sum(
                view.cases * (view.null_share if view.column else view.constant is None)
                for view in self._views[column.name]
            )
            / total
            for column in self.encoding.numbers
            if column.has_missing
        }

    def noted(self, index: int, *kinds: str) -> set[str]:
        """The columns that a shard's notes of some kinds are about."""
        return {self._names[index].get(name, name) for name in self.shards[index].noted(*kinds)}

    def sees_part_of(self, index: int, name: str) -> bool:
        """Whether a shard has just one value of a column, or none of the nulls that others have."""
        column, own = self.encoding.by_name[name], self._views[name][index].column
        return own is None or (_has_nulls(column) and not _has_nulls(own))

    def to_shard(self, index: int, own: Encoding) -> Matrix:
        """The map from weights to the shard's own weights that give its rows the same logits."""
        rules: dict[Atom, Combination] = {}
        for name, column in self.encoding.by_name.items():
            view, atoms = self._views[name][index], self.encoding.atoms_of(name)
            slots = [(a,) for a in own.atoms_of(view.column.name)] if view.column else [()]
            if isinstance(column, NestedInput):
                rules |= self._nested_rules[name][index]
            elif isinstance(column, StateInput):
                for slot, code in zip(slots, self._codes[name][index], strict=False):
                    rules.setdefault(atoms[code], []).append((slot, 1.0))
            elif isinstance(view.column, NumberInput):
                shift = own.origin(view.column) - self.encoding.origin(column)
                rules[atoms[-1]] = [(slots[-1], 1.0), ((), shift)]
                if view.column.has_missing:
                    rules[atoms[-1]].append((slots[0], column.centre - view.column.centre))
                    rules[atoms[0]] = [(slots[0], 1.0)]
            else:
                value = column.centre if view.constant is None else float(view.constant)
                rules[atoms[-1]] = [((), value - self.encoding.origin(column))]
                if view.constant is None:
                    rules[atoms[0]] = [((), 1.0)]
        return between(self.encoding, own, lambda atom: rules.get(atom, []))

    def _find_views(self) -> None:
        order: list[str] = []
        seen: list[dict[str, View]] = []
        for shard, common in zip(self.shards, self._names, strict=True):
            seen.append({common[name]: view for name, view in _views_in(shard).items()})
            known, previous = set(order), None
            for name in seen[-1] if order else ():
                if name not in known:
                    order.insert(0 if previous is None else order.index(previous) + 1, name)
                previous = name
            order = order or list(seen[-1])
        for name in order:
            found = [views[name] for views in seen if name in views]
            if len(found) == len(seen):
                if any(map(_is_number, found)):  # Alone in a text file, NA was taken for a word.
                    found = [View(v.label, v.cases, None) if _is_null_word(v) else v for v in found]
                self._views[name] = found
            # A column that no shard uses matters only if every shard says what its value was.
            elif user := next((view.label for view in found if view.column), None):
                self._refuse_absence(name, user, [name in views for views in seen].index(False))

    def _refuse_absence(self, name: str, user: str, index: int) -> None:
        label = self.shards[index].label
        if name in self.noted(index, "identifier"):
            difference = f"it is an input of {user}, and {label} left it out as an identifier"
            refuse(name, difference, "Name it in `inputs` for every fit, or for none.")
        refuse(name, f"it is an input of {user}, and not of {label}", "Fit with the same columns.")

    def _input(self, name: str) -> Input | None:
        views = self._views[name]
        check_natures(name, views)
        lead = next((view.column for view in views if view.column is not None), None)
        values = [view.constant for view in views if view.constant is not None]
        if lead is None and len({view.constant for view in views}) == 1:
            self._constants[name] = views[0].constant
            return None
        if isinstance(lead, NestedInput):
            table, self._nested_rules[name] = united_nested(name, views, self.notes)
            return table
        if isinstance(lead, NumberInput) or (
            lead is None and all(isinstance(value, float) for value in values)
        ):
            return self._number(name, views)
        column, codes = united_states(name, views, self.notes)
        if len(column.states) == 1:
            self._constants[name] = column.states[0]
            return None
        self._codes[name] = codes
        chosen = Counter(
            own[view.column.reference]
            for shard, view, own in zip(self.shards, views, codes, strict=True)
            if isinstance(view.column, StateInput) and view.column.name in shard.named_references
        )
        if chosen:
            self._references[name] = column.states[chosen.most_common(1)[0][0]]
        return column

    def _number(self, name: str, views: list[View]) -> NumberInput | None:
        column = united_number(name, views)
        if column.scale:
            return column
        if column.has_missing or (column.centre and not self.shards[0].description.intercept):
            return replace(column, scale=abs(column.centre) or 1.0)
        self._constants[name] = column.centre
        return None

    def _pairs(self) -> Pairs:
        """With those that a shard lost along with a constant column."""
        held = [
            {
                frozenset((common[a], common[b])): (common[a], common[b])
                for a, b in (*shard.description.interactions, *_lost_pairs(shard))
                if a in common and b in common
            }
            for shard, common in zip(self.shards, self._names, strict=True)
        ]
        pairs: dict[frozenset[str], tuple[tuple[str, str], str]] = {}
        # A lost pair has lost its place too, so the shard that kept the most sets the order.
        for index in sorted(range(len(held)), key=lambda i: len(_lost_pairs(self.shards[i]))):
            for members, pair in held[index].items():
                pairs.setdefault(members, (pair, self.shards[index].label))
        for index, found in enumerate(held):
            for members, (pair, user) in pairs.items():
                varies = all(n in self._views and self._views[n][index].column for n in pair)
                if varies and members not in found:
                    label = self.shards[index].label
                    difference = f"this interaction is in {user}, and not in {label}"
                    refuse(":".join(pair), difference, "Fit with the same `interactions`.")
        return [pair for pair, _ in pairs.values()]

    def _write_notes(self, inputs: list[Input]) -> None:
        def note(kind: str, template: str, columns: list[str]) -> None:
            if columns:
                self.notes.append(Note(kind, tuple(columns), template.format(names(columns, 30))))

        constants = self._constants.items()
        note("empty", "Left out as empty: {}.", [n for n, value in constants if value is None])
        note("constant", "Left out as constant: {}.", [n for n, v in constants if v is not None])
        note(
            "shard",
            "Constant within each part, but an input now, since it differs between them: {}.",
            [c.name for c in inputs if not any(map(_varies, self._views[c.name]))],
        )
        note(
            "missing",
            "Rows with nulls are kept, with a (missing) term for each of {}.",
            [column.name for column in inputs if _has_nulls(column)],
        )
        carried = {
            (own.kind, own.columns): own
            for shard in reversed(self.shards)
            for own in shard.notes
            if own.kind in _CARRIED
        }
        self.notes += carried.values()


def _views_in(shard: Shard) -> dict[str, View]:
    """In the order of its columns."""
    own, label, cases = shard.description, shard.label, shard.cases
    views = {
        c.name: View(label, cases, c, None, shard.null_shares.get(c.name, 0.0)) for c in own.inputs
    }
    for name, value in own.constants.items():
        views[name] = View(label, cases, None, value, type=own.constant_types.get(name))
    return {name: views[name] for name in (*own.column_order, *views) if name in views}


def _common_names(shards: Sequence[Shard]) -> list[dict[str, str]]:
    """For each shard, the common spelling of each of its names. Case and outer spaces count
    only where some shard has two columns that differ by nothing else."""
    own = [
        [
            *(column.name for column in shard.description.inputs),
            *shard.description.constants,
            *sorted(shard.noted("identifier")),
        ]
        for shard in shards
    ]
    tied = {key for given in own for key, n in Counter(map(loose, set(given))).items() if n > 1}
    first: dict[str, str] = {}
    return [
        {
            name: name if loose(name) in tied else first.setdefault(loose(name), name)
            for name in given
        }
        for given in own
    ]


def _has_nulls(column: Input) -> bool:
    return isinstance(column, NumberInput | StateInput) and column.has_missing


def _varies(view: View) -> bool:
    return view.column is not None and getattr(view.column, "scale", 1.0) > 0


def _is_number(view: View) -> bool:
    return isinstance(view.column, NumberInput) or isinstance(view.constant, float)


def _is_null_word(view: View) -> bool:
    return isinstance(view.constant, str) and is_null_word(view.constant)


def _lost_pairs(shard: Shard) -> Pairs:
    """Only a note records an interaction that went with its constant column."""
    return [
        (a, b)
        for note in shard.notes
        if note.kind == "interaction"
        for a, b in permutations(note.columns, 2)
        if quoted(f"{a}:{b}") in note.message
    ]
