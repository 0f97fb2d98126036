"""Whether all the rows together are separated, as far as that shows without them."""

import numpy as np

from oddsmith.encoding.response import Response
from oddsmith.fitting.diagnosis import Separation, separating_states, separation_by
from oddsmith.fitting.estimation import Facts
from oddsmith.merging.evidence import Rows
from oddsmith.merging.newton import Found
from oddsmith.merging.union import Union
from oddsmith.notes import names
from oddsmith.solver.separation import separating_numbers

#: How many times over a variance grew while the estimate was sought.
_GROWING, _DIVERGED = 2.0, 1e5
#: Of one row's weight. A flag whose rows have a case of a class has more information on it.
_STARVED = 0.1


def counted_separation(facts: Facts, response: Response) -> Separation | None:
    """By a state that lacks a class. This is exact, since the counts add up."""
    encoding = facts.encoding
    slots, phrases, leaks = separating_states(encoding, response, facts.state_counts)
    if not slots or not (encoding.intercept or encoding.full_factor is not None):
        return None
    return separation_by(encoding, slots, phrases, leaks)


def apparent_separation(
    facts: Facts, union: Union, rows: Rows | None, found: Found | None
) -> Separation | None:
    """By numbers or flags, whose classes are not counted. It shows as an estimate that runs away.

    A summary cannot run far. So a number that separates every part is taken to separate them
    all. A flag may do that only because it is rare, so its estimate must also start to run.
    """
    encoding, models = facts.encoding, range(len(union.shards) - (rows is not None))
    noted = [union.noted(index, "separation", "prior") for index in models]
    columns = [
        name
        for name in encoding.by_name
        if any(name in own for own in noted)
        and all(name in noted[index] or union.sees_part_of(index, name) for index in models)
    ]
    if found is not None:
        growing = found.growth > _GROWING
        growing[encoding.layout.states] = False
        moving = encoding.columns_of(np.flatnonzero(growing).tolist())
        whole = [c for c in encoding.numbers if c.name in columns and not c.has_missing]
        numbers = np.array([encoding.first_slot(column) for column in whole], np.intp)
        if rows is not None:
            numbers = separating_numbers(rows.design, numbers)[0]
        moving += encoding.columns_of(numbers.tolist())
        columns = [name for name in columns if name in moving or not found.is_trusted]
        running = np.flatnonzero(found.growth > _DIVERGED).tolist()
        columns += encoding.columns_of([*running, *_starved(facts, found)])
        if not (columns := list(dict.fromkeys(columns))):
            return None
    leaks = [c for c in columns if all(c in union.noted(index, "leak") for index in models)]
    by = f" by {names(columns, 30)}" if columns else ""
    return Separation(f"There appears to be separation{by}.", tuple(columns), leaks)


def _starved(facts: Facts, found: Found) -> list[int]:
    encoding, (modelled, size) = facts.encoding, found.solution.weights.shape
    blocks = np.einsum("aibi->iab", found.solution.information.reshape(modelled, size, -1, size))
    least = np.minimum(np.einsum("iaa->ia", blocks).min(axis=1), blocks.sum(axis=(1, 2)))
    enough = _STARVED * min(1.0, facts.class_totals.sum() / facts.n_rows)
    return [
        slot
        for slot in facts.kept()
        if least[slot] < enough
        and not encoding.layout.n_dense <= slot < encoding.layout.sparse.start
        and all(atom.role != "value" for atom in encoding.slots[slot])
    ]
