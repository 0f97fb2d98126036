"""How weights on slots are shared out among the inputs, measured from the average case.

An *input* here is a column, or one key of a nested table. With m for training means, a slot x of
weight w gives its input w (x - m). A product a b gives each side its Shapley value, which for a is

    w (a - ma) (b + mb) / 2  =  w (a b + a mb - ma b - ma mb) / 2

So every contribution is a constant and a weighted sum of slots, which a kernel can add up.
"""

from itertools import groupby

import numpy as np

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import Input, Item, NestedInput, Scalar
from oddsmith.explanation.averages import item_means, means_of, slots_of
from oddsmith.native import Floats, Indices


class Attribution:
    """`weights` is (aims, slots). Inputs whose weights are all zero are left out. The others are
    numbered: `scalars`, then `keys`, then `sparse_numbers`."""

    def __init__(self, encoding: Encoding, weights: Floats) -> None:
        self.encoding, layout = encoding, encoding.layout
        self.intercepts = weights[:, 0].copy()
        parts = _scalar_parts(encoding, weights)
        self.scalars = [column for column in _scalars(encoding) if column.name in parts]

        #: For each sparse slot, the inputs that it adds to, or -1; and what it adds to each.
        self.owners = np.full((layout.n_sparse, 2), -1, np.int32)
        self.entry_weights = weights[:, layout.sparse].copy()
        constants = [np.zeros((len(weights), 0))]
        routes: list[tuple[int, int, int]] = []
        cells, n_cells = [constants[0]], 0
        firsts = [layout.states.start + first for first, _ in layout.state_ranges]
        for index, column in enumerate(self.scalars):
            average = np.sum([own @ means for _, own, means in parts[column.name]], axis=0)
            constants.append(-average[:, None])
            for slots, own, _ in parts[column.name]:
                if slots[0] >= layout.sparse.start:
                    at = slots - layout.sparse.start
                    self.owners[at, int(self.owners[at[0], 0] >= 0)] = index
                    self.entry_weights[:, at] = own
                    continue
                if slots[0] < layout.n_dense:
                    routes += [(index, slot, n_cells + i) for i, slot in enumerate(slots)]
                else:
                    shift = n_cells - (slots[0] - layout.states.start)
                    routes.append((index, -1 - firsts.index(slots[0]), shift))
                cells.append(own)
                n_cells += len(slots)
        #: (input, source, cell). A source from 0 up is a dense slot, to be multiplied by that cell
        #: of `cells`. Source -1 - j is column j of the codes, which count on from that cell.
        self.routes = np.array(routes, np.intp).reshape(-1, 3)
        self.cells = np.ascontiguousarray(np.hstack(cells))

        self.keys: list[tuple[NestedInput, int]] = []
        for table in encoding.nested:
            start = encoding.first_slot(table)
            for key, items in groupby(table.items, lambda item: item.key):
                means = np.array([mean for item in items for mean in item_means(item)])
                slots = np.arange(start, start := start + len(means))
                if weights[:, slots].any():
                    self.owners[slots - layout.sparse.start, 0] = len(self.scalars) + len(self.keys)
                    self.keys.append((table, key))
                    constants.append(-(weights[:, slots] @ means)[:, None])

        used = np.flatnonzero(weights[:, encoding.sparse_slots].any(axis=0))
        self.sparse_numbers = [encoding.sparse_numbers[i] for i in used.tolist()]
        slots, first = encoding.sparse_slots[used], len(self.scalars) + len(self.keys)
        self.owners[slots - layout.sparse.start, 0] = first + np.arange(len(used))
        constants.append(-weights[:, slots] * [column.centre for column in self.sparse_numbers])

        #: (aims, inputs): each contribution where all the slots are zero.
        self.constants = np.ascontiguousarray(np.hstack(constants))
        self.baselines = self.intercepts - self.constants.sum(axis=1)
        self.names = [
            *(column.name for column in self.scalars),
            *(table.name_of(Item(key, 0.0)) for table, key in self.keys),
            *(column.name for column in self.sparse_numbers),
        ]

    def in_model_order(self) -> list[int]:
        places = {name: place for place, name in enumerate(self.encoding.by_name)}
        columns: list[Input] = [*self.scalars, *(own for own, _ in self.keys), *self.sparse_numbers]
        return sorted(range(len(columns)), key=lambda index: places[columns[index].name])


def _scalars(encoding: Encoding) -> list[Scalar]:
    return [column for column in encoding.others.values() if isinstance(column, Scalar)]


def _scalar_parts(
    encoding: Encoding, weights: Floats
) -> dict[str, list[tuple[Indices, Floats, Floats]]]:
    """For each column, runs of slots, with their weights in its contribution and their means."""
    own = {
        column.name: (slots_of(encoding, column), means_of(encoding, column))
        for column in _scalars(encoding)
    }
    parts: dict[str, list[tuple[Indices, Floats, Floats]]] = {}

    def add(name: str, slots: Indices, means: Floats, shared: Floats) -> None:
        if shared.any():
            parts.setdefault(name, []).append((slots, shared, means))

    for name, (slots, means) in own.items():
        add(name, slots, means, weights[:, slots])
    for first, second in encoding.description.interactions:
        atoms, a_means, b_means = encoding.atoms, own[first][1], own[second][1]
        grid = np.array([[encoding.positions[a, b] for b in atoms[second]] for a in atoms[first]])
        halves, means = weights[:, grid] / 2, np.outer(a_means, b_means).ravel()
        for name, sign in ((first, 1), (second, -1)):
            add(name, grid.ravel(), means, halves.reshape(len(weights), -1))
            add(name, *own[first], sign * (halves @ b_means))
            add(name, *own[second], -sign * (a_means @ halves))
    return parts
