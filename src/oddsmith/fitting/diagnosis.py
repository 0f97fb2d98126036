"""Saying which columns are aliased, and which separate the classes."""

from collections.abc import Iterable
from itertools import compress

import numpy as np
from msgspec import Struct

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.response import Response
from oddsmith.errors import OddsmithError
from oddsmith.fitting.aliasing import Aliases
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


def alias_notes(encoding: Encoding, aliases: Aliases, dropped: list[int]) -> list[Note]:
    """One note for each set of terms that others were found to depend on."""
    if not dropped:
        return []
    gone = set(dropped)
    groups: dict[tuple[int, ...], list[int]] = {}
    for slot, vector in zip(aliases.slots, aliases.vectors.T, strict=True):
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


def may_be_too_wide(n_terms: int, rank: int, cases: float) -> bool:
    return rank < n_terms and (rank > _FEW_TERMS or n_terms > cases)


def is_too_wide(ground: Groundwork) -> bool:
    """Whether terms look aliased only because the rows have run out."""
    design, rank = ground.design, len(ground.candidates) - len(ground.aliases.slots)
    if not may_be_too_wide(len(ground.candidates), rank, max(design.n_rows, design.total)):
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
    slots, phrases, deciding = separating_states(encoding, response, counts)
    # A sparse slot whose values have one sign separates like a state.
    signs, one_sided = ground.sparse_counts, []
    if signs.size:
        lacks = (signs[0].any(axis=0) != signs[1].any(axis=0)) & ~signs.any(axis=0).all(axis=0)
        one_sided = np.flatnonzero(lacks).tolist()
    if not slots and not one_sided and ground.start.sample is ground.design:
        return None  # Here a fit is as quick as a look at the numbers.
    classes = [response.classes[k] for k in response.solver_order]
    for slot in one_sided:
        slots.append(encoding.layout.sparse.start + slot)
        absent = compress(classes, signs[:, :, slot].sum(axis=0) == 0)
        phrases.append(_never_phrase(encoding, slots[-1], absent))
    return _by_single_terms(ground, slots, phrases, deciding)


def separating_states(
    encoding: Encoding, response: Response, counts: Floats
) -> tuple[list[int], list[str], list[str]]:
    """The states that lack a class, a phrase for each, and the columns that decide the class."""
    if not counts.size:
        return [], [], []
    classes = [response.classes[k] for k in response.solver_order]
    first_state = encoding.layout.n_dense
    lacking = np.flatnonzero(counts.any(axis=0) & ~counts.all(axis=0)).tolist()
    phrases = [
        _never_phrase(encoding, first_state + state, compress(classes, counts[:, state] == 0))
        for state in lacking
    ]
    deciding = [
        column.name
        for column, (first, stop) in zip(
            encoding.discrete, encoding.layout.state_ranges, strict=False
        )
        if ((counts[:, first:stop] > 0).sum(axis=0) <= 1).all()
    ]
    return [first_state + state for state in lacking], phrases, deciding


def _never_phrase(encoding: Encoding, slot: int, absent: Iterable[object]) -> str:
    return f"{quoted(encoding.name(slot))} never has {names(absent)}"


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
    phrases = [_cut_phrase(encoding, slot) for slot in suspects] + phrases
    leaks = [*encoding.columns_of([s for s in deciding if len(encoding.slots[s]) == 1]), *leaks]
    return separation_by(encoding, [*suspects.tolist(), *slots], phrases, leaks)


def separation_by(
    encoding: Encoding, slots: list[int], phrases: list[str], leaks: list[str]
) -> Separation:
    columns = encoding.columns_of(slots)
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
