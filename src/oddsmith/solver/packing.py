"""Narrow discrete columns taken several at a time, as one column of their combinations.

Cross-tables cost one update for each pair of columns, so a hundred yes/no columns are nine times
quicker when three share a code.
"""

from functools import lru_cache

import numpy as np

from oddsmith.native import Codes, Floats
from oddsmith.solver.blocks import Layout

_MOST_COMBINATIONS, _MOST_AMONG_FEW = 36, 128
_MANY_COLUMNS = 12
_MOST_GROUPS = 100  # beyond which the tables of combinations outgrow any cache


class Packing:
    def __init__(self, layout: Layout, groups: list[list[int]]) -> None:
        from scipy import sparse

        shapes = [[layout.state_counts[column] for column in group] for group in groups]
        self.layout = Layout(layout.n_dense, [int(np.prod(shape)) for shape in shapes])
        # Codes are below 2**16 and strides are small, so float32 holds these sums exactly.
        self._strides = np.zeros((len(layout.state_counts), len(groups)), np.float32)
        self._shifts = np.array([first for first, _ in self.layout.state_ranges], np.float32)
        slots, packed = [np.arange(layout.n_dense)], [np.arange(layout.n_dense)]
        for index, (group, shape) in enumerate(zip(groups, shapes, strict=True)):
            combinations = np.arange(*self.layout.state_ranges[index])
            for position, states in enumerate(np.indices(shape).reshape(len(shape), -1)):
                first, stride = (
                    layout.state_ranges[group[position]][0],
                    np.prod(shape[position + 1 :]),
                )
                self._strides[group[position], index] = stride
                self._shifts[index] -= first * stride
                slots.append(layout.n_dense + first + states)
                packed.append(layout.n_dense + combinations)
        entries = np.concatenate(slots), np.concatenate(packed)
        self._to_slots = sparse.csr_array((np.ones(len(entries[0])), entries))

    def codes(self, codes: Codes) -> Codes:
        return (np.dot(codes.astype(np.float32), self._strides) + self._shifts).astype(np.uint16)

    def unpacked(self, grams: Floats) -> Floats:
        return np.array([self._to_slots @ (self._to_slots @ gram).T for gram in grams])


@lru_cache(maxsize=2)
def packing_for(layout: Layout, is_long: bool) -> Packing | None:
    """None unless packing saves about half of the updates. For a few columns that pays only in a
    pass that `is_long`, with many rows and several pairs of classes to share the packed codes."""
    counts = layout.state_counts
    if layout.n_sparse or not (is_long or len(counts) >= _MANY_COLUMNS):
        return None
    most = _MOST_COMBINATIONS if len(counts) >= _MANY_COLUMNS else _MOST_AMONG_FEW
    groups: list[list[int]] = []
    combinations = most
    for column in sorted(range(len(counts)), key=counts.__getitem__):
        if combinations * counts[column] > most:
            groups.append([])
            combinations = 1
        groups[-1].append(column)
        combinations *= counts[column]
    if 2 * len(groups) ** 2 > len(counts) ** 2 or len(groups) > _MOST_GROUPS:
        return None
    return Packing(layout, groups)
