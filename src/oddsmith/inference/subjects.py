"""What each marginal effect changes, in terms of the slots.

A subject is an input, or one item of a nested table. Each slot that involves it is one of its own
slots times another slot of the same row, or times the constant. So a row with the subject set to
any value is a small linear map of that row, and is never built.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from msgspec import Struct

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import Atom, Item, NumberInput, StateInput, label
from oddsmith.model.model import Model
from oddsmith.native import Floats

#: Values for a subject's own slots. Those that are not listed are zero.
type Setting = Mapping[int, float]

OWN_VALUE, ABSENT = "(own value)", "(absent)"


class Change(Struct, frozen=True):
    """From one setting to another, where None is the row's own."""

    term: str
    reference: str
    to: Setting | None
    start: Setting | None


class Subject(Struct, frozen=True):
    column: str
    own: list[int]
    #: The slot and the term of a number, whose effect is a derivative.
    number: tuple[int, str] | None
    changes: list[Change]
    #: Where a number can be lacking: the slot that says so, and the setting that it then has.
    flag: int | None = None
    lacking: Setting = {}

    def presence(self, flags: Floats) -> Floats:
        return 1 - flags if self.flag in self.lacking else flags

    def labels(self) -> Iterator[tuple[str, str, str, str | None]]:
        """The column, term, kind and reference of each effect."""
        if self.number is not None:
            yield self.column, self.number[1], "derivative", None
        for change in self.changes:
            yield self.column, change.term, "change", change.reference


class Substitution(Struct, frozen=True):
    """The slots that involve a subject, at some setting: row[targets] = factors * row[sources]."""

    targets: list[int]
    sources: list[int]
    factors: Floats

    def pulled(self, weights: Floats) -> Floats:
        """Weights that give, on the row as it is, those slots' share of the logits."""
        out = np.zeros(weights.shape)
        shares = weights[:, self.targets] * self.factors
        np.add.at(out.T, np.array(self.sources, np.intp), shares.T)
        return out

    def add(self, sums: Floats, out: Floats) -> None:
        """Turn sums of the rows as they are into sums of those slots."""
        out[:, self.targets] += sums[:, self.sources] * self.factors


class Products:
    """For each slot of an input, the interactions that it is in, and what it is multiplied by."""

    def __init__(self, encoding: Encoding) -> None:
        self.partners: dict[int, list[tuple[int, int]]] = {}
        for target, slot in enumerate(encoding.slots if encoding.pairs else ()):
            if len(slot) == 2:
                first, second = (encoding.positions[atom,] for atom in slot)
                self.partners.setdefault(first, []).append((target, second))
                self.partners.setdefault(second, []).append((target, first))

    def interacts(self, subject: Subject) -> bool:
        return subject.own[0] in self.partners

    def involving(self, subject: Subject) -> list[int]:
        return self.at(dict.fromkeys(subject.own, 1.0)).targets

    def at(self, setting: Setting) -> Substitution:
        entries = [
            (target, source, value)
            for slot, value in setting.items()
            for target, source in [(slot, 0), *self.partners.get(slot, ())]
        ]
        factors = np.array([entry[2] for entry in entries])
        return Substitution([e[0] for e in entries], [e[1] for e in entries], factors)

    def completed(self, row: Floats) -> Floats:
        """With each interaction as the product of its two sides."""
        row = row.copy()
        for slot, others in self.partners.items():
            for target, source in others:
                row[target] = row[slot] * row[source]
        return row


def subjects_of(model: Model) -> list[Subject]:
    """In the order of the inputs. What is in no term, being aliased, has no effect of its own."""
    encoding, found = model.encoding, []
    reported = {atom for slot in model.estimate.terms for atom in encoding.slots[slot]}
    items: dict[str, list[Subject]] = {}
    for item, atoms in encoding.items():
        items.setdefault(atoms[0].column, []).append(_item(encoding, item, atoms, reported))
    for name, column in encoding.by_name.items():
        if isinstance(column, NumberInput):
            found.append(_number(encoding, column, reported))
        elif isinstance(column, StateInput):
            found.append(_states(encoding, column, reported))
        else:
            found += items.get(name, [])
    return [subject for subject in found if subject.number or subject.changes]


def _number(encoding: Encoding, column: NumberInput, reported: set[Atom]) -> Subject:
    atoms = encoding.atoms_of(column.name)
    own = [encoding.position_of((atom,)) for atom in atoms]
    number = (own[-1], atoms[-1].label) if atoms[-1] in reported else None
    if not column.has_missing:
        return Subject(column.name, own, number, [])
    null = {own[0]: 1.0, own[1]: column.centre - encoding.origin(column)}
    changes = [Change(atoms[0].label, OWN_VALUE, null, None)] if atoms[0] in reported else []
    return Subject(column.name, own, number, changes, own[0], null)


def _states(encoding: Encoding, column: StateInput, reported: set[Atom]) -> Subject:
    atoms = encoding.atoms[column.name]
    own = [encoding.positions[atom,] for atom in atoms]
    reference, start = label(column.states[column.reference]), {own[column.reference]: 1.0}
    changes = [
        Change(atom.label, reference, {slot: 1.0}, start)
        for atom, slot in zip(atoms, own, strict=True)
        if atom.role == "state" and atom in reported
    ]
    return Subject(column.name, own, None, changes)


def _item(encoding: Encoding, item: Item, atoms: list[Atom], reported: set[Atom]) -> Subject:
    own, column = [encoding.positions[atom,] for atom in atoms], atoms[0].column
    if item.spread is not None:
        number = (own[1], atoms[1].label) if atoms[1] in reported else None
        changes = [Change(atoms[0].label, ABSENT, None, {})] if atoms[0] in reported else []
        return Subject(column, own, number, changes, own[0])
    settings = {atom: {own[0]: 1.0, slot: 1.0} for atom, slot in zip(atoms, own, strict=True)}
    reference, start = ABSENT, {}
    left_out = [atom for atom in atoms[1:] if atom not in reported]
    if item.share == 1 and left_out:  # No case lacks the item, so one of its states stands in.
        reference = left_out[-1].label.removeprefix(f"{atoms[0].label}=")
        start = settings[left_out[-1]]
    changes = [Change(a.label, reference, settings[a], start) for a in atoms if a in reported]
    return Subject(column, own, None, changes)
