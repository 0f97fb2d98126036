"""Loops over a child table. These compile on their first use."""

import numpy as np
from numba import types
from numpy.typing import NDArray

from oddsmith.native import kernel, reads, writes


@kernel(reads("int64", 1), types.int64, reads("int32", 1), writes("int32", 1))
def look_up(
    keys: NDArray[np.int64], low: int, table: NDArray[np.int32], out: NDArray[np.int32]
) -> None:
    """out = table[keys - low], where the table's last place answers for any key beyond it."""
    last = np.uintp(len(table) - 1)
    for i in range(len(keys)):
        place = np.uintp(keys[i]) - np.uintp(low)
        out[i] = table[place if place < last else last]
