"""Saying which columns are aliased, and which separate the classes."""

from collections.abc import Iterable
from itertools import compress

import numpy as np
from msgspec import Struct

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.response import Response
from oddsmith.errors import OddsmithError
from oddsmith.fitting.start import Groundwork
from oddsmith.native import Floats
from oddsmith.notes import Note, listing, names, quoted
from oddsmith.solver.blocks import Block
from oddsmith.solver.objective import Problem
from oddsmith.solver.schedule import solve
from oddsmith.solver.separation import Separated, separating_numbers

_FEW_TERMS = 10
_MOST_REFITS = 12


class Separation(Struct, frozen=True):
    cause: str
    columns: tuple[str, ...]
    #: The columns that decide the class alone.
    leaks: list[str]

    def leak_notes(self, target: str) -> list[Note]:
        return [
            Note(
                "leak",
                (name,),
                f"{quoted(name)} alone decides {quoted(target)}, which is a likely leak. "
                "Leave it out if it would not be known at the time of a prediction.",
            )
            for name in self.leaks
        ]


def alias_notes(ground: Groundwork, dropped: list[int]) -> list[Note]:
    """One note for each set of terms that others were found to depend on."""
    if not dropped:
        return []
    encoding, gone = ground.encoding, set(dropped)
    groups: dict[tuple[int, ...], list[int]] = {}
    for slot, vector in zip(ground.aliases.slots, ground.aliases.vectors.T, strict=True):
        if slot in gone:
            causes = [cause for cause in np.flatnonzero(vector).tolist() if cause not in (slot, 0)]
            groups.setdefault(tuple(causes), []).append(slot)
    notes = []
    for causes_, slots in groups.items():
        columns = encoding.columns_of(list(causes_))
        basis = (
            names(map(encoding.name, causes_))
            if len(causes_) <= 6
            else f"the terms of {names(columns)}"
        )
        reason = f"aliased with {basis}" if causes_ else "constant or empty"
        message = f"Left out as {reason}: {names(map(encoding.name, slots))}."
        notes.append(Note("aliased", tuple(encoding.columns_of([*slots, *causes_])), message))
    return notes


def is_too_wide(ground: Groundwork) -> bool:
    """Whether terms look aliased only because the rows have run out."""
    design, rank = ground.design, len(ground.candidates) - len(ground.aliases.slots)
    if not ground.aliases.slots:
        return False
    if rank <= _FEW_TERMS and len(ground.candidates) <= max(design.n_rows, design.total):
        return False
    # Rows that differ, or whose classes do, land apart on a random line.
    line = np.random.default_rng(0).random(design.layout.n_slots) / ground.start.scales

    def marks(blocks: Iterable[Block]) -> Floats:
        spots = [block.times(line) + np.pi * block.labels for block in blocks]
        return fewest(np.concatenate(spots), np.zeros(0))

    def fewest(some: Floats, others: Floats) -> Floats:
        spots = np.sort(np.concatenate([some, others]))
        return spots[np.diff(spots, prepend=-np.inf) > 1e-9][: rank + 1]

    return len(ground.start.sample.sum(marks, fewest)) <= rank


def evident_separation(ground: Groundwork, response: Response) -> Separation | None:
    """Separation by one state or one number, which shows without a fit."""
    encoding, counts = ground.encoding, ground.state_counts
    if not encoding.intercept and encoding.full_factor is None:
        return None
    lacking = (
        np.flatnonzero(counts.any(axis=0) & ~counts.all(axis=0)).tolist() if counts.size else []
    )
    # A sparse slot whose values have one sign separates like a state.
    signs, one_sided = ground.sparse_counts, []
    if signs.size:
        lacks = (signs[0].any(axis=0) != signs[1].any(axis=0)) & ~signs.any(axis=0).all(axis=0)
        one_sided = np.flatnonzero(lacks).tolist()
    if not lacking and not one_sided and ground.start.sample is ground.design:
        return None  # Here a fit is as quick as a look at the numbers.
    classes = [response.classes[k] for k in response.solver_order]
    slots = [encoding.layout.n_dense + state for state in lacking]
    absent = [names(compress(classes, counts[:, state] == 0)) for state in lacking]
    slots += [encoding.layout.sparse.start + slot for slot in one_sided]
    absent += [names(compress(classes, signs[:, :, slot].sum(axis=0) == 0)) for slot in one_sided]
    phrases = [
        f"{quoted(encoding.name(s))} never has {c}" for s, c in zip(slots, absent, strict=True)
    ]
    deciding = [
        column.name
        for column, (first, stop) in zip(
            encoding.discrete, encoding.layout.state_ranges, strict=False
        )
        if ((counts[:, first:stop] > 0).sum(axis=0) <= 1).all()
    ]
    return _by_single_terms(ground, slots, phrases, deciding)


def _by_single_terms(
    ground: Groundwork, slots: list[int], phrases: list[str], leaks: list[str]
) -> Separation | None:
    encoding = ground.encoding
    suspects, deciding = separating_numbers(
        ground.start.sample, np.arange(1, encoding.layout.n_dense)
    )
    if ground.start.sample is not ground.design:
        suspects, deciding = separating_numbers(ground.design, suspects)
    if not slots and not len(suspects):
        return None
    columns = encoding.columns_of([*suspects.tolist(), *slots])
    phrases = [_cut_phrase(encoding, slot) for slot in suspects] + phrases
    leaks = [*encoding.columns_of([s for s in deciding if len(encoding.slots[s]) == 1]), *leaks]
    return Separation(
        f"There is separation by {names(columns, 30)}: {listing(phrases, 6)}.",
        tuple(columns),
        leaks,
    )


def _cut_phrase(encoding: Encoding, slot: int) -> str:
    name = quoted(encoding.name(slot))
    if all(atom.role == "missing" for atom in encoding.slots[slot]):
        return f"the rows with {name}, or those without, lack a class"
    return f"some class never occurs beyond a certain value of {name}"


def explain_separation(ground: Groundwork, kept: list[int], found: Separated) -> Separation:
    """Name the fewest columns that account for a separating direction."""
    encoding = ground.encoding
    if encoding.intercept and (single := _by_single_terms(ground, [], [], [])) is not None:
        return single
    sizes = np.abs(found.direction).max(axis=0) * ground.start.scales
    involved = [
        slot
        for slot in np.argsort(-sizes).tolist()
        if slot and sizes[slot] > 1e-6 * sizes[1:].max()
    ]
    columns = encoding.columns_of(involved)
    for count in range(1, min(len(columns), _MOST_REFITS)):
        if _separate(ground, kept, set(columns[:count])):
            columns = columns[:count]
            break
    columns = [name for name in encoding.by_name if name in columns]
    if found.proven:
        together = " together" if len(columns) > 1 else ""
        how = f"{together}: some rows can be predicted without error"
    else:
        how = (
            ", to within rounding: some effects rest only on rows that are predicted without error"
        )
    cause = f"There is separation by {names(columns, 30)}{how}."
    return Separation(cause, tuple(columns), [])


def _separate(ground: Groundwork, kept: list[int], columns: set[str]) -> bool:
    slots, start = ground.encoding.slots, ground.start
    active = [slot for slot in kept if all(atom.column in columns for atom in slots[slot])]
    if not active:
        return False
    try:
        solve(start.sample, Problem(np.array(active)), start)
    except Separated:
        return True
    except OddsmithError:
        pass  # The naming is a courtesy, and must not stop the fit.
    return False
