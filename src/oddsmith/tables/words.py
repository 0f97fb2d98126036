"""Numbering the few values of a long Arrow column of text, which is most of the cost of scoring
it. Arrow and Polars are slower at it. The kernel compiles on its first use."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from oddsmith.native import Codes, Indices, kernel, reads, step, writes
from oddsmith.native.instructions import pointer_to

MOST_VALUES = 8192
_BITS = 15
_MIX = -0x61C8864680B583EB
_INLINE = 12  # A view holds text of up to so many bytes itself.
#: Of each value: its first row, length, first and last eight bytes, and address.
_ROW, _LENGTH, _HEAD, _TAIL, _ADDRESS = range(5)


def numbered(array: Any) -> tuple[Codes, NDArray[np.uint32]] | None:
    """Each row's code and each code's first row, for large_string or string_view. Null is a value
    like any other. None if there are over MOST_VALUES."""
    validity, cells, *data = array.buffers()
    spans = np.array([(own.address, own.size) for own in data if own], np.intp).reshape(-1, 2)
    are_views = str(array.type) == "string_view"
    if not (are_views or len(spans)):
        return None
    codes, values = np.empty(len(array), np.uint16), np.empty((MOST_VALUES, 5), np.intp)
    count = _number(
        validity.address if array.null_count else 0, cells.address, array.offset, are_views,
        spans, np.zeros(1 << _BITS, np.uint16), values, codes,
    )  # fmt: skip
    return None if count < 0 else (codes, values[:count, _ROW].astype(np.uint32))


@step
def _word(address: int) -> Any:
    return pointer_to(address, np.int64)[0]


@step
def _byte(address: int) -> Any:
    return np.int64(pointer_to(address, np.uint8)[0])


@kernel(
    *(types.intp, types.intp, types.intp, types.boolean, reads("intp", 2)),
    *(writes("uint16", 1), writes("intp", 2), writes("uint16", 1)),
)
def _number(
    validity: int,
    cells: int,
    offset: int,
    are_views: bool,
    spans: Indices,
    slots: Codes,
    values: Indices,
    codes: Codes,
) -> int:
    """`spans` has each data buffer's address and size. `slots` is a hash table of codes plus 1."""
    count = 0
    for i in range(len(codes)):
        row = offset + i
        length, address, head, tail = -1, 0, 0, 0
        if not validity or _byte(validity + (row >> 3)) >> (row & 7) & 1:
            if are_views:
                view = pointer_to(cells + 16 * row, np.int32)
                length, address, room = view[0], cells + 16 * row + 4, _INLINE
                if length > _INLINE:
                    address = spans[view[2], 0] + view[3]
            else:
                start = _word(cells + 8 * row)
                length = _word(cells + 8 * row + 8) - start
                address, room = spans[0, 0] + start, spans[0, 1] - start
            if room >= 8:
                mask = -1 if length >= 8 else (1 << 8 * length) - 1
                head = _word(address) & mask
                tail = _word(address + (length - 8 if length > 8 else 0)) & mask
            else:  # At the very end of the buffer, where a whole word cannot be read.
                for byte in range(length):
                    head = tail = head | _byte(address + byte) << 8 * byte
        mixed = (head + length) * _MIX
        for byte in range(8, length - 8, 8):
            mixed = (mixed ^ mixed >> 32 ^ _word(address + byte)) * _MIX
        slot = ((mixed ^ mixed >> 32 ^ tail) * _MIX) >> 64 - _BITS
        while True:
            slot &= (1 << _BITS) - 1
            code = slots[slot] - 1
            if code < 0:
                if count == len(values):
                    return -1
                code, count = count, count + 1
                slots[slot], values[code, _ROW], values[code, _ADDRESS] = count, i, address
                values[code, _LENGTH], values[code, _HEAD], values[code, _TAIL] = length, head, tail
                break
            gap = (values[code, _LENGTH] ^ length) | (values[code, _HEAD] ^ head)
            gap |= values[code, _TAIL] ^ tail
            for byte in range(8, 0 if gap else length - 8, 8):
                gap |= _word(values[code, _ADDRESS] + byte) ^ _word(address + byte)
            if not gap:
                break
            slot += 1
        codes[i] = code
    return count
