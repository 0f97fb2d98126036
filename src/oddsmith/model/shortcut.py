"""Scoring one record or a small matrix, where making a table would take most of the time.

The recipes, matchers and kernel are those of any other rows. Whatever needs a conversion or an
error gives None here, and then takes the long way.
"""

from collections import Counter
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.model.reading import Reader
from oddsmith.native import KINDS, Codes, Floats, Indices
from oddsmith.solver.blocks import NO_LABELS, NO_ROWS, Block
from oddsmith.solver.dense import LARGEST, Dense
from oddsmith.tables.frames import is_instance

_CELL_TYPES = {"text": (str,), "boolean": (bool,), "number": (int, float)}
_NUMBERS = float, int, np.float64, np.int64
#: With fewer products than this, BLAS keeps to one thread by itself.
_MOST_PRODUCTS = 200_000


def is_short(data: Any) -> bool:
    if type(data) is dict:
        return True
    is_matrix = type(data) is np.ndarray or is_instance(data, "pandas", "DataFrame")
    return is_matrix and 0 < data.size <= _MOST_PRODUCTS


class Shortcut:
    def __init__(self, reader: Reader, weights: Floats, order: list[int]) -> None:
        encoder, encoding, layout = reader.encoder, reader.encoding, reader.encoding.layout
        self.reader, self.weights, self.classes = reader, weights, np.argsort(order)
        self.numbers = {column.name: column.has_missing for column in encoding.numbers}
        self.states = [
            (own.column.name, _CELL_TYPES[own.column.kind], own.code, own.column.fallback, first)
            for own, (first, _) in zip(encoder.matchers, layout.state_ranges, strict=True)
        ]
        self.names = list(self.numbers)
        self.in_order = _template(encoder.sources, self.names)
        self.width = encoding.description.array_width
        positional = [f"x{place}" for place in range(self.width or 0)]
        if set(positional).issuperset(self.names):
            self.in_array = _template(encoder.sources, positional)
        else:
            self.width = None
        self.most_rows = 0 if self.states else _MOST_PRODUCTS // (layout.n_dense * len(weights))

    @classmethod
    def of(cls, reader: Reader, weights: Floats, order: list[int]) -> Shortcut | None:
        encoding = reader.encoding
        is_plain = (
            not (encoding.pairs or encoding.nested or encoding.sparse_numbers)
            and not any(column.is_date for column in encoding.numbers)
            and all(c.buckets is None and c.kind in _CELL_TYPES for c in encoding.discrete)
        )
        return cls(reader, weights, order) if is_plain else None

    def probabilities(self, data: Any) -> Floats | None:
        """For data that `is_short`."""
        if type(data) is dict:
            return self._of_record(data)
        if data.ndim != 2 or len(data) > self.most_rows:
            return None
        if type(data) is np.ndarray:
            return self._of_matrix(data, self.in_array) if data.shape[1] == self.width else None
        if data.columns.tolist() != self.names:
            return None
        return self._of_matrix(data.to_numpy(), self.in_order)

    def _of_matrix(self, matrix: NDArray[Any], template: Indices) -> Floats | None:
        if matrix.dtype not in KINDS or not matrix.flags.aligned:
            return None
        dense = self._dense(matrix, template)
        found = self._scored(dense, np.empty((len(matrix), 0), np.uint16))
        return None if np.count_nonzero(dense.wild) else found

    def _of_record(self, record: dict[Any, Any]) -> Floats | None:
        cells, codes = [], []
        unseen: list[tuple[str, Any]] = []
        for name, has_missing in self.numbers.items():
            cell = record.get(name, record)
            if type(cell) in _NUMBERS and -LARGEST <= cell <= LARGEST:
                cells.append(cell)
            elif cell is None or (type(cell) is float and cell != cell):
                cells.append(nan)
                unseen += [] if has_missing else [(name, None)]
            else:
                return None
        for name, types, code_of, fallback, first in self.states:
            cell = record.get(name, record)
            if not (type(cell) in types or cell is None):
                return None
            if (code := code_of(cell)) == fallback:
                unseen.append((name, cell if cell == cell else None))
            codes.append(first + code)
        if unseen:
            self.reader.warn_of(Counter(unseen), self.reader.needed)
        dense = self._dense(np.array([cells], np.float64), self.in_order)
        return self._scored(dense, np.array([codes], np.uint16))

    def _dense(self, matrix: NDArray[Any], template: Indices) -> Dense:
        down, across = matrix.strides
        factors = across, matrix.ctypes.data, down // matrix.itemsize, KINDS[matrix.dtype]
        places = template.dot(factors)
        return Dense(matrix, places, self.reader.encoder.recipes, np.zeros(len(places), np.intp))

    def _scored(self, dense: Dense, codes: Codes) -> Floats:
        layout = self.reader.encoder.layout
        block = Block(layout, dense, 0, codes, None, NO_LABELS, NO_ROWS, None)
        return block.probabilities(self.weights).take(self.classes, axis=0).T


def _template(sources: list[str], columns: list[str]) -> Indices:
    """Times (bytes between columns, address, stride, kind), it gives the sources' places."""
    positions = {name: place for place, name in enumerate(columns)}
    rows = [[[positions[name], 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]] for name in sources]
    return np.array(rows, np.intp).reshape(-1, 3, 4)
